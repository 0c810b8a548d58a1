"""Exact solvers for finite decision processes, in float64.

They share no code with the neural learners, so that each can check the other.
"""

from aftercast.tabular.classifier import (
    Coefficients,
    c_learning,
    classifier_actor_critic,
    rce,
    regularized_critic,
)
from aftercast.tabular.empirical import Estimate, Steps, estimate, sample
from aftercast.tabular.evaluation import q_values, state_values, value
from aftercast.tabular.gridworlds import MOVES, gridworld, paper_gridworld
from aftercast.tabular.iteration import Solution
from aftercast.tabular.logged import LoggedEstimate, from_logs
from aftercast.tabular.mdp import MDP
from aftercast.tabular.solvers import bc, cql, crr, one_step, q_learning, sarsa

__all__ = [
    "MDP",
    "MOVES",
    "Coefficients",
    "Estimate",
    "LoggedEstimate",
    "Solution",
    "Steps",
    "bc",
    "c_learning",
    "classifier_actor_critic",
    "cql",
    "crr",
    "estimate",
    "from_logs",
    "gridworld",
    "one_step",
    "paper_gridworld",
    "q_learning",
    "q_values",
    "rce",
    "regularized_critic",
    "sample",
    "sarsa",
    "state_values",
    "value",
]
