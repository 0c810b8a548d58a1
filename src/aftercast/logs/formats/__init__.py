"""Finds the files that a source names, and the reader for each."""

import os
import re
from bisect import bisect_right
from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import accumulate, takewhile
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import polars as pl

from aftercast.errors import InputError
from aftercast.logs.formats.arrays import read_hdf5, read_npz
from aftercast.logs.formats.memory import from_memory, is_table, unnested
from aftercast.logs.formats.minari import find_dataset, read_minari
from aftercast.logs.formats.sheets import read_delimited, read_workbook
from aftercast.logs.formats.text import COMPRESSIONS, read_json
from aftercast.logs.roles import Roles
from aftercast.logs.table import Table, decoding
from aftercast.logs.wording import listed, printable, quoted

# Above this many cells a Parquet file is read a column at a time.
_LARGE_CELLS = 20_000_000
STORE_MANIFEST = "store.json"


def _read_parquet(path: Path, roles: Roles) -> Table:
    # An absolute path is never taken for a URL.
    return Table(printable(path), unnested(pl.scan_parquet(path.absolute(), glob=False)))


Reader = Callable[[Path, Roles, int | None], Iterator[Table]]


def _whole(read: Callable[[Path, Roles], Table]) -> Reader:
    return lambda path, roles, rows: iter([read(path, roles)])


_READERS: dict[str, Reader] = {
    suffix: reader
    for reader, suffixes in {
        read_delimited: ".csv .tsv .txt",
        _whole(_read_parquet): ".parquet .pq",
        read_json: ".jsonl .ndjson .json",
        _whole(read_workbook): ".xlsx .xlsm .xls .ods",
        read_hdf5: ".hdf5 .h5",
        _whole(read_npz): ".npz",
    }.items()
    for suffix in suffixes.split()
}
_PICKLES = (".pkl", ".pickle", ".pt", ".pth", ".joblib")


def open_table(source: Any, roles: Roles) -> Table:
    name = _name(source)
    with decoding(name):
        shards = list(_parts(source, roles, None))
        table = _joined([shard for shard in shards if shard.height] or shards[:1], name)
        if isinstance(table.frame, pl.LazyFrame) and table.height * len(table.names) < _LARGE_CELLS:
            table = replace(table, frame=table.frame.collect())
    return _understood(table, roles)


def open_batches(source: Any, roles: Roles, rows: int) -> Iterator[Table]:
    """The rows of `open_table` a batch at a time, all with the same columns; at least one batch."""
    first, empty = None, None
    with decoding(name := _name(source)):
        for part in _parts(source, roles, rows):
            if not part.height:
                empty = empty or part
                continue
            for batch in part.batches(rows):
                first = first or _understood(batch, roles)
                yield replace(
                    first,
                    source=name,
                    frame=_like(first, batch).collect(),
                    locate=batch.place,
                    order=None,
                    decimal=first.decimal_mark,
                    point_is_decimal=batch.point_is_decimal,
                    notes=batch.notes,
                )
        if empty and not first:
            yield _understood(next(empty.batches(rows)), roles)


def place_in(source: Any, roles: Roles) -> Callable[[int], str]:
    """Words for where a row is. They are found by reading again, since only an error needs them."""

    def place(row: int) -> str:
        for batch in open_batches(source, roles, 100_000):
            if row < batch.height:
                return batch.place(row)
            row -= batch.height
        raise InputError(f"{_name(source)} changed while it was being read.")

    return place


def _name(source: Any) -> str:
    if is_table(source):
        return "the table"
    if isinstance(source, str | os.PathLike):
        return printable(Path(source).expanduser())
    raise InputError(
        f"Logs cannot be read from a {type(source).__name__}. Pass a path, a Minari id, a "
        "DataFrame or a dict of arrays."
    )


def _understood(table: Table, roles: Roles) -> Table:
    return replace(table, decimal=roles.decimal, implied={**_layout(table), **table.implied})


def _layout(table: Table) -> dict[str, str]:
    """Roles that RLlib's and LeRobot's tables define beyond the conventional names."""
    if {"episode_index", "frame_index"} <= table.types.keys():
        return {"time": "frame_index"}
    # For continuous actions, RLlib's `action_prob` is a density.
    if {"eps_id", "actions", "action_prob"} <= table.types.keys() and table.types[
        "actions"
    ].is_integer():
        return {"propensity": "action_prob"}
    return {}


def _parts(source: Any, roles: Roles, rows: int | None) -> Iterator[Table]:
    """A table for each file. Given `rows`, a reader that can yields several smaller ones."""
    if is_table(source):
        yield from_memory(source, _name(source))
    elif (path := Path(source).expanduser()).exists() and not path.is_dir():
        yield from _read_file(path, roles, rows)
    elif (path / STORE_MANIFEST).is_file():
        raise InputError(
            f"{_name(source)} is a store, which only inspect, fit and evaluate take. In Python, "
            "open it with aftercast.Store(folder)."
        )
    elif dataset := find_dataset(path):
        yield read_minari(dataset, _name(source))
    else:
        root, files = _files(path)
        for file in files:
            for part in _read_file(file, roles, rows):
                yield _labelled(part, file.relative_to(root), roles)


