"""Tables as people save them: delimited text and workbooks."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial
from itertools import chain, islice, tee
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
from aftercast.logs.table import Table, batch_rows
from aftercast.logs.wording import listed, option, printable, quoted

# The header is looked for in this many rows.
_HEAD = 100
# Below this size the careful reader is quick enough.
_LARGE_BYTES = 1_000_000
_NUMBER = re.compile(r"\s*-?[\d.,]+\s*")
_TOTALS = r"(?i)^(grand\s+)?(totals?|sum)$"


def read_delimited(path: Path, roles: Roles, rows: int | None) -> Iterator[Table]:
    """The whole table, or batches of at most `rows`."""
    source = printable(path)
    with open_text(path, roles) as file:
        head = list(islice(file, _HEAD))
        # A comma comes last, since it is also a decimal mark.
        separator = max(";\t|,", key=lambda mark: _regularity(head, mark))
        lines, again = tee(chain(head, file))
        first = list(islice(_rows(source, again, separator), _HEAD))
        del again
        header = _find_header(source, [row for row, _ in first])
        names, line = first[header]
        lines, schema = islice(lines, line, None), None
        padded = any(f'{separator} "' in text for text in head)
        if path.stat().st_size > _LARGE_BYTES and not padded:
            schema = _regular_schema([row for row, _ in first[header:]], roles)

        def whole() -> Iterator[pl.DataFrame]:
            plain = not (roles.encoding or header)
            frame = _read_regular(path, separator, schema, skip=1) if plain else None
            if frame is None or frame.height < len(first) - 1:
                data = (row for row, _ in _rows(source, lines, separator, line))
                frame = _gathered(source, header, len(names), data)
            yield frame

        def batches(size: int, line: int) -> Iterator[pl.DataFrame]:
            done = 0
            while block := list(islice(lines, size)):
                text, end = "".join(block), line + len(block)
                # After an odd number of quotes, a cell may run on into the next block.
                closed = text.count('"') % 2 == 0
                frame = _read_regular(text.encode(), separator, schema) if closed else None
                if frame is None:
                    data = []
                    for row, reached in _rows(source, chain(block, lines), separator, line):
                        data.append(row)
                        if reached >= end:
                            end = reached
                            break
                    frame = _gathered(source, header, len(names), data, done)
                yield frame
                done, line = done + frame.height, end
            if not done:
                yield _gathered(source, header, len(names), [])

        # As text, a cell takes several times the room that it does in the file.
        width = 4 * sum(map(len, head)) / len(head)
        frames = batches(batch_rows(rows, width), line) if rows else whole()
        for table in _tidied(source, names, header, frames):
            yield replace(table, point_is_decimal=separator != ";")


def _rows(
    source: str, lines: Iterable[str], separator: str, before: int = 0
) -> Iterator[tuple[list[str], int]]:
    """Each row and the line on which it ends, counting those `before`."""
    # Strict, or a quote that is never closed would swallow the rest of the file.
    unpadded = (line.rstrip(" \n") + "\n" for line in lines)
    reader = csv.reader(unpadded, delimiter=separator, skipinitialspace=True, strict=True)
    line = before
    try:
        for row in reader:
            line = before + reader.line_num
            yield row, line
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
    return next(_tidied(source, rows[header], header, [frame]))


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


def _regular_schema(head: list[list[str]], roles: Roles) -> dict[str, Any] | None:
    """The types in which Polars may read a file that starts with this header and these rows."""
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
    return schema


def _read_regular(
    data: Path | bytes, separator: str, schema: dict[str, Any] | None, skip: int = 0
) -> pl.DataFrame | None:
    """The rows of a large file at Polars's speed, or None if it needs the careful reader."""
    if schema is None:
        return None
    try:
        frame = pl.read_csv(
            data, has_header=False, skip_rows=skip, separator=separator, schema=schema, glob=False
        )
    except pl.exceptions.PolarsError:
        return None
    # Polars pads a short row in silence, which shows as a gap in the last column.
    return None if frame[:, -1].has_nulls() else frame


def _gathered(
    source: str, header: int, width: int, rows: Iterable[list[str]], before: int = 0
) -> pl.DataFrame:
    def checked() -> Iterator[list[str]]:
        for index, row in enumerate(rows, before):
            if len(row) != width:
                if "".join(row if len(row) < width else row[width:]).strip():
                    raise InputError(
                        f"{_place(source, header, 0, index)}: it has {len(row)} cells and the "
                        f"header has {width}. Complete or remove it, and put quotes around any "
                        "text or number that contains the separator."
                    )
                row = (row + [""] * width)[:width]
            yield row

    schema, remaining = dict.fromkeys(map(str, range(width)), pl.String), checked()
    batches = [pl.DataFrame(schema=schema)]
    while batch := list(islice(remaining, BATCH_CELLS // width + 1)):
        batches.append(pl.DataFrame(batch, schema, orient="row"))
    return pl.concat(batches)


def _place(source: str, header: int, before: int, index: int) -> str:
    return f"{source}, row {before + index + 1} (line {header + before + index + 2})"


def _tidied(
    source: str, names: list[str], header: int, frames: Iterable[pl.DataFrame]
) -> Iterator[Table]:
    """Batches under their header, without padding, empty rows and columns, or final totals."""
    text, done = pl.col(pl.String).str.strip_chars(), 0
    kept: dict[int, str] = {}
    totals: Counter[str] = Counter()
    # A batch is held back until the next shows that it is not the last.
    held: Table | None = None
    for frame in frames:
        frame = frame.with_columns(pl.when(text != "").then(text))
        kept = kept or {
            i: trimmed(name) or f"column_{i + 1}"
            for i, name in enumerate(names)
            if trimmed(name) or frame[:, i].count()
        }
        check_names(source, [*kept.values()])
        rows = np.flatnonzero(frame.select(pl.any_horizontal(pl.all().is_not_null())).to_series())
        columns = [frame[:, i].alias(name) for i, name in kept.items()]
        table = Table(source, pl.DataFrame(columns), partial(_place, source, header, done))
        done += frame.height
        if (labels := columns[0]).dtype == pl.String:
            totals.update(labels.filter(labels.str.contains(_TOTALS)))
        if held is None or len(rows):
            if held is not None and held.height:
                yield held
            held = table if len(rows) == frame.height else table.reordered(rows)
    assert held is not None
    label = str(held.cells(held.names[0])[-1]) if held.height and done > 1 else ""
    if totals[label] == 1:
        held.notes.append(f"{held.place(held.height - 1)} starts with {quoted(label)}: left out.")
        held = held.reordered(np.arange(held.height - 1))
    yield held
