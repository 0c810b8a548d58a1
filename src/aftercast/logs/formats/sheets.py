"""Tables as people save them: delimited text and workbooks."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial
from itertools import chain, islice
from pathlib import Path
from statistics import median_high
from typing import Any

import numpy as np
import polars as pl

from aftercast.errors import InputError
from aftercast.logs import limits
from aftercast.logs.formats.memory import check_names
from aftercast.logs.formats.text import BATCH_CELLS, open_text
from aftercast.logs.roles import Roles
from aftercast.logs.spelling import folded, trimmed
from aftercast.logs.table import Table
from aftercast.logs.wording import listed, option, printable, quoted

# The header is looked for in this many rows.
_HEAD = 100
# Below this size the careful reader is quick enough.
_LARGE_BYTES = 1_000_000
_NUMBER = re.compile(r"\s*-?[\d.,]+\s*")
_TOTALS = ("total", "totals", "grand total", "sum")


def read_delimited(path: Path, roles: Roles) -> Table:
    source = printable(path)
    with open_text(path, roles) as file:
        head = list(islice(file, _HEAD))
        # A comma comes last, since it is also a decimal mark.
        separator = max(";\t|,", key=lambda mark: _regularity(head, mark))
        remaining = _rows(source, chain(head, file), separator)
        rows = list(islice(remaining, _HEAD))
        header = _find_header(source, rows)
        padded = any(f'{separator} "' in line for line in head)
        frame = None
        if path.stat().st_size > _LARGE_BYTES and not (roles.encoding or header or padded):
            frame = _read_regular(path, separator, rows, roles)
        if frame is None:
            data = chain(rows[header + 1 :], remaining)
            frame = _gathered(source, header, len(rows[header]), data)
    table = _tidied(source, rows[header], header, frame)
    return replace(table, point_is_decimal=separator != ";")


def _rows(source: str, lines: Iterable[str], separator: str) -> Iterator[list[str]]:
    # Strict, or a quote that is never closed would swallow the rest of the file.
    unpadded = (line.rstrip(" \n") + "\n" for line in lines)
    reader, line = csv.reader(unpadded, delimiter=separator, skipinitialspace=True, strict=True), 0
    try:
        for row in reader:
            line = reader.line_num
            yield row
    except csv.Error as error:
        raise InputError(
            f"{source}, line {line + 1}: a quote is out of place ({printable(error)}). Put a pair "
            "around the whole cell, and double any inside it."
        ) from None


def read_workbook(path: Path, roles: Roles) -> Table:
    from python_calamine import CalamineWorkbook

    source = printable(path)
    with CalamineWorkbook.from_path(path) as book:
        sheets = {
            name: book.get_sheet_by_name(name, load_merged_cells=False) for name in book.sheet_names
        }
        tables = [name for name, sheet in sheets.items() if sheet.height > 1 and sheet.width > 1]
        chosen = tables or [*sheets][:1]
        if roles.sheet and len(sheets) > 1:
            chosen = [name for name in sheets if folded(name) == folded(roles.sheet)]
        if len(chosen) != 1:
            raise InputError(
                f"{source}: say which of the sheets {listed([*sheets])} holds the table, like "
                f"{option('sheet', (chosen or [*sheets])[0])}."
            )
        cells = sheets[chosen[0]].to_python(skip_empty_area=False)
    rows = [[_cell_text(cell) for cell in row] for row in cells]
    header = _find_header(source, rows[:_HEAD])
    frame = _gathered(source, header, len(rows[header]), rows[header + 1 :])
    return _tidied(source, rows[header], header, frame)


def _cell_text(cell: Any) -> str:
    """Every number is a float in a workbook. A fourth decimal keeps 1.234 from reading as 1234."""
    if isinstance(cell, float):
        return str(int(cell)) if cell.is_integer() else re.sub(r"\.\d{3}$", r"\g<0>0", str(cell))
    return str(cell)


def _regularity(lines: list[str], separator: str) -> tuple[int, int]:
    """How many rows this separator cuts into the same number of cells, and that number."""
    unquoted = re.sub(r'"[^"]*"', "", "".join(lines))
    widths = Counter(line.count(separator) + 1 for line in unquoted.split("\n"))
    return max(((count, width) for width, count in widths.items() if width > 1), default=(0, 0))


def _find_header(source: str, rows: list[list[str]]) -> int:
    """The first row that is as full as the data; titles and notes above it are sparser."""
    filled = [sum(bool(cell.strip()) for cell in row) for row in rows]
    if not (counts := [count for count in filled if count]):
        raise InputError(f"{source}: there is no table in it.")
    usual = median_high(counts[len(counts) // 2 :])
    index = next(i for i, count in enumerate(filled) if count >= usual)
    # A header is sparser too if it leaves a column unnamed, as pandas does its index. Then this
    # row is data, which shows in its numbers.
    while index and filled[index - 1] > 1 and any(map(_NUMBER.fullmatch, rows[index])):
        index -= 1
    if (width := len(rows[index])) > limits.COLUMNS:
        raise InputError(f"{source}: it has {width:,} columns; the limit is {limits.COLUMNS:,}.")
    return index


def _read_regular(
    path: Path, separator: str, head: list[list[str]], roles: Roles
) -> pl.DataFrame | None:
    """The rows of a large file at Polars's speed, or None if it needs the careful reader."""
    if any(len(row) != len(head[0]) for row in head):
        return None
    # Floats take a fraction of the memory of their text; an id or a label must stay as written.
    exact = {folded(name) for name in (*roles.episode, roles.group or "", *roles.categorical)}
    schema = {}
    for i, (name, *cells) in enumerate(zip(*head, strict=True)):
        fractional = sum(bool(re.fullmatch(r"-?\d+\.\d{4,}(e[+-]?\d+)?", cell)) for cell in cells)
        schema[str(i)] = (
            pl.Float64 if 2 * fractional > len(cells) and folded(name) not in exact else pl.String
        )
    try:
        frame = pl.read_csv(
            path, has_header=False, skip_rows=1, separator=separator, schema=schema, glob=False
        )
    except pl.exceptions.PolarsError:
        return None
    # Polars pads a short row in silence, which shows as a gap in the last column.
    return None if frame[:, -1].has_nulls() or frame.height < len(head) - 1 else frame


