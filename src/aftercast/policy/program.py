"""Scaling and networks compiled as one function, so that a decision costs one call."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any, NamedTuple

import jax
import numpy as np
from jax import Array
from numpy.typing import NDArray

from aftercast.logs import Observations
from aftercast.models.inference import in_batches
from aftercast.models.inputs import Inputs, Timeline
from aftercast.models.networks import Networks
from aftercast.models.scaling import Squash

# Of networks, scaled inputs and any further columns, such as `inference.modes`.
Question = Callable[..., Array]


class Situations(NamedTuple):
    """Rows that stand at `places` in a timeline, with a goal each. All is in the logs' units."""

    timeline: Timeline
    places: NDArray[np.integer]
    goal: Inputs | None = None

    def at(self, rows: Any) -> Inputs:
        goal = None if self.goal is None else self.goal.at(rows)
        return self.timeline.at(self.places[rows])._replace(goal=goal)


def count_of(rows: Inputs | Situations) -> int:
    return len(rows.numbers if isinstance(rows, Inputs) else rows.places)


def allowed_of(rows: Inputs | Situations) -> Any:
    if isinstance(rows, Inputs):
        return rows.allowed
    allowed = rows.timeline.inputs.allowed
    return None if allowed is None else allowed[rows.places]


class Program:
    """The weights are arguments, so policies of one shape share a compilation. They are kept as
    a flat list, since walking the networks would take longer than running them.
    """

    def __init__(self, squash: Squash, networks: Networks):
        self._weights, self._structure = jax.tree.flatten(jax.device_put((squash, networks)))
        self._compiled: dict[Question, Callable[..., Array]] = {}

    def ask(self, question: Question, rows: Inputs | Situations, *columns: Any) -> NDArray[Any]:
        if question not in self._compiled:
            self._compiled[question] = _compile(question, self._structure)
        function = self._compiled[question]
        count = count_of(rows)
        if count == 1 and isinstance(rows, Inputs):
            return np.asarray(function(self._weights, rows, *columns))
        return in_batches(function, self._weights, rows, np.arange(count), *columns)


def unscaled(rows: Observations, goal: Inputs | None = None) -> Inputs:
    return Inputs(rows.numbers, rows.codes, rows.allowed, rows.images, None, goal)  # type: ignore[arg-type]


def scaled(squash: Squash, raw: Inputs) -> Inputs:
    goal = None if raw.goal is None else scaled(squash, raw.goal)
    return raw._replace(numbers=squash(raw.numbers), goal=goal)


@lru_cache(64)
def _compile(question: Question, structure: Any) -> Callable[..., Array]:
    def answer(weights: list[Array], raw: Inputs, *columns: Array) -> Array:
        squash, networks = structure.unflatten(weights)
        with jax.default_matmul_precision("highest"):
            return question(networks, scaled(squash, raw), *columns)

    return jax.jit(answer)
