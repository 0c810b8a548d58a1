"""Estimates against known answers and exact solvers."""

import os
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from samples import doses, one_step, play, random_mdp, read_played

import aftercast as ac
from aftercast import tabular
from aftercast.evaluation.hidden_causes import strength_to_shift
from aftercast.evaluation.intervals import Estimate

DATA = os.environ.get("AFTERCAST_DATA")
needs_data = pytest.mark.skipif(not DATA, reason="AFTERCAST_DATA is not set")


def covers(interval, truth):
    return interval.low <= truth <= interval.high


def test_importance_sampling_by_hand():
    logs = {"obs": [0.0] * 10, "action": [0] * 8 + [1] * 2, "p": [0.8] * 8 + [0.2] * 2}
    logs = ac.read_logs(logs | {"reward": logs["action"]}, one_step=True, propensity="p")
    found = ac.evaluate(lambda rows: {0: [0.25] * len(rows), 1: [0.75] * len(rows)}, logs)
    assert found.estimators["is"].value == pytest.approx(0.75)
    assert found.estimators["wis"].value == pytest.approx(0.75)
    assert found.effective_sample_size == pytest.approx(3.46, abs=0.005)
    assert found.verdict == "cannot tell"


def test_per_decision_weights_over_episodes_of_two_lengths():
    logs = {
        "episode": [0, 0, 1, 2, 2],
        "obs": [0.0, 1, 0, 0, 1],
        "action": [1, 1, 1, 1, 0],
        "p": [0.5, 0.25, 0.5, 0.5, 0.75],
        "reward": [1.0, 2, 3, 5, 7],
    }
    logs = ac.read_logs(logs, propensity="p", ends="terminal")
    found = ac.evaluate(lambda rows: {1: 1}, logs, discount=0.5).estimators
    # The ratios are 2, 2 and 2 at the first step; then 8, 2 (ended) and 0.
    assert found["is"].value == pytest.approx((2 * 9 + 0.5 * 8 * 2) / 3)
    assert found["wis"].value == pytest.approx(9 / 3 + 0.5 * 8 * 2 / 10)


def test_fitted_q_takes_the_policys_next_action():
    logs = {
        "episode": [0, 0, 1, 1],
        "state": ["s0", "s1"] * 2,
        "action": [0, 1, 0, 0],
        "reward": [0.0, 1, 0, 0],
    }

    def rule(rows):
        return {0: rows["state"] == "s0", 1: rows["state"] == "s1"}

    found = ac.evaluate(rule, ac.read_logs(logs, ends="terminal"), discount=0.9)
    assert found.estimators["fqe"].value == pytest.approx(0.9)


def test_the_logged_value_is_a_mean_over_episodes():
    logs = {
        "episode": [0, 1, 1, 2, 2, 2],
        "obs": [0.0] * 6,
        "action": [0, 1] * 3,
        "reward": [1] * 6,
    }
    logs = ac.read_logs(logs, ends="terminal")
    assert ac.evaluate(lambda rows: {0: 1}, logs, discount=1).logged.value == pytest.approx(2)
    assert ac.fit(logs, ac.CRR(), discount=1, steps=10).evaluation.logged.value == pytest.approx(2)


