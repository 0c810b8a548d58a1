"""The page finds the rule that a policy was given, and invents none."""

import numpy as np
import polars as pl
from report.examples import logs_of, page, text

ROWS = 3000
RNG = np.random.default_rng(1)
HEAT = RNG.integers(15, 35, ROWS)
DAY = RNG.choice(["Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun"], ROWS)
NOISE = RNG.normal(size=ROWS)
ORDER = RNG.choice([0, 15, 45], ROWS, p=[0.05, 0.9, 0.05])
LOGS = logs_of({"noise": NOISE, "heat": HEAT, "day": DAY}, ORDER)


def differences(logs, actions):
    return text(page(logs, actions), "differences")


def test_a_threshold_and_an_action_never_taken():
    policy = np.where(HEAT > 27, 45, 15)
    shown, hot = differences(LOGS, policy), HEAT > 27
    usual = np.mean(ORDER[hot] == 15)
    assert f"heat is above 27 {hot.mean():.0%} of decisions 15 in {usual:.0%} 45 in 100%" in shown
    assert f"It changes {np.mean(policy != ORDER):.0%}" in shown
    assert "never takes 0." in shown
    assert shown.count("When") == 2


def test_a_band_within_some_categories():
    policy = np.where(np.isin(DAY, ["Sat", "Sun"]) & (HEAT > 20) & (HEAT <= 30), 45, 15)
    assert "day is Sat or Sun and heat is above 20 and at most 30" in differences(LOGS, policy)


def test_missing_numbers_and_categories():
    gap = NOISE > 0.5
    number = logs_of({"heat": np.where(gap, np.nan, HEAT)}, ORDER)
    assert "When heat is missing" in differences(number, np.where(gap, 45, 0))
    assert "at most 20 (or missing)" in differences(number, np.where(gap | (HEAT <= 20), 45, 0))
    category = logs_of({"day": pl.Series(DAY).set(pl.Series(gap), None)}, ORDER)
    assert "When day is missing" in differences(category, np.where(gap, 45, 0))


def test_no_rule_is_made_of_noise():
    shops = np.char.add("shop ", RNG.integers(200, size=ROWS).astype(str))
    logs = logs_of({"noise": NOISE, "shop": shops}, ORDER)
    shown = differences(logs, RNG.choice([0, 15, 45], ROWS))
    assert "Across all situations" in shown
    assert "takes every logged action" in shown


def test_one_place_of_a_wide_vector_in_tiny_units():
    state = RNG.integers(5, size=(ROWS, 200)) * 1e-9
    policy = np.where(state[:, 150] > 2.5e-9, 45, 0)
    assert "When state[150] is above 2e−09" in differences(logs_of({"state": state}, ORDER), policy)


def test_discrete_actions_of_several_parts():
    logs = logs_of({"heat": HEAT}, {"order": ORDER, "sign": np.where(NOISE > 0, "in", "out")})
    policy = {"order": np.where(HEAT > 27, 45, 0), "sign": ["out"] * ROWS}
    assert "(45, out) in 100%" in differences(logs, policy)


def test_continuous_actions_show_the_parts_that_change():
    parts = {name: RNG.uniform(0, 10, ROWS) for name in ("a", "b", "c", "d", "fan")}
    shown = differences(
        logs_of({"heat": HEAT}, parts), parts | {"fan": np.where(HEAT > 27, 9.0, 2)}
    )
    assert "When heat is above 27" in shown
    assert "9.0 for fan" in shown
    assert "2.0 to 9.0" in shown


def test_where_the_policy_leaves_the_data():
    shown = text(page(LOGS, unsupported=(HEAT > 30) * 0.8), "support")
    assert shown.endswith(f"When heat is above 30 {np.mean(HEAT > 30):.0%} of decisions 80%")
    assert shown.count("When") == 1
    assert "When" not in text(page(LOGS, unsupported=RNG.random(ROWS) < 0.2), "support")


def test_mixed_actions_show_choices_and_amounts():
    channel, hot = RNG.choice(["call", "fax", "mail"], ROWS), HEAT > 27
    logs = logs_of({"heat": HEAT}, {"channel": channel, "amount": RNG.uniform(0, 10, ROWS)})
    policy = {"channel": np.where(hot, "call", "mail"), "amount": np.where(hot, 9.0, 2)}
    shown = differences(logs, policy)
    assert "When heat is above 27" in shown
    assert "9.0 for amount call for channel in 100%" in shown
    assert f"channel: call {np.mean(channel == 'call'):.0%} {hot.mean():.0%}" in shown
    assert "never takes channel: fax" in shown
    assert "2.0 to 9.0" in shown
