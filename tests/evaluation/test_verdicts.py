"""Logs that break the textbook's assumptions, and what is said of them."""

import json

import numpy as np
import polars as pl
import pytest
from samples import bandit, doses, one_step

import aftercast as ac
from aftercast.evaluation import appraisal


def best(rows):
    return {"up": rows["x"] > 0, "down": rows["x"] <= 0}


def always_up(rows):
    return {"up": 1}


def coarse(frame):
    """With few distinct observations, values are counted and no network trains."""
    return frame.with_columns(pl.col("x").sign())


def test_a_fit_ends_with_a_verdict_on_the_policy_that_it_saved(tmp_path):
    logs = one_step(bandit(), propensity=0.5)
    run, fresh = ac.fit(logs, ac.CRR(), out=tmp_path / "run"), bandit(20_000, 1)
    found, truth = (
        run.evaluation,
        np.mean((run.policy.act(fresh) == "up") == (fresh["x"].to_numpy() > 0)) - 0.5,
    )
    assert (found.verdict, found.basis, found.episodes) == ("better", "logged propensities", 1000)
    assert 0.4 < found.gain.low < truth < found.gain.high < found.gain.low + 0.15
    assert found.best_constant.gain.high < 0.1
    assert json.loads((tmp_path / "run" / "evaluation.json").read_text()) == found.to_dict()
    again = ac.evaluate(ac.load_policy(tmp_path / "run"), logs)
    assert (again.gain, again.excluded) == (found.gain, 1000)


def test_a_cost_gives_the_same_policy_and_verdict_in_its_own_sign():
    frame = coarse(bandit())
    paid = ac.fit(one_step(frame), ac.CRR())
    costly = ac.fit(
        one_step(frame.with_columns(loss=-pl.col("reward")).drop("reward"), cost="loss"), ac.CRR()
    )
    assert np.array_equal(costly.policy.q_values(frame), -paid.policy.q_values(frame))
    assert costly.evaluation.verdict == paid.evaluation.verdict == "better"
    assert costly.evaluation.gain == paid.evaluation.gain
    assert costly.evaluation.policy.high == -paid.evaluation.policy.low


@pytest.mark.parametrize(
    ("frame", "reason"),
    [
        (bandit(2), "too few episodes"),
        (bandit(20), "Only 4 independent episodes"),
        (coarse(bandit(200)).with_columns(reward=3.0), "never vary"),
    ],
)
def test_hopeless_logs_give_a_policy_and_no_verdict(frame, reason, tmp_path):
    run = ac.fit(one_step(frame), ac.CRR(), steps=20, out=tmp_path / "run")
    assert len(run.policy.act(frame)) == len(frame)
    assert (run.evaluation.verdict, run.evaluation.gain.low) == ("cannot tell", None)
    assert reason in str(run.evaluation)


@pytest.mark.parametrize("shape", [coarse, pl.DataFrame.clone])
def test_a_rule_based_logger_cannot_judge(shape):
    frame = shape(bandit()).with_columns(action=pl.when(pl.col("x") > 0).then(1).otherwise(0))
    # The action only looks useful: the reward follows x.
    logs = one_step(frame.with_columns(reward=pl.col("x").sign()))
    found = ac.evaluate(lambda rows: {1: 1}, logs)
    assert (found.verdict, found.gain.low) == ("cannot tell", None)
    assert "fixed rule" in found.reasons[0]


