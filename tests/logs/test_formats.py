import json
import pickle
import subprocess
import sys

import h5py
import numpy as np
import pandas as pd
import polars as pl
import pytest

from aftercast.logs import formats, read_logs

OBSERVATIONS = np.arange(10, dtype=np.float32).reshape(5, 2)


def hdf5(path, **arrays):
    with h5py.File(path, "w") as file:
        file.update(arrays)
    return path


def test_d4rl(tmp_path):
    path = hdf5(
        tmp_path / "logs.hdf5",
        observations=OBSERVATIONS,
        next_observations=OBSERVATIONS + 2,
        actions=OBSERVATIONS[:, :1] / 10,
        rewards=np.ones((5, 1)),
        terminals=[0.0, 1, 0, 0, 0],
        timeouts=np.zeros(5, bool),
        **{"infos/qpos": np.ones((5, 3)), "metadata/policy/weight": np.ones((7, 7))},
    )
    logs = read_logs(path)
    assert logs.following.tolist() == [1, -1, 3, 4, 5]
    assert logs.schema.action.columns == ("actions[0]",)
    assert logs.unused.columns == ["infos.qpos"]


def test_d3rlpy_1_ends_only_at_episode_terminals(tmp_path, refusal):
    arrays = {
        "observations": OBSERVATIONS,
        "actions": [0.0, 1, 0, 1, 0],
        "rewards": np.ones(5),
        "terminals": [0.0, 1, 1, 0, 0],
        "episode_terminals": [0.0, 0, 1, 0, 1],
        "discrete_action": True,
    }
    logs = read_logs(hdf5(tmp_path / "new.h5", version="1.0", **arrays))
    assert logs.starts.tolist() == [0, 3, 5]
    assert np.flatnonzero(logs.terminal).tolist() == [2]
    assert logs.schema.action.labels == (0, 1)
    assert "before d3rlpy 1.0" in refusal(hdf5(tmp_path / "old.h5", **arrays))


@pytest.mark.parametrize("parts", [[""], ["_0", "_1"]])
def test_d3rlpy_2(tmp_path, parts):
    arrays = {"columns": ["observations", "actions", "rewards", "terminated"], "num_episodes": 2}
    for i, rows in enumerate([slice(3), slice(3, 5)]):
        arrays |= {f"observations_{i}{part}": OBSERVATIONS[rows] for part in parts}
        arrays |= {f"{name}_{i}": np.arange(5)[rows, None] for name in ("actions", "rewards")}
        arrays[f"terminated_{i}"] = i == 1
    logs = read_logs(hdf5(tmp_path / "logs.h5", version="2.1", **arrays))
    np.testing.assert_array_equal(logs.observations.numbers, np.tile(OBSERVATIONS, len(parts)))
    assert logs.following.tolist() == [1, 2, -1, 4, -1]
    assert np.flatnonzero(logs.terminal).tolist() == [4]
    assert logs.schema.action.columns == ("actions",)


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("storage", ["hdf5", "arrow"])
def test_minari_by_id_and_by_folder(tmp_path, monkeypatch, assert_same, refusal, storage):
    minari = pytest.importorskip("minari")
    from gymnasium import spaces
    from minari.data_collector import EpisodeBuffer

    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path))
    buffers = [
        EpisodeBuffer(
            observations={"place": OBSERVATIONS[:3] + i, "fuel": np.arange(3)},
            actions=np.array([i, 2]),
            rewards=[1.0, 2.0],
            terminations=[False, i == 0],
            truncations=[False, i == 1],
        )
        for i in range(2)
    ]
    minari.create_dataset_from_buffers(
        "toy/walk-v0",
        buffers,
        observation_space=spaces.Dict(place=spaces.Box(0, 9, (2,)), fuel=spaces.Discrete(3)),
        action_space=spaces.Discrete(3),
        data_format=storage,
    )
    logs = read_logs("toy/walk-v0")
    assert_same(logs, read_logs(tmp_path / "toy" / "walk-v0"))
    assert logs.following.tolist() == [1, -1, 3, 4]
    last = logs.schema.observation.decode(logs.observations).row(4, named=True)
    assert last == {"observations.fuel": 2, "observations.place": [5, 6]}
    assert "minari download toy/run-v0" in refusal("toy/run-v0")

    monkeypatch.setitem(sys.modules, "minari.dataset.minari_storage", None)
    assert ".[minari]" in refusal("toy/walk-v0")
    (tmp_path / "toy/walk-v0/data/metadata.json").write_text('{"env_spec": "{}"}')
    assert "lacks the observation or action space" in refusal("toy/walk-v0")


def test_shards_join_in_numeric_order(table, tmp_path, saved, assert_same, refusal):
    for number, rows in (2, slice(2)), (9, slice(2, 4)), (10, slice(4, 6)):
        table[rows].select(table.columns[:: 1 if number == 2 else -1]).write_parquet(
            tmp_path / f"part-{number}.parquet"
        )
    saved("", "_SUCCESS")
    saved("junk", "._part-2.parquet")
    for source in tmp_path, tmp_path / "*.parquet":
        assert_same(read_logs(source), read_logs(table))
    table[4:].with_columns(reward=None).write_parquet(tmp_path / "part-10.parquet")
    assert "part-10.parquet, row 1 (index 0), column 'reward'" in refusal(tmp_path)
    table[4:].drop("obs_0").write_parquet(tmp_path / "part-10.parquet")
    assert "part-10.parquet: there is no column 'obs_0'" in refusal(tmp_path)
    saved("a,b", "other.csv")
    assert "several kinds of file" in refusal(tmp_path)


