import json
import re
import shlex
import subprocess
import sys

import numpy as np
import polars as pl
import pytest
from samples import bandit

import aftercast as ac
from aftercast.cli import main

ROLES = "--observe x site --one-step"


@pytest.fixture
def command(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)

    def run(line, status=0):
        assert main(shlex.split(line)) == status
        output = capsys.readouterr()
        assert not (status and output.out)
        return output.err if status else output.out

    return run


def in_new_process(code):
    return subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)


def test_fit_act_and_evaluate(command, tmp_path):
    frame = bandit().with_columns(pl.col("action").replace("up", "=up"), pl.col("x").round())
    frame.write_csv("logs.csv")
    said = command(
        f"fit logs.csv {ROLES} --out run --learner crr --hidden 32 32 --filter binary --steps 300"
    )
    assert "The policy is better" in said
    settings = json.loads((tmp_path / "run" / "training.json").read_text())["learner"]
    assert (settings["hidden"], settings["filter"]) == ([32, 32], "binary")
    judged = json.loads(command("evaluate run logs.csv --json"))
    assert judged["gain"] == json.loads((tmp_path / "run" / "evaluation.json").read_text())["gain"]

    (tmp_path / "logs.csv").unlink()
    (tmp_path / "rows.csv").write_text("Site;X\nnorth;-1,5\neast;2\n")
    in_new_process("from aftercast.cli import main; main('act run rows.csv --out a.csv'.split())")
    written = (tmp_path / "a.csv").read_text()
    assert written == "action,propensity,supported\ndown,1.0,true\n'=up,1.0,false\n"
    assert "Choose another" in command("act run rows.csv --out rows.csv", status=2)
    (tmp_path / "rows.csv").write_text("site,x\nnorth,1\nnorth,\n")
    assert re.search(r"rows\.csv.*row 2.*'x'", command("act run rows.csv --out a.csv", status=2))


def test_a_trials_propensity_is_not_lent_to_other_logs(command):
    for seed in 0, 1:
        bandit(300, seed).with_columns(pl.col("x").sign()).write_csv(f"{seed}.csv")
    command(f"fit 0.csv {ROLES} --propensity 0.5 --out run --learner crr --steps 20")
    for options, assumes in ("0.csv", False), ("1.csv", True), ("0.csv --without propensity", True):
        assert ("hidden causes" in command(f"evaluate run {options}")) == assumes


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (ROLES, r"logs\.csv.*row 7.*'action'"),
        (f"{ROLES} --learner dqn", "Choose from auto, bc, crr"),
        (f"{ROLES} --learner bc --temperature 1", "--temperature does not apply"),
        (f"{ROLES} --steps many", "many"),
    ],
)
def test_bad_input_exits_with_2_and_one_message(command, tmp_path, options, message):
    frame = bandit(20).with_columns(action=np.where(np.arange(20) == 6, np.nan, np.arange(20) / 7))
    frame.write_csv("logs.csv")
    assert re.search(message, command(f"fit logs.csv --out run {options}", status=2), re.DOTALL)
    assert not (tmp_path / "run").exists()


def test_the_demo_improves_the_shop_and_its_interval_holds(command):
    said = command("demo --out here")
    assert "aftercast fit here/shop.csv --episode week" in said
    truth, _, low, high = map(float, re.findall(r"-?[\d.]+", said.splitlines()[-1]))
    assert 50 < low < truth < high


@pytest.mark.parametrize(
    ("env", "file"),
    [("CartPole-v1", "a.parquet"), ("Pendulum-v1", "a.csv"), ("FrozenLake-v1", "a.csv")],
)
def test_collected_logs_fit_and_roll_out_without_roles(command, env, file):
    command(f"collect {env} --out {file} --episodes 3")
    summary = ac.read_logs(file).summary()
    assert (summary["episodes"], summary["transitions"]) == (3, summary["rows"])
    assert "--overwrite" in command(f"collect {env} --out {file}", status=2)
    command(f"fit {file} --out run --learner bc --no-evaluate --steps 10")
    assert len(json.loads(command(f"rollout run {env} --episodes 2 --json"))["returns"]) == 2
    command(f"collect {env} --out b.parquet --episodes 1 --policy run")
    assert "does not fit" in command("rollout run MountainCar-v0", status=2)


def test_a_missing_extra_or_environment_is_named(command, monkeypatch):
    assert "Nowhere-v0" in command("collect Nowhere-v0 --out a.csv", status=2)
    monkeypatch.setitem(sys.modules, "gymnasium", None)
    assert "[gym]" in command("collect CartPole-v1 --out a.csv", status=2)


def test_help_inspect_and_refusals_do_not_import_jax(command):
    bandit(50).write_csv("logs.csv")
    lines = ["--help", "fit --help", f"inspect logs.csv {ROLES}", f"fit logs.csv {ROLES} --out ."]
    code = f"import sys; from aftercast.cli import main; [main(c.split()) for c in {lines}]"
    assert in_new_process(f"{code}; print('jax' in sys.modules)").stdout.endswith("False\n")