def _gathered(source: str, header: int, width: int, rows: Iterable[list[str]]) -> pl.DataFrame:
    def checked() -> Iterator[list[str]]:
        for index, row in enumerate(rows):
            if len(row) != width:
                if "".join(row if len(row) < width else row[width:]).strip():
                    raise InputError(
                        f"{_place(source, header, index)}: it has {len(row)} cells and the header "
                        f"has {width}. Complete or remove it, and put quotes around any text or "
                        "number that contains the separator."
                    )
                row = (row + [""] * width)[:width]
            yield row

    schema, remaining = dict.fromkeys(map(str, range(width)), pl.String), checked()
    batches = [pl.DataFrame(schema=schema)]
    while batch := list(islice(remaining, BATCH_CELLS // width + 1)):
        batches.append(pl.DataFrame(batch, schema, orient="row"))
    return pl.concat(batches)


def _place(source: str, header: int, index: int) -> str:
    return f"{source}, row {index + 1} (line {header + index + 2})"


def _tidied(source: str, names: list[str], header: int, frame: pl.DataFrame) -> Table:
    """The table under its header, without padding, empty rows and columns, or a row of totals."""
    text = pl.col(pl.String).str.strip_chars()
    frame = frame.with_columns(pl.when(text != "").then(text))
    columns = [
        cells.alias(trimmed(name) or f"column_{i + 1}")
        for i, (name, cells) in enumerate(zip(names, frame, strict=True))
        if trimmed(name) or cells.count()
    ]
    check_names(source, [cells.name for cells in columns])
    rows = np.flatnonzero(frame.select(pl.any_horizontal(pl.all().is_not_null())).to_series())
    table = Table(source, pl.DataFrame(columns), partial(_place, source, header))
    label = str(columns[0][int(rows[-1])]) if len(rows) > 1 else ""
    if folded(label) in _TOTALS and (columns[0] == label).sum() == 1:
        table.notes.append(f"{table.place(rows[-1])} starts with {quoted(label)}: left out.")
        rows = rows[:-1]
    return table if len(rows) == frame.height else table.reordered(rows)