def test_ids_from_file_and_folder_names(table, tmp_path, saved, assert_same):
    for (name,), rows in table.group_by("episode"):
        saved(rows.drop("episode").write_csv() + "\n", f"logs/episode={name}/0.csv")
    assert_same(read_logs(tmp_path / "logs"), read_logs(table))
    assert read_logs(tmp_path / "logs", episode="file").starts.tolist() == [0, 3, 6]


def test_lerobot(tmp_path, saved):
    saved("{}", "meta/info.json")
    saved('{"task_index": 0}', "meta/tasks.jsonl")
    (tmp_path / "data" / "chunk-000").mkdir(parents=True)
    pl.DataFrame(
        {"observation.state": OBSERVATIONS, "action": OBSERVATIONS / 10, "next.reward": np.ones(5)}
        | {"episode_index": [0, 0, 0, 1, 1], "frame_index": [0, 2, 1, 0, 1]}
    ).write_parquet(tmp_path / "data" / "chunk-000" / "file-000.parquet")
    logs = read_logs(tmp_path, ends="timeout")
    assert logs.observations.numbers[:, 0].tolist() == [0, 4, 2, 6, 8]
    assert logs.summary()["mean_return"] == 2.5


def test_rllib_batches(saved, refusal):
    batch = {"type": "SampleBatch", "eps_id": [5, 5], "actions": [0, 1], "action_prob": [0.5, 0.25]}
    path = saved(json.dumps(batch | {"obs": [[1, 2], [3, 4]]}), "out.json")
    logs = read_logs(path, ends="timeout")
    assert logs.observations.numbers.tolist() == [[1, 2], [3, 4]]
    assert logs.propensity.tolist() == [0.5, 0.25]
    packed = saved(json.dumps(batch | {"obs": "BCJNGGhAwgAAAAAAAAA="}), "out.json")
    assert "pickled" in refusal(packed, ends="timeout")


def test_json_with_nested_records_and_changing_types(saved, refusal):
    records = [{"obs": {"a": 1, "b": [1, 2]}, "action": 0}, {"obs": {"b": [0.5, 3]}, "action": "1"}]
    for text in json.dumps(records, indent=1), "\n\n".join(map(json.dumps, records)):
        logs = read_logs(saved(text, "logs.json"), one_step=True, observe="obs")
        np.testing.assert_array_equal(logs.observations.numbers, [[1, 1, 2], [np.nan, 0.5, 3]])
        assert logs.schema.action.labels == (0, 1)
    assert "line 2: this is not JSON" in refusal(saved('{"a": 1}\n{"a": \n', "logs.jsonl"))


class Trap:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return open, (str(self.path), "w")


def test_pickles_are_never_loaded(tmp_path, saved, refusal):
    trap = Trap(tmp_path / "sprung")
    np.savez(tmp_path / "logs.npz", obs=np.array([trap]))
    assert "pickled" in refusal(tmp_path / "logs.npz")
    assert "pickled" in refusal(saved(pickle.dumps(trap), "logs.pkl"))
    assert "cannot be read" in refusal(saved(pickle.dumps(trap), "renamed.npz"))
    assert not trap.path.exists()


def test_pandas_types(table, assert_same):
    frame = table.to_pandas().astype(
        {"obs_0": "Float64", "obs_1": "category", "terminal": "boolean"}
    )
    frame["step"] = pd.to_datetime(frame["step"], unit="s", utc=True).dt.tz_convert("Asia/Tokyo")
    logs = read_logs(frame.set_index(["episode", "step"]), time="step")
    assert logs.calendar
    assert_same(logs, read_logs(table, time="step"))


def test_reading_needs_neither_jax_nor_pyarrow():
    script = """
import sys
sys.modules["pyarrow"] = None
import pandas as pd
import aftercast.cli.inspect
from aftercast.logs import read_logs
frame = pd.DataFrame({"obs": pd.array([1, None], "Int64"), "action": ["a", "b"]})
print(read_logs(frame, one_step=True).schema.action.labels, "jax" in sys.modules)
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.stdout == "('a', 'b') False\n", done.stderr


def test_large_parquet_is_read_by_column(table, tmp_path, monkeypatch, assert_same):
    monkeypatch.setattr(formats, "_LARGE_CELLS", 0)
    table[[2, 1, 0, 5, 4, 3]].write_parquet(path := tmp_path / "logs[1].parquet")
    assert_same(read_logs(path, time="step"), read_logs(table, time="step"))


def test_sources_that_are_not_logs(saved, refusal):
    assert "no such file" in refusal("nowhere/logs.csv")
    assert "must end in" in refusal(saved("a", "logs.doc"))
    assert "no rows" in refusal(saved("obs,action\n"))
    assert "from a list" in refusal([1, 2])
    assert "'obs' has 3 rows" in refusal({"obs": [1, 2, 3], "action": [0, 1], "reward": [0, 1]})
