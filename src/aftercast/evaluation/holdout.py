"""Which rows train a policy and which judge it. The choice never depends on the seed."""

import numpy as np
from numpy.typing import NDArray

from aftercast.errors import InputError
from aftercast.logs import DiscreteActions, Logs
from aftercast.training.returns import dither, horizon, is_transition

FEWEST_UNITS = 20  # for a verdict
FEWEST_TO_SPLIT = 10
# Beyond this many held-out rows, more of them barely narrow the interval.
ENOUGH_ROWS = 250_000
MOST_BLOCKS = 200
# The horizon times a continuous action's parts, beyond which no bound is given.
MOST_REACH = 150


def reach(logs: Logs, discount: float) -> float:
    """How far small changes to a continuous action can add up. Discrete ones have no small ones."""
    if isinstance(action := logs.schema.action, DiscreteActions):
        return 0
    parts = logs.actions
    if action.kind == "mixed":
        parts = np.hstack([parts[:, : len(action.low)], action.options(parts)])
    return float(horizon(logs, discount) * np.count_nonzero(np.ptp(parts, axis=0)))


def beyond_reach(logs: Logs, discount: float) -> bool:
    return reach(logs, discount) > MOST_REACH


def units(logs: Logs, discount: float) -> NDArray[np.int64]:
    """Each row's independent unit: its group, its episode, or its block of one long run.

    Units are numbered from 0 in an order that is as good as random.
    """
    if logs.one_run:
        length = int(max(2 * horizon(logs, discount), len(logs) / MOST_BLOCKS, 10))
        block = np.arange(len(logs)) // length
        # In this order, any share of the blocks is spread evenly over the run.
        return np.argsort(np.argsort(dither(block[-1] + 1)))[block]
    return np.unique(logs.group_keys, return_inverse=True)[1][logs.row_episodes()]


def split(logs: Logs, discount: float, share: float | None) -> tuple[Logs, Logs | None]:
    """The logs to train on and those held out, of which there are none if units are too few."""
    if share is not None and not (isinstance(share, int | float) and 0 < share < 1):
        raise InputError(f"holdout must be a share between 0 and 1, such as 0.3, not {share!r}.")
    unit = units(logs, discount)
    count = int(unit.max()) + 1
    if count < (FEWEST_TO_SPLIT if share is None else 2):
        return logs, None
    if share is None:
        # One-step policies need few rows to learn, and their gains are small beside the noise.
        share = min(0.5 if logs.terminal.all() else 0.4, max(0.1, ENOUGH_ROWS / len(logs)))
        if share * count < FEWEST_UNITS:
            # Stretch to reach a verdict, or else spare only enough for a rough estimate.
            share = FEWEST_UNITS / count if count >= 2 * FEWEST_UNITS else 0.2
        if beyond_reach(logs, discount):
            # There will be an estimate but no verdict, so the policy's need comes first.
            share = 0.1
    rank = np.arange(count)
    if logs.calendar and logs.time is not None:
        began, ended = np.full(count, np.inf), np.full(count, -np.inf)
        np.minimum.at(began, unit, logs.time)
        np.maximum.at(ended, unit, logs.time)
        # If units span the calendar, the last to begin are newcomers and not the latest data.
        if np.mean(ended - began) <= np.ptp(logs.time) / 4:
            rank = np.argsort(np.argsort(-began, kind="stable"))
    held = rank[unit] < np.clip(round(share * count), 1, count - 1)
    usable = is_transition(logs)
    if not (usable[held].any() and usable[~held].any()):
        return logs, None
    return logs.take(~held), logs.take(held)
