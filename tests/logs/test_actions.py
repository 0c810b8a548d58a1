import numpy as np
import pandas as pd
import polars as pl
import pytest

from aftercast.errors import InputError
from aftercast.logs import read_logs


def decisions(action, **columns):
    return {"obs": np.arange(len(action)), "action": action, "reward": [1] * len(action)} | columns


def read(action, columns=(), **roles):
    return read_logs(decisions(action, **dict(columns)), one_step=True, **roles)


def test_labels_are_the_users_own():
    logs = read([3, 0, 2, 3])
    action = logs.schema.action
    assert (action.kind, action.labels) == ("discrete", (0, 2, 3))
    assert logs.actions.tolist() == [2, 0, 1, 2]
    assert action.decode(logs.actions).tolist() == [3, 0, 2, 3]
    assert action.frame([2]).to_dict(as_series=False) == {"action": [3]}
    assert action.encode([3.0, "2", " 0"]).tolist() == [2, 1, 0]
    with pytest.raises(InputError, match=r"row 2 .* 1 is not one of the actions"):
        action.encode([0, 1])


@pytest.mark.parametrize(
    ("cells", "labels"),
    [
        (["Wait", " wait", "Wait", "ORDER."], ("ORDER.", "Wait")),
        (["10", "9", "-1"], (-1, 9, 10)),
        (["007", "010"], ("007", "010")),
        (["TRUE", "false"], (False, True)),
        (["yes", "no", "Yes", "yes"], ("no", "yes")),
        (["None", "email"], ("None", "email")),
    ],
)
def test_labels_from_text(cells, labels):
    found = read(cells).schema.action.labels
    assert found == labels
    assert [*map(type, found)] == [*map(type, labels)]


def test_two_float_columns_are_one_continuous_action():
    logs = read(np.array([[14.0, 6.0], [10.0, 8.0]]))
    action = logs.schema.action
    assert (action.kind, action.low, action.high) == ("continuous", (10, 6), (14, 8))
    assert action.decode([[0, 7]]).tolist() == [[10, 7]]
    assert action.frame(logs.actions).columns == ["action[0]", "action[1]"]
    for given in action.frame(logs.actions), {"action": logs.actions}, logs.actions.tolist():
        np.testing.assert_array_equal(action.encode(given), logs.actions)


def test_decoding_keeps_the_shape_and_stays_within_bounds():
    scalar, listed = read([0.05, 0.1]), read([[0.05], [0.1]])
    assert scalar.schema.action.decode(scalar.actions).shape == (2,)
    assert listed.schema.action.decode(listed.actions).shape == (2, 1)
    assert scalar.schema.action.decode(scalar.actions).max() <= 0.1


def test_five_switches_are_an_action_of_five_parts():
    switches = np.random.default_rng(0).random((300, 5)) < 0.5
    table = {f"s{i}": np.where(part, "yes", "no") for i, part in enumerate(switches.T)}
    logs = read_logs(table | {"obs": np.arange(300)}, action="s*", one_step=True)
    action = logs.schema.action
    assert (len(action.columns), len(action.labels)) == (5, 32)
    np.testing.assert_array_equal(action.decode(logs.actions) == "yes", switches)
    np.testing.assert_array_equal(action.encode(pd.DataFrame(table)), logs.actions)


def test_parts_keep_their_own_types():
    logs = read_logs(decisions(["a", "b"], size=[10, 9]), action=["action", "size"], one_step=True)
    action = logs.schema.action
    assert action.decode([1, 0]).tolist() == [["b", 9], ["a", 10]]
    assert action.frame([0]).schema == {"action": pl.String, "size": pl.Int64}
    assert action.encode([("b", 9)]).tolist() == [1]


@pytest.mark.parametrize("values", [[0.0, 1.0, 2.0], np.arange(500) % 200])
def test_an_unclear_kind_is_asked_for(values, refusal):
    assert "--action-kind discrete" in refusal(decisions(values), one_step=True)
    for kind in "discrete", "continuous":
        assert read(values, action_kind=kind).schema.action.kind == kind


def test_an_id_is_not_an_action(refusal):
    assert "as an id would" in refusal(decisions([f"u{i}" for i in range(300)]), one_step=True)


