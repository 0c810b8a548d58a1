"""The neural classifiers against the exact solvers, and what they do with negative rewards."""

import numpy as np
import polars as pl
import pytest
from samples import play, random_mdp, read_played

import aftercast as ac
from aftercast import tabular

DISCOUNT = 0.3
STATES = pl.DataFrame({"state": range(4)})


def spread_out(seed, shift=0.0):
    """An MDP whose actions pay 0, 2 or 10 in each state, its logger, and logs of them."""
    mdp, transitions, behavior = random_mdp(seed, discount=DISCOUNT)
    rewards = np.array([0.0, 2, 10])[mdp.rewards.argsort(1)]
    frame = play(seed, 2000, 15)
    frame = frame.with_columns(reward=rewards[frame["state"], frame["action"]] + shift)
    return tabular.MDP(transitions, rewards, mdp.initial, DISCOUNT), behavior, read_played(frame)


def learned(logs, learner, steps=5000, discount=DISCOUNT):
    return ac.fit(logs, learner, discount=discount, steps=steps, evaluate=False).policy


@pytest.mark.parametrize("seed", [0, 1])
def test_both_regularizers_reach_the_one_step_policy_and_none_does_not(seed):
    mdp, behavior, logs = spread_out(seed)
    wanted = behavior * tabular.q_values(mdp, behavior)
    wanted /= wanted.sum(1, keepdims=True)
    assert np.abs(wanted - behavior).max() > 0.25  # so cloning would fail
    found = {
        name: learned(logs, ac.ClassifierAC(regularize=name)).probabilities(STATES)
        for name in ("actor", "critic", "none")
    }
    assert found["actor"] == pytest.approx(wanted, abs=0.05)
    assert found["critic"] == pytest.approx(wanted, abs=0.05)
    assert np.abs(found["none"] - wanted).max() > 0.2
    greedy = tabular.classifier_actor_critic(mdp, behavior, "none").policy
    assert found["none"] == pytest.approx(greedy, abs=0.05)


@pytest.mark.parametrize("shares", [(0.7, 0.7, 0), (0, 0, 0.7)])
def test_appendix_bs_coefficients_reach_the_exact_answer(shares):
    mdp, behavior, logs = spread_out(0)
    exact = tabular.classifier_actor_critic(mdp, behavior, tabular.Coefficients(*shares)).policy
    assert np.abs(exact - tabular.classifier_actor_critic(mdp, behavior).policy).max() > 0.1
    found = learned(logs, ac.ClassifierAC(coefficients=shares)).probabilities(STATES)
    assert found == pytest.approx(exact, abs=0.05)


def test_negative_rewards_are_shifted_and_values_come_back_in_the_logs_units():
    (mdp, behavior, logs), lowered = spread_out(0), spread_out(0, shift=-7)[2]
    plain, shifted = (learned(each, ac.ClassifierAC()) for each in (logs, lowered))
    assert shifted.probabilities(STATES) == pytest.approx(plain.probabilities(STATES), abs=0.01)
    values = tabular.q_values(mdp, behavior) - 7 / (1 - DISCOUNT)
    assert shifted.q_values(STATES) == pytest.approx(values, abs=0.15)


def exits(episodes=100):
    """Each step costs 1. Action 1 leaves at once, and action 0 lingers for a step more."""
    rows = [(0, 1, True), (0, 0, False), (1, 0, True)] * episodes
    frame = pl.DataFrame(rows, ["state", "action", "terminal"], orient="row")
    return ac.read_logs(frame.with_columns(reward=-1.0), categorical="state")


def test_a_shift_does_not_make_lingering_pay():
    policy = learned(exits(), ac.ClassifierAC(regularize="none"), 2000, discount=0.5)
    assert policy.act(STATES[:1]).tolist() == [1]
    assert policy.q_values(STATES[:1])[0] == pytest.approx([-1.5, -1], abs=0.05)


def test_a_shift_that_would_change_the_best_policy_is_refused():
    with pytest.raises(ac.InputError, match="favour longer episodes"):
        learned(exits(), ac.ClassifierAC(), discount=1)
