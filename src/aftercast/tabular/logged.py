"""The process that logs imply, when each distinct observation is a state."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import ArrayLike

from aftercast.errors import InputError
from aftercast.logs import DiscreteActions, Logs, Observations, option
from aftercast.tabular.empirical import Estimate, Steps, estimate


@dataclass(frozen=True, eq=False)
class LoggedEstimate(Estimate):
    """An estimate whose state s is row s of `states`, and whose action a is `actions[a]`."""

    states: pl.DataFrame
    actions: tuple[Any, ...]


def from_logs(logs: Logs, discount: float = 0.99, unseen: ArrayLike = 0.0) -> LoggedEstimate:
    """Count the logs into a process. Costs are negated, and `unseen` is as in `estimate`.

    A timeout is not an end: its row counts only if the next observation was logged.
    """
    if not isinstance(action := logs.schema.action, DiscreteActions):
        remedy = option("action_kind", "discrete")
        raise InputError(f"{logs.source}: exact solvers need discrete actions. Try {remedy}.")
    if logs.rewards is None:
        raise InputError(f"{logs.source}: exact solvers need rewards. Add {option('reward')}.")
    numbers, codes, *_ = logs.observations
    # NaN differs from itself, but every missing number is the same observation.
    keys = np.column_stack([np.nan_to_num(numbers, nan=np.inf), codes])
    _, first, state = np.unique(keys, axis=0, return_index=True, return_inverse=True)
    state = state.ravel()
    rows = np.flatnonzero(logs.terminal | (logs.following >= 0))
    steps = Steps(
        state=state[rows],
        action=logs.actions[rows],
        reward=logs.rewards[rows],
        next_state=state[logs.following[rows]],
        terminal=logs.terminal[rows],
        starts=state[logs.starts[:-1]],
    )
    counted = estimate(steps, (len(first), len(action.labels)), discount, unseen)
    states = logs.schema.observation.decode(Observations(numbers[first], codes[first]))
    return LoggedEstimate(counted.mdp, counted.counts, states, action.labels)
