"""Trains on a Ray cluster. Workers send back journal entries, which the caller then replays."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from aftercast.errors import DivergenceError, InputError, import_extra
from aftercast.training import runtime, surroundings
from aftercast.training.journal import Journal

Job = Callable[[Any], object]


@contextmanager
def connection(address: str) -> Iterator[None]:
    """A connection that the program has already made is used, and left open."""
    ray = import_extra("ray", "ray")
    if ray.is_initialized():
        yield
        return
    try:
        ray.init(address, logging_level="warning")
    except (ConnectionError, ValueError) as error:
        raise InputError(
            f"Cannot reach Ray at {address!r}: {error} Give the address that `ray start` printed."
        ) from None
    try:
        yield
    finally:
        ray.shutdown()


def work_ahead(jobs: Sequence[Job], shared: Any) -> None:
    """Run each `job(shared)` on a worker, so that running it here afterwards trains nothing."""
    import ray

    journal = surroundings.current().journal
    assert journal is not None
    gpus = min(1, ray.cluster_resources().get("GPU", 0))
    # Ray repeats the task of a worker that dies.
    task: Any = ray.remote(num_cpus=1, num_gpus=gpus, max_retries=3)(_entries_of)
    arguments = ray.put(shared), ray.put(dict(journal.shelf.items()))
    pending = [task.remote(job, *arguments) for job in jobs]
    try:
        with runtime.progress_bar("Training on Ray", len(jobs)) as advance:
            while pending:
                (done,), pending = ray.wait(pending)
                for name, content in ray.get(done).items():
                    journal.shelf[name] = content
                advance(1)
    except ray.exceptions.RayTaskError as error:
        if isinstance(error.cause, InputError | DivergenceError):
            raise error.cause from None
        raise
    finally:
        for each in pending:
            ray.cancel(each)


def _entries_of(job: Job, shared: Any, known: dict[str, bytes]) -> dict[str, bytes]:
    entries = dict(known)
    with surroundings.changed(journal=Journal(entries)):
        job(shared)
    return {name: content for name, content in entries.items() if content is not known.get(name)}
