import errno
import itertools
import json
import os
import re
import shutil
import signal
import subprocess
import sys

import pytest
from samples import bandit, one_step
from training import victims

import aftercast as ac
from aftercast.cli import main
from aftercast.training import loop

QUICK = "--learner crr --hidden 8 --steps 60 --no-evaluate"
# Background jobs inherit a deaf ear.
HEEDING_CTRL_C = """
import signal, aftercast.cli
signal.signal(signal.SIGINT, signal.default_int_handler)
raise SystemExit(aftercast.cli.main())
"""
WHOLE = "--candidates onestep crr --hidden 8 --steps 40"


@pytest.fixture(autouse=True)
def logs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    victims.checkpoint_every_chunk(monkeypatch.setattr)
    bandit(600).write_csv("logs.csv")


def words(options, out="run", logs="logs.csv"):
    return f"fit {logs} --observe x site --one-step --out {out} {options}".split()


def contents(folder):
    files = (path for path in folder.rglob("*") if path.is_file())
    return {str(path.relative_to(folder)): path.read_bytes() for path in files}


def fit(**options):
    defaults = {"steps": 60, "evaluate": False, "out": "run"}
    logs = ac.read_logs("logs.csv", observe=["x", "site"], one_step=True)
    return ac.fit(logs, ac.CRR(hidden=(8,)), **defaults | options)


def interrupt(record):
    if record["step"] == 40:
        raise KeyboardInterrupt


@pytest.fixture
def unfinished(tmp_path):
    with pytest.raises(KeyboardInterrupt):
        fit(callback=interrupt)
    return tmp_path / "run"


@pytest.fixture
def chunks(monkeypatch):
    """The first step of each chunk that is really trained."""
    starts, advance = [], loop.advance
    monkeypatch.setattr(loop, "advance", lambda *a: starts.append(a[4][0]) or advance(*a))
    return starts


def test_kills_throughout_auto_training_and_evaluation_change_nothing(tmp_path, monkeypatch):
    renames, replace = [], os.replace
    monkeypatch.setattr(os, "replace", lambda *paths: renames.append(paths) or replace(*paths))
    assert main(words(WHOLE, "unbroken")) == 0
    # Each death leaves a file half done: the claim, checkpoints, and at last the run's own.
    stride = (sum(".unfinished" in str(to) for _, to in renames) - 6) // 6
    run, stages = tmp_path / "run", set()
    command = words(f"{WHOLE} --resume", run)
    for moment in 0, *[stride] * 5:
        assert victims.killed(victims.command, command, run, moment)
        stages.add(len(list(run.glob(".unfinished/*.safetensors"))))
    assert len(stages) >= 5
    assert victims.killed(victims.command, command, run / "policy.json", 0)
    assert (run / "training.json").exists()
    assert not (run / "policy.json").exists()
    assert main(command) == 0
    assert contents(run) == contents(tmp_path / "unbroken")


def test_resuming_repeats_nothing_that_was_kept(unfinished, chunks, tmp_path):
    records = []
    fit(resume=True, callback=records.append)
    assert chunks[0] == 30
    assert [record["step"] for record in records] == [10, 20, 30, 40, 50, 60]
    fit(out="unbroken")
    assert contents(unfinished) == contents(tmp_path / "unbroken")


def test_a_finished_run_is_returned_untouched(chunks, tmp_path):
    def resumed():
        learner = ac.Auto(candidates=[ac.OneStep(hidden=(8,)), ac.CRR(hidden=(8,))], hidden=(8,))
        return ac.fit(one_step(bandit(600)), learner, steps=40, out="run", resume=True)

    first, before = resumed(), contents(tmp_path / "run")
    # As it was stored before this option existed.
    before["training.json"] = before["training.json"].replace(b'"members": null, ', b"")
    (tmp_path / "run" / "training.json").write_bytes(before["training.json"])
    chunks.clear()
    again = resumed()
    assert not chunks
    assert contents(tmp_path / "run") == before
    for name in "evaluation", "selection", "curves", "steps", "seed", "learner":
        assert getattr(again, name) == getattr(first, name)
    assert (again.policy.q_values(bandit(5)) == first.policy.q_values(bandit(5))).all()


def test_a_finished_run_from_before_the_newer_options_is_still_that_fit(chunks, tmp_path):
    fit()
    training = json.loads((path := tmp_path / "run" / "training.json").read_text())
    training["fit"]["learner"]["learning_rate"] = 0.002
    path.write_text(json.dumps(training))
    with pytest.raises(ac.InputError, match=r"learning_rate was 0\.002"):
        fit(resume=True)
    del training["fit"]["learner"]["selective"], training["version"]
    path.write_text(json.dumps(training))
    chunks.clear()
    assert fit(resume=True).steps == 60
    assert not chunks


