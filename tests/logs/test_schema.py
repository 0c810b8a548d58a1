import json

import numpy as np
import pandas as pd
import polars as pl
import pytest

from aftercast.errors import InputError
from aftercast.logs import Schema, read_logs, read_rows, write_table

STORED = {
    "version": 1,
    "observation": [
        {"name": "age", "kind": "number", "may_be_missing": True},
        {"name": "zip", "kind": "category", "may_be_missing": False, "categories": [3, 10]},
        {"name": "town", "kind": "category", "may_be_missing": True, "categories": ["Old Town"]},
        {"name": "member", "kind": "number", "may_be_missing": False},
        {"name": "place", "kind": "list", "may_be_missing": False, "width": 2},
    ],
    "action": {"kind": "discrete", "columns": ["action"], "labels": ["call", "wait"]},
    "allowed": [],
}
ROWS = {
    "age": [30.0, None],
    "zip": [10, 3],
    "town": ["Old Town", None],
    "member": [True, False],
    "place": [[1.0, 2.0], [3.0, 4.0]],
}


@pytest.fixture
def logs():
    table = ROWS | {"action": ["wait", "call"]}
    return read_logs(table, observe="*", categorical="zip", one_step=True)


def test_the_stored_form_stays_as_it_is(logs):
    assert json.loads(json.dumps(logs.schema.to_dict(), allow_nan=False)) == STORED
    assert Schema.from_dict(STORED) == logs.schema
    with pytest.raises(InputError, match="later Aftercast"):
        Schema.from_dict(STORED | {"version": 3})
    with pytest.raises(InputError, match="damaged"):
        Schema.from_dict(STORED | {"action": {}})


@pytest.mark.parametrize("action", [[0.5, 1.5], [[0.5], [1.5]], [[1, 2], [3, 4]], [True, False]])
def test_every_kind_of_action_is_stored(action):
    schema = read_logs({"obs": [1, 2], "action": action}, one_step=True).schema
    assert Schema.from_dict(json.loads(json.dumps(schema.to_dict()))) == schema


def test_observations_are_described_and_decoded(logs):
    observation = logs.schema.observation
    assert observation.number_names == ("age", "member", "place[0]", "place[1]")
    assert observation.may_be_missing == (True, False, False, False)
    assert observation.category_sizes == (3, 3)
    np.testing.assert_array_equal(logs.observations.numbers, [[30, 1, 1, 2], [np.nan, 0, 3, 4]])
    assert logs.observations.codes.tolist() == [[2, 1], [1, 2]]
    assert observation.decode(logs.observations).to_dict(as_series=False) == ROWS


@pytest.mark.parametrize("container", [dict, pl.DataFrame, pd.DataFrame])
def test_rows_are_understood_however_they_are_typed(logs, container):
    typed = {
        "extra": [1, 2],
        "PLACE": ["[1, 2]", "[3. 4.]"],
        "member": ["Yes", "no"],
        "town ": [" old  town", "n/a"],
        "zip": ["10.0", "03"],
        "age": ["30", ""],
    }
    for rows in ROWS, typed, ROWS | {"zip": [10.0, 3.0], "member": [1, 0]}:
        encoded = logs.schema.encode(container(rows))
        np.testing.assert_array_equal(encoded.numbers, logs.observations.numbers)
        np.testing.assert_array_equal(encoded.codes, logs.observations.codes)


def test_one_row_of_a_pandas_frame_goes_by_name(logs):
    row = pd.DataFrame(ROWS).iloc[0, ::-1]
    assert logs.schema.encode(row).numbers.tolist() == [[30, 1, 1, 2]]


def test_no_rows_give_no_observations(logs):
    encoded = logs.schema.encode(pl.DataFrame(ROWS).clear())
    assert (encoded.numbers.shape, encoded.codes.shape) == ((0, 4), (0, 2))


def test_an_unseen_category_is_zero(logs):
    assert logs.schema.encode(ROWS | {"zip": [4, 3]}).codes[:, 0].tolist() == [0, 1]


@pytest.mark.parametrize(
    ("name", "cells"),
    [
        ("member", [True, None]),
        ("zip", [3, None]),
        ("age", ["1", "old"]),
        ("age", [1, np.inf]),
        ("place", [[1, 2], [3, 1e30]]),
        ("place", [[1, 2], None]),
        ("place", [[1, 2], [3]]),
    ],
)
def test_bad_cells_are_named(logs, name, cells):
    with pytest.raises(InputError, match=rf"row 2 \(index 1\), column '{name}'"):
        logs.schema.encode(ROWS | {name: cells})


