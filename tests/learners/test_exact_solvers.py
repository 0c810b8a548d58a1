"""On small stochastic MDPs, each neural learner converges to its exact solver's answer."""

from functools import cache

import numpy as np
import polars as pl
import pytest
from samples import play, random_mdp, read_played
from scipy.optimize import brentq

import aftercast as ac
from aftercast import tabular

STATES = pl.DataFrame({"state": range(4)})


@cache
def world(seed):
    mdp, _, behavior = random_mdp(seed)
    return mdp, behavior, read_played(play(seed, 2000, 15))


def learned(logs, learner, steps=3000):
    return ac.fit(logs, learner, discount=0.8, steps=steps, evaluate=False).policy


def implicit_q(mdp, behavior, expectile, temperature):
    def upper(q, chances):
        def imbalance(v):
            return np.sum(chances * np.where(q > v, expectile, 1 - expectile) * (q - v))

        return brentq(imbalance, q.min(), q.max())

    q = mdp.rewards
    for _ in range(100):
        q = mdp.rewards + mdp.future(np.array([*map(upper, q, behavior)]))
    policy = behavior * np.exp(q / temperature)
    return tabular.Solution(policy / policy.sum(1, keepdims=True), q, True, 100)


def conservative(mdp, behavior):
    return tabular.cql(mdp, behavior, penalty=0.5, temperature=0.2, soft=False)


SOLVERS = {
    "crr": (ac.CRR(temperature=0.5), lambda *w: tabular.crr(*w, temperature=0.5)),
    "tree backup": (ac.CRR(temperature=0.5, n_step=3), lambda *w: tabular.crr(*w, temperature=0.5)),
    "tabular": (ac.Tabular(temperature=0.5), lambda *w: tabular.crr(*w, temperature=0.5)),
    "kl": (ac.OneStep(temperature=0.5), lambda *w: tabular.one_step(*w, 0.5)),
    "exp": (ac.OneStep(temperature=0.5, improve="exp"), lambda *w: tabular.one_step(*w, 0.5)),
    "cql": (ac.CQL(penalty=0.5, temperature=0.2), conservative),
    "equation 2": (ac.CQL(penalty=0.5, temperature=0.2, form="expected"), conservative),
    "iql": (ac.IQL(expectile=0.9, temperature=0.5), lambda *w: implicit_q(*w, 0.9, 0.5)),
}


@pytest.mark.parametrize("name", SOLVERS)
def test_values_and_policy_reach_the_exact_answer(name):
    learner, solver = SOLVERS[name]
    for seed in (0, 1):
        mdp, behavior, logs = world(seed)
        exact, policy = solver(mdp, behavior), learned(logs, learner)
        assert np.abs(exact.policy - behavior).max() > 0.2  # so cloning would fail
        assert policy.q_values(STATES) == pytest.approx(exact.q_values, abs=0.12)
        assert policy.probabilities(STATES) == pytest.approx(exact.policy, abs=0.04)


def test_cloning_reaches_the_logging_policy():
    _, behavior, logs = world(0)
    assert learned(logs, ac.BC(), 500).probabilities(STATES) == pytest.approx(behavior, abs=0.02)


def test_the_best_of_three_draws_has_its_known_distribution():
    mdp, behavior, logs = world(0)
    q, expected = tabular.q_values(mdp, behavior), np.zeros_like(behavior)
    for draws in np.ndindex(3, 3, 3):
        winner = np.array(draws)[q[:, draws].argmax(1)]
        expected[range(4), winner] += behavior[:, draws].prod(1)
    policy = learned(logs, ac.OneStep(improve="best", draws=3))
    assert policy.probabilities(STATES) == pytest.approx(expected, abs=0.04)


def test_the_lagrangian_penalty_holds_the_gap_at_its_threshold():
    logs = world(0)[2]
    for threshold in (0.02, 0.2):
        policy = learned(logs, ac.CQL(threshold=threshold, temperature=0.05, form="expected"))
        q, chances = policy.q_values(STATES), policy.probabilities(STATES)
        state = logs.observations.codes[: len(logs), 0] - 1
        gap = np.sum(chances * q, 1)[state] - q[state, logs.actions]
        assert gap.mean() == pytest.approx(threshold, abs=0.01)


@cache
def normal_doses():
    """β is N(0, 1) and Q = 3 + a, so π ∝ β·exp(Q / T) is N(1 / T, 1)."""
    dose = np.random.default_rng(0).normal(size=8000)
    return ac.read_logs({"obs": 0 * dose, "action": dose, "reward": 3 + dose}, one_step=True)


@pytest.mark.parametrize(
    "learner",
    [kind(temperature=2, components=1) for kind in (ac.OneStep, ac.IQL, ac.CRR)],
    ids=lambda learner: learner.name,
)
def test_a_gaussian_is_tilted_by_the_temperature(learner):
    assert learned(normal_doses(), learner, 1000).act([[0.0]]) == pytest.approx([0.5], abs=0.08)


def test_rebracs_penalty_has_its_published_meaning():
    """The optimum of b·(π − a)² / half_range² − Q / mean|Q| has 2b·π·(3 + π) = half_range²."""
    logs = normal_doses()
    half_range = np.ptp(logs.actions) / 2
    expected = brentq(lambda mean: 2 * 2.5 * mean * (3 + mean) - half_range**2, 0, 3)
    found = learned(logs, ac.ReBRAC(penalty=2.5), 1000).act([[0.0]])
    assert found == pytest.approx([expected], abs=0.08)
