import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose
from tabular.random_tables import distance, random_problem

from aftercast import tabular
from aftercast.errors import InputError
from aftercast.logs import read_logs


def test_a_gridworld_pays_for_the_current_cell_and_has_walls():
    world = tabular.gridworld([[1, 2, 3], [4, 5, 6]], start=(1, 0))
    assert world.initial.argmax() == 3
    assert world.rewards[4].tolist() == [5] * 5
    assert world.transitions[[1, 3]].argmax(axis=-1).tolist() == [[1, 4, 0, 2, 1], [0, 3, 3, 4, 3]]


def test_many_samples_recover_the_process():
    endless, behavior, _ = random_problem(1)
    terminal = np.random.default_rng(0).uniform(0, 0.4, endless.shape)
    transitions = endless.transitions * (1 - terminal[..., None])
    mdp = tabular.MDP(transitions, endless.rewards, endless.initial, 1, terminal)
    data = tabular.estimate(tabular.sample(mdp, behavior, 50_000, 10), mdp.shape, 1)
    assert distance(data.mdp.transitions, transitions) < 0.04
    assert distance(data.mdp.terminal, terminal) < 0.04
    assert distance(data.mdp.initial, mdp.initial) < 0.01
    assert distance(data.behavior, behavior) < 0.02
    assert_allclose(data.mdp.rewards, mdp.rewards)


@pytest.fixture
def visits():
    return {
        "episode_id": [1, 1, 2, 2, 3],
        "state": ["ill", "well", "ill", "ill", "well"],
        "action": ["treat", "wait", "wait", "treat", "wait"],
        "reward": [0.0, 4.0, 0.0, -2.0, 100.0],
        "terminated": [False, True, False, True, False],
    }


def test_logs_give_counts_labels_terminals_and_unseen_pairs(visits):
    data = tabular.from_logs(read_logs(visits), discount=1, unseen=-7)
    assert data.states["state"].to_list() == ["ill", "well"]
    assert data.actions == ("treat", "wait")
    # The last row timed out before anything followed it, so it is not counted.
    assert data.counts.tolist() == [[2, 1], [0, 1]]
    assert_allclose(data.mdp.initial, [2 / 3, 1 / 3])
    assert_allclose(data.behavior, [[2 / 3, 1 / 3], [0, 1]])
    assert_allclose(tabular.q_values(data.mdp, data.behavior), [[1, 1], [-7, 4]])


def test_a_timeout_is_not_an_end():
    columns = {"episode_id": [0] * 5 + [1] * 5, "state": ["only"] * 10, "action": [0, 1] * 5}
    logs = read_logs(columns | {"reward": [1.0] * 10}, ends="timeout")
    data = tabular.from_logs(logs, discount=0.9)
    assert_allclose(tabular.q_values(data.mdp, data.behavior), [[10, 10]])


def test_a_state_is_a_distinct_row_with_all_missing_numbers_alike():
    columns = {"x": [1.0, np.nan, np.nan, 1.0, 1.0], "y": list("aaaba"), "action": [0, 1, 0, 1, 1]}
    logs = read_logs(
        columns | {"price": [1.0] * 5}, observe=["x", "y"], cost="price", one_step=True
    )
    data = tabular.from_logs(logs)
    counts = dict(zip(data.states.rows(), data.counts.tolist(), strict=True))
    assert counts == {(1, "a"): [1, 1], (1, "b"): [0, 1], (None, "a"): [1, 1]}
    assert tabular.value(data.mdp, data.behavior) == pytest.approx(-1)


def test_logs_need_rewards_and_discrete_actions(visits):
    with pytest.raises(InputError, match="need discrete actions"):
        tabular.from_logs(read_logs(visits | {"action": [0.1, 0.25, 0.3, 0.45, 0.5]}))
    del visits["reward"]
    with pytest.raises(InputError, match="need rewards"):
        tabular.from_logs(read_logs(visits))


def test_the_solvers_do_not_import_jax():
    check = "import sys, aftercast.tabular; sys.exit('jax' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", check], check=False).returncode == 0
