"""Discounted sums of logged rewards, which never cross the end of an episode."""

from numbers import Real
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from aftercast.errors import InputError
from aftercast.logs import Logs, option
from aftercast.logs.wording import listed

# Where only such rows show a situation at all, they must still count for something.
LEAST_WEIGHT = 0.005


class Paths(NamedTuple):
    """From each row, some way along its episode."""

    reward: NDArray[np.float64]  # discounted sum along the way
    discount: NDArray[np.float64]  # of what follows; 0 after a terminal
    arrival: NDArray[np.int32]  # index among the observations
    continues: NDArray[np.bool_]  # whether the arrival is a logged transition of the same episode
    length: NDArray[np.int32]  # in steps

    def then(self, other: Self) -> "Paths":
        """Each path followed by `other`'s path from its arrival, where there is one."""
        reward, discount = self.reward.copy(), self.discount.copy()
        arrival, continues = self.arrival.copy(), self.continues.copy()
        rows, length = np.flatnonzero(self.continues), self.length.copy()
        middle = self.arrival[rows]
        length[rows] += other.length[middle]
        reward[rows] += discount[rows] * other.reward[middle]
        discount[rows] *= other.discount[middle]
        arrival[rows], continues[rows] = other.arrival[middle], other.continues[middle]
        return Paths(reward, discount, arrival, continues, length)


def is_transition(logs: Logs) -> NDArray[np.bool_]:
    """Rows whose sequel is known: they ended the process, or the next observation was logged."""
    return logs.terminal | (logs.following >= 0)


def row_weights(logs: Logs) -> NDArray[np.float64]:
    """How much each row counts as a transition.

    Without next observations, the last row of a recording is usable only if it was terminal,
    which would overstate how often the process ends. So a terminal counts by the chance that a
    survivor at the same step would have been usable too.
    """
    usable, depth = is_transition(logs), logs.row_steps()
    lost = np.bincount(depth, ~usable) / np.bincount(depth, ~logs.terminal).clip(1)
    return np.where(logs.terminal, np.maximum(1 - lost, LEAST_WEIGHT)[depth], usable)


def dither(count: int) -> NDArray[np.float64]:
    """Evenly spread numbers in [0, 1), to round weights to whole rows without bias."""
    return np.asarray(np.arange(count) * 0.6180339887498949 % 1, np.float64)


def require_discount(discount: float) -> None:
    if not isinstance(discount, Real) or not 0 <= float(discount) <= 1:
        raise InputError(f"discount must be from 0 to 1, such as 0.99, not {discount!r}.")


def require_returns(
    logs: Logs, discount: float, alternative: str = "", timeouts: int | None = None
) -> None:
    """Refuse logs from which no return can be estimated. `timeouts` are a whole store's."""
    if logs.rewards is None:
        raise InputError(
            f"{logs.source}: no column is the reward. Add {option('reward')} or "
            f"{option('cost')}. The columns without a role are "
            f"{listed(logs.unused.columns) or 'none'}.{alternative}"
        )
    if not is_transition(logs).any():
        raise InputError(
            f"{logs.source}: no row is followed by another of its episode, or ends it. Check the "
            f"episode column; if each decision stands alone, add {option('one_step', True)}."
        )
    if discount == 1 and (timeouts := timeouts or logs.summary()["timeouts"]):
        raise InputError(
            f"{logs.source}: {timeouts:,} episodes end in a timeout, so their undiscounted return "
            f"is unknown. Use {option('discount', 0.99)}; or, if the process really ended there, "
            f"read them with {option('ends', 'terminal')} and no timeout column."
        )


def require_futures(logs: Logs, discount: float) -> None:
    """Refuse logs that do not show where decisions lead."""
    if not 0 < discount < 1:
        raise InputError(
            f"Goals and examples need a discount between 0 and 1, which makes sooner better. Use "
            f"{option('discount', 0.99)}."
        )
    if not (logs.following >= 0).any():
        raise InputError(
            f"{logs.source}: no row is followed by another of its episode, so nothing shows where "
            f"a decision leads. Check the episode column, or add {option('next_observe')}."
        )


def horizon(logs: Logs, discount: float) -> float:
    """About how many steps a decision's consequences take to play out."""
    ending = max(float(logs.terminal.mean()), 1e-4)
    return 1 / (1 - discount * (1 - ending))


def cut_share(logs: Logs) -> float:
    """Of rows after which the recording stopped, though the process went on."""
    return float(np.sum(~logs.terminal[logs.starts[1:] - 1]) / len(logs))


def one_step(logs: Logs, discount: float) -> Paths:
    rows = np.arange(len(logs.terminal), dtype=np.int32)
    counted = row_weights(logs) > dither(len(rows))
    continues = (logs.following == rows + 1) & np.append(counted[1:], False)
    return Paths(
        np.zeros(len(rows)) if logs.rewards is None else logs.rewards,
        np.where(logs.terminal, 0.0, discount),
        np.where(logs.following >= 0, logs.following, rows),
        continues,
        np.ones(len(rows), np.int32),
    )


def pasts(logs: Logs) -> tuple[NDArray[np.int32], NDArray[np.int32]]:
    """For each observation, the one before it, and how many of its episode came earlier."""
    before, depth = np.zeros((2, len(logs.observations.numbers)), np.int32)
    rows, depth[: len(logs)] = np.flatnonzero(logs.following >= 0), logs.row_steps()
    before[: len(logs)] = np.arange(len(logs)) - 1
    before[logs.following[rows]], depth[logs.following[rows]] = rows, depth[rows] + 1
    return before, depth


def n_steps(logs: Logs, discount: float, steps: int) -> Paths:
    paths = first = one_step(logs, discount)
    for _ in range(steps - 1):
        paths = paths.then(first)
    return paths


def to_the_end(logs: Logs, discount: float) -> Paths:
    paths = one_step(logs, discount)
    while paths.continues.any():
        paths = paths.then(paths)
    return paths
