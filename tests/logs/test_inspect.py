import json

import numpy as np
import pytest
from cyclopts import App

from aftercast.cli.inspect import inspect
from aftercast.logs import printable, read_logs

COUNT = 600
RNG = np.random.default_rng(0)
HEALTHY = {
    "obs_0": RNG.normal(size=COUNT),
    "obs_1": RNG.choice(["a", "b", "c"], COUNT),
    "action": RNG.integers(0, 3, COUNT),
    "reward": RNG.lognormal(sigma=3, size=COUNT),
    "episode": np.sort(RNG.integers(0, 100, COUNT)),
}


def concerns(columns, **roles):
    return "\n".join(read_logs(HEALTHY | columns, ends="terminal", **roles).concerns())


def test_healthy_logs_raise_no_concern():
    assert concerns({}, propensity="1/3") == ""


@pytest.mark.parametrize(
    ("columns", "roles", "words"),
    [
        ({"obs_2": -2 * HEALTHY["reward"]}, {}, "'obs_2' all but determines the same row's reward"),
        ({"obs_2": np.array(["x", "y", "z"])[HEALTHY["action"]]}, {}, "same row's action"),
        ({"action": HEALTHY["obs_0"] / 2}, {}, "--lag obs_0"),
        ({"next_x": HEALTHY["obs_0"]}, {"observe": "*"}, "'next_x' came after"),
        ({"action": np.zeros(COUNT, int)}, {}, "no variety"),
        ({"action": np.c_[HEALTHY["reward"], np.ones(COUNT)]}, {}, "no variety in 'action[1]'"),
        ({"action": np.arange(COUNT) // 290}, {}, "too few to judge: 2"),
        ({"episode": np.arange(COUNT) // 10}, {}, "time_limit=10 (--time-limit 10)"),
        ({"episode": np.arange(COUNT) // 200}, {}, "independent episodes (3)"),
        ({"obs_2": np.ones(COUNT)}, {}, "'obs_2': the value never varies"),
        ({"obs_2": [f"u{i}" for i in range(COUNT)]}, {}, "as ids do"),
        ({"obs_0": np.append(HEALTHY["obs_0"][1:], -9999)}, {}, "'obs_0' lie far out"),
        ({"obs_0": np.append(HEALTHY["obs_0"][1:], np.nan)}, {}, "'obs_0' are missing"),
        ({"step": -np.arange(COUNT)}, {}, "--time step"),
        ({"propensity": np.ones(COUNT)}, {}, "--propensity propensity"),
        ({}, {"propensity": 0.5}, "will be biased"),
        ({}, {"propensity": 1}, "follow a rule"),
    ],
)
def test_what_will_hurt(columns, roles, words):
    assert words in concerns(columns, **roles)


def test_a_missing_reward_is_pointed_out():
    assert "--reward COLUMN" in concerns({}, ignore="reward")


def test_lag_mends_a_leak():
    assert concerns({"obs_2": HEALTHY["reward"].clip(max=5)}, lag="obs_2") == ""


@pytest.fixture
def run(capsys):
    def run(*arguments):
        app = App(result_action="return_value")
        app.default(inspect)
        app([*map(str, arguments)], exit_on_error=False)
        return capsys.readouterr().out

    return run


def test_json(run, table, saved):
    flags = "--observe step obs_* --propensity 1/2 --action-cost order=1 wait=0.5 --json"
    found = json.loads(run(saved(table.write_csv()), *flags.split()))
    assert found["roles"]["observe"] == ["step", "obs_0", "obs_1"]
    assert (found["rows"], found["episodes"], found["transitions"]) == (6, 2, 5)
    assert (found["actions"], found["action_counts"]) == (["order", "wait"], [2, 4])
    assert found["return"] == {"min": -0.5, "median": 619, "max": 1238.5}


def test_negative_bounds_are_values_and_not_flags(run, saved):
    text = run(saved("obs,action\n1,0.5\n"), "--one-step", "--action-bounds", "-1", "1")
    assert "from -1 to 1" in text


def test_text_from_the_logs_stays_text(run, saved):
    text = run(saved("obs,action\n1,\x1b[2Jgone\n2,[red]x[/red] :smile:\n"), "--one-step")
    assert "\x1b" not in text
    assert r"\x1b[2Jgone" in text
    assert "[red]x[/red] :smile:" in text
    assert printable("é\n\u202e") == r"é\n\u202e"