def test_arrays():
    def schema(observations):
        return read_logs({"obs": observations, "action": [0, 1]}, one_step=True).schema

    wide, narrow = schema(np.zeros((2, 3))), schema([1, None])
    assert wide.encode(np.arange(3)).numbers.tolist() == [[0, 1, 2]]
    assert wide.encode(np.ones((5, 3))).numbers.dtype == np.float32
    assert narrow.encode(np.array([1, np.nan, 3])).numbers.shape == (3, 1)
    with pytest.raises(InputError, match="needs 3 numbers"):
        wide.encode(np.ones((3, 2)))
    with pytest.raises(InputError, match=r"row 2 \(index 1\), column 'obs\[2\]'"):
        wide.encode(np.array([[0, 0, 0], [0, 0, np.nan]]))
    with pytest.raises(InputError, match="beyond"):
        narrow.encode(np.array([np.inf]))


@pytest.mark.parametrize(
    ("cells", "words"),
    [
        ([1, 1, 1e30], "row 3 (index 2), column 'obs'"),
        (["unknown"] * 5 + ["1.5", "2.5"], "row 1 (index 0), column 'obs': 'unknown'"),
        (["1", "2", "about 3"], "--categorical obs"),
        (["1.5 kg", "2.5 kg", "3 kg"], "without its unit"),
        (["$1.50", "$2.00", "$3.25"], "without its unit"),
        (["2026-01-01", "2026-01-02", "2026-01-03"], "holds dates"),
        (np.arange(3).astype("M8[D]"), "holds dates"),
        ([b"\x80", b"\x81", b"\x82"], "never decoded"),
    ],
)
def test_observations_that_would_mislead_are_refused(cells, words, refusal):
    assert words in refusal({"obs": cells, "action": [0] * len(cells)}, one_step=True)


def test_conform_recodes_to_the_policys_schema():
    def read(towns, actions, can):
        return read_logs(
            {"obs": towns, "action": actions, "can": can}, allowed="can", one_step=True
        )

    policy = read(["x", "y"], ["b", "c"], ["b|c", "b|c"]).schema
    logs = read(["Y", "w"], ["C", "a"], ["b|c", "a|c"]).conform(policy)
    assert logs.schema.observation == policy.observation
    assert logs.observations.codes.tolist() == [[2], [0]]
    assert logs.schema.action.labels == ("b", "c", "a")
    assert logs.actions.tolist() == [1, 2]
    # These logs never take "b", but they do say where it was allowed.
    assert logs.observations.allowed.tolist() == [[True, True, False], [False, True, True]]


def test_conform_matches_columns_by_name():
    table = {"x": [1.0], "y": [2.0], "u": [0.5], "v": [7.5]}
    policy = read_logs(table, observe=["x", "y"], action=["u", "v"], one_step=True).schema
    logs = read_logs(table, observe=["y", "x"], action=["v", "u"], one_step=True).conform(policy)
    assert (logs.observations.numbers.tolist(), logs.actions.tolist()) == ([[1, 2]], [[0.5, 7.5]])
    with pytest.raises(InputError, match="policy's is continuous"):
        read_logs(table | {"u": ["a"]}, observe="x", action="u", one_step=True).conform(policy)


def test_rows_from_an_untidy_file(saved, table):
    logs = read_logs(table)
    rows = read_rows(saved("Today\n\nid;OBS_1;obs_0\n007;North;1,234\n8;east;0,5\n"), logs.roles)
    assert rows["id"].to_list() == ["007", "8"]
    encoded = logs.schema.encode(rows)
    assert encoded.numbers[:, 0].tolist() == pytest.approx([1.234, 0.5])
    assert encoded.codes[:, 0].tolist() == [1, 0]
    with pytest.raises(InputError, match=r"logs.csv, row 2 \(line 3\), column 'obs_0'"):
        read_rows(saved("obs_0,obs_1\n\nlots,north\n"), logs.roles)


def test_written_text_is_never_a_formula_and_reads_back(tmp_path):
    labels = ["=1+1", "@home", "-10%", "+5", "-5", "plain"]
    frame = pl.DataFrame({"obs": [[1.5, 2.0]] * 6, "action": labels, "=x": 1})
    write_table(frame, path := tmp_path / "new" / "out.csv")
    written = pl.read_csv(path)
    assert written.columns[-1] == "'=x"
    assert written["action"].to_list() == ["'=1+1", "'@home", "'-10%", "'+5", "-5", "plain"]
    logs = read_logs(path, one_step=True)
    assert logs.schema.action.decode(logs.actions).tolist() == labels
    assert logs.observations.numbers[0].tolist() == [1.5, 2]


def test_a_failed_write_leaves_the_old_file(tmp_path):
    write_table(frame := pl.DataFrame({"a": ["=x"]}), path := tmp_path / "out.parquet")
    with pytest.raises(pl.exceptions.PolarsError):
        write_table(pl.DataFrame({"a": [object()]}), path)
    assert pl.read_parquet(path).equals(frame)
    assert [*tmp_path.iterdir()] == [path]
    with pytest.raises(InputError, match=r"\.csv"):
        write_table(frame, tmp_path / "out.xlsx")
