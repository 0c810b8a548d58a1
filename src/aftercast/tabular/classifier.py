"""Classifier actor-critic, C-learning and RCE: one game between a critic and an actor.

Equations are those of Eysenbach et al., "A Connection between One-Step RL and Critic
Regularization". β is the behaviour policy and π the learned one.
"""

from dataclasses import dataclass, replace
from typing import Literal, Unpack

import numpy as np
from numpy.typing import ArrayLike

from aftercast.errors import DivergenceError, InputError
from aftercast.tabular.evaluation import settled_states
from aftercast.tabular.iteration import Limits, Solution, expectation, greedy, iterate
from aftercast.tabular.mdp import MDP, Floats, distribution, normalize, place
from aftercast.tabular.solvers import confirmed


@dataclass(frozen=True)
class Coefficients:
    """Appendix B's coefficients. Each is the share λ of π in a mixture λ·π + (1 − λ)·β.

    Attributes:
        critic: The mixture that negative actions come from (Eq. 11). Above 1, it is Eq. 6's λ.
        td: The mixture that the next action comes from.
        kl: The mixture m in the actor's penalty log β − log m (Eq. 12).
    """

    critic: float
    td: float
    kl: float

    def __post_init__(self) -> None:
        if not (0 <= self.critic < np.inf and 0 <= self.td <= 1 and 0 <= self.kl <= 1):
            raise InputError(f"critic must be 0 or more, and td and kl from 0 to 1: {self}.")


Regularize = Literal["none", "actor", "critic"] | Coefficients

_NAMED = {
    "none": Coefficients(critic=0, td=1, kl=0),
    "actor": Coefficients(critic=0, td=0, kl=1),
    "critic": Coefficients(critic=1, td=1, kl=0),
}
# A multiplicative actor could never bring back an action whose probability had reached 0.
_FLOOR = 1e-13


def regularized_critic(
    mdp: MDP,
    behavior: ArrayLike,
    policy: ArrayLike,
    regularize: Regularize = "critic",
    **limits: Unpack[Limits],
) -> Floats:
    """The critic's update (by default Eq. 6's) for a fixed policy, iterated to its limit.

    Actions that the behaviour never takes get 0. Raises `DivergenceError` if there is no limit.
    """
    shares = _coefficients(regularize)
    behavior = mdp.checked_policy("behavior", behavior)
    policy = mdp.checked_policy("policy", policy)
    if (outside := (policy > 0) & (behavior == 0)).any():
        raise InputError(
            f"The policy is outside the behaviour's support: {place('policy', outside)} "
            "is positive, but the behaviour never takes that action."
        )
    _require_odds(mdp.rewards)
    settled_states(mdp, behavior if shares.critic else _mix(shares.td, policy, behavior))

    def step(values: Floats, _: Floats) -> tuple[Floats, Floats, Floats]:
        q = _fit_critic(mdp.rewards + mdp.future(values), behavior, policy, shares.critic)
        return q, _next_values(q, behavior, policy, shares.td), policy

    solution = iterate(step, policy, **limits)
    if not solution.converged:
        raise DivergenceError(f"The critic did not converge in {solution.iterations} iterations.")
    return solution.q_values


def classifier_actor_critic(
    mdp: MDP,
    behavior: ArrayLike,
    regularize: Regularize = "actor",
    averaging: float | None = None,
    **limits: Unpack[Limits],
) -> Solution:
    """Alternate one exact critic update with one actor step, from π = β (Eqs. 3–6, 11 and 12).

    The actor takes steps of mirror descent. With `averaging` it is Appendix F's instead: π moves
    that share of the way to the greedy policy, and so circles an equilibrium without reaching it.
    """
    if averaging is not None and not 0 < averaging <= 1:
        raise InputError(f"averaging must be above 0 and at most 1, not {averaging}.")
    shares = _coefficients(regularize)
    solution = _play(mdp, mdp.rewards, behavior, shares, averaging, limits)
    return confirmed(mdp, solution) if shares == _NAMED["none"] else solution


def c_learning(
    mdp: MDP,
    behavior: ArrayLike,
    regularize: Regularize = "actor",
    goals: ArrayLike | None = None,
    visits: ArrayLike | None = None,
    **limits: Unpack[Limits],
) -> Solution:
    """C-learning (Appendix C). The policy and the critic are shaped (goals, S, A).

    `goals` lists states, by default all. `visits` is the distribution p of random goals, by
    default uniform. The classifier's odds are Q-values for the reward (1 − γ)·P(g | s, a) / p(g).
    """
    states = np.arange(mdp.shape[0])
    chosen = states if goals is None else np.atleast_1d(goals)
    if chosen.dtype.kind not in "iu" or chosen.ndim != 1 or not np.isin(chosen, states).all():
        raise InputError(f"goals must be a list of states from 0 to {states[-1]}.")
    ratios = _density_ratio(mdp, (chosen[:, None] == states).astype(np.float64), visits)
    return _play(mdp, mdp.expected(ratios), behavior, _coefficients(regularize), None, limits)


