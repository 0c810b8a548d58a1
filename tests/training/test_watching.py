import builtins
import json
import struct
import sys

import pytest
from samples import bandit, one_step
from tensorboardX.proto.event_pb2 import Event

import aftercast as ac
from aftercast.training import runtime


def events(path):
    """A record is a length, its checksum, the event and its checksum."""
    data = path.read_bytes()
    while data:
        (length,) = struct.unpack("Q", data[:8])
        yield Event.FromString(data[12 : 12 + length])
        data = data[16 + length :]


def test_the_file_the_callback_and_tensorboard_all_show_the_curves(tmp_path):
    records, folder = [], tmp_path / "run"

    def watch(record):
        records.append(record)
        assert json.loads((folder / "metrics.jsonl").read_text().splitlines()[-1]) == record

    logs = one_step(bandit(600).with_columns(bandit(600)["reward"] + 100))
    learner = ac.Auto(candidates=[ac.OneStep(hidden=(8,)), ac.CRR(hidden=(8,))], hidden=(8,))
    run = ac.fit(
        logs, learner, steps=40, evaluate=False, out=folder, callback=watch, tensorboard=True
    )
    assert [*map(json.loads, (folder / "metrics.jsonl").read_text().splitlines())] == records
    assert {(r["trial"], r["learner"]) for r in records} >= {(1, "onestep"), (2, "crr")}
    final = [record for record in records if record["trial"] is None]
    for name, values in run.curves.items():
        assert [record.get(name) for record in final] == values
    assert final[0]["value"] == pytest.approx(100.5, abs=2)
    shown = {
        event.step: value.simple_value
        for event in events(next(folder.glob("*tfevents*")))
        for value in event.summary.value
        if value.tag == "training/critic loss"
    }
    assert shown == pytest.approx(
        {r["step"]: r["critic loss"] for r in final if "critic loss" in r}
    )


@pytest.mark.parametrize(
    ("module", "options"),
    [("tensorboardX", {"tensorboard": True}), ("ray", {"hardware": ac.Hardware(ray="unused")})],
)
def test_a_missing_extra_is_named(tmp_path, monkeypatch, module, options):
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(ac.InputError, match=rf"\[{module.removesuffix('X')}\]"):
        ac.fit(one_step(bandit(50)), out=tmp_path / "run", **options)
    assert not any(tmp_path.iterdir())


@pytest.fixture
def progress(monkeypatch, capsys):
    """What is shown of ten steps, each of which takes four seconds."""
    for name in "FORCE_COLOR", "TTY_COMPATIBLE", "TTY_INTERACTIVE":
        monkeypatch.delenv(name, raising=False)

    class Clock:
        monotonic = iter(range(0, 100, 4)).__next__

    def shown():
        monkeypatch.setattr(runtime, "time", Clock)
        with runtime.progress_bar("Training", 10) as advance:
            for _ in range(10):
                advance(1)
        output = capsys.readouterr()
        assert not output.out
        return output.err

    return shown


def test_a_log_file_gets_occasional_plain_lines(progress):
    assert progress() == "Training: 4 of 10 after 16 s\nTraining: 8 of 10 after 32 s\n"


def test_a_notebook_gets_one_line_that_is_rewritten(progress, monkeypatch):
    monkeypatch.setattr(builtins, "get_ipython", type("ZMQInteractiveShell", (), {}), False)
    shown = progress()
    assert "\rTraining: 9 of 10 after 36 s\rTraining: 10 of 10" in shown
    assert "\n" not in shown


def test_a_terminal_gets_a_bar(progress, monkeypatch):
    monkeypatch.setenv("TTY_COMPATIBLE", "1")
    monkeypatch.setenv("TERM", "xterm")
    assert "━" in progress()
