"""All that a fit keeps: checkpoints, metrics and runs. Of a group, only process 0 writes."""

import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from aftercast.digests import digest
from aftercast.errors import InputError, import_extra
from aftercast.fitting.claims import RESUME, Checkpoints, Claim, claim
from aftercast.fitting.folders import EVENTS, METRICS, RUN_FILES, holds_run, publish
from aftercast.fitting.hardware import in_group
from aftercast.fitting.jobs import Job
from aftercast.fitting.metrics import recording
from aftercast.fitting.runs import Run, load_run, run_files
from aftercast.logs import option
from aftercast.training import surroundings
from aftercast.training.surroundings import Record

if TYPE_CHECKING:
    from aftercast.training.journal import Journal


class KeepOptions(NamedTuple):
    overwrite: bool
    resume: bool
    callback: Callable[[Record], object] | None
    tensorboard: bool


@dataclass
class Keeper:
    job: Job
    folders: list[Path]  # one a seed, or none
    callback: Callable[[Record], object] | None
    claims: list[Claim] = field(default_factory=list)  # none in a process that does not write
    writers: dict[int, Callable[[Record], None]] = field(default_factory=dict)
    finished: bool = False

    def journal(self) -> "Journal | None":
        """Seeds that train together share the first one's."""
        from aftercast.training.journal import Journal

        if not self.folders:
            return Journal({}) if surroundings.current().on_ray else None
        own = self.claims[0].checkpoints if self.claims else None
        return Journal(own if own and not in_group() else _LeadersCheckpoints(own))

    def report(self, record: Record) -> None:
        if self.writers:
            self.writers[record["seed"]](record)
        if self.callback:
            self.callback(record)

    def publish(self, runs: list[Run]) -> None:
        for held, run in zip(self.claims, runs, strict=False):
            metrics = {name: _read(held.live / name) for name in (METRICS, EVENTS)}
            files = run_files(run, self.job)
            publish(held.folder, files | {name: text for name, text in metrics.items() if text})

    def load(self) -> list[Run]:
        return [self._load(folder) for folder in self.folders]

    def _load(self, folder: Path) -> Run:
        if not in_group():
            return load_run(folder, self.job.learner)
        with tempfile.TemporaryDirectory() as copy:
            for name in RUN_FILES:
                Path(copy, name).write_bytes(_by_leader(partial(_read, folder / name)))
            return load_run(folder if self.claims else Path(copy), self.job.learner)


@contextmanager
def keeping(job: Job, folders: list[Path], options: KeepOptions) -> Iterator[Keeper]:
    overwrite, resume, callback, tensorboard = options
    if (resume or tensorboard) and not folders:
        name = "resume" if resume else "tensorboard"
        raise InputError(f"{name} needs a run folder. Add {option('out', 'RUN')}.")
    if callback is not None and not callable(callback):
        raise InputError(f"callback must be a function of one dict, not {callback!r}.")
    if len(folders) > 1 and holds_run(folders[0].parent):
        raise InputError(f"{folders[0].parent} holds a run. Choose another folder for the seeds.")
    if tensorboard:
        import_extra("tensorboardX", "tensorboard")
    if in_group():
        _require_agreement(job, folders)
    keeper = Keeper(job, folders, callback)

    def take_folders() -> bytes:
        keeper.claims = [
            stack.enter_context(claim(folder, job.identity, resume, overwrite))
            for folder in folders
        ]
        if folders and all(held.finished for held in keeper.claims):
            return b"finished"
        for seed, held in zip(job.seeds, keeper.claims, strict=False):
            keeper.writers[seed] = stack.enter_context(recording(held.live, tensorboard))
        return b""

    try:
        with ExitStack() as stack:
            keeper.finished = bool(_by_leader(take_folders))
            yield keeper
    except (KeyboardInterrupt, OSError) as error:
        if folders:
            first = "Free some space or mend the fault, then" if isinstance(error, OSError) else ""
            error.add_note(
                f"{first or 'To go on,'} repeat the fit with {RESUME}. It carries on from its "
                "last checkpoint."
            )
        raise


@dataclass(frozen=True)
class _LeadersCheckpoints:
    """The hosts need no file system in common."""

    own: Checkpoints | None

    def get(self, name: str) -> bytes | None:
        return _by_leader(lambda: (self.own and self.own.get(name)) or b"") or None

    def __setitem__(self, name: str, content: bytes) -> None:
        if self.own:
            self.own[name] = content

    def items(self) -> Iterator[tuple[str, bytes]]:
        raise NotImplementedError("Only Ray asks for these, and it is refused in a group.")


def _by_leader(produce: Callable[[], bytes]) -> bytes:
    if not in_group():
        return produce()
    from aftercast.training.devices import from_leader

    return from_leader(produce)


def _require_agreement(job: Job, folders: list[Path]) -> None:
    from aftercast.training.devices import all_agree

    if not all_agree(digest(job.identity, len(folders)).encode()):
        raise InputError(
            "The processes were given different logs or settings. Run the same fit in each, "
            "changing only the number of the process."
        )


def _read(path: Path) -> bytes:
    return path.read_bytes() if path.exists() else b""
