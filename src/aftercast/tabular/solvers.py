"""The limits of the methods whose critics minimise a squared error.

Equations are those of Eysenbach et al., "A Connection between One-Step RL and Critic
Regularization". β is the behaviour policy and π the learned one.
"""

from dataclasses import replace
from typing import Literal, Unpack

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import wrightomega

from aftercast.errors import InputError
from aftercast.tabular.evaluation import q_values, settled_states
from aftercast.tabular.iteration import (
    TIE,
    Limits,
    Solution,
    expectation,
    greedy,
    iterate,
    require_positive,
    tilt,
)
from aftercast.tabular.mdp import MDP, Floats, non_negative, normalize, table


def clone(counts: Floats) -> Floats:
    """Each action's share of its state's counts; uniform in a state that has none."""
    return normalize(np.where(counts.any(axis=1, keepdims=True), counts, 1.0))


def bc(mdp: MDP, counts: ArrayLike) -> Solution:
    """Behavioural cloning: the likeliest policy given each pair's count, and its Q-values."""
    policy = clone(non_negative("counts", counts, mdp.shape))
    return Solution(policy, q_values(mdp, policy), converged=True, iterations=1)


def sarsa(mdp: MDP, behavior: ArrayLike, **limits: Unpack[Limits]) -> Solution:
    """Expected SARSA: Q ← r + γ·E_β Q′. The solution's policy is the behaviour."""
    behavior = mdp.checked_policy("behavior", behavior)
    settled_states(mdp, behavior)

    def step(values: Floats, policy: Floats) -> tuple[Floats, Floats, Floats]:
        q = mdp.rewards + mdp.future(values)
        return q, expectation(policy, q), policy

    return iterate(step, behavior, **limits)


def q_learning(mdp: MDP, allowed: ArrayLike | None = None, **limits: Unpack[Limits]) -> Solution:
    """Q ← r + γ·max Q′, over the pairs that are `allowed`. A state with none allows all."""
    weights = np.ones(mdp.shape) if allowed is None else table("allowed", allowed, mdp.shape)
    mask = clone(np.abs(weights)) > 0

    def step(values: Floats, _: Floats) -> tuple[Floats, Floats, Floats]:
        q = mdp.rewards + mdp.future(values)
        return q, q.max(axis=1, where=mask, initial=-np.inf), greedy(q, mask)

    return confirmed(mdp, iterate(step, greedy(mdp.rewards, mask), **limits))


def confirmed(mdp: MDP, solution: Solution) -> Solution:
    """At discount 1, a loop can sustain a value that no policy earns, so evaluate the policy."""
    if mdp.discount < 1:
        return solution
    earned = expectation(solution.policy, q_values(mdp, solution.policy))
    error = np.abs(earned - expectation(solution.policy, solution.q_values)).max()
    return solution if error <= 1e-6 * np.abs(earned).max() else replace(solution, converged=False)


def one_step(mdp: MDP, behavior: ArrayLike, temperature: float = 1.0) -> Solution:
    """One-step RL with a reverse KL penalty (Eq. 1): π ∝ β·exp(Q^β / temperature)."""
    require_positive(temperature=temperature)
    behavior = mdp.checked_policy("behavior", behavior)
    q = q_values(mdp, behavior)
    return Solution(tilt(behavior, q / temperature), q, converged=True, iterations=1)


