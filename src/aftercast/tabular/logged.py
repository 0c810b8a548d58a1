"""The process that logs imply, when each distinct observation is a state."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import ArrayLike

from aftercast.errors import InputError
from aftercast.logs import DiscreteActions, Logs, Observations, option
from aftercast.tabular.empirical import Estimate, Integers, Steps, estimate
from aftercast.tabular.mdp import Floats


@dataclass(frozen=True, eq=False)
class LoggedEstimate(Estimate):
    """An estimate whose state s is row s of `states`, and whose action a is `actions[a]`."""

    states: pl.DataFrame
    actions: tuple[Any, ...]


def from_logs(
    logs: Logs, discount: float = 0.99, unseen: ArrayLike = 0.0, weights: Floats | None = None
) -> LoggedEstimate:
    """Count the logs into a process. Costs are negated, and `unseen` is as in `estimate`.

    A timeout is not an end: its row counts only if the next observation was logged. `weights` says
    how much each row counts beside the others of its pair.
    """
    if not isinstance(action := logs.schema.action, DiscreteActions):
        remedy = option("action_kind", "discrete")
        raise InputError(f"{logs.source}: exact solvers need discrete actions. Try {remedy}.")
    if logs.rewards is None:
        raise InputError(f"{logs.source}: exact solvers need rewards. Add {option('reward')}.")
    (first, state), (numbers, codes, *_) = distinct_observations(logs), logs.observations
    rows = np.flatnonzero(logs.terminal | (logs.following >= 0))
    steps = Steps(
        state=state[rows],
        action=logs.actions[rows],
        reward=logs.rewards[rows],
        next_state=state[logs.following[rows]],
        terminal=logs.terminal[rows],
        starts=state[logs.starts[:-1]],
        weight=1.0 if weights is None else weights[rows],
    )
    counted = estimate(steps, (len(first), len(action.labels)), discount, unseen)
    states = logs.schema.observation.decode(Observations(numbers[first], codes[first]))
    return LoggedEstimate(counted.mdp, counted.counts, states, action.labels)


def distinct_observations(logs: Logs) -> tuple[Integers, Integers]:
    """Where each first occurs, in sorted order; and each observation's place among them.

    Two that allow different actions are different.
    """
    numbers, codes, allowed, _ = logs.observations
    # NaN differs from itself, but every missing number is the same observation.
    parts = [np.nan_to_num(numbers, nan=np.inf), codes, *([] if allowed is None else [allowed])]
    keys = pl.DataFrame(np.column_stack(parts).astype(np.float32) + 0)
    state = (
        keys.select(pl.struct(pl.all()).rank("dense")).to_series().to_numpy().astype(np.int64) - 1
    )
    return np.unique(state, return_index=True)[1], state
