"""Text files, compressed or not, and JSON records."""

import bz2
import gzip
import json
import lzma
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import chain, islice
from pathlib import Path
from typing import IO, Any

import polars as pl

from aftercast.errors import InputError
from aftercast.logs.formats.memory import series, unnested
from aftercast.logs.roles import Roles
from aftercast.logs.table import Table
from aftercast.logs.wording import option, printable

COMPRESSIONS: dict[str, Any] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
# Cells pass through Python objects this many at a time.
BATCH_CELLS = 500_000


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


def read_json(path: Path, roles: Roles) -> Table:
    """JSON Lines, or one array of records."""
    source = printable(path)
    lines: list[int] = []

    def parsed(text: str, line: int) -> Any:
        try:
            return json.loads(text)
        except json.JSONDecodeError as error:
            raise InputError(
                f"{source}, line {line + error.lineno - 1}: this is not JSON ({error.msg}). Write "
                "one record a line, or one array of records."
            ) from None

    def records(file: IO[str]) -> Iterator[dict[str, Any]]:
        for line, text in enumerate(file, 1):
            if not text.strip():
                continue
            array = text.lstrip().startswith("[") and not lines
            for record in (
                parsed(text + file.read(), line) if array else [parsed(text.rstrip(), line)]
            ):
                if not isinstance(record, dict):
                    raise InputError(
                        f'{source}, line {line}: each row must be like {{"name": value}}.'
                    )
                for step in _steps(record):
                    lines.append(0 if array else line)
                    yield step

    batches = []
    with open_text(path, roles) as file:
        remaining = records(file)
        while batch := list(islice(remaining, BATCH_CELLS // 25)):
            names = dict.fromkeys(chain.from_iterable(batch))
            batches.append(
                unnested(pl.DataFrame([series(n, [r.get(n) for r in batch]) for n in names]))
            )

    def locate(row: int) -> str:
        return f"{source}, row {row + 1}" + (f" (line {lines[row]})" if lines[row] else "")

    return Table(source, pl.concat(batches or [pl.DataFrame()], how="diagonal_relaxed"), locate)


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