def test_timed_out_episodes_get_the_same_tail_as_the_policy():
    logs = {"episode": np.arange(200) // 5, "obs": np.zeros(200), "reward": np.ones(200)}
    logs = ac.read_logs(logs | {"action": np.arange(200) % 2}, ends="timeout")
    found = ac.evaluate(lambda rows: {0: 1}, logs, discount=0.9)
    assert (found.policy.value, found.logged.value) == pytest.approx((10, 10))
    assert found.verdict == "cannot tell"


@pytest.mark.parametrize("propensity", ["chance", None])
@pytest.mark.parametrize("layout", ["counted", "blurred", "one run"])
def test_values_of_a_random_mdp(layout, propensity):
    mdp, _, behavior = random_mdp(3)
    best = tabular.q_learning(mdp).policy
    frame = play(3, *((1, 6000) if layout == "one run" else (1000, 8)))
    if layout == "one run":
        mdp = tabular.MDP(
            random_mdp(3)[1], mdp.rewards, np.bincount(frame["state"]) / len(frame), mdp.discount
        )
        logs = read_played(frame.drop("episode"), propensity=propensity)
    elif layout == "blurred":
        blur = np.random.default_rng(0).uniform(-0.2, 0.2, len(frame))
        frame = frame.with_columns(pl.col("state") + blur).drop("next_state")
        logs = read_played(frame, propensity=propensity, categorical=None)
    else:
        logs = read_played(frame, propensity=propensity)

    def rule(rows):
        return dict(enumerate(best[rows["state"].cast(float).round().cast(int).to_numpy()].T))

    found = ac.evaluate(rule, logs, discount=0.8)
    truth, logged = tabular.value(mdp, best), tabular.value(mdp, behavior)
    assert found.verdict == "better"
    assert found.gain.value == pytest.approx(truth - logged, abs=0.1)
    assert found.gain.high - found.gain.low < 0.5
    assert found.logged.value == pytest.approx(logged, abs=0.1)
    assert found.estimators["fqe"].value == pytest.approx(truth, abs=0.3)
    assert found.estimators["dr"].value == pytest.approx(truth, abs=0.5)


def test_intervals_cover_the_truth_about_as_often_as_they_claim():
    covered = []
    for seed in range(60):
        mdp, _, behavior = random_mdp(seed)
        frame = play(seed, 100, 6)
        noise = np.random.default_rng(seed).normal(size=len(frame))
        logs = read_played(frame.with_columns(pl.col("reward") + noise))
        gain = ac.evaluate(lambda rows: {0: 1}, logs, discount=0.8).gain
        truth = tabular.value(mdp, np.eye(3)[[0] * 4]) - tabular.value(mdp, behavior)
        if gain.low is not None:
            covered.append(covers(gain, truth))
    assert len(covered) > 55
    assert np.mean(covered) >= 0.9


def test_a_continuous_rule_against_the_logs_and_a_baseline():
    def always(dose):
        return lambda rows: np.full(len(rows), dose)

    logs = one_step(doses())
    found = ac.evaluate(always(70.0), logs)
    assert covers(found.gain, (70**3 + 30**3) / 300 / 900)
    assert found.verdict == "better"
    assert "is" not in found.estimators
    found = ac.evaluate(always(40.0), logs, baseline=always(70.0))
    assert covers(found.gain, -1)
    assert found.verdict == "worse"
    assert ac.evaluate(always(150.0), logs).gain.low is None


def test_strength_of_a_hidden_cause_by_hand():
    # Doubling the weight on −1 and halving it on +1 moves the mean of two rows by 0.75.
    gain = Estimate(np.ones(2), np.ones(2), np.arange(2), np.ones(2))
    assert strength_to_shift(gain, np.array([1.0, -1.0]), 0.75) == pytest.approx(2)
    assert strength_to_shift(gain, np.array([1.0, -1.0]), 0) == pytest.approx(1)


@needs_data
def test_open_bandits_published_estimate():
    logs = ac.read_logs(
        Path(DATA, "open_bandit", "bts_men.csv"),
        observe="position",
        action="item_id",
        reward="click",
        propensity="propensity_score",
        one_step=True,
    )
    found = ac.evaluate(lambda rows: dict.fromkeys(range(34), 1 / 34), logs)
    assert found.estimators["is"].value == pytest.approx(0.00301, abs=5e-6)
    assert covers(found.policy, 0.0046)


@needs_data
def test_hillstrom_sends_the_mens_email():
    file = Path(DATA, "hillstrom", "hillstrom.csv")
    roles = {"action": "segment", "reward": "visit", "propensity": 1 / 3, "one_step": True}
    run = ac.fit(ac.read_logs(file, observe="*", ignore=["conversion", "spend"], **roles), ac.CRR())
    assert (
        np.mean(run.policy.act(pl.read_csv(file, infer_schema_length=None)) == "Mens E-Mail") > 0.5
    )
    assert run.evaluation.verdict == "better"
    assert run.evaluation.best_constant.action == "Mens E-Mail"