def cql(
    mdp: MDP,
    behavior: ArrayLike,
    penalty: float = 1.0,
    temperature: float = 1.0,
    soft: bool = True,
    **limits: Unpack[Limits],
) -> Solution:
    """Conservative Q-learning (Eq. 2) by soft value iteration.

    With V = temperature · log mean exp(Q / temperature) and y = r + γ·V′, each iteration minimises
    ½·E_β (Q − y)² + penalty · (V − E_β Q). That gives Q = y − penalty · (π/β − 1), where
    π = softmax(Q / temperature). Actions that the behaviour never takes have Q = −∞.
    Without `soft`, y backs up E_π Q′ in place of V′, as the neural learner does.
    """
    require_positive(temperature=temperature)
    behavior = mdp.checked_policy("behavior", behavior)
    settled = settled_states(mdp, behavior)
    seen = behavior > 0
    # A penalty of 0 is taken as the limit, which keeps the formulas below free of 0/0.
    penalty = max(float(non_negative("penalty", penalty, ())), 1e-100)
    weight = penalty / temperature / np.where(seen, behavior, 1)
    level = np.zeros((len(behavior), 1))

    def step(values: Floats, _: Floats) -> tuple[Floats, Floats, Floats]:
        nonlocal level
        raised = np.where(seen, mdp.rewards + mdp.future(values) + penalty, -np.inf)
        best = raised.max(axis=1, keepdims=True)
        policy, level = _damped_softmax((raised - best) / temperature, weight, level)
        soft_values = best + temperature * (level - np.log(mdp.shape[1]))
        q = raised - temperature * weight * policy
        values = soft_values[:, 0] if soft else expectation(policy, np.where(seen, q, 0))
        return q, np.where(settled, 0, values), policy

    return iterate(step, behavior, **limits)


def _damped_softmax(scores: Floats, weight: Floats, level: Floats) -> tuple[Floats, Floats]:
    """Solve π = exp(scores − weight·π − level), with the level at which π sums to 1.

    Given the level, Wright's omega function gives weight·π. The sum is convex and falling in the
    level, so Newton's method converges from any guess.
    """
    shifted = scores + np.log(weight)
    lowest = (scores - weight).max(axis=1, keepdims=True)  # Below this, a probability exceeds 1.
    for _ in range(100):
        damping = wrightomega(shifted - level)
        policy = damping / weight
        excess = policy.sum(axis=1, keepdims=True) - 1
        slope = (policy / (1 + damping)).sum(axis=1, keepdims=True)
        level = np.maximum(level + excess / np.maximum(slope, 1e-200), lowest)
        if np.abs(excess).max() < 1e-12:
            break
    return normalize(policy), level


def crr(
    mdp: MDP,
    behavior: ArrayLike,
    filter: Literal["exp", "binary", "binary_max"] = "exp",
    temperature: float = 1.0,
    max_weight: float = 20.0,
    baseline_draws: int = 4,
    **limits: Unpack[Limits],
) -> Solution:
    """Critic regularized regression (Wang et al., 2020): π ∝ β·f, where f filters by Q^π.

    With the advantage A = Q^π − E_π Q^π, `exp` is min(exp(A / temperature), max_weight), and
    `binary` is 1 where A > 0. `binary_max` is the probability that the action beats all of
    `baseline_draws` draws from π. A state where no action has weight keeps its policy.
    """
    if filter not in ("exp", "binary", "binary_max"):
        raise InputError(f"filter must be 'exp', 'binary' or 'binary_max', not {filter!r}.")
    require_positive(temperature=temperature, max_weight=max_weight, baseline_draws=baseline_draws)
    behavior = mdp.checked_policy("behavior", behavior)

    def step(values: Floats, policy: Floats) -> tuple[Floats, Floats, Floats]:
        q = q_values(mdp, policy)
        values = expectation(policy, q)
        advantage = q - values[:, None]
        if filter == "exp":
            capped = np.minimum(advantage / temperature, np.log(max_weight))
            return q, values, tilt(behavior, capped)
        margin = TIE * np.abs(q).max()
        if filter == "binary":
            return q, values, _refit(policy, behavior * (advantage > margin))
        # This filter also weighs actions that are below average, and would cycle if the critic
        # followed a worse policy. So the actor refits, and drops an action, until it is no worse.
        beats = q[:, :, None] > q[:, None, :] + margin
        pending = np.ones(len(q), dtype=bool)
        for _ in range(mdp.shape[1]):
            wins = np.einsum("sab,sb->sa", beats, policy) ** baseline_draws
            policy = _refit(policy, behavior * wins * pending[:, None])
            pending = expectation(policy, q) < values - margin
        return q, values, policy

    limits.setdefault("max_iterations", 1000)  # Each one solves a linear system.
    return iterate(step, behavior, **limits)


def _refit(policy: Floats, weights: Floats) -> Floats:
    return normalize(np.where(weights.any(axis=1, keepdims=True), weights, policy))
