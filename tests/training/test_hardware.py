import json
import os
import socket
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import jax
import numpy as np
import platformdirs
import pytest
from samples import doses, one_step
from training import victims

import aftercast as ac
from aftercast.cli import main
from aftercast.training import loop, surroundings
from aftercast.training.journal import Journal
from aftercast.training.trainer import Trainer

LEARNER = ac.CRR(hidden=(8,))
OPTIONS = "--observe x site --one-step --learner crr --hidden 8 --steps 60 --no-evaluate"


@pytest.fixture(autouse=True)
def logs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    doses(600).write_csv("logs.csv")


def fit(seed=0, learner=LEARNER, **options):
    return ac.fit(one_step(doses(600)), learner, steps=60, evaluate=False, seed=seed, **options)


def distance(policy, other):
    """In doses, which spread over 100."""
    return np.abs(policy.act(doses(50)) - other.act(doses(50))).max()


def script(name, *arguments, **environment):
    path = os.pathsep.join([str(Path(__file__).parents[1]), os.environ.get("PYTHONPATH", "")])
    return subprocess.Popen(
        [sys.executable, "-m", f"training.{name}", *map(str, arguments)],
        env=os.environ | {"PYTHONPATH": path, "JAX_PLATFORMS": "cpu"} | environment,
        stdout=subprocess.PIPE,
        text=True,
    )


def finish(*children):
    try:
        said = [child.communicate(timeout=600)[0] for child in children]
    finally:
        for child in children:
            child.kill()
    assert [child.returncode for child in children] == [0] * len(children)
    return [json.loads(text.splitlines()[-1]) for text in said]


@pytest.mark.parametrize(
    ("backend", "programs", "tolerance"), [("cpu", {(5,), (1,)}, 0), ("gpu", {(5, 1)}, 0.05)]
)
def test_seeds_train_together_as_each_would_alone(monkeypatch, backend, programs, tolerance):
    alone = [fit(seed).policy for seed in (5, 1)]
    seeds, advance = set(), loop.advance
    monkeypatch.setattr(loop, "vectorises", lambda mesh: backend != "cpu")
    monkeypatch.setattr(
        loop, "advance", lambda *a: seeds.add(tuple(np.ravel(a[2].seed))) or advance(*a)
    )
    assert main(f"fit logs.csv {OPTIONS} --seeds 5 1 --out runs".split()) == 0
    assert seeds == programs
    assert distance(*alone) > 1
    for seed, policy in zip((5, 1), alone, strict=True):
        assert distance(ac.load_policy(f"runs/seed-{seed}"), policy) <= tolerance
        lines = Path(f"runs/seed-{seed}/metrics.jsonl").read_text().splitlines()
        assert [json.loads(line)["seed"] for line in lines] == [seed] * 6


@pytest.mark.parametrize("vectorised", [False, True])
def test_seeds_resume_together(monkeypatch, vectorised):
    monkeypatch.setattr(loop, "vectorises", lambda mesh: vectorised)

    def together(out, **options):
        logs = one_step(doses(600))
        return ac.fit_seeds(
            logs, LEARNER, seeds=[5, 1], steps=60, evaluate=False, out=out, **options
        )

    victims.checkpoint_every_chunk(monkeypatch.setattr)
    with pytest.raises(ZeroDivisionError):
        together("broken", callback=lambda record: 1 / (record["step"] - 40))
    assert any(Path("broken").glob("seed-5/.unfinished/*.safetensors"))
    for resumed, whole in zip(together("broken", resume=True), together("whole"), strict=True):
        assert distance(resumed.policy, whole.policy) == 0
        assert resumed.curves == whole.curves


@pytest.mark.parametrize("vectorised", [False, True])
def test_a_committee_resumes_and_its_result_serves_other_hardware(monkeypatch, vectorised):
    def train(shelf, stacked, **more):
        monkeypatch.setattr(loop, "vectorises", lambda mesh: stacked)
        with surroundings.changed(journal=Journal(shelf), **more):
            trained = Trainer(one_step(doses(600)), 0.99, 0).train(replace(LEARNER, members=2), 60)
        return np.concatenate([np.ravel(each) for each in jax.tree.leaves(trained.networks)])

    victims.checkpoint_every_chunk(monkeypatch.setattr)
    whole = train(finished := {}, vectorised)
    with pytest.raises(ZeroDivisionError):
        train(broken := {}, vectorised, report=lambda record: 1 / (record["step"] - 40))
    assert broken
    assert (train(dict(broken), vectorised) == whole).all()
    assert train(dict(broken), not vectorised) == pytest.approx(whole, abs=0.01)
    monkeypatch.setattr(loop, "advance", None)
    assert (train(finished, not vectorised) == whole).all()


def test_two_processes_of_two_devices_train_what_one_device_would():
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = f"127.0.0.1:{free.getsockname()[1]}"
    leader, follower = finish(
        *(script("in_a_group", address, number, JAX_NUM_CPU_DEVICES="2") for number in (0, 1))
    )
    assert leader == follower
    assert (leader["devices"], leader["resumed at"]) == (4, 30)
    assert leader["divided"]
    assert leader["resumed"] == leader["unbroken"] == leader["finished"]
    assert "different logs or settings" in leader["disagreement"]
    assert "already holds a run" in leader["refusal"]
    assert not Path("host-1").exists()
    assert distance(ac.load_policy("host-0/run"), fit().policy) < 0.05


@pytest.mark.parametrize("members", [1, 2])
def test_several_devices_train_what_one_would(members):
    line = [sys.executable, "-m", "aftercast", *f"fit logs.csv {OPTIONS} --out run".split()]
    environment = os.environ | {"JAX_NUM_CPU_DEVICES": "3", "JAX_PLATFORMS": "cpu"}
    subprocess.run([*line, "--devices=3", f"--members={members}"], env=environment, check=True)
    alone = fit(learner=replace(LEARNER, members=members))
    assert distance(ac.load_policy("run"), alone.policy) < 0.05


def test_ray_gives_the_same_runs_though_a_worker_dies(tmp_path):
    # Without this file Ray asks cloud metadata services where it is, even with statistics off.
    (tmp_path / "ray_bootstrap_config.yaml").write_text("provider: {type: local}")
    private = {
        "HOME": str(tmp_path),
        "XDG_CACHE_HOME": platformdirs.user_cache_dir(),
        "RAY_USAGE_STATS_ENABLED": "0",
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # loopback only, on any system
    }
    (found,) = finish(script("on_ray", **private))
    assert found["killed"]
    assert "learning_rate" in found["divergence"]
    assert found["trained here"] == []
    for seed, doses_there in enumerate(found["seeds"]):
        assert doses_there == fit(seed).policy.act(doses(50)).tolist()
    assert found["candidates"] == found["candidates without Ray"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--devices 999", "999 devices"),
        ("--devices 0", "devices must be"),
        ("--process 1", "--coordinator"),
        ("--coordinator nowhere", "HOST:PORT"),
        ("--coordinator 127.0.0.1:0 --processes 2 --process 2", "below 2"),
        ("--ray unused --devices 2", "not both"),
        ("--seeds 1 1", "different seeds"),
        ("--seeds 1 2 --seed 3", "not both"),
    ],
)
def test_impossible_requests_are_refused(capsys, options, message):
    assert main(f"fit logs.csv {OPTIONS} --out run {options}".split()) == 2
    assert message in capsys.readouterr().err
    assert not Path("run").exists()