def test_ctrl_c_exits_cleanly_with_the_remedy(tmp_path):
    line = [sys.executable, "-c", HEEDING_CTRL_C, *words(QUICK.replace("60", "100000000"))]
    with subprocess.Popen(line, stderr=subprocess.PIPE, text=True) as child:
        try:
            while not any(tmp_path.glob("run/.unfinished/*.safetensors")):
                with pytest.raises(subprocess.TimeoutExpired):
                    child.wait(0.1)
            # The lock is another process's, and dies with it.
            with pytest.raises(ac.InputError, match="Another fit is running"):
                fit(overwrite=True)
            child.send_signal(signal.SIGINT)
            said = child.communicate(timeout=120)[1]
        finally:
            child.kill()
    assert child.returncode == 130
    assert "--resume" in said
    assert "Traceback" not in said
    with pytest.raises(ac.InputError, match="steps was 100000000, and is now 60"):
        fit(resume=True)


def test_a_disk_that_fills_at_any_write_loses_neither_run(tmp_path, monkeypatch, capsys):
    fit(seed=1), fit(out="unbroken"), fit(seed=1, out="old")
    sync = os.fsync
    for room in itertools.count():
        writes = itertools.count()

        def fill(file, writes=writes, room=room):
            if next(writes) >= room:
                raise OSError(errno.ENOSPC, "No space left on device")
            sync(file)

        with monkeypatch.context() as full:
            full.setattr(os, "fsync", fill)
            if main(words(f"{QUICK} --overwrite")) == 0:
                break
        assert re.search("No space left.*\nFree some space.*--resume", capsys.readouterr().err)
        assert contents(tmp_path / "run").items() >= contents(tmp_path / "old").items()
        assert main(words(f"{QUICK} --overwrite --resume")) == 0
        assert contents(tmp_path / "run") == contents(tmp_path / "unbroken")
        shutil.rmtree("run")
        shutil.copytree("old", "run")
    assert room > 8


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (QUICK, "unfinished fit.*--resume.*--overwrite"),
        (f"{QUICK} --resume --seed 1", "seed was 0, and is now 1"),
        (f"{QUICK} --resume --overwrite --batch-size 64", "batch_size was 256, and is now 64"),
        (f"{QUICK.replace('crr', 'bc')} --resume", "learner was crr, and is now bc"),
        (f"{QUICK} --resume --propensity 0.5", "propensity was None, and is now 0.5"),
    ],
)
def test_an_unfinished_fit_is_not_lost_to_another(unfinished, capsys, options, message):
    before = contents(unfinished)
    assert main(words(options)) == 2
    assert re.search(message, capsys.readouterr().err)
    assert contents(unfinished) == before


def test_logs_may_move_but_not_change(unfinished, capsys):
    bandit(600).write_csv("moved.csv")
    frame = bandit(600)
    frame[599, "reward"] = 0.0
    frame.write_csv("logs.csv")
    assert main(words(f"{QUICK} --resume")) == 2
    assert "the logs are different" in capsys.readouterr().err
    assert main(words(f"{QUICK} --resume", logs="moved.csv")) == 0


@pytest.mark.parametrize(
    ("pattern", "damage", "message"),
    [
        ("fit.json", lambda text: text.replace(b'"format": 1', b'"format": 2'), "that version"),
        ("fit.json", lambda text: text.replace(b'"version": "', b'"version": "9'), "that version"),
        ("fit.json", lambda text: text[:-9], "damaged"),
        ("*.safetensors", lambda data: data[:-9], "damaged"),
        ("*.safetensors", lambda data: data[:-1500] + b"damaged!" + data[-1492:], "checksum"),
    ],
)
def test_damaged_or_foreign_checkpoints_are_refused(unfinished, chunks, pattern, damage, message):
    (path,) = unfinished.glob(f".unfinished/{pattern}")
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(ac.InputError, match=message):
        fit(resume=True)
    fit(overwrite=True)
    assert chunks[0] == 0


def test_resuming_never_replaces_or_trusts_another_finished_run(tmp_path):
    fit()
    with pytest.raises(ac.InputError, match=r"not this fit: seed was 0.*--overwrite"):
        fit(seed=1, resume=True)
    assert fit(seed=1, resume=True, overwrite=True).seed == 1
    manifest = tmp_path / "run" / "policy.json"
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | {"format": 99}))
    with pytest.raises(ac.InputError, match="Upgrade"):
        fit(seed=1, resume=True)
    with pytest.raises(ac.InputError, match="resume needs a run folder"):
        fit(resume=True, out=None)
