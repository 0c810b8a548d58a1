"""Seeded random logs survive every format, and damage to a file never escapes as a crash."""

import gzip
import json
from contextlib import suppress

import h5py
import numpy as np
import polars as pl
import pytest

from aftercast.errors import InputError
from aftercast.logs import read_logs, write_table

ROUNDS = 30
WORDS = ["wait", "Çağ", "a,b", 'say "hi"', "=1+1", "two\nlines", "x;y", "日本", "-10%", "None"]


def random_logs(seed):
    """A table, its roles, and the episode lengths that it was made from."""
    rng = np.random.default_rng(seed)
    lengths = rng.integers(1, 7, rng.integers(4, 9))
    episode, count = np.repeat(np.arange(len(lengths)), lengths), int(lengths.sum())
    step = np.concatenate([np.arange(length) for length in lengths])
    actions = [
        rng.choice(WORDS, count),
        rng.choice([-1, 2, 30], count),
        rng.random(count) < 0.5,
        rng.normal(size=count).round(9),
        rng.normal(size=(count, 2)).round(9),
    ]
    table = {
        "episode": episode * 7 if seed % 2 else np.array([f"e{i}" for i in episode]),
        "step": step,
        "obs_0": np.where(rng.random(count) < 0.2, np.nan, rng.normal(size=count).round(3)),
        "obs_1": rng.choice(WORDS, count),
        "obs_2": rng.random(count) < 0.5,
        "obs_3": (rng.normal(size=(count, 3)) * 10.0 ** rng.integers(-6, 9)).astype(np.float32),
        "action": actions[seed % len(actions)],
        "reward": rng.normal(size=count).round(3) * 8,
        "chance": rng.choice([0.125, 0.5, 1], count),
        "terminal": (step == lengths[episode] - 1) & (episode % 2 == 0),
    }
    order = rng.permutation(count)
    roles = {"time": "step", "propensity": "chance"}
    return {name: values[order] for name, values in table.items()}, roles, lengths


def as_text(table):
    """The frame with its lists written out, for formats that have none."""
    frame = pl.DataFrame(table).fill_nan(None)
    lists = (column for column in frame if column.dtype.is_nested())
    return frame.with_columns(pl.Series(c.name, map(json.dumps, c.to_list())) for c in lists)


def write_hdf5(table, path):
    # Text of a fixed length: on damaged text of variable length, libhdf5 can loop for ever.
    text = h5py.string_dtype(length=40)
    with h5py.File(path, "w") as file:
        for name, values in table.items():
            file[name] = np.char.encode(values).astype(text) if values.dtype.kind == "U" else values


def write_excel(table, path):
    import xlsxwriter

    with xlsxwriter.Workbook(path, {"strings_to_formulas": False}) as book:
        as_text(table).write_excel(book)


WRITERS = {
    "logs.csv": lambda table, path: write_table(pl.DataFrame(table), path),
    "logs.tsv": lambda table, path: write_table(pl.DataFrame(table), path),
    "commas.csv": lambda t, path: as_text(t).write_csv(path, separator=";", decimal_comma=True),
    "logs.csv.gz": lambda t, path: path.write_bytes(gzip.compress(as_text(t).write_csv().encode())),
    "logs.parquet": lambda table, path: write_table(pl.DataFrame(table), path),
    "logs.jsonl": lambda table, path: pl.DataFrame(table).write_ndjson(path),
    "logs.npz": lambda table, path: np.savez(path, **table),
    "logs.h5": write_hdf5,
    "logs.xlsx": write_excel,
}


@pytest.mark.parametrize("seed", range(10))
def test_logs_survive_every_format(tmp_path, assert_same, seed):
    table, roles, lengths = random_logs(seed)
    expected = read_logs(table, **roles)
    assert sorted(np.diff(expected.starts)) == sorted(lengths)
    assert expected.rewards.sum() == pytest.approx(table["reward"].sum())
    for name, write in WRITERS.items():
        write(table, tmp_path / name)
    frames = pl.DataFrame(table), pl.DataFrame(table).to_pandas()
    for source in (*frames, *(tmp_path / name for name in WRITERS)):
        logs = read_logs(source, **roles)
        assert_same(logs, expected)
        assert logs.schema == expected.schema


def use(source, roles):
    """Whether the source gave logs. Anything but an `InputError` on the way fails the test."""
    with suppress(InputError):
        logs = read_logs(source, **roles)
        json.dumps([logs.summary(), logs.schema.to_dict(), logs.concerns()], allow_nan=False)
        assert not np.isinf(logs.observations.numbers).any()
        return True
    return False


@pytest.mark.parametrize("name", WRITERS)
def test_damaged_bytes_give_logs_or_an_input_error(tmp_path, name):
    rng, path, outcomes = np.random.default_rng(0), tmp_path / name, []
    for seed in range(ROUNDS):
        table, roles, _ = random_logs(seed)
        WRITERS[name](table, path)
        data = path.read_bytes()
        start = rng.integers(len(data))
        end = rng.choice([start, start + 1, start + 20, len(data)])
        patch = [b"", b'"', b",", b"\n", b"\0", b"e", b"[", rng.bytes(1)][rng.integers(8)]
        path.write_bytes(data[:start] + patch + data[end:])
        outcomes.append(use(path, roles))
    assert not all(outcomes)


ODD = [
    None,
    "",
    "x",
    np.nan,
    np.inf,
    -1,
    1e300,
    2**70,
    True,
    [],
    [1],
    [[1]],
    {},
    {"a": 1},
    "[",
    b"a",
]


def test_odd_cells_give_logs_or_an_input_error():
    rng, outcomes = np.random.default_rng(0), []
    for seed in range(10 * ROUNDS):
        table, roles, _ = random_logs(seed)
        name, odd = rng.choice([*table]), ODD[rng.integers(len(ODD))]
        table[name] = [odd if i == 0 or seed % 3 == 0 else v for i, v in enumerate(table[name])]
        outcomes.append(use(table, roles))
    assert 0 < sum(outcomes) < len(outcomes)


def test_any_column_in_any_role_gives_logs_or_an_input_error():
    rng, outcomes = np.random.default_rng(0), []
    options = "observe categorical lag ignore action allowed reward cost episode time group"
    options += " terminal timeout next_observe propensity"
    for seed in range(10 * ROUNDS):
        table, roles, _ = random_logs(seed)
        table["when"] = table["step"].astype("M8[D]")
        wrong = {
            option: rng.choice([*table]) for option in rng.choice(options.split(), 1 + seed % 2)
        }
        outcomes.append(use(table, roles | wrong | {"one_step": seed % 4 == 0}))
    assert 0 < sum(outcomes) < len(outcomes)
