import json
import os
import shutil
from pathlib import Path

import numpy as np
import pytest
from samples import bandit, one_step

import aftercast as ac

RELEASED = Path(__file__).parent / "released"


def fit(out, learner=None, **options):
    logs = one_step(bandit(200))
    return ac.fit(logs, learner or ac.CRR(), steps=20, evaluate=False, out=out, **options)


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


@pytest.fixture
def run(tmp_path):
    fit(tmp_path / "run")
    return tmp_path / "run"


@pytest.mark.parametrize("folder", sorted(RELEASED.iterdir()), ids=lambda path: path.name)
def test_runs_of_every_released_format_act_as_they_did(folder):
    policy, then = ac.load_policy(folder), json.loads((folder / "expected.json").read_text())
    rows, goal = then["rows"], then.get("goal")
    actions = policy.act(rows, goal=goal)
    assert actions.ravel().tolist() == pytest.approx(then["actions"], abs=1e-4)
    values = policy.q_values(rows, actions, goal=goal)
    assert values.tolist() == pytest.approx(then["values"], abs=1e-4)
    assert "supported" not in then or policy.supported(rows).tolist() == then["supported"]


def test_a_run_is_replaced_only_when_asked_and_keeps_the_users_files(run):
    (run / "notes.txt").write_text("mine")
    (run / "report.html").write_text("of the old policy")
    before = contents(run)
    with pytest.raises(ac.InputError, match="--overwrite"):
        fit(run, seed=1)
    assert contents(run) == before
    fit(run, seed=1, overwrite=True)
    after = contents(run)
    assert after["policy.safetensors"] != before["policy.safetensors"]
    assert after["notes.txt"] == b"mine"
    assert "report.html" not in after
    assert list(run.parent.iterdir()) == [run]


def test_a_folder_of_other_files_is_never_replaced(tmp_path):
    (tmp_path / "thesis.txt").write_text("mine")
    for out in tmp_path, tmp_path / "thesis.txt", tmp_path / "thesis.txt" / "run":
        with pytest.raises(ac.InputError):
            fit(out, overwrite=True)
    assert contents(tmp_path) == {"thesis.txt": b"mine"}


def test_a_failed_write_leaves_the_old_run_whole(run, monkeypatch):
    def full(_):
        raise OSError("No space left on device")

    before = contents(run)
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError, match="No space"):
        fit(run, seed=1, overwrite=True)
    assert contents(run) == before
    assert list(run.parent.iterdir()) == [run]


@pytest.mark.parametrize(
    ("name", "damage", "message"),
    [
        ("policy.json", lambda text: text.replace(b'"format": ', b'"format": 9', 1), "Upgrade"),
        ("policy.json", lambda text: text[:-20], "damaged"),
        ("policy.json", lambda text: text.replace(b"128", b"64"), "damaged"),
        ("policy.safetensors", lambda data: data[:-1] + bytes([data[-1] ^ 1]), "damaged"),
    ],
)
def test_a_damaged_or_newer_run_is_refused(run, name, damage, message):
    (run / name).write_bytes(damage((run / name).read_bytes()))
    with pytest.raises(ac.InputError, match=message):
        ac.load_policy(run)


def test_numpy_numbers_as_settings_are_stored(tmp_path):
    learner = ac.CRR(hidden=[np.int64(128)] * 2, critics=np.int64(1), learning_rate=np.float32(0.5))
    fit(tmp_path / "run", learner=learner, seed=np.int64(0), discount=np.float32(0.5))
    assert ac.load_policy(tmp_path / "run").discount == 0.5


def test_a_missing_run_is_named(run):
    shutil.rmtree(run)
    with pytest.raises(ac.InputError, match=r"run has no policy\.json"):
        ac.load_policy(run)


def test_any_number_of_rows_gets_the_same_answers(run):
    policy, rows = ac.load_policy(run), bandit(2100)
    everything = policy.probabilities(rows)
    for count in 0, 1, 2, 32, 33, 2049:
        assert policy.probabilities(rows[:count]) == pytest.approx(everything[:count], abs=1e-5)
        assert policy.act(rows[:count]).shape == (count,)
    draws = policy.act(rows, sample=True, seed=0)
    assert np.mean(draws == "up") == pytest.approx(everything[:, 1].mean(), abs=0.04)