def _files(path: Path) -> tuple[Path, list[Path]]:
    """The shards of a folder or a glob in order, after the folder that holds them all."""
    source = printable(path)
    if path.is_dir():
        # LeRobot keeps other tables beside its steps.
        root = path / "data" if (path / "meta" / "info.json").is_file() else path
        files = _shards(root)
    else:
        root = Path(*takewhile(lambda part: not set(part) & set("*?["), path.parts))
        matches = root.glob(str(path.relative_to(root))) if root != path else ()
        files = [file for file in matches if file.is_file() and not _hidden(file, root)]
    if not files:
        hint = f" If it is a Minari id, first run: minari download {source}"
        raise InputError(
            f"{source}: there is no such file." + (hint if re.search(r"-v\d+$", source) else "")
        )
    # By number, so that part-10 follows part-9.
    files.sort(
        key=lambda f: [int(p) if i % 2 else p for i, p in enumerate(re.split(r"(\d+)", str(f)))]
    )
    return root, files


def _suffix(path: Path) -> str:
    return (path.with_suffix("") if path.suffix.lower() in COMPRESSIONS else path).suffix.lower()


def _read_file(path: Path, roles: Roles, rows: int | None) -> Iterator[Table]:
    source, suffix = printable(path), _suffix(path)
    if suffix in _PICKLES:
        raise InputError(
            f"{source} is pickled, and is never loaded because it can run code. If you trust it, "
            "load it yourself and pass the DataFrame or the dict of arrays."
        )
    if suffix not in _READERS:
        raise InputError(f"{source}: its name must end in one of {', '.join(_READERS)}.")
    with decoding(source):
        yield from _READERS[suffix](path, roles, rows)


def _hidden(file: Path, root: Path) -> bool:
    """Bookkeeping that other programs leave, such as `_SUCCESS` and Excel's lock files."""
    return any(part.startswith((".", "_", "~$")) for part in file.relative_to(root).parts)


def _shards(folder: Path) -> list[Path]:
    """The tables in a folder and below it."""
    found: dict[Any, list[Path]] = {}
    for file in sorted(folder.rglob("*")):
        table = _suffix(file) in _READERS and _suffix(file) != ".txt"
        if table and file.is_file() and not _hidden(file, folder):
            found.setdefault(_READERS[_suffix(file)], []).append(file)
    if len(found) != 1:
        examples = [str(files[0].relative_to(folder)) for files in found.values()]
        raise InputError(
            f"{printable(folder)} holds "
            + (f"several kinds of file, such as {listed(examples)}" if found else "no table")
            + f". Name a file, or several with a glob like {quoted(str(folder / '*.csv'))}."
        )
    return found.popitem()[1]


def _labelled(shard: Table, path: Path, roles: Roles) -> Table:
    """A shard with the columns that its path holds: `shop=3/` folders, and `file` if asked for."""
    labels = dict(unquote(part).split("=", 1) for part in path.parent.parts if "=" in part)
    if "file" in (*roles.episode, roles.group):
        labels["file"] = path.as_posix()
    columns = [pl.lit(value).alias(name) for name, value in labels.items() if not shard.find(name)]
    return replace(shard, frame=shard.frame.with_columns(columns)) if columns else shard


def _like(first: Table, shard: Table) -> pl.LazyFrame:
    """A shard's rows, under the first one's names and in their order."""
    frame = (shard.frame if shard.order is None else shard.select(shard.names)).lazy()
    if shard.names == first.names:
        return frame
    names = [shard.require(name, f"as there is in {first.source}") for name in first.names]
    for name in set(shard.names) - set(names):
        first.require(name, f"as there is in {shard.source}")
    places = {name: place for place, name in enumerate(shard.names)}
    pairs = zip(names, first.names, strict=True)
    return frame.select(pl.nth(places[own]).alias(name) for own, name in pairs)


def _joined(shards: list[Table], source: str) -> Table:
    first = shards[0]
    if len(shards) == 1:
        return replace(
            first, source=source, locate=first.locate or replace(first, order=None).place
        )
    frames = [_like(first, shard) for shard in shards]
    starts = [0, *accumulate(shard.height for shard in shards)]

    def locate(row: int) -> str:
        index = bisect_right(starts, row) - 1
        return shards[index].place(row - starts[index])

    return replace(
        first,
        source=source,
        frame=pl.concat(frames, how="vertical_relaxed"),
        locate=locate,
        order=None,
        point_is_decimal=all(shard.point_is_decimal for shard in shards),
        notes=[note for shard in shards for note in shard.notes],
    )
