"""Actions of several parts: choices and amounts, and what is allowed and priced in each."""

import json

import numpy as np
import polars as pl
import pytest

from aftercast.cli import main
from aftercast.errors import InputError
from aftercast.logs import Schema, read_logs, write_table

OFFERS = {
    "obs": [0, 1, 2],
    "channel": ["mail", "call", "mail"],
    "amount": [0.5, 2.0, 10.25],
    "gift": [False, False, True],
    "reward": [1, 1, 1],
}
PARTS = ["channel", "amount", "gift"]
# With the amount the action is mixed; without it, the three combinations are listed.
BOTH = pytest.mark.parametrize("parts", [PARTS, ["channel", "gift"]])


def read(columns=(), action=PARTS, **roles):
    return read_logs(OFFERS | dict(columns), action=action, one_step=True, **roles)


def switches(count, rows):
    on = np.random.default_rng(0).random((rows, count)) < 0.5
    return {"obs": np.arange(rows), "action": on}


def test_amounts_come_first_and_the_users_order_comes_back():
    logs = read()
    action = logs.schema.action
    assert (action.kind, action.low, action.high) == ("mixed", (0.5,), (10.25,))
    assert action.labels == (("call", "mail"), (False, True))
    assert logs.actions.tolist() == [[0.5, 0, 1, 1, 0], [2, 1, 0, 1, 0], [10.25, 0, 1, 0, 1]]
    assert action.decode([[99, 0.6, 0.4, 0.1, 0.2]]).tolist() == [["call", 10.25, True]]
    assert action.frame(logs.actions).equals(pl.DataFrame(OFFERS).select(PARTS))
    decoded = action.decode(logs.actions)
    for given in OFFERS, decoded, decoded.tolist():
        np.testing.assert_array_equal(action.encode(given), logs.actions)
    with pytest.raises(InputError, match=r"'fax' is not one of the actions in 'channel'"):
        action.encode([("fax", 1, True)])
    assert Schema.from_dict(json.loads(json.dumps(logs.schema.to_dict()))) == logs.schema
    assert logs.summary()["action_parts"]["channel"]["action_counts"] == [1, 2]


@pytest.mark.parametrize(
    ("count", "rows", "kind"),
    [(5, 100, "discrete"), (7, 1000, "mixed"), (7, 5000, "discrete"), (20, 20_000, "mixed")],
)
def test_combinations_are_listed_while_they_are_few_or_well_seen(count, rows, kind):
    logs = read_logs(table := switches(count, rows), one_step=True)
    assert logs.schema.action.kind == kind
    np.testing.assert_array_equal(logs.schema.action.decode(logs.actions), table["action"])


def test_numbers_that_may_be_choices_or_amounts(refusal):
    whole = {"amount": [1.0, 2.0, 3.0]}
    assert "--continuous amount" in refusal(OFFERS | whole, action=PARTS, one_step=True)
    assert read(whole, action_kind="discrete").schema.action.kind == "discrete"
    # What one file showed is remembered for the next, whose amounts happen to be integers.
    again = read_logs(OFFERS | {"amount": [1, 2, 3]}, **read().roles.to_dict())
    assert again.schema.action.continuous == ("amount",)
    assert read({"amount": [1, 2, 3]}, action_bounds=(0, 5)).schema.action.high == (5,)
    listed = read({"action": [[0, 0.5], [1, 0.7], [1, 0.1]]}, "action", continuous="action[1]")
    assert listed.schema.action.labels == ((0, 1),)
    assert "'cost'" in refusal(OFFERS, action=PARTS, continuous="cost", one_step=True)


def test_too_many_parts_or_options_are_refused(refusal):
    assert "limits are 500" in refusal(switches(501, 50), one_step=True, action_kind="mixed")
    items = {"obs": np.arange(9000), "item": np.arange(9000) % 3000, "price": np.arange(9000) / 7}
    roles = {"action": ["item", "price"], "continuous": "price", "one_step": True}
    assert "3,000 options of 'item'" in refusal(items, **roles)


@BOTH
@pytest.mark.parametrize(
    "columns",
    [
        {"can_channel": ["mail", "mail; call", "call; mail"], "can_gift": ["yes", "no", "yes"]},
        {"can_gift": [[True, False], [False], [False, True]], "can_mail": [1] * 3}
        | {"can_call": [0, 1, 1]},
    ],
)
def test_each_part_has_its_own_allowed(parts, columns):
    logs = read(columns, parts, allowed="can_*")
    expected = [[0, 1, 1, 1], [1, 1, 1, 0], [1, 1, 1, 1]]
    if "amount" not in parts:
        assert logs.schema.action.labels == (("call", False), ("mail", False), ("mail", True))
        expected = [[0, 1, 1], [1, 1, 0], [1, 1, 1]]
    assert logs.observations.allowed.tolist() == expected
    assert logs.schema.encode(OFFERS | columns).allowed.tolist() == expected


def test_allowed_that_cannot_be_right_is_refused(refusal):
    roles = {"action": PARTS, "allowed": "can*", "one_step": True}
    assert "row 3 (index 2), column 'gift'" in refusal(OFFERS | {"can_gift": [1, 1, 0]}, **roles)
    assert "'allowed_channel'" in refusal(OFFERS | {"can": [1, 1, 1]}, **roles)
    schema = read({"can_channel": ["mail|call"] * 3}, allowed="can*").schema
    with pytest.raises(InputError, match="no action allowed"):
        schema.encode({"obs": [1], "can_channel": ["fax"]})


@BOTH
def test_the_prices_of_parts_add_up(parts):
    for prices in {"mail": 0.25, "gift": 0.5}, ["channel:Mail=0.25", "gift:yes=0.5"]:
        assert read(action=parts, action_cost=prices).rewards.tolist() == [0.75, 1, 0.25]
    assert read(action=parts, action_cost="mail,true=1").rewards.tolist() == [1, 1, 0]
    with pytest.raises(InputError, match="'fax'"):
        read(action=parts, action_cost="fax=1")


def test_an_amount_is_priced_by_the_unit():
    assert read(action_cost={"amount": 2}).rewards.tolist() == [0, -3, -19.5]


def test_new_options_follow_the_policys_own():
    later = read({"channel": ["app", "mail", "mail"]}, PARTS[::-1]).conform(read().schema)
    assert later.schema.action.labels == (("call", "mail", "app"), (False, True))
    assert later.actions[0].tolist() == [0.5, 0, 0, 1, 1, 0]
    with pytest.raises(InputError, match="same ones must be continuous"):
        read(action_kind="discrete").conform(read().schema)


def test_listed_combinations_and_parts_convert_to_each_other():
    listed, parted = (read(action=PARTS[::2], action_kind=k) for k in ("discrete", "mixed"))
    np.testing.assert_array_equal(listed.conform(parted.schema).actions, parted.actions)
    np.testing.assert_array_equal(parted.conform(listed.schema).actions, listed.actions)


def test_inspect_shows_every_part(tmp_path, capsys):
    write_table(pl.DataFrame(OFFERS), tmp_path / "logs.csv")
    assert main(["inspect", str(tmp_path / "logs.csv"), "--one-step", "--action", *PARTS]) == 0
    shown = " ".join(capsys.readouterr().out.split())
    for words in "amount from 0.5 to 10.25", "channel: mail 2 rows 66.7%", "'gift:True'":
        assert words in shown