def test_equal_returns_give_no_verdict_however_their_steps_differ():
    logs = {"episode": np.arange(200) // 2, "obs": [0.0, 1] * 100, "reward": [0.0, 1] * 100}
    logs = ac.read_logs(logs | {"action": np.arange(200) % 3}, ends="terminal")
    assert "never vary" in str(ac.evaluate(lambda rows: {0: 1}, logs))


def test_a_rule_based_continuous_logger_cannot_judge():
    logs = one_step(doses().with_columns(action=10 * pl.col("x"), reward=pl.col("x")))
    assert "fixed rule" in ac.evaluate(lambda rows: rows["x"] * 10 + 0.5, logs).reasons[0]


@pytest.mark.parametrize("shape", [coarse, pl.DataFrame.clone])
def test_actions_that_were_never_tried_somewhere_are_unsupported(shape):
    frame = shape(bandit()).filter((pl.col("site") == "north") | (pl.col("action") == "down"))
    found = ac.evaluate(always_up, one_step(frame))
    assert found.unsupported == pytest.approx(1 / 3, abs=0.1)
    assert (found.verdict, found.gain.low) == ("cannot tell", None)


def two_part_actions(rng):
    action = rng.uniform(-1, 1, (2000, 2))
    logs = {"obs": rng.normal(size=2000), "action": action, "reward": action.sum(1)}
    return ac.read_logs(logs | {"episode": np.arange(2000) // 20}, ends="timeout")


def test_without_bounds_a_correction_that_is_all_noise_is_not_the_headline(monkeypatch):
    rng, model = np.random.default_rng(0), appraisal.neural_model
    logs = two_part_actions(rng)

    def judged():
        return ac.evaluate(lambda rows: np.full((len(rows), 2), 0.5), logs, discount=0.99)

    assert judged().headline == "balanced"
    wild = rng.normal(0, 1e6, 2000)
    monkeypatch.setattr(appraisal, "neural_model", lambda *a: model(*a)._replace(weights=wild))
    found = judged()
    assert (found.headline, found.verdict, found.gain.low) == ("fqe", "cannot tell", None)
    assert found.policy.value == found.estimators["fqe"].value


def test_a_continuous_action_of_several_parts_gets_no_bound_over_a_long_horizon():
    rng = np.random.default_rng(0)
    logs = two_part_actions(rng)
    near, far = (
        ac.evaluate(lambda rows: np.full((len(rows), 2), 0.5), logs, discount=discount)
        for discount in (0.8, 0.99)
    )
    assert near.gain.low < 5 < near.gain.high
    assert (near.verdict, far.verdict, far.gain.low) == ("better", "cannot tell", None)


def test_wrong_propensities_are_caught():
    frame = coarse(bandit(4000)).filter((pl.col("action") == "up") | (pl.int_range(4000) % 4 == 0))
    # A common slip: the chance of treatment on every row, treated or not.
    found = ac.evaluate(lambda rows: {"down": 1}, one_step(frame, propensity=0.8))
    assert "propensities do not match" in found.reasons[0]
    assert found.verdict == "cannot tell"


def test_a_hidden_cause_is_named_and_true_propensities_undo_it():
    rng = np.random.default_rng(0)
    sick = rng.random(8000) < 0.5
    treated = rng.random(8000) < np.where(sick, 0.8, 0.2)
    frame = coarse(bandit(8000)).with_columns(
        action=treated,
        sick=sick,
        shoe_size=rng.normal(size=8000),
        chance=np.where(treated == sick, 0.8, 0.2),
        reward=0.1 * treated - 0.5 * sick + rng.normal(0, 0.1, 8000),
    )
    blind = ac.evaluate(lambda rows: {False: 1}, one_step(frame, ignore="chance"))
    assert "assumes no hidden causes" in blind.sentence
    assert blind.hidden_cause.suspects == ["sick"]
    assert 1 < blind.hidden_cause.strength_to_doubt < blind.hidden_cause.strength_to_erase < 4
    informed = ac.evaluate(lambda rows: {False: 1}, one_step(frame, propensity="chance"))
    assert informed.verdict == "worse"
    assert informed.gain.value == pytest.approx(-0.05, abs=0.01)
    assert informed.hidden_cause is None


def test_one_customers_rows_are_not_independent_evidence():
    wins = {None: 0, "customer": 0}
    for seed in range(30):
        customer, taste = np.arange(1600) // 40, np.random.default_rng(seed).normal(size=40)
        frame = coarse(bandit(1600, seed)).with_columns(
            customer=customer, reward=(pl.col("action") == "up") * pl.Series(taste[customer])
        )
        for group in wins:
            wins[group] += (
                ac.evaluate(always_up, one_step(frame, group=group)).verdict != "cannot tell"
            )
    assert wins["customer"] <= 4
    assert wins[None] >= 12


def test_one_dominant_group_is_not_many():
    customer = np.concatenate([np.zeros(1500, int), np.arange(500) // 10 + 1])
    frame = coarse(bandit()).with_columns(customer=customer)
    assert "Only 2 independent groups" in str(ac.evaluate(best, one_step(frame, group="customer")))


@pytest.mark.parametrize("lengths", [(3, 4), (1, 9)], ids=["fixed", "staggered"])
def test_recordings_that_stop_do_not_overstate_endings(lengths):
    """A pushy offer pays 2.1 and loses 40% of customers; a gentle one pays 1 and loses 10%."""
    rng, rows = np.random.default_rng(0), []
    for customer in range(20_000):
        for _ in range(rng.integers(*lengths)):
            pushy = int(rng.random() < 0.5)
            rows.append((customer, 0.0, pushy, (1, 2.1)[pushy], rng.random() < (0.1, 0.4)[pushy]))
            if rows[-1][-1]:
                break
    frame = pl.DataFrame(rows, ["episode", "obs", "action", "reward", "terminal"], orient="row")
    run = ac.fit(ac.read_logs(frame, propensity=0.5), ac.CRR(), discount=0.9)
    gentle, logged = 1 / (1 - 0.9 * 0.9), 1.55 / (1 - 0.9 * 0.75)
    assert run.policy.act([0.0]).tolist() == [0]
    assert run.evaluation.verdict == "better"
    assert run.evaluation.gain.low < gentle - logged < run.evaluation.gain.high
    assert run.evaluation.logged.value == pytest.approx(logged, abs=0.1)


@pytest.mark.parametrize("every", [10, 60])
def test_episodes_cut_after_one_row_favour_neither_side(every):
    step = np.concatenate([np.arange(3 if episode % every else 1) for episode in range(3000)])
    rng = np.random.default_rng(0)
    logs = {"episode": np.cumsum(step == 0), "obs": step, "terminal": step == 2}
    logs |= {"action": rng.integers(2, size=len(step)), "reward": rng.normal(1, 0.01, len(step))}
    found = ac.evaluate(lambda rows: {1: 1}, ac.read_logs(logs, propensity=0.5), discount=0.9)
    assert (found.logged.value, found.policy.value) == pytest.approx((2.71, 2.71), abs=0.005)


def test_a_rule_may_draw_its_actions_at_random():
    def coin(rows):
        return np.random.default_rng(0).choice(["down", "up"], len(rows))

    assert ac.evaluate(coin, one_step(coarse(bandit()))).gain.value == pytest.approx(0, abs=0.03)


def test_rules_get_flags_as_flags_whatever_the_unused_columns_and_reward_offset():
    frame = coarse(bandit()).with_columns(
        member=pl.col("x") > 0,
        wait=pl.duration(days=1),
        token=pl.lit(b"\xff"),
        reward=pl.col("reward") + 1e6,
    )
    logs = one_step(frame, observe="member")
    found = ac.evaluate(lambda rows: {"up": rows["member"], "down": ~rows["member"]}, logs)
    assert found.verdict == "better"


def test_a_policy_that_knows_no_mask_is_not_judged_as_if_it_did():
    policy = ac.fit(one_step(coarse(bandit())), ac.CRR(), evaluate=False).policy
    frame = coarse(bandit(500, 1)).with_columns(open=pl.concat_list("action"))
    with pytest.raises(ac.InputError, match="not allowed"):
        ac.evaluate(policy, one_step(frame, allowed="open"))


def test_a_gain_that_has_reversed_lately_is_not_a_win():
    day = np.arange(4000) // 40
    frame = coarse(bandit(4000)).with_columns(
        date=np.datetime64("2026-01-01") + day, reward=pl.col("reward") * np.where(day < 75, 1, -1)
    )
    found = ac.evaluate(best, one_step(frame, time="date"))
    assert [period.gain.low > 0 for period in found.periods] == [True, True, True, False]
    assert (found.periods[0].first, found.periods[-1].last) == ("2026-01-01", "2026-04-10")
    assert found.gain.low > 0
    assert found.verdict == "cannot tell"


@pytest.mark.parametrize(
    ("rule", "message"),
    [
        (lambda rows: {"sideways": 1}, "'sideways', which the logs never do"),
        (lambda rows: {"up": 0.7}, "sum to 1"),
        (lambda rows: {"up": [1, 1]}, "one probability for each"),
        (lambda rows: ["up"], "answered 1"),
        ("runs/old", "a policy or a function"),
    ],
)
def test_a_bad_rule_is_refused(rule, message):
    with pytest.raises(ac.InputError, match=message):
        ac.evaluate(rule, one_step(bandit(50)))


def test_logs_with_other_actions_and_categories_can_judge_a_policy():
    policy = ac.fit(one_step(coarse(bandit())), ac.CRR(), evaluate=False).policy
    extra = bandit(1000, 2).with_columns(action=pl.lit("away"), site=pl.lit("north"), reward=0.0)
    fresh = coarse(pl.concat([bandit(2000, 1), extra])).with_columns(
        pl.col("site").replace("south", "east")
    )
    found = ac.evaluate(policy, one_step(fresh), baseline=always_up)
    assert found.policy.value == pytest.approx(1, abs=0.05)
    assert found.gain.value == pytest.approx(0.5, abs=0.07)
    assert found.baseline.value == pytest.approx(0.5, abs=0.07)
