"""What a fit arranges around its training, unknown to learners, `Auto` and the evaluation."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any, NamedTuple

if TYPE_CHECKING:
    from jax.sharding import Mesh

    from aftercast.training.journal import Journal

Record = dict[str, Any]


class Surroundings(NamedTuple):
    journal: "Journal | None" = None
    report: Callable[[Record], None] = lambda record: None
    mesh: "Mesh | None" = None
    """The devices that share a learner's batches. The evaluation's networks are too small to."""
    on_ray: bool = False


_CURRENT = ContextVar("surroundings", default=Surroundings())  # noqa: B039
current = _CURRENT.get


@contextmanager
def changed(**changes: Any) -> Iterator[None]:
    token = _CURRENT.set(current()._replace(**changes))
    try:
        yield
    finally:
        _CURRENT.reset(token)
