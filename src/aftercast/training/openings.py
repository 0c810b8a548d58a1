"""Tells a log's better controllers from its worse ones, by how their episodes open.

A policy that blends two good habits can have neither. Picking episodes by their own rewards would
pick the lucky ones too. What a first action foretells cannot, since nothing later has a say in it.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from aftercast.logs import Logs
from aftercast.models.scaling import Floats

# The first actions must foretell this share of the variance, and this many episodes' worth of it.
LEAST_SHARE, LEAST_EPISODES = 0.05, 12
SHARPNESS = 0.12  # in deviations of the episodes' values
CHANCE_IMBALANCE, SLIGHT_IMBALANCE = 2.4, 0.05  # the first passes all but 1 in 2,000 fair columns
LANDMARKS, MOST_LEVELS, MOST_AT_ONCE = 150, 40, 10_000
WIDTHS, RIDGES = (1.0, 4.0), (0.03, 0.3, 3.0, 30.0)


class Favor(NamedTuple):
    weights: Floats  # of each episode; at most 1
    explained: float  # the share of the variance of their values that the first actions foretell


def favor(logs: Logs, discount: float) -> Favor:
    """Even weights, unless the first actions matter and the favoured episodes begin like others."""
    first = logs.starts[:-1]
    even = Favor(np.ones(len(first)), 0.0)
    # What an image shows cannot be held equal.
    if len(first) < 2 * LEAST_EPISODES or logs.observations.images:
        return even
    situations = _situations(logs, first)
    outcomes = _standard(np.column_stack([episode_values(logs, discount), logs.actions[first]]))
    value, action = np.hsplit(outcomes - _foretold(situations, outcomes), [1])
    promise = _foretold(_standard(action), value)
    explained = float(value.var() - (value - promise).var())
    if explained < max(LEAST_SHARE, LEAST_EPISODES / len(first)):
        return even
    usual = np.average(promise[:, 0], weights=np.diff(logs.starts))
    weights = (1 + np.tanh((promise[:, 0] - usual) / (2 * SHARPNESS))) / 2
    # Otherwise the action only stood in for the situation, and the harder ones would go unlearned.
    if _imbalance(weights, situations) > max(
        CHANCE_IMBALANCE / np.sqrt(len(first)), SLIGHT_IMBALANCE
    ):
        return even
    # A rare situation that no favoured episode met has only its own episodes to learn from.
    met = situations[weights >= 0.5]
    unmet = (situations < met.min(0) - 1) | (situations > met.max(0) + 1)
    return Favor(np.where(unmet.any(1), 1, weights / weights.max()), explained)


def episode_values(logs: Logs, discount: float) -> Floats:
    """What each episode's rates of reward and of ending are worth, however long it was recorded.

    One that was cut within a horizon counts as average: it shows what an action pays at once, and
    not what it leads to.
    """
    assert logs.rewards is not None
    horizons, ended = (1 - discount) * np.diff(logs.starts), logs.terminal[logs.starts[1:] - 1]
    values = np.add.reduceat(logs.rewards, logs.starts[:-1]) / (horizons + discount * ended)
    whole = ended | (horizons >= 1)
    return np.where(whole, values, values[whole].mean() if whole.any() else 0)


def _situations(logs: Logs, rows: NDArray[np.int64]) -> Floats:
    numbers, codes = logs.observations.numbers[rows], logs.observations.codes[rows]
    levels = [each[:, None] == np.argsort(-np.bincount(each))[:MOST_LEVELS] for each in codes.T]
    missing = np.isnan(numbers)
    table = np.hstack([np.where(missing, 0, numbers), missing, *levels], dtype=float)
    varying = table[:, np.ptp(table, axis=0) > 0]
    return _standard(varying) if varying.size else np.zeros((len(rows), 1))


def _imbalance(weights: Floats, situations: Floats) -> float:
    """Kuiper's statistic: how far any range of any column is from its fair share of the weight."""
    order = np.argsort(situations, 0)
    excess = _standard(weights)[order].cumsum(0)[:-1] / len(weights)
    excess *= np.diff(np.take_along_axis(situations, order, 0), axis=0) > 0  # not within ties
    return float(np.max(excess.max(0, initial=0) - excess.min(0, initial=0)))


def _standard(table: Floats) -> Floats:
    spread = table.std(0, dtype=float)
    varies = spread > 1e-9 * np.abs(table).max(0)
    return np.asarray((table - table.mean(0, dtype=float)) / np.where(varies, spread, np.inf))


def _foretold(causes: Floats, effects: Floats) -> Floats:
    """Each row's centred effects as the other rows predict them, by kernel ridge regression."""
    effects = effects - effects.mean(0)
    best: Floats = np.zeros_like(effects)
    if len(causes) > MOST_AT_ONCE:
        for half in np.array_split(np.random.default_rng(0).permutation(len(causes)), 2):
            best[half] = _foretold(causes[half], effects[half])
        return best
    marks = np.unique(np.linspace(0, len(causes) - 1, LANDMARKS).astype(int))
    squares = np.square(causes).sum(1)
    distances = (squares[:, None] + squares[marks] - 2 * causes @ causes[marks].T) / causes.shape[1]
    for width in WIDTHS:
        kernel = np.exp(-distances / width)
        sizes, axes = np.linalg.eigh(kernel[marks])
        features = kernel @ (axes[:, sizes > 1e-6] / np.sqrt(sizes[sizes > 1e-6]))
        sizes, axes = np.linalg.eigh(features.T @ features)
        features = features @ axes
        for ridge in RIDGES:
            shrunk = features / (sizes + ridge)
            leverage = np.vecdot(shrunk, features)[:, None]
            errors = (effects - shrunk @ (features.T @ effects)) / (1 - leverage)
            closer = np.square(errors).sum(0) < np.square(effects - best).sum(0)
            best = np.where(closer, effects - errors, best)
    return best
