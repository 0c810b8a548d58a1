import json

import numpy as np
import polars as pl
import pytest

from aftercast.errors import InputError
from aftercast.logs import Roles, limits, read_logs, read_rows


def test_conventional_names_in_any_case(table, assert_same):
    table.columns = ["Episode ID", "step", "OBS_0", "obs_1 ", "Actions", "REWARD", "Terminated"]
    logs = read_logs(table)
    assert logs.roles.observe == ("OBS_0", "obs_1 ")
    assert (logs.roles.episode, logs.roles.terminal) == (("Episode ID",), "Terminated")
    assert logs.unused.columns == ["step"]


def test_a_glob_skips_other_roles_and_ignored_columns(table):
    logs = read_logs(table.with_columns(later=1), observe="*", ignore="later", time="step")
    assert logs.roles.observe == ("obs_0", "obs_1")
    assert logs.unused.shape == (6, 0)


def test_naming_a_role_turns_its_convention_off(table):
    logs = read_logs(table.with_columns(x0=1.5, fee=2), observe="x*", cost="fee")
    assert logs.roles.observe == ("x0",)
    assert logs.unused.columns == ["step", "obs_0", "obs_1", "reward"]
    assert (logs.rewards.tolist(), logs.sign) == ([-2] * 6, -1)
    assert logs.summary()["mean_return"] == 6


def test_missing_roles_are_asked_for_together(refusal):
    message = refusal({"price": [1], "choice": ["a"]})
    for part in "--observe", "--action", "--reward", "--episode", "--one-step", "'price', 'choice'":
        assert part in message


@pytest.mark.parametrize(
    ("roles", "words"),
    [
        ({"reward": "rewart"}, "Did you mean 'reward'?"),
        ({"observe": "z*"}, "no column 'z*'"),
        ({"observe": "*", "ignore": "stepp"}, "Did you mean 'step'?"),
        ({"observe": "reward", "reward": "reward"}, "--lag reward"),
        ({"reward": "reward", "cost": "step"}, "not both"),
        ({"reward": "obs_*"}, "has another role"),
        ({"observe": "step", "reward": "obs_*"}, "could each be the reward"),
        ({"categorical": "step"}, "not observed"),
        ({"observ": "x"}, "Did you mean 'observe'?"),
        ({"ends": "done"}, "'terminal', 'timeout'"),
        ({"time_limit": 0}, "positive"),
        ({"max_gap": 3}, "--time"),
        ({"encoding": "klingon"}, "no encoding"),
        ({"next_observe": "step"}, "one for each"),
        ({"propensity": 0}, "positive"),
        ({"propensity": "4/3"}, "at most 1"),
        ({"propensity": "step"}, "row 1 (index 0), column 'step'"),
    ],
)
def test_bad_options(table, refusal, roles, words):
    assert words in refusal(table, **roles)


@pytest.mark.parametrize("extra", ["state", "action_1", "rewards"])
def test_rival_conventional_names_are_not_chosen_between(table, refusal, extra):
    assert f"'{extra}'" in refusal(table.with_columns(pl.lit(1).alias(extra)))


@pytest.mark.parametrize("given", [0.25, "0.25", "1/4", "p"])
def test_propensity_is_a_number_or_a_column(table, given):
    assert read_logs(table.with_columns(p=0.25), propensity=given).propensity.tolist() == [0.25] * 6


def test_the_reward_is_optional(table):
    assert read_logs(table.drop("reward")).summary()["mean_return"] is None


def test_resolved_roles_read_next_months_file_alike(table):
    table = table.with_columns(obs_1=pl.Series(["1", "A", "A", "B", "B", "1"]), later=1)
    logs = read_logs(table, observe="*", ignore="later", action_cost={"order": 0.5})
    roles = Roles.from_dict(json.loads(json.dumps(logs.roles.to_dict())))
    assert roles == logs.roles
    again = read_logs(table.drop("later").with_columns(obs_1=1, new=2), **roles.to_dict())
    assert again.schema.observation.number_names == ("step", "obs_0")
    assert again.schema.observation.category_names == ("obs_1",)


def test_lag_observes_the_previous_value_within_an_episode(table):
    logs = read_logs(table, lag=["obs_0", "action"])
    seen = logs.schema.observation.decode(logs.observations)
    assert seen.columns == ["obs_1", "previous_obs_0", "previous_action"]
    assert seen["previous_obs_0"].to_list() == [None, 0.5, 1.25, None, 1500.5, 4]
    assert seen["previous_action"].to_list() == [None, "wait", "order", None, "order", "wait"]
    with pytest.raises(InputError, match="previous_obs_0"):
        logs.schema.encode(table)


def test_a_lagged_columns_next_value_is_this_rows():
    table = {"obs": [1, 2], "next_obs": [2, 3], "action": [0, 1], "reward": [5, 6]}
    logs = read_logs(table, ends="timeout", lag="reward")
    np.testing.assert_array_equal(logs.observations.numbers, [[1, np.nan], [2, 5], [3, 6]])


def test_a_bad_lagged_cell_is_named_where_it_stands(table, refusal):
    table = table.with_columns(x=pl.Series(["1", "oops", "3", "4", "5", "6"]))
    assert "row 2 (index 1), column 'x'" in refusal(table, lag="x")


def test_rows_to_act_on_are_lagged_in_file_order(table, saved):
    logs = read_logs(table, time="step", lag="obs_0")
    order = [5, 0, 2, 4, 1, 3]
    rows = read_rows(saved(table[order].drop("action", "terminal").write_csv()), logs.roles)
    np.testing.assert_array_equal(
        logs.schema.encode(rows).numbers, logs.observations.numbers[order]
    )


@pytest.mark.parametrize(
    ("limit", "value", "words"),
    [
        ("COLUMNS", 6, "7 columns; the limit is 6"),
        ("ROWS", 5, "6 rows; the limit is 5"),
        ("OBSERVED_VALUES", 1, "Observe fewer"),
        ("CATEGORIES", 1, "--ignore obs_1"),
        ("ACTIONS", 1, "2 different actions"),
    ],
)
def test_limits(table, refusal, monkeypatch, limit, value, words):
    monkeypatch.setattr(limits, limit, value)
    assert words in refusal(table)


def test_a_lone_conventional_column_among_many_is_pointed_out():
    table = {"state": ["Ohio"], "action": ["call"], "age": [1], "plan": ["a"], "visits": [2]}
    assert "--observe state COLUMN" in read_logs(table, one_step=True).concerns()[-1]
    assert not read_logs(table, one_step=True, observe="state").notes
