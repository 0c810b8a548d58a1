"""C-learning and RCE: against their exact solvers, in small mazes, and from the command line."""

import json
from functools import cache
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from samples import play, random_mdp, read_played

import aftercast as ac
from aftercast import tabular
from aftercast.cli import main

DISCOUNT = 0.3
STATES = pl.DataFrame({"state": range(4)})
REGULARIZERS = pytest.mark.parametrize("regularize", ["actor", "critic", "none"])


@cache
def world():
    mdp, _, behavior = random_mdp(0, discount=DISCOUNT)
    frame = play(0, 2000, 15).drop("reward")
    return mdp, behavior, np.bincount(frame["state"]) / len(frame), read_played(frame)


def learned(logs, learner, discount=DISCOUNT, steps=6000):
    return ac.fit(logs, learner, discount=discount, steps=steps, evaluate=False).policy


def assert_agrees(policy, exact_policy, exact_values, regularize, **goal):
    found = policy.probabilities(STATES, **goal)
    if regularize == "none":
        # Near ties may go either way, so it is the value given up that counts.
        assert np.sum(found * exact_values, 1) == pytest.approx(exact_values.max(1), rel=0.05)
    else:
        assert found == pytest.approx(exact_policy, abs=0.05)
    if regularize != "critic":  # whose odds follow every wobble of the policy
        assert policy.q_values(STATES, **goal) == pytest.approx(exact_values, rel=0.08, abs=0.03)


@REGULARIZERS
def test_c_learning_reaches_the_exact_answer(regularize):
    mdp, behavior, visits, logs = world()
    exact = tabular.c_learning(mdp, behavior, regularize, visits=visits)
    assert np.abs(exact.policy - behavior).max() > 0.2
    policy = learned(logs, ac.CLearning(goal=["state"], regularize=regularize))
    for goal in range(4):
        answers = exact.policy[goal], exact.q_values[goal]
        assert_agrees(policy, *answers, regularize, goal=STATES[goal])


@REGULARIZERS
def test_rce_reaches_the_exact_answer(regularize):
    mdp, behavior, visits, logs = world()
    exact = tabular.rce(mdp, behavior, [0, 0, 1, 0], regularize, visits)
    assert np.abs(exact.policy - behavior).max() > 0.2
    policy = learned(logs, ac.RCE(examples=STATES[2], regularize=regularize))
    assert_agrees(policy, exact.policy, exact.q_values, regularize)


def walks(episodes=200, length=30):
    """Random steps along a line from 0 to 10."""
    rng, steps = np.random.default_rng(0), []
    x = rng.uniform(0, 10, episodes)
    for step in range(length):
        move = rng.uniform(-1, 1, episodes)
        steps.append(pl.DataFrame({"episode": range(episodes), "x": x, "action": move}))
        steps[-1] = steps[-1].with_columns(t=step)
        x = np.clip(x + move, 0, 10)
    return pl.concat(steps)


@pytest.mark.parametrize(
    ("learner", "goal"),
    [("clearning --goal x", "--goal wanted.csv"), ("rce --examples wanted.csv", "")],
)
def test_goals_and_examples_are_files_and_the_report_claims_no_verdict(
    learner, goal, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    walks().write_csv("logs.csv")
    Path("wanted.csv").write_text("X\n7.0\n" if goal else "X\n6.8\n7.0\n7.2\n")
    Path("rows.csv").write_text("x\n3\n5.5\n8.5\n9.5\n")
    options = "--observe x* --time t --ends timeout --discount 0.9 --steps 2500 --out run"
    assert main(f"fit logs.csv --learner {learner} {options}".split()) == 0
    assert main(f"act run rows.csv {goal} --out moves.csv".split()) == 0
    moves = pl.read_csv("moves.csv")["action"].to_numpy()
    assert (moves * [1, 1, -1, -1] > 0.2).all()

    found = json.loads(Path("run/evaluation.json").read_text())
    assert (found["verdict"], found["gain"]["value"]) == ("cannot tell", None)
    assert not goal or found["goal_ranking"] > 0.6
    assert "there is no verdict" in Path("run/report.html").read_text()


def test_logs_that_show_no_consequences_are_refused():
    logs = ac.read_logs(walks(5, 3), observe="x", one_step=True)
    with pytest.raises(ac.InputError, match="nothing shows where"):
        ac.fit(logs, ac.CLearning(goal=["x"]))
    with pytest.raises(ac.InputError, match="'y' is not among"):
        ac.fit(ac.read_logs(walks(5, 3), observe="x", ends="timeout"), ac.CLearning(goal=["y"]))
