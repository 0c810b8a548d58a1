"""Measures the logs' units, so that one set of defaults serves data of any scale."""

import numpy as np

from aftercast.logs import DiscreteActions, Logs
from aftercast.models.scaling import Floats, Scaling
from aftercast.training.returns import is_transition, to_the_end

SAMPLE_ROWS = 100_000


def measure(logs: Logs, discount: float) -> Scaling:
    returns = logged_returns(logs, discount)
    center, scale = float(returns.mean()), float(returns.std())
    if scale <= 1e-6 * abs(center):
        scale = abs(center) or 1.0
    bounds = value_bounds(logs, discount)
    margin = max(float(np.ptp(returns)), scale) / 4
    return Scaling(
        *standardizer(logs.observations.numbers[: len(logs.actions)]),
        np.array(logs.schema.observation.may_be_missing, bool),
        *_action_units(logs),
        value_center=np.array(center),
        value_scale=np.array(scale),
        value_bounds=(bounds - center) / scale,
        return_range=(np.array([returns.min() - margin, returns.max() + margin]) - center) / scale,
    )


def _action_units(logs: Logs) -> tuple[Floats, Floats]:
    """Discrete parts, which follow the continuous ones, stay one-hot."""
    if isinstance(action := logs.schema.action, DiscreteActions):
        return np.empty(0), np.empty(0)
    center, scale = standardizer(logs.actions[:, : len(action.low)])
    one_hot = (0, sum(action.sizes))
    return np.pad(center, one_hot), np.pad(scale, one_hot, constant_values=1)


def standardizer(table: Floats) -> tuple[Floats, Floats]:
    """Each column's mean and spread, with its tails pulled in so that outliers set neither."""
    center, scale = np.zeros(table.shape[1]), np.ones(table.shape[1])
    sample = table
    if len(table) > SAMPLE_ROWS:
        sample = table[np.random.default_rng(0).integers(len(table), size=SAMPLE_ROWS)]
    for i in range(table.shape[1]):
        values = present(sample[:, i])
        if values.size:
            low = np.quantile(values, 0.005, method="higher")
            values = values.clip(low, max(low, np.quantile(values, 0.995, method="lower")))
        if not values.size or not np.ptp(values):
            values = present(table[:, i])  # what varies rarely has its spread in the tails
        if values.size:
            center[i] = values.mean()
            scale[i] = values.std() if np.ptp(values) else abs(center[i]) or 1.0
    return center, scale


def present(column: Floats) -> Floats:
    return column[~np.isnan(column)].astype(np.float64)


def logged_returns(logs: Logs, discount: float) -> Floats:
    """Each transition's return, with the mean return standing in for what a timeout hid."""
    usable = is_transition(logs)
    if logs.rewards is None or not usable.any():
        return np.zeros(1)
    paths = to_the_end(logs, discount)
    reward, remaining = paths.reward[usable], paths.discount[usable]
    return np.asarray(reward + remaining * reward.mean() / max(1 - remaining.mean(), 1e-9))


def value_bounds(logs: Logs, discount: float) -> Floats:
    """The least and the most that the logged rewards could add up to, whatever the policy."""
    if logs.rewards is None:
        return np.zeros(2)
    # Without discounting, nothing in the logs speaks for episodes longer than their longest.
    horizon = 1 / (1 - discount) if discount < 1 else np.diff(logs.starts).max()
    ongoing, final = logs.rewards[~logs.terminal], logs.rewards[logs.terminal]
    extremes = []
    if ongoing.size:
        extremes += [horizon * ongoing.min(), horizon * ongoing.max()]
    if final.size:
        extremes += [
            final.min() + horizon * ongoing.min(initial=0),
            final.max() + horizon * ongoing.max(initial=0),
        ]
    return np.array([min(extremes), max(extremes)])
