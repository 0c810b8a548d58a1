"""One column's cells read as numbers, flags, labels or lists, or refused by row and name."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal

import numpy as np
import polars as pl
from numpy.typing import NDArray

from aftercast.errors import InputError
from aftercast.logs import limits
from aftercast.logs.spelling import (
    MISSING,
    MISSING_NUMBER,
    TRUTH,
    Label,
    label_key,
    numbers_with,
    own_labels,
    plain_text,
    trimmed,
)
from aftercast.logs.table import Table
from aftercast.logs.wording import option, quoted

Kind = Literal["boolean", "integer", "float", "text"]
_FLAGS = TRUTH | {"t": "1", "y": "1", "f": "0", "n": "0"}
# Only a decimal point can stand in these; the one in 1.234 might group thousands.
_SURELY_POINT = r"^[+-]?(0?|\d{4,})\.|\.(\d{1,2}|\d{4,})(e|$)"
_WHICH_MARK = (
    f"Say which mark is the decimal one: {option('decimal', ',')} or {option('decimal', '.')}."
)
_WRITTEN_LIST = r"^\s*\[[^]]*(\d|(?i)nan|null|true|false)[\s\S]*\]\s*$"


@dataclass(frozen=True)
class Column:
    table: Table
    cells: pl.Series
    width: int | None = None
    """For the items of a list column, how many make a row."""
    delay: int = 0
    """How many rows earlier each cell stands in the table."""

    @classmethod
    def of(cls, table: Table, name: str) -> "Column":
        if name.startswith("^") and name.endswith("$"):
            raise table.error(f"Polars takes the name {quoted(name)} for a pattern. Rename it.")
        if table.height * math.prod(getattr(table.types[name], "shape", ())) > limits.COLUMN_VALUES:
            raise table.error(
                f"column {quoted(name)} holds over {limits.COLUMN_VALUES:,} values, too many to "
                "read at once. Make a store of the logs with: aftercast convert"
            )
        cells = table.cells(name)
        if cells.dtype in (pl.Categorical, pl.Enum, pl.Null):
            cells = cells.cast(pl.String)
        if cells.dtype in (pl.Binary, pl.Object):
            raise table.error(
                f"column {quoted(name)} holds bytes or objects, which are never decoded. Leave it "
                f"out with {option('ignore', name)}."
            )
        return cls(table, cells)

    def error(self, problem: str) -> InputError:
        return self.table.error(f"column {quoted(self.cells.name)} {problem}")

    def refuse(self, bad: NDArray[np.bool_] | np.bool_ | pl.Series, problem: str) -> None:
        """Raise for the first bad cell, if there is one."""
        bad = bad.fill_null(False).to_numpy() if isinstance(bad, pl.Series) else bad.ravel()
        if not bad.any():
            return
        first, others = int(bad.argmax()), int(bad.sum()) - 1
        cell = self.cells[first]
        cell = cell.to_list() if isinstance(cell, pl.Series) else cell
        shown = "an empty cell" if cell is None or cell == "" else quoted(cell)
        place = self.table.place(max(first // (self.width or 1) - self.delay, 0))
        more = f" The column has {others:,} more like it." if others else ""
        raise InputError(f"{place}, column {quoted(self.cells.name)}: {shown} {problem}{more}")

    def masked(self, keep: NDArray[np.bool_]) -> "Column":
        """The column with every other row's cell emptied."""
        return replace(self, cells=_spread(self.cells.filter(keep), keep))

    def previous(self, first: NDArray[np.bool_]) -> "Column":
        """Each row's predecessor; missing in the rows that come first."""
        return replace(self, cells=self.cells.shift(), delay=1).masked(~first)

    def items(self) -> "Column":
        """A column of equally long lists as one run of their items; any other column as it is."""
        cells = self.cells
        if cells.dtype == pl.String:
            sample = cells.drop_nulls().head(100).str.contains(_WRITTEN_LIST)
            cells = self.lists() if 2 * sample.sum() > len(sample) else cells
        if not cells.dtype.is_nested():
            return self
        width = 1
        while cells.dtype in (pl.List, pl.Array):
            lengths = cells.list.len() if cells.dtype == pl.List else cells.arr.len()
            size = max(lengths.drop_nulls().mode(), default=1)
            uneven = (lengths != size).fill_null(False).to_numpy().reshape(-1, width).any(1)
            self.refuse(uneven, f"is not a list of {size} values, as the others are.")
            if not 0 < (width := width * size) <= limits.OBSERVED_VALUES:
                most = limits.OBSERVED_VALUES
                raise self.error(
                    f"has {width:,} values a row; from 1 to {most:,} work. Images may have more, "
                    "as arrays of uint8."
                )
            present = cells.is_not_null().to_numpy()
            cells = cells.drop_nulls().explode()
            if not present.all():
                cells = _spread(cells, np.repeat(present, size))
        if cells.dtype.is_nested():
            raise self.error("holds lists of records. Give each value a column of its own.")
        return replace(self, cells=cells, width=width)

    def lists(self) -> pl.Series:
        """The cells as lists. In text they look like `[1, 2]`, `[1 2]`, `a|b` or `a; b`."""
        if self.cells.dtype.is_nested():
            return self.cells
        text = self.cells.to_physical().cast(pl.String).str.strip_chars()
        numeric = text.str.contains(r"^\[?([-+\d.e\s]|nan|True|False)*\]?$").fill_null(False)
        text = text.str.strip_prefix("[").str.strip_suffix("]").str.strip_chars()
        text = text.str.replace_all(r"\s+", ",").zip_with(numeric, text)
        items = text.str.extract_all(r""""[^"]*"|'[^']*'|[^,;|\s][^,;|]*""")
        return items.list.eval(pl.element().str.strip_chars("\"'[] \n"))

    @cached_property
    def kind(self) -> Kind:
        """What most cells are, so that a stray word among numbers is refused and not a category."""
        dtype = self.cells.dtype
        if dtype == pl.Boolean:
            return "boolean"
        if dtype.is_numeric() or dtype == pl.Duration:
            return "integer" if dtype.is_integer() else "float"
        if dtype != pl.String:
            return "text"
        text = self.cells.drop_nulls().gather_every(self.cells.count() // 2000 + 1)
        if text.cast(pl.Float64, strict=False).has_nulls():
            text = plain_text(text)
            text = text.filter(~text.is_in(MISSING_NUMBER))
            if text.is_in([*TRUTH]).any() and text.is_in([*TRUTH, "0", "1"]).all():
                return "boolean"
            numeric = numbers_with(".", text).is_not_null() | numbers_with(",", text).is_not_null()
            if len(text) and 2 * numeric.sum() <= len(text):
                return "text"
            text = text.filter(numeric)
        return "float" if text.str.contains("[.,eE]").any() else "integer"

    def numbers(self, remedy: str = "", largest: float = limits.MAGNITUDE) -> NDArray[np.floating]:
        """The cells as numbers, NaN where missing."""
        cells = self.cells
        if cells.dtype == pl.String:
            cells = self._parsed(remedy)
        elif cells.dtype == pl.Duration:
            cells = cells.dt.total_seconds(fractional=True)
        elif not (cells.dtype.is_numeric() or cells.dtype == pl.Boolean):
            self.refuse(cells.is_not_null(), f"is not a number. Correct it{remedy}.")
            return np.full(len(cells), np.nan)
        numbers = (cells if cells.dtype == pl.Float32 else cells.cast(pl.Float64)).to_numpy()
        self.refuse(
            (numbers > np.float64(largest)) | (numbers < -np.float64(largest)),
            f"is beyond ±{largest:g}. Rescale the column, or empty the cell if it means 'unknown'.",
        )
        return numbers

    def _parsed(self, remedy: str) -> pl.Series:
        numbers = self.cells.cast(pl.Float64, strict=False)
        if numbers.null_count() == self.cells.null_count():
            if self.cells.head(1000).str.contains(_SURELY_POINT).any():
                self._settle(".")
                return numbers
            if not self.cells.str.contains(".", literal=True).any():
                return numbers
        text = plain_text(self.cells)
        text = text.set(text.is_in(MISSING_NUMBER).fill_null(False), None)
        if text.is_in([*TRUTH, "0", "1"]).all():
            return text.replace(TRUTH).cast(pl.Float64)
        point, comma = numbers_with(".", text), numbers_with(",", text)
        mark = self.table.marks.get(self.cells.name)
        if point.count() != comma.count():
            mark = self._settle("." if point.count() > comma.count() else ",")
        elif mark is None and (differ := point != comma).any():
            mark = self.table.decimal_mark
            if mark is None and (not self.table.point_is_decimal or text.str.contains(",").any()):
                self.refuse(differ, f"may have a decimal mark or a thousands mark. {_WHICH_MARK}")
            mark = self._settle(mark or ".")
        numbers = comma if mark == "," else point
        self.refuse(numbers.is_null() & text.is_not_null(), f"is not a number. Correct it{remedy}.")
        return numbers

    def _settle(self, mark: str) -> str:
        """Earlier batches cannot be read again, so a later one must not contradict them."""
        if self.table.marks.setdefault(self.cells.name, mark) != mark:
            raise self.error(f"has numbers with either decimal mark. {_WHICH_MARK}")
        return mark

    def required_numbers(self, role: str) -> NDArray[np.floating]:
        numbers = self.numbers()
        self.refuse_missing(np.isnan(numbers), role)
        return numbers

    def refuse_missing(self, missing: NDArray[np.bool_] | pl.Series, role: str) -> None:
        self.refuse(missing, f"leaves the {role} unknown. Fill it in, or remove its episode.")

    def flags(self) -> NDArray[np.bool_]:
        """The cells as yes or no. Empty means no in a column that marks only the yeses."""
        if self.cells.dtype == pl.Boolean and not self.cells.has_nulls():
            return self.cells.to_numpy()
        if self.cells.dtype == pl.String:
            text = plain_text(self.cells).replace(_FLAGS)
            parsed = numbers_with(".", text.str.replace(",", ".")).fill_null(-1)
            numbers = np.where(text.is_in(MISSING).fill_null(True), np.nan, parsed)
        else:
            numbers = self.numbers()
        yes, no = numbers == 1, numbers == 0
        unclear = ~yes & ~no if no.any() else ~yes & ~np.isnan(numbers)
        self.refuse(unclear, "is not yes/no, true/false or 1/0. Correct it.")
        return np.asarray(yes)

    def distinct(self) -> tuple[list[Any], NDArray[np.uint32]]:
        """The different cells as text, and which of them each cell is."""
        if self.cells.dtype.is_nested():
            raise self.error("holds lists, where one label a row is needed.")
        values = self.cells.unique().drop_nulls().sort()
        which = values.search_sorted(self.cells) if self.cells.dtype.is_integer() else None
        if which is None or self.cells.has_nulls():
            places = np.arange(len(values), dtype=np.uint32)
            which = self.cells.replace_strict(
                values, places, default=len(values), return_dtype=pl.UInt32
            )
        if values.dtype == pl.Duration:
            values = values.dt.total_seconds(fractional=True)
        text = values.cast(pl.String)
        if values.dtype == pl.String and text.str.contains(r"^\s*-?\d+,\d+\s*$").any():
            # A decimal comma changes how 0,5 is written, not which label it is.
            numeric = text.str.contains(r"^\s*(-?\d+(,\d+)?)?\s*$").all()
            text = (
                text.str.replace(",", ".") if numeric and self.table.decimal_mark == "," else text
            )
        return [*text, None], which.to_numpy()

    def labels(self) -> tuple[list[Label], NDArray[np.int32]]:
        """The sorted labels in their commonest spellings, and each cell's index; -1 if missing."""
        spellings, which = self.distinct()
        keys = [label_key(text) for text in spellings]
        commonest: dict[str, str] = {}
        for i in np.argsort(-np.bincount(which, minlength=len(keys)), kind="stable"):
            if (key := keys[i]) is not None:
                commonest.setdefault(key, trimmed(spellings[i]))
        pairs = sorted(zip(own_labels([*commonest.values()]), commonest, strict=True))
        index: dict[str | None, int] = {key: i for i, (_, key) in enumerate(pairs)}
        codes = np.array([index.get(key, -1) for key in keys], np.int32)
        return [label for label, _ in pairs], codes[which]

    def lookup(self, codes: dict[str | None, int], default: int) -> NDArray[np.int32]:
        """Each cell's code, by the key of its label."""
        spellings, which = self.distinct()
        return np.array([codes.get(label_key(t), default) for t in spellings], np.int32)[which]


def _spread(cells: pl.Series, places: NDArray[np.bool_]) -> pl.Series:
    """The cells in the marked places, and nulls between them."""
    return cells.gather(pl.Series(places.cumsum() - 1).set(pl.Series(~places), None))