def rce(
    mdp: MDP,
    behavior: ArrayLike,
    examples: ArrayLike,
    regularize: Regularize = "actor",
    visits: ArrayLike | None = None,
    **limits: Unpack[Limits],
) -> Solution:
    """Recursive classification of examples (Appendix D).

    `examples` is the distribution p_e of success states, and `visits` the distribution p of logged
    states, by default uniform. The odds are Q-values for the reward (1 − γ)·p_e(s) / p(s).
    """
    ratios = _density_ratio(mdp, distribution("examples", examples, mdp.shape[:1]), visits)
    rewards = np.broadcast_to(ratios[:, None], mdp.shape)
    return _play(mdp, rewards, behavior, _coefficients(regularize), None, limits)


def _play(
    mdp: MDP,
    rewards: Floats,
    behavior: ArrayLike,
    shares: Coefficients,
    averaging: float | None,
    limits: Limits,
) -> Solution:
    behavior = mdp.checked_policy("behavior", behavior)
    _require_odds(rewards)
    settled_states(mdp, behavior)
    seen = behavior > 0
    share = max(shares.critic, shares.kl)

    def step(values: Floats, policy: Floats) -> tuple[Floats, Floats, Floats]:
        q = _fit_critic(rewards + mdp.future(values), behavior, policy, shares.critic)
        # The actor maximises E_π log(Q·β/m), holding m constant in its gradient.
        gain = q * behavior / np.where(seen, _mix(shares.kl, policy, behavior), 1).clip(1e-200)
        if averaging is not None:
            improved = _mix(averaging, greedy(gain, seen), policy)
        elif share:
            improved = _mirror_step(gain, behavior, policy, share)
        else:
            improved = greedy(gain, seen)  # Nothing pushes back, so this is the best response.
        return q, _next_values(q, behavior, policy if share else improved, shares.td), improved

    solution = iterate(step, np.broadcast_to(behavior, rewards.shape), **limits)
    kept = np.where(solution.policy > 2 * _FLOOR * behavior, solution.policy, 0)
    return replace(solution, policy=normalize(kept))


def _fit_critic(targets: Floats, behavior: Floats, policy: Floats, share: float) -> Floats:
    """The odds that minimise the weighted cross entropy: positive mass over negative mass."""
    positive, negative = targets * behavior, _mix(share, policy, behavior)
    if (unbounded := (negative < 0) | ((negative == 0) & (positive > 0))).any():
        raise InputError(
            f"The critic's loss has no minimum: {place('policy', unbounded)} is so small that "
            "this logged action has no weight as a negative example, and its Q-value is infinite."
        )
    return positive / np.where(negative > 0, negative, 1)


def _next_values(q: Floats, behavior: Floats, policy: Floats, share: float) -> Floats:
    values = expectation(_mix(share, policy, behavior), q)
    if values.max() > 1e150:
        raise DivergenceError(
            "The critic grows without bound. Give `critic` and `td` the same coefficient."
        )
    return values


def _mirror_step(gain: Floats, behavior: Floats, policy: Floats, share: float) -> Floats:
    """Multiply the mixture by √gain and normalise; at a share of 1, π ← normalise(π·√gain).

    Stepping in the mixture keeps it positive at shares above 1. Below 1, the actions that would
    need a negative π rest at π = 0, and the others share what is left.
    """
    mixture = _mix(share, policy, behavior)
    proposed = mixture * np.sqrt(np.where(gain.any(axis=-1, keepdims=True), gain, 1))
    floor: Floats = (max(1 - share, 0) + share * _FLOOR) * behavior
    free = proposed > 0
    while True:
        left = 1 - (floor * ~free).sum(axis=-1, keepdims=True)
        scaled: Floats = left * normalize(proposed * free)
        if not (sunk := free & (scaled < floor)).any():
            return (np.maximum(scaled, floor) - (1 - share) * behavior) / share
        free &= ~sunk


def _mix(share: float, policy: Floats, other: Floats) -> Floats:
    return share * policy + (1 - share) * other


def _density_ratio(mdp: MDP, wanted: Floats, visits: ArrayLike | None) -> Floats:
    """(1 − γ)·wanted / visits, over states."""
    if mdp.discount == 1:
        raise InputError("C-learning and RCE need a discount below 1: their rewards are 1 − γ.")
    states = mdp.shape[0]
    visits = np.full(states, 1 / states) if visits is None else visits
    visits = distribution("visits", visits, (states,))
    if (missing := np.atleast_2d(wanted).any(axis=0) & (visits == 0)).any():
        raise InputError(
            f"{place('visits', missing)} is 0, but that state is a goal or an example."
        )
    return (1 - mdp.discount) * wanted / np.where(visits > 0, visits, 1)


def _require_odds(rewards: Floats) -> None:
    if (negative := rewards < 0).any():
        raise InputError(
            f"Classifier solvers cannot learn negative rewards, but {place('rewards', negative)} "
            f"is {rewards[negative][0]:g}. Adding {-rewards.min():g} to every reward keeps the "
            "best policy only if episodes never end."
        )


def _coefficients(regularize: Regularize) -> Coefficients:
    if isinstance(regularize, Coefficients):
        return regularize
    if regularize not in _NAMED:
        raise InputError(
            f"regularize must be 'none', 'actor', 'critic' or Coefficients, not {regularize!r}."
        )
    return _NAMED[regularize]
