"""Logged steps between numbered states, and the process that they imply."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import sparse

from aftercast.errors import InputError
from aftercast.tabular.iteration import require_positive
from aftercast.tabular.mdp import MDP, Floats, Mask, normalize, table
from aftercast.tabular.solvers import clone

Integers = NDArray[np.int64]


@dataclass(frozen=True, eq=False)
class Steps:
    """One entry a step; `starts` has one an episode. `next_state` is unused where `terminal`."""

    state: Integers
    action: Integers
    reward: Floats
    next_state: Integers
    terminal: Mask
    starts: Integers
    weight: Floats | float = 1.0
    """How much a step counts beside the others of its pair."""


@dataclass(frozen=True, eq=False)
class Estimate:
    """The likeliest process, and how often each pair was logged."""

    mdp: MDP
    counts: Floats

    @property
    def behavior(self) -> Floats:
        """The logged share of each action; uniform in a state where none was logged."""
        return clone(self.counts)

    def shrunk(self, rows: float) -> MDP:
        """The process with so many rows of its state's pooled outcomes added to each logged pair.

        A thinly seen action is then worth about what the state is, and cannot lead by luck.
        """
        mdp, behavior, (states, actions) = self.mdp, self.behavior, self.counts.shape
        borrowed = rows * (self.counts > 0) / (self.counts + rows + 1e-300)
        state = np.arange(states).repeat(actions)
        pooling = sparse.csr_array((behavior.ravel(), (state, np.arange(len(state)))))
        lending = sparse.csr_array((borrowed.ravel(), (np.arange(len(state)), state)))
        own = sparse.diags_array(1 - borrowed.ravel()) @ mdp.successors
        rewards, terminal = (
            x + borrowed * (np.sum(behavior * x, 1, keepdims=True) - x)
            for x in (mdp.rewards, mdp.terminal)
        )
        transitions = own + lending @ (pooling @ mdp.successors)
        return MDP(transitions, rewards, mdp.initial, mdp.discount, terminal.clip(0))


def sample(mdp: MDP, policy: ArrayLike, episodes: int, length: int, seed: int = 0) -> Steps:
    """Run the policy for some episodes, each until it ends or has taken `length` steps."""
    require_positive(episodes=episodes, length=length)
    rng = np.random.default_rng(seed)
    states, actions = mdp.shape
    choices = mdp.checked_policy("policy", policy).cumsum(axis=1)
    # Ending is one more outcome, so that every row sums to 1 and row r covers (r, r + 1).
    outcomes = sparse.hstack([mdp.successors, sparse.csr_array(mdp.terminal.reshape(-1, 1))], "csr")
    cumulative = outcomes.data.cumsum()
    starts = state = rng.choice(states, episodes, p=mdp.initial)
    steps: list[tuple[Integers, Integers, Integers]] = []
    while len(state) and len(steps) < length:
        action = (choices[state] <= rng.random((len(state), 1)) * choices[state, -1:]).sum(axis=1)
        pair = state * actions + action
        entry = cumulative.searchsorted(pair + rng.random(len(pair)))
        entry = entry.clip(outcomes.indptr[pair], outcomes.indptr[pair + 1] - 1)
        following = outcomes.indices[entry].astype(np.int64)
        steps.append((state, action, following))
        state = following[following < states]
    state, action, following = np.concatenate(steps, axis=1)
    ended = following == states
    return Steps(state, action, mdp.rewards[state, action], following * ~ended, ended, starts)


def estimate(
    steps: Steps, shape: tuple[int, int], discount: float, unseen: ArrayLike = 0.0
) -> Estimate:
    """Count the steps into a process of `shape`, which is (states, actions).

    A pair that was never logged ends the episode and pays `unseen`, a number or an (S, A) table.
    So its Q-value is `unseen`, like an entry of a Q-table that no update ever reaches.
    """
    states, actions = shape
    goes_on = ~np.asarray(steps.terminal, dtype=bool)
    try:
        pair = np.ravel_multi_index((steps.state, steps.action), shape)
        where = pair[goes_on], np.asarray(steps.next_state)[goes_on]
        counts = np.bincount(pair, minlength=states * actions).astype(np.float64)
        weight = np.broadcast_to(steps.weight, pair.shape)
        share = weight / np.bincount(pair, weight)[pair]
        transitions = sparse.coo_array((share[goes_on], where), shape=(len(counts), states))
        rewards = np.bincount(pair, share * steps.reward, len(counts))
        rewards = np.where(counts.reshape(shape), rewards.reshape(shape), table("unseen", unseen))
    except (ValueError, TypeError, IndexError) as error:
        raise InputError(
            f"The steps and `unseen` must fit {states} states and {actions} actions: {error}"
        ) from error
    terminal = np.bincount(pair, share * ~goes_on, len(counts)) + (counts == 0)
    initial = normalize(np.bincount(steps.starts, minlength=states).astype(np.float64))
    mdp = MDP(transitions, rewards, initial, discount, terminal.reshape(shape))
    return Estimate(mdp, counts.reshape(shape))
