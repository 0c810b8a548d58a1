"""The judging logs, laid out row by row for the estimators."""

from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from aftercast.evaluation.fingerprints import Hashes, checksums, row_hashes
from aftercast.evaluation.holdout import units
from aftercast.logs import DiscreteActions, Logs, ObservationSchema
from aftercast.logs.observations import Feature
from aftercast.models.architecture import Encoding
from aftercast.training.returns import one_step, pasts, row_weights
from aftercast.training.units import logged_returns

Floats = NDArray[np.floating[Any]]

NEGLIGIBLE_FUTURE = 0.02
MOST_STATES = 3000
ROWS_PER_PAIR = 5
FEW_STATES = 30  # so few are always counted exactly
NO_PAST = Encoding()


def effective_size(weights: Floats) -> float:
    """(Σw)² / Σw²: how many equally weighted rows would be as informative."""
    squares = np.sum(weights**2)
    return float(weights.sum() ** 2 / squares) if squares else 0.0


class Evidence:
    """A *stretch* is an episode, or a block of one long run. A *unit* is independent of others."""

    def __init__(self, logs: Logs, discount: float, encoding: Encoding = NO_PAST):
        self.logs, self.discount, self.encoding = _with_clock(logs), discount, encoding
        self.discrete = isinstance(logs.schema.action, DiscreteActions)
        self.reward, self.carry, self.arrival, *_ = one_step(logs, discount)
        self.weight = row_weights(logs)
        self.usable = self.weight > 0
        self.unit = units(logs, discount)
        self.first = (np.diff(logs.row_episodes(), prepend=-1) != 0) | (
            np.diff(self.unit, prepend=-1) != 0
        )
        self.last = np.append(self.first[1:], True)
        self.stretch = np.cumsum(self.first) - 1
        self.depth = np.arange(len(logs)) - np.flatnonzero(self.first)[self.stretch]
        self.start = (self.first | logs.one_run).astype(float)
        """The rows whose values are averaged."""
        self.decay = discount**self.depth * self.usable
        goes_on = np.append((self.usable & ~self.first)[1:], False)
        self.cut = self.usable & ~goes_on & (self.carry > 0)
        """Last rows of stretches that the process outlived."""
        self.unstarted = self.first & ~self.usable
        """Stretches that hold an observation and no transition."""

    def __len__(self) -> int:
        return len(self.logs)

    @cached_property
    def independent(self) -> int:
        """How many units there are in effect: one that holds most episodes leaves about one."""
        return round(effective_size(np.bincount(self.unit, self.start).astype(float)))

    @cached_property
    def spread(self) -> float:
        """The standard deviation of the logged returns."""
        return float(logged_returns(self.logs, self.discount).std())

    @cached_property
    def complete(self) -> bool:
        """Whether the recordings hold nearly all of their starts' discounted future."""
        beyond = (self.decay * self.carry)[self.cut].sum() + self.unstarted.sum()
        return not self.logs.one_run and beyond <= NEGLIGIBLE_FUTURE * self.first.sum()

    @cached_property
    def states(self) -> NDArray[np.int64] | None:
        """A number for each distinct observation, if they recur enough to be counted exactly."""
        if not self.discrete:
            return None
        distinct, states = np.unique(
            situations(self.logs, self.encoding.steps), return_inverse=True
        )
        usual_actions = effective_size(np.bincount(self.logs.actions).astype(float))
        most = np.clip(len(self) / usual_actions / ROWS_PER_PAIR, FEW_STATES, MOST_STATES)
        return states if len(distinct) <= most else None

    def folds(self) -> list[tuple[NDArray[np.bool_], NDArray[np.bool_]]]:
        """Rows to fit a model on, and rows that it then predicts. Each unit stays on one side."""
        odd = self.unit % 2 == 1
        if (odd & self.usable).any() and (~odd & self.usable).any():
            return [(odd, ~odd), (~odd, odd)]
        everything = np.ones(len(self), bool)
        return [(everything, everything)]

    def of_logged_action(self, table: Floats) -> Floats:
        return np.asarray(table[np.arange(len(self)), self.logs.actions])


def situations(logs: Logs, steps: int) -> Hashes:
    """A hash of each observation, with as much of its past as a decision sees."""
    numbers, codes, allowed, images = logs.observations
    own = row_hashes(numbers, codes, *() if allowed is None else [allowed], *map(checksums, images))
    hashes = own
    if steps > 1:
        before, depth = pasts(logs)
        for _ in range(min(steps - 1, int(depth.max()))):
            hashes = row_hashes(own, np.where(depth > 0, hashes[before], 0))
    return hashes


def _with_clock(logs: Logs) -> Logs:
    """Where episodes end at a fixed length, values depend on the step, observed or not."""
    lengths = np.diff(logs.starts)
    longest, ended = lengths == lengths.max(), logs.terminal[logs.starts[1:] - 1]
    if lengths.max() == 1 or longest.mean() < 0.1 or ended[longest].mean() < 0.95:
        return logs
    numbers = logs.observations.numbers
    step = np.zeros(len(numbers), np.float32)
    step[: len(logs)] = logs.row_steps()
    known = logs.following >= 0
    step[logs.following[known]] = step[: len(logs)][known] + 1
    observation = ObservationSchema((*logs.schema.observation.features, Feature("step")))
    return replace(
        logs,
        schema=replace(logs.schema, observation=observation),
        observations=logs.observations._replace(numbers=np.column_stack([numbers, step])),
    )
