"""Text files, compressed or not, and JSON records."""

import bz2
import gzip
import json
import lzma
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import IO, Any

import polars as pl

from aftercast.errors import InputError
from aftercast.logs.formats.memory import series, unnested
from aftercast.logs.roles import Roles
from aftercast.logs.table import Table, batch_rows
from aftercast.logs.wording import option, printable

COMPRESSIONS: dict[str, Any] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
# Cells pass through Python objects this many at a time.
BATCH_CELLS = 500_000
_BATCH_RECORDS = 20_000


@contextmanager
def open_text(path: Path, roles: Roles) -> Iterator[IO[str]]:
    opener = COMPRESSIONS.get(path.suffix.lower(), open)
    try:
        with opener(path, "rt", encoding=roles.encoding or "utf-8-sig") as file:
            yield file
    except UnicodeError as error:
        raise InputError(
            f"{printable(path)} is not {roles.encoding or 'UTF-8'} text. Save it as UTF-8, or name "
            f"its encoding, like {option('encoding', 'cp1252')} or {option('encoding', 'utf-16')}."
        ) from error


def read_json(path: Path, roles: Roles, rows: int | None) -> Iterator[Table]:
    """JSON Lines, or one array of records: the whole table, or batches of at most `rows`."""
    source, size = printable(path), min(rows or _BATCH_RECORDS, _BATCH_RECORDS)
    if rows is None:
        parts = list(_batches(path, roles, size))
        frame = pl.concat([frame for frame, _ in parts], how="diagonal_relaxed")
        lines = [line for _, lines in parts for line in lines]
        yield Table(source, frame, partial(_place, source, 0, lines))
        return
    # Any record may bring a new key or type, so a first pass finds the columns of every batch.
    empty, done = pl.DataFrame(), 0
    for frame, _ in _batches(path, roles, size):
        empty = pl.concat([empty, frame.clear()], how="diagonal_relaxed")
    for frame, lines in _batches(path, roles, size):
        frame = pl.concat([empty, frame], how="diagonal_relaxed")
        yield Table(source, frame, partial(_place, source, done, lines))
        done += len(lines)


def _place(source: str, before: int, lines: list[int], row: int) -> str:
    return f"{source}, row {before + row + 1}" + (f" (line {lines[row]})" if lines[row] else "")


def _batches(path: Path, roles: Roles, size: int) -> Iterator[tuple[pl.DataFrame, list[int]]]:
    """At least one frame, each with the lines of its rows."""
    with open_text(path, roles) as file:
        remaining = _records(printable(path), file)
        batch = list(islice(remaining, 1))
        # As Python objects, values take several times the room of their text.
        size = batch_rows(size, 4 * len(str(batch)))
        batch += islice(remaining, size - 1)
        while True:
            names = dict.fromkeys(chain.from_iterable(record for record, _ in batch))
            columns = [series(name, [record.get(name) for record, _ in batch]) for name in names]
            yield unnested(pl.DataFrame(columns)), [line for _, line in batch]
            if not (batch := list(islice(remaining, size))):
                return


def _records(source: str, file: IO[str]) -> Iterator[tuple[dict[str, Any], int]]:
    """Each row and its line, which within one array is 0."""

    def parsed(text: str, line: int) -> Any:
        try:
            return json.loads(text)
        except json.JSONDecodeError as error:
            raise InputError(
                f"{source}, line {line + error.lineno - 1}: this is not JSON ({error.msg}). Write "
                "one record a line, or one array of records."
            ) from None

    filled = ((line, text) for line, text in enumerate(file, 1) if text.strip())
    for index, (line, text) in enumerate(filled):
        array = text.lstrip().startswith("[") and not index
        for record in parsed(text + file.read(), line) if array else [parsed(text.rstrip(), line)]:
            if not isinstance(record, dict):
                raise InputError(f'{source}, line {line}: each row must be like {{"name": value}}.')
            for step in _steps(record):
                yield step, 0 if array else line


def _steps(record: dict[str, Any]) -> list[dict[str, Any]]:
    """The record itself, unless it is one of RLlib's batches, which hold a list for each column."""
    if record.get("type") != "SampleBatch":
        return [record]
    count = len(record["actions"])
    # A packed column is one string. It is kept as it is, and refused if it is observed.
    columns = {
        n: v if isinstance(v, list) else [v] * count for n, v in record.items() if n != "type"
    }
    return [{n: v[i] for n, v in columns.items() if len(v) == count} for i in range(count)]
