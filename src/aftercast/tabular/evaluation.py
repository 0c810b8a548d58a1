"""Policy evaluation, by solving the Bellman equation as a linear system."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from scipy.sparse.csgraph import connected_components, minimum_spanning_tree, reverse_cuthill_mckee
from scipy.sparse.linalg import LinearOperator, lgmres, splu

from aftercast.errors import DivergenceError, InputError
from aftercast.tabular.mdp import MDP, Floats, Mask, Matrix

_MOST_DENSE_STATES = 2000
_MOST_BAND_ENTRIES = 30_000_000


def q_values(mdp: MDP, policy: ArrayLike) -> Floats:
    """The expected discounted return of each pair when the policy acts after it, (S, A)."""
    return mdp.rewards + mdp.future(state_values(mdp, policy))


def value(mdp: MDP, policy: ArrayLike) -> float:
    """The policy's expected discounted return from an episode's start."""
    return float(mdp.initial @ state_values(mdp, policy))


def state_values(mdp: MDP, policy: ArrayLike) -> Floats:
    """The policy's expected discounted return from each state, (S,)."""
    policy = mdp.checked_policy("policy", policy)
    live = ~settled_states(mdp, policy)
    chain = _chain(mdp, policy)[live][:, live]
    system = sparse.eye_array(int(live.sum()), format="csr") - mdp.discount * chain
    values = np.zeros(len(policy))
    values[live] = _solve(system, (policy * mdp.rewards).sum(axis=1)[live])
    return values


def settled_states(mdp: MDP, policy: Floats) -> Mask:
    """At discount 1, the states that the policy returns to for ever. They must pay nothing."""
    if mdp.discount < 1:
        return np.zeros(len(policy), dtype=bool)
    chain = _chain(mdp, policy)
    _, component = connected_components(chain, connection="strong")
    source, target = chain.nonzero()
    leaving = source[component[source] != component[target]]
    ending = np.flatnonzero((policy * mdp.terminal).any(axis=1))
    settled = ~np.isin(component, component[np.concatenate([leaving, ending])])
    if (paying := settled & (policy * mdp.rewards).any(axis=1)).any():
        raise InputError(
            f"Values are not finite at discount 1: from state {paying.argmax()} the policy "
            "collects rewards without end. Use a discount below 1, or give `terminal`."
        )
    return settled


def _chain(mdp: MDP, policy: Floats) -> Matrix:
    """The probability of moving from one state to another, (S, S)."""
    pairs = np.flatnonzero(policy)
    choices = sparse.csr_array(
        (policy.ravel()[pairs], (pairs // mdp.shape[1], pairs)), shape=(len(policy), policy.size)
    )
    return choices @ mdp.successors


def _solve(system: Matrix, rewards: Floats) -> Floats:
    if len(rewards) <= _MOST_DENSE_STATES:
        return np.linalg.solve(system.toarray(), rewards).astype(np.float64)
    factors = splu(_easy_part(system).tocsc())
    inverse = LinearOperator(system.shape, factors.solve, dtype=np.float64)
    values = factors.solve(rewards)
    directions: list[Any] = []  # Carried across restarts, which would otherwise stall.
    for _ in range(300):
        if np.abs(system @ values - rewards).max() <= 1e-13 * np.abs(values).max():
            return values
        values, _ = lgmres(
            system, rewards, values, rtol=1e-15, maxiter=1, M=inverse, outer_v=directions
        )
    raise DivergenceError("Policy evaluation did not converge. Try a smaller discount.")


def _easy_part(system: Matrix) -> Matrix:
    """As much of the system as can be factorised in little memory, to precondition the rest.

    That is all of it for chains and grids, whose states can be ordered into a narrow band.
    Otherwise it is a spanning forest of the likeliest moves.
    """
    links = abs(system) + abs(system.T)
    order = reverse_cuthill_mckee(links, symmetric_mode=True)
    banded = links[order][:, order]
    reach = np.arange(len(order)) - np.minimum.reduceat(banded.indices, banded.indptr[:-1])
    if reach.sum() <= _MOST_BAND_ENTRIES:
        return system
    forest = minimum_spanning_tree(-links)
    kept = forest + forest.T + sparse.eye_array(len(order))
    return sparse.csr_array(system.multiply(kept.astype(bool)))