@pytest.mark.parametrize("usual", [("0", "1"), ("0.5", "1.5"), ("wait", "order")])
@pytest.mark.parametrize("missing", ["NaN", "", "NA"])
def test_a_missing_action_names_its_cell(usual, missing, saved, refusal):
    rows = [f"{i},{missing if i == 7 else usual[i % 2]},1" for i in range(1, 10)]
    message = refusal(saved("\n".join(["obs,action,reward", *rows])), one_step=True)
    assert "logs.csv, row 7 (line 8), column 'action'" in message


def test_stated_bounds(refusal):
    assert read([1, 2], action_bounds=(0, 100)).schema.action.high == (100,)
    action = read([[0.5, 5.5]], action_bounds=[(0, 1), (5, 9)]).schema.action
    assert (action.low, action.high) == ((0, 5), (1, 9))
    assert "row 2 " in refusal(decisions([0.5, 1.5]), one_step=True, action_bounds=(0, 1))
    assert "low and high" in refusal(decisions([0.5]), one_step=True, action_bounds=(1, 0))


def test_prices_come_off_a_reward_and_add_to_a_cost(refusal):
    assert read(["mail", "no"], action_cost={"Mail": 0.25}).rewards.tolist() == [0.75, 1]
    logs = read(["mail", "no"], action_cost="mail=0.25", cost="reward")
    assert logs.returns().tolist() == [1.25, 1]
    assert "'post'" in refusal(decisions(["mail"]), one_step=True, action_cost={"post": 1})


@pytest.mark.parametrize(
    "columns",
    [
        {"can": [[0, 2], [1], [2, 1, 7]]},
        {"can": ["[0, 2]", "1", "2|1"]},
        {"can": ["0 2", "[1]", "1; 2"]},
        {"can": np.array([[1, 0, 1], [0, 1, 0], [0, 1, 1]], bool)},
        {"can": np.array([[1, 0, 1], [0, 1, 0], [0, 1, 1]], np.int8)},
        {"can_2": ["yes", "no", "yes"], "can_0": [1, 0, 0], "can_1": [False, True, True]},
    ],
)
def test_allowed_in_every_form(columns):
    logs = read([0, 1, 2], columns, allowed="can*")
    expected = [[True, False, True], [False, True, False], [False, True, True]]
    assert logs.observations.allowed.tolist() == expected
    assert logs.schema.encode({"obs": [0, 1, 2]} | columns).allowed.tolist() == expected


def test_allowed_columns_match_the_closest_name():
    columns = {"can_no_email": [0, 1], "can_email": [1, 1]}
    logs = read(["Email", "No Email"], columns, allowed="can_*")
    assert logs.observations.allowed.tolist() == [[True, False], [True, True]]


def test_allowed_must_agree_with_the_logs(refusal):
    table = decisions(["a", "b"], can=[["a"], ["a"]], may_a=[1, 1], may_c=[1, 1])
    assert "row 2 (index 1), column 'action'" in refusal(table, one_step=True, allowed="can")
    assert "'allowed_b'" in refusal(table, one_step=True, allowed="may_*")
    masks = decisions([0, 1], can=[[1, 0], [1, 1]])
    assert "twice" in refusal(masks, one_step=True, allowed="can")


@pytest.mark.parametrize("rows", [{"obs": [1], "can": [[]]}, {"obs": [1]}, np.zeros((1, 1))])
def test_acting_needs_something_allowed(rows):
    schema = read(["a", "b"], {"can": [["a"], ["a", "b"]]}, allowed="can").schema
    with pytest.raises(InputError, match="'can'"):
        schema.encode(rows)


def test_a_timeout_bootstraps_only_where_the_allowed_actions_are_known():
    table = decisions([0, 1], next_obs=[1, 2], can=[[0], [1]], then=[[1], [0, 1]])
    assert read_logs(table, ends="timeout", allowed="can").following.tolist() == [1, -1]
    logs = read_logs(table, ends="timeout", allowed="can", next_allowed="then")
    assert logs.observations.allowed[logs.following].tolist() == [[False, True], [True, True]]


def test_next_allowed_in_another_order_is_refused(refusal):
    table = decisions([0, 1], next_obs=[1, 2], can_0=[1, 1], can_1=[1, 1])
    table |= {"then_1": [1, 1], "then_0": [1, 0]}
    assert "same order" in refusal(table, ends="timeout", allowed="can_*", next_allowed="then_*")
