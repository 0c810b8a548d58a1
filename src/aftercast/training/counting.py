"""The `Tabular` learner: count the logs into a process, and solve it exactly."""

import jax
import numpy as np

from aftercast import tabular
from aftercast.errors import InputError
from aftercast.learners.settings import Tabular
from aftercast.logs import DiscreteActions, Logs
from aftercast.models.layers import parameter
from aftercast.models.scaling import Scaling
from aftercast.models.table import Table
from aftercast.tabular.empirical import Integers
from aftercast.tabular.logged import distinct_observations
from aftercast.training.returns import is_transition, row_weights

MOST_OBSERVATIONS = 5000
MOST_PAIRS = 500_000
MOST_SHRINKAGE = 30.0
SOFTNESS = 0.4
ITERATIONS = 15


def rows_per_observation(logs: Logs) -> float:
    """0 for logs that cannot be counted into a table."""
    action = logs.schema.action
    if not isinstance(action, DiscreteActions) or logs.observations.images:
        return 0
    count = len(distinct_observations(logs)[0])
    fits = count <= MOST_OBSERVATIONS and count * len(action.labels) <= MOST_PAIRS
    return fits * len(logs) / count


def require_countable(logs: Logs) -> None:
    if rows_per_observation(logs) < 2:
        raise InputError(
            f"{logs.source}: Tabular needs a discrete action, and observations that recur: at most "
            f"{MOST_OBSERVATIONS:,} different ones, and {MOST_PAIRS:,} pairs of the two. Use CRR."
        )


def solve(logs: Logs, scaling: Scaling, discount: float, settings: Tabular) -> Table:
    first, state = distinct_observations(logs)
    # Within a pair, rows count by 1 / propensity, which undoes causes that only the logger saw.
    weights = row_weights(logs) / (1 if logs.propensity is None else logs.propensity)
    typical = np.full((len(first), len(logs.summary()["actions"])), scaling.value_center)
    # Just short of 1, so that a loop which the logs never left still has a value.
    counted = tabular.from_logs(logs, min(discount, 1 - 1e-5), typical, weights)
    shrinkage = settings.shrinkage
    if shrinkage is None:
        shrinkage = min(_noise_to_signal(logs, state, counted), MOST_SHRINKAGE)
    mdp, behavior = counted.shrunk(shrinkage), counted.behavior
    temperature = settings.temperature
    if temperature is None:
        q = tabular.q_values(mdp, behavior)
        advantages = q - np.sum(behavior * q, 1, keepdims=True)
        spread = np.sqrt(np.average(advantages**2, weights=counted.counts))
        temperature = settings.caution * SOFTNESS * spread + 1e-9 * float(scaling.value_scale)
    policy = tabular.crr(
        mdp, behavior, temperature=temperature, max_weight=1e12, max_iterations=ITERATIONS
    ).policy
    values = (tabular.q_values(mdp, policy) - scaling.value_center) / scaling.value_scale
    logged = counted.counts.any(1)
    inputs = scaling.inputs(logs.observations).at(first[logged])
    logits = np.log(policy[logged].clip(1e-30))
    return Table(Table.key_of(jax.device_put(inputs)), parameter(logits), parameter(values[logged]))


def _noise_to_signal(logs: Logs, state: Integers, counted: tabular.Estimate) -> float:
    """The variance of outcomes within an action over that between a state's actions.

    Under a normal prior, that many rows of the state's mean give each action its posterior mean.
    """
    assert logs.rewards is not None
    mdp, counts, rows = counted.mdp, counted.counts, np.flatnonzero(is_transition(logs))
    values = tabular.state_values(mdp, counted.behavior)
    ahead = mdp.discount * values[state[logs.following[rows]]] * ~logs.terminal[rows]
    outcomes, here = logs.rewards[rows] + ahead, state[rows]

    def variance(means: np.ndarray, cells: int) -> float:
        return (
            float(np.sum((outcomes - means) ** 2) / (len(rows) - cells))
            if len(rows) > cells
            else np.inf
        )

    noise = variance(
        (mdp.rewards + mdp.future(values))[here, logs.actions[rows]], int(np.sum(counts > 0))
    )
    total = variance(values[here], int(counts.any(1).sum()))
    return noise / (total - noise) if total > noise else np.inf
