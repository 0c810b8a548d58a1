"""What every format is read into: named columns that remember where each row came from."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from aftercast.errors import InputError
from aftercast.logs import limits
from aftercast.logs.spelling import name_key, numbers_with, plain_text
from aftercast.logs.wording import listed, printable, quoted, suggestion

_BATCH_BYTES = 32_000_000


@dataclass(frozen=True)
class Table:
    source: str
    frame: pl.DataFrame | pl.LazyFrame
    """Lazy for a large file, whose columns are then loaded one at a time."""
    locate: Callable[[int], str] | None = None
    """Words for where a row of the frame is, if the format knows better than its index."""
    implied: Mapping[str, Any] = field(default_factory=dict)
    """Roles that the format itself defines, and whether its images are `channels_first`."""
    decimal: str | None = None
    """The decimal mark, if the user has said."""
    point_is_decimal: bool = True
    """Whether 1.234 may be taken at face value when nothing speaks against it."""
    marks: dict[str, str] = field(default_factory=dict)
    """The decimal mark with which each column was read. The batches of a file share this."""
    notes: list[str] = field(default_factory=list)
    """What was assumed while reading, for the user to check."""
    order: NDArray[np.integer] | None = None
    """The frame's rows in the order in which they are presented."""

    def __post_init__(self) -> None:
        if len(self.names) > limits.COLUMNS:
            raise self.error(
                f"it has {len(self.names):,} columns; the limit is {limits.COLUMNS:,}."
            )

    @cached_property
    def types(self) -> pl.Schema:
        return self.frame.collect_schema()

    @cached_property
    def names(self) -> list[str]:
        return self.types.names()

    @cached_property
    def height(self) -> int:
        if self.order is not None:
            return len(self.order)
        if isinstance(self.frame, pl.DataFrame):
            return self.frame.height
        return int(self.frame.select(pl.len()).collect().item())

    def select(self, names: list[str]) -> pl.DataFrame:
        if not names:
            return pl.DataFrame(height=self.height)
        if isinstance(self.frame, pl.DataFrame):
            frame = self.frame[names]
        else:
            with decoding(self.source):
                frame = self.frame.select(pl.nth([*map(self.names.index, names)])).collect()
        return frame if self.order is None else frame.rechunk()[self.order]

    def cells(self, name: str) -> pl.Series:
        if self.order is None and isinstance(self.frame, pl.DataFrame):
            return self.frame.get_column(name)
        return self.select([name]).to_series()

    def reordered(self, rows: NDArray[np.integer]) -> "Table":
        return replace(self, order=rows if self.order is None else self.order[rows])

    def batches(self, rows: int) -> Iterator["Table"]:
        """Consecutive parts, each in memory. A table without rows gives one part."""
        sample = self._slice(0, min(rows, 16)).select(self.names)
        rows = batch_rows(rows, sample.estimated_size() / max(sample.height, 1))
        for start in range(0, max(self.height, 1), rows):
            yield self._slice(start, rows)

    def _slice(self, start: int, rows: int) -> "Table":
        if self.order is not None:
            return replace(self, order=self.order[start : start + rows])
        frame = self.frame.slice(start, rows)
        with decoding(self.source):
            frame = frame.collect() if isinstance(frame, pl.LazyFrame) else frame
        return replace(self, frame=frame, locate=lambda row: self.place(start + row))

    @cached_property
    def _spellings(self) -> dict[str, list[str]]:
        spellings: dict[str, list[str]] = {}
        for name in self.names:
            spellings.setdefault(name_key(name), []).append(name)
        return spellings

    def find(self, name: str) -> str | None:
        """The column of this name, give or take letter case and spaces."""
        if name in self.types:
            return name
        found = self._spellings.get(name_key(name), [])
        if len(found) > 1:
            raise self.error(f"{quoted(name)} could be any of {listed(found)}. Spell it exactly.")
        return found[0] if found else None

    def require(self, name: str, purpose: str) -> str:
        if (found := self.find(name)) is None:
            raise self.error(
                f"there is no column {quoted(name)} {purpose}.{suggestion(name, self.names)} "
                f"The columns are {listed(self.names, 40)}."
            )
        return found

    @cached_property
    def decimal_mark(self) -> str | None:
        """The mark that the user stated, or that numbers elsewhere in the table give away."""
        if self.decimal:
            return self.decimal
        seen = set()
        for cells in self.frame.lazy().head(1000).collect():
            if cells.dtype == pl.String:
                text = plain_text(cells)
                point, comma = (numbers_with(mark, text).count() for mark in ".,")
                if point != comma and 2 * max(point, comma) > text.count():
                    seen.add("." if point > comma else ",")
        return seen.pop() if len(seen) == 1 else None

    def place(self, row: int) -> str:
        row = int(row if self.order is None else self.order[row])
        return self.locate(row) if self.locate else f"{self.source}, row {row + 1} (index {row})"

    def error(self, problem: str) -> InputError:
        return InputError(f"{self.source}: {problem}")


def batch_rows(most: int, row_bytes: float) -> int:
    """Wide rows make shorter batches."""
    return max(1, min(most, int(_BATCH_BYTES / max(row_bytes, 1))))


@contextmanager
def decoding(source: str) -> Iterator[None]:
    """Blame the file for whatever its format's library raises; on damage, they raise anything."""
    try:
        yield
    except (InputError, MemoryError):
        raise
    except (Exception, pl.exceptions.PanicException) as error:
        cause = printable(str(error).strip().partition("\n")[0][:300] or type(error).__name__)
        raise InputError(
            f"{source} cannot be read: {cause.rstrip('.')}. Check that it is whole, and in the "
            "format that its name says."
        ) from error
