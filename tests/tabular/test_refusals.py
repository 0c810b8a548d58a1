import re

import numpy as np
import pytest
from scipy import sparse
from tabular.random_tables import bandit

from aftercast import tabular
from aftercast.errors import InputError

EVEN = [[0.5, 0.5]]
LOOP = tabular.MDP(np.ones((1, 2, 1)), [[0, 1]], [1], 0.9)
GRID, WANDER = tabular.gridworld([[0, 1]]), np.full((2, 5), 0.2)


def process(**changes):
    sound = {"transitions": [[[1], [1]]], "rewards": [[0, 1]], "initial": [1], "discount": 0.9}
    return lambda: tabular.MDP(**sound | changes)


REFUSALS = {
    "must sum to 1, but those of transitions[0, 1] sum to 0.9": process(transitions=[[[1], [0.9]]]),
    "transitions[0, 0] sum to 2": process(transitions=sparse.csr_array([[2], [1]])),
    "transitions + terminal[0, 1] sum to 2": process(terminal=[[0, 1]]),
    "those of initial sum to 0.5": process(initial=[0.5]),
    "transitions[0, 0, 0] is -1": process(transitions=[[[-1], [1]]]),
    "negative or NaN": process(transitions=sparse.csr_array([[np.nan], [1]])),
    "shaped (1, 2, 1), not (2, 1)": process(transitions=[[1], [1]]),
    "or (2, 1), not (1, 1)": process(transitions=sparse.eye_array(1)),
    "rewards[0, 1] is nan": process(rewards=[[0, np.nan]]),
    "rewards must be shaped (states, actions)": process(rewards=[0, 1]),
    "rewards must be an array of numbers": process(rewards="high"),
    "discount must be from 0 to 1": process(discount=1.1),
    "those of policy[0] sum to 1.2": lambda: tabular.q_values(LOOP, [[0.6, 0.6]]),
    "those of behavior[0] sum to 0": lambda: tabular.one_step(LOOP, [[0, 0]]),
    "negative rewards, but rewards[0, 0] is -3": lambda: tabular.classifier_actor_critic(
        bandit([-3, 1]), EVEN
    ),
    "Adding 2 to every reward": lambda: tabular.regularized_critic(bandit([-2, 1]), EVEN, EVEN),
    "outside the behaviour's support: policy[0, 1]": lambda: tabular.regularized_critic(
        LOOP, [[1, 0]], EVEN
    ),
    "no minimum: policy[0, 1]": lambda: tabular.regularized_critic(LOOP, EVEN, [[1, 0]]),
    "no minimum: policy[0, 0]": lambda: tabular.regularized_critic(
        LOOP, EVEN, [[0.1, 0.9]], tabular.Coefficients(2, 1, 0)
    ),
    "regularize must be": lambda: tabular.classifier_actor_critic(LOOP, EVEN, "both"),
    "td and kl from 0 to 1": lambda: tabular.Coefficients(1, 2, 0),
    "averaging must be": lambda: tabular.classifier_actor_critic(LOOP, EVEN, averaging=0),
    "filter must be": lambda: tabular.crr(LOOP, EVEN, "max"),
    "temperature must be positive": lambda: tabular.one_step(LOOP, EVEN, 0),
    "penalty is -1": lambda: tabular.cql(LOOP, EVEN, -1),
    "max_iterations must be positive": lambda: tabular.sarsa(LOOP, EVEN, max_iterations=0),
    "need a discount below 1": lambda: tabular.rce(bandit([0, 1]), EVEN, [1]),
    "visits[1] is 0": lambda: tabular.c_learning(GRID, WANDER, visits=[1, 0]),
    "goals must be a list of states from 0 to 1": lambda: tabular.c_learning(
        GRID, WANDER, goals=[2]
    ),
    "holds the cell (3, 0)": lambda: tabular.gridworld([[0]], start=(3, 0)),
    "Choose from corner, detour": lambda: tabular.paper_gridworld("maze"),
    "must fit 1 states and 1 actions": lambda: tabular.estimate(
        tabular.sample(GRID, WANDER, 5, 5), (1, 1), 0.9
    ),
}


@pytest.mark.parametrize("message", REFUSALS)
def test_bad_input_is_refused_with_its_place(message):
    with pytest.raises(InputError, match=re.escape(message)):
        REFUSALS[message]()
