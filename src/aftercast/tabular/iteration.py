"""The loop that solvers share, and the ways that they turn values into a policy."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TypedDict

import numpy as np

from aftercast.errors import InputError
from aftercast.tabular.mdp import Floats, Mask, normalize

# From state values and a policy to Q-values, the next state values and the next policy.
Step = Callable[[Floats, Floats], tuple[Floats, Floats, Floats]]

# Values this close, relative to their size, differ only by rounding or by an early stop.
TIE = 1e-9


@dataclass(frozen=True, eq=False)
class Solution:
    """A solver's policy and critic, both (S, A), and whether they had stopped moving."""

    policy: Floats
    q_values: Floats
    converged: bool
    iterations: int


class Limits(TypedDict, total=False):
    """When an iterative solver stops. See `iterate`."""

    tolerance: float
    max_iterations: int


def iterate(
    step: Step, policy: Floats, tolerance: float = 1e-11, max_iterations: int = 100_000
) -> Solution:
    """Step from values of 0 until no probability, and no relative value, moves by `tolerance`."""
    require_positive(tolerance=tolerance, max_iterations=max_iterations)
    values = np.zeros(policy.shape[:-1])
    iterations, converged = 0, False
    while not converged and iterations < max_iterations:
        q, next_values, next_policy = step(values, policy)
        scale = np.abs(next_values).max(axis=-1, keepdims=True)
        converged = bool(
            (np.abs(next_values - values) <= tolerance * scale).all()
            and np.abs(next_policy - policy).max() <= tolerance
        )
        values, policy, iterations = next_values, next_policy, iterations + 1
    return Solution(policy, q, converged, iterations)


def expectation(policy: Floats, q: Floats) -> Floats:
    values: Floats = np.vecdot(policy, q)
    return values


def greedy(q: Floats, allowed: Mask) -> Floats:
    """The best allowed actions, with ties shared evenly."""
    q = np.where(allowed, q, -np.inf)
    best = q.max(axis=-1, keepdims=True)
    return normalize((q >= best - TIE * np.abs(best)).astype(np.float64))


def tilt(prior: Floats, scores: Floats) -> Floats:
    """The policy proportional to prior · exp(scores)."""
    scores = np.where(prior > 0, scores, -np.inf)
    return normalize(prior * np.exp(scores - scores.max(axis=-1, keepdims=True)))


def require_positive(**settings: float) -> None:
    for name, setting in settings.items():
        if not setting > 0:
            raise InputError(f"{name} must be positive, not {setting}.")
