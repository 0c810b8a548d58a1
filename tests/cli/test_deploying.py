import shlex
from pathlib import Path

import numpy as np
import onnxruntime
import polars as pl
import pytest

import aftercast as ac
from aftercast.cli import act, main
from aftercast.simulators import shop

RELEASED = Path(__file__).parents[1] / "policy" / "released"
ROLES = "--episode week --ends terminal --observe day forecast stock --action order --reward profit"
FIT = f"{ROLES} --discount 1 --learner crr --steps 600"


@pytest.fixture
def command(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)

    def run(line, status=0):
        try:
            assert main(shlex.split(line)) == status
        except SystemExit as stop:
            assert stop.code == status  # noqa: PT017
        output = capsys.readouterr()
        return output.out + output.err

    return run


def test_next_months_logs_judge_this_policy_and_train_the_next(command):
    shop.simulate(1000, seed=0).write_csv("first.csv")
    command(f"fit first.csv {FIT} --no-evaluate --out first")
    days = []

    def each_morning(rows):
        rows.write_csv("today.csv")
        command(
            f"act first today.csv --out o.csv --keep week day --explore 0.05 --seed {len(days)}"
        )
        days.append(pl.read_csv("o.csv"))
        return days[-1]["order"].to_numpy()

    outcomes = shop.simulate(2000, seed=1, rule=each_morning).drop("order")
    logs = outcomes.join(pl.concat(days), ["week", "day"], maintain_order="left")
    logs.with_columns(pl.col("week") + 1000).write_csv("next.csv")
    assert sorted(logs["propensity"].unique()) == pytest.approx([0.0125, 0.9625])
    assert logs["supported"].mean() > 0.98

    policy = ac.load_policy("first")
    truth = shop.weekly_profit(policy.act)
    found = ac.evaluate(
        policy, ac.read_logs("next.csv", **policy.roles.to_dict(), propensity="propensity")
    )
    assert found.basis == "logged propensities"
    assert found.policy.low < truth < found.policy.high < found.policy.low + 0.25 * truth

    command(f"fit next.csv {FIT} --propensity propensity --no-evaluate --out next")
    assert shop.weekly_profit(ac.load_policy("next").act) > 0.97 * truth > shop.weekly_profit()


def test_require_stops_a_pipeline_on_any_other_verdict(command, monkeypatch):
    run = RELEASED / "format-1-discrete"
    Path("logs.csv").write_text("x,site,action,reward\n1,north,up,1\n2,south,down,0\n")
    said = command(f"evaluate {run} logs.csv --require better --json", status=3)
    assert '"verdict": "cannot tell"' in said
    command(f"evaluate {run} logs.csv --require worse", status=2)
    for verdict, status in ("better", 0), ("worse", 3):
        found = type("Evaluation", (), {"verdict": verdict})
        monkeypatch.setattr(ac, "evaluate", lambda *_, found=found, **__: found)
        command(f"evaluate {run} logs.csv --require better", status)
        command(f"evaluate {run} logs.csv")


@pytest.mark.parametrize("out", ["out.csv", "out.parquet"])
def test_act_streams_a_past_across_batches(command, monkeypatch, out):
    run, rng = RELEASED / "format-2-history", np.random.default_rng(0)
    ids = [f"{i % 7:03}" for i in range(100)]
    rows = pl.DataFrame({"id": ids, "t": range(100), "x": rng.normal(size=100), "note": "=1+1"})
    rows.write_csv("rows.csv")
    monkeypatch.setattr(act, "BATCH_ROWS", 32)
    command(f"act {run} rows.csv --out {out} --keep ID note")
    written = pl.read_parquet(out) if "parquet" in out else pl.read_csv(out, infer_schema=False)
    assert written.columns == ["id", "note", "action", "supported"]
    assert written["id"].to_list() == ids
    assert written["note"][0] == ("=1+1" if "parquet" in out else "'=1+1")
    expected = ac.load_policy(run).act(rows)
    assert written["action"].cast(float).to_numpy() == pytest.approx(expected, abs=1e-3)

    before = Path(out).read_bytes()
    rows[89, "x"] = None
    rows.write_csv("rows.csv")
    assert "row 90" in command(f"act {run} rows.csv --out {out}", status=2)
    rows.drop_nulls().drop("id").write_csv("rows.csv")
    assert "start()" in command(f"act {run} rows.csv --out {out}", status=2)
    assert Path(out).read_bytes() == before
    assert sorted(path.name for path in Path().iterdir()) == [out, "rows.csv"]


def test_act_takes_goals_and_points_out_changed_units(command):
    run = RELEASED / "format-2-goal"
    Path("rows.csv").write_text("x,site\n0.5,north\n500,south\n")
    Path("goal.csv").write_text("X;note\n-1,5;far\n")
    said = command(f"act {run} rows.csv --goal goal.csv --out out.csv")
    assert "In 1 of them" in said
    assert "by 'x'. Check the units" in said
    written = pl.read_csv("out.csv")
    expected = ac.load_policy(run).act(pl.read_csv("rows.csv"), goal=[-1.5])
    assert written["action"].to_numpy() == pytest.approx(expected)
    assert written["supported"].to_list() == [True, False]
    assert "--goal FILE" in command(f"act {run} rows.csv --out out.csv", status=2)
    assert "needs a goal" in command(f"rollout {run} Pendulum-v1", status=2)


def test_an_old_run_exports_and_acts_without_claiming_support(command):
    run = RELEASED / "format-1-discrete"
    rows = {"x": np.array([-1, np.nan, 2], np.float32), "site": ["north", "south", "east"]}
    pl.DataFrame(rows).write_csv("rows.csv")
    command(f"act {run} rows.csv --out out.csv")
    command(f"export {run} policy.onnx")
    (actions,) = onnxruntime.InferenceSession("policy.onnx").run(None, rows)
    assert pl.read_csv("out.csv").rows() == [(action, 1.0, None) for action in actions]
    with pytest.raises(ac.InputError, match="Fit it again"):
        ac.load_policy(run).supported(rows)
