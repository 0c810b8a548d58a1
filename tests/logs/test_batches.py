"""Batches add up to the whole table, and their errors name the file's own rows."""

import json

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from aftercast.errors import InputError
from aftercast.logs import Roles, read_batches, read_logs, read_rows, write_table

ROLES = Roles(observe=("x", "site"), categorical=("site",))
UNTIDY = 'Stock\n\nsite;x;\n a ;1,5;\n"b\n;c";1.200;\n\n\n\n5" pipe;3;\nd;1.300;\nTotal;9;\n\n\n'


def joined(source, roles, rows, **options):
    batches = list(read_batches(source, roles, rows, **options))
    assert max(map(len, batches)) <= rows
    return pl.concat(batches, how="vertical_relaxed")


@pytest.mark.parametrize("rows", [1, 2, 3, 100])
def test_an_untidy_file_is_cut_anywhere(saved, rows):
    frame = joined(saved(UNTIDY), ROLES, rows)
    assert frame.rows() == [("a", 1.5), ("b\n;c", 1200), ('5" pipe', 3), ("d", 1300)]


@pytest.mark.parametrize("name", ["a.csv", "a.parquet", "a.jsonl", "shards/*.csv"])
def test_a_bad_cell_is_named_by_its_row_in_the_file(tmp_path, name):
    frame = pl.DataFrame({"site": ["a"] * 9, "x": [*"1234567", None, "9"], "action": 1})
    path = tmp_path / name
    if "*" in name:
        write_table(frame.head(5), tmp_path / "shards/0.csv")
        write_table(frame.select("action", "site", X="x"), tmp_path / "shards/1.csv")
    else:
        frame.write_ndjson(path) if "json" in name else write_table(frame, path)
    assert_frame_equal(joined(path, ROLES, 3), read_rows(path, ROLES))
    schema = read_logs(frame.head(5), one_step=True, **ROLES.to_dict()).schema
    with pytest.raises(InputError, match=r"[a1]\.\w+, row 8 \(.*column 'x'.* is missing"):
        joined(path, ROLES, 3, schema=schema)


def test_a_large_file_with_cells_of_several_lines(saved):
    x = np.random.default_rng(0).normal(size=40_000)
    text = pl.DataFrame({"site": ["north\nside", "south, by the sea"] * 20_000, "x": x}).write_csv()
    np.testing.assert_array_equal(joined(saved(text), ROLES, 7001)["x"], x)
    with pytest.raises(InputError, match=r"row 40001 .* it has 1 cells"):
        joined(saved(text + "short\na,1\n"), ROLES, 7001)


def test_a_key_that_only_late_records_have(saved):
    records = [{"site": "a"}] * 4 + [{"site": "a", "x": 2}]
    path = saved("\n".join(map(json.dumps, records)), "rows.jsonl")
    assert joined(path, ROLES, 2)["x"].to_list() == [None] * 4 + [2]


def test_a_late_batch_cannot_change_what_earlier_numbers_meant(saved):
    path = saved("site\tx\na\t1.200\na\t1.300\na\t2,5\n")
    with pytest.raises(InputError, match="--decimal"):
        joined(path, ROLES, 2)
    roles = Roles(observe=("x",), decimal=",")
    assert joined(path, roles, 2)["x"].to_list() == [1200, 1300, 2.5]


def test_previous_values_come_from_other_batches(saved):
    path = saved("id,t,x\na,2,20\nb,1,5\na,1,10\nb,2,6\na,3,30\n")
    roles = Roles(lag=("x",), episode=("id",), time="t")
    assert joined(path, roles, 2)["previous_x"].to_list() == [10, None, None, 5, 20]


def test_no_rows_give_one_empty_batch(saved):
    [batch] = read_batches(saved("site,x\n"), ROLES)
    assert batch.shape == (0, 2)
