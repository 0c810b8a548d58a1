import itertools
from pathlib import Path

import pytest
from training import victims

from aftercast.fitting import folders

OLD = dict.fromkeys(["training.json", "report.html", "policy.safetensors", "policy.json"], b"old")
NEW = dict.fromkeys(["training.json", "metrics.jsonl", "policy.safetensors", "policy.json"], b"new")
MINE = {"notes.txt": b"mine"}


def prepared(folder, files):
    (folder / folders.WORK).mkdir(parents=True)
    for name, content in files.items():
        (folder / name).write_bytes(content)
    return folder


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir() if path.is_file()}


def test_a_kill_at_any_moment_of_a_replacement_leaves_one_whole_run(tmp_path):
    outcomes = []
    for moment in itertools.count():
        folder = prepared(tmp_path / str(moment), OLD | MINE)
        if not victims.killed(victims.publish, folder, NEW, moment):
            break
        assert contents(folder) in (OLD | MINE, NEW | MINE)
        outcomes.append(contents(folder)["policy.json"])
        folders.settle(folder)
        assert contents(folder) in (OLD | MINE, NEW | MINE)
        assert not any(path.is_symlink() for path in folder.iterdir())
        assert not any((folder / folders.WORK).iterdir())
    assert min(outcomes.count(b"old"), outcomes.count(b"new")) > 5
    assert contents(folder) == NEW | MINE


@pytest.mark.parametrize("lacking", ["symlink_to", "hardlink_to"])
def test_a_file_system_without_links_still_gets_the_new_run(tmp_path, monkeypatch, lacking):
    def refuse(*arguments):
        raise PermissionError

    monkeypatch.setattr(Path, lacking, refuse)
    folders.publish(prepared(tmp_path, OLD | MINE), NEW)
    assert contents(tmp_path) == NEW | MINE
