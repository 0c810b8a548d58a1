import json

import numpy as np
import pytest
from matplotlib.image import imread

from aftercast import studies
from aftercast.cli.reproduce import reproduce
from aftercast.errors import InputError
from aftercast.simulators import gym
from aftercast.studies import control, equivalence, trap


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    out = tmp_path_factory.mktemp("figures") / "new"
    with pytest.MonkeyPatch.context() as patch:
        for module in equivalence, trap:
            patch.setattr(module, "_REPEATS", 2)
        reproduce("all", out=out)
    return out


def read(folder, figure):
    return json.loads((folder / f"figure-{figure}.json").read_text())


def test_every_figure_has_a_picture_and_converged_numbers(folder):
    for figure in 2, 3, 4, 5, 8, 9:
        assert read(folder, figure)["converged"]
        assert imread(folder / f"figure-{figure}.png").std() > 0.05


def test_figure_2_has_equal_policies_where_regularizing_hurts_and_where_it_helps(folder):
    settings = read(folder, 2)["settings"]
    assert [s["returns"]["critic"] > s["returns"]["none"] for s in settings.values()] == [0, 0, 1]
    for setting in settings.values():
        assert setting["repeats"]["least_r_squared"] >= 0.999
        assert setting["r_squared_with_averaged_actor"] >= 0.999
        assert setting["r_squared"]["none"] < 0.5
    assert settings["faint"]["visited_states"] == [0, 4, 5, 6, 7, 8, 9]
    assert settings["faint"]["returns"]["actor"] == pytest.approx(0.01 * 0.95**6 / 0.05)


def test_r_squared_fits_no_line():
    assert equivalence.r_squared(np.array([0, 2]), np.array([0.5, 2.5])) == 0.75


def test_figures_3_and_9_match_the_paper_with_unlimited_data(folder):
    cells = read(folder, 3)["blue_cells"]["unlimited_data"]
    assert cells["Q-learning moves towards the good cell"] == 3
    assert cells["One-step RL moves towards the good cell"] == 0
    assert cells["One-step RL acts as CQL (λ = 10)"] == 3
    assert cells["Q-learning acts as CQL (λ = 0.1)"] == 3
    cells = read(folder, 9)["blue_cells"]["unlimited_data"]
    assert [count for claim, count in cells.items() if " acts as " in claim] == [3] * 4


def test_figure_4_counts_100_processes(folder):
    result = read(folder, 4)
    similarity = np.array(result["similarity"]["One-step RL"])
    assert len(similarity) == 100
    assert result["above_chance"] == (similarity > 0.2).sum() > 50


def test_figure_8_peaks_at_a_coefficient_of_1(folder):
    result = read(folder, 8)
    assert np.array(result["coefficients"])[np.equal(result["mean"], 1)].tolist() == [1]


def test_results_go_to_standard_output_and_follow_the_seed(folder, tmp_path, capsys, monkeypatch):
    monkeypatch.setattr(trap, "_REPEATS", 2)
    reproduce("3", out=tmp_path)
    printed = capsys.readouterr()
    assert printed.out == f"Figure 3: {read(folder, 3)['summary']}.\n"
    assert str(tmp_path) in printed.err
    assert read(tmp_path, 3) == read(folder, 3)
    assert studies.reproduce(3, tmp_path, seed=1)["policies"] != read(folder, 3)["policies"]


@pytest.mark.parametrize(
    ("figure", "seed", "message"),
    [
        ("6", 0, "need --logs"),
        ("x", 0, "2, 3, 4, 5, 6, 7, 8, 9, all"),
        ("2", -1, "seed"),
    ],
)
def test_bad_arguments_are_refused(tmp_path, figure, seed, message):
    with pytest.raises(InputError, match=message):
        reproduce(figure, out=tmp_path, seed=seed)


def test_a_file_in_place_of_the_folder_is_refused(tmp_path):
    (tmp_path / "taken").touch()
    with pytest.raises(InputError, match="Cannot write"):
        reproduce("3", out=tmp_path / "taken")


def test_figures_6_and_7_set_the_critic_beside_real_returns(tmp_path, monkeypatch):
    monkeypatch.setattr(control, "POINTS", 2)
    monkeypatch.setattr(control, "EPISODES", 2)
    logs = str(tmp_path / "swings.parquet")
    gym.play("Pendulum-v1", None, 10, 0, sample=True).write_parquet(logs)
    for env, message in ((), "Add --env"), (("CartPole-v1",), "does not fit"):
        with pytest.raises(InputError, match=message):
            reproduce("6", out=tmp_path, logs=(logs,), env=env)
    reproduce("7", out=tmp_path, logs=(logs,), env=("Pendulum-v1",), steps=200)
    for figure in 6, 7:
        assert imread(tmp_path / f"figure-{figure}.png").std() > 0.05
    for (run,) in read(tmp_path, 6)["logs"][0]["learners"].values():
        assert run["improving_from"] in run["steps"]
        assert run["steps"][-1] == 200
        # A pendulum that is swung at random loses about 6 a step, with torques from -2 to 2.
        assert run["predicted"][0] == pytest.approx(-600, rel=0.4)
        assert run["actual"][0] == pytest.approx(-550, rel=0.5)
        assert run["error"][0] == pytest.approx(4 / 3, rel=0.15)
