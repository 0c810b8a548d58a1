"""Seeded random decision processes. Odd seeds have stochastic transitions."""

import numpy as np

from aftercast import tabular

SEEDS = range(6)


def random_problem(seed):
    """A process with positive rewards, a behaviour policy and an unrelated policy."""
    rng = np.random.default_rng(seed)
    states, actions = rng.integers(4, 8), rng.integers(3, 5)
    if seed % 2:
        transitions = rng.dirichlet(np.full(states, 0.5), (states, actions))
    else:
        transitions = np.eye(states)[rng.integers(states, size=(states, actions))]
    rewards = rng.uniform(0.05, 1, (states, actions)) ** 3
    mdp = tabular.MDP(transitions, rewards, np.full(states, 1 / states), rng.uniform(0.5, 0.85))
    return mdp, *rng.dirichlet(np.full(actions, 3), (2, states))


def bandit(rewards):
    """One state, whose episodes end after one action."""
    actions = len(rewards)
    return tabular.MDP(np.zeros((1, actions, 1)), [rewards], [1], 1, np.ones((1, actions)))


def distance(first, second):
    return np.abs(first - second).max()
