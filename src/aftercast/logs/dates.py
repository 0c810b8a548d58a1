"""A time column as numbers."""

from itertools import product

import numpy as np
import polars as pl
from numpy.typing import NDArray

from aftercast.logs.columns import Column
from aftercast.logs.spelling import MISSING, plain_text
from aftercast.logs.wording import option

_PARTS = (
    r"^(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?(?P<date>.*?)"
    r"(?:[t ,]*(?P<clock>\d{1,2}:\d\d(?::\d\d(?:[.,]\d+)?)?(?: ?[ap]m)?)"
    r" ?(?P<zone>z|utc|gmt|(?P<sign>[+-])(?P<hours>\d\d):?(?P<minutes>\d\d)?)?)?$"
)
_CLOCKS = ["%H:%M:%S%.f", "%H:%M", "%I:%M:%S%.f%p", "%I:%M%p"]
# Every separator has become a dash by now. The patterns keep %Y from reading "26" as a year.
_YEARS = {"%Y": r"-\d{4}$", "%y": r"^\w{1,9}-\w{1,9}-\d\d$"}
_UNAMBIGUOUS = {"%Y-%m-%d": r"^\d{4}-", "%Y-%B-%d": r"^\d{4}-", "%Y%m%d": r"^\d{8}$"} | {
    f"{start}-{year}": _YEARS[year] for start, year in product(["%d-%B", "%B-%d"], _YEARS)
}


def read_time(column: Column, day_first: bool | None) -> tuple[NDArray[np.float64], bool]:
    """The times, and whether they are dates, in which case they are seconds since 1970."""
    cells = column.cells
    calendar = cells.dtype in (pl.Date, pl.Datetime)
    if calendar:
        time = cells.dt.epoch("us").to_numpy() / 1e6
    elif cells.dtype == pl.Time:
        time = cells.to_physical().to_numpy() / 1e9
    elif (cells.dtype == pl.String and column.kind == "text") or _compact_dates(cells):
        time, calendar = _parsed(column, day_first)
    else:
        time = column.numbers(largest=1e30).astype(np.float64)
    column.refuse_missing(np.isnan(time), "time")
    return time, calendar


def _compact_dates(cells: pl.Series) -> bool:
    """Dates like 20260403. As numbers, they would show a gap at the end of every month."""
    pattern = r"^(19|20)\d\d(0[1-9]|1[0-2])(0[1-9]|[12]\d|3[01])$"
    parts = (cells.head(100), cells) if cells.dtype.is_integer() or cells.dtype == pl.String else ()
    return bool(parts) and all(p.cast(pl.String).str.contains(pattern).all() for p in parts)


def _parsed(column: Column, day_first: bool | None) -> tuple[NDArray[np.float64], bool]:
    text = plain_text(column.cells.cast(pl.String))
    parts = text.str.extract_groups(_PARTS).struct.unnest()
    written = parts["clock"].str.replace(" ", "").str.replace(",", ".")
    clock = pl.select(
        pl.coalesce(written.str.to_time(f, strict=False) for f in _CLOCKS)
    ).to_series()
    seconds = clock.to_physical().to_numpy() / 1e9
    calendar = bool((parts["date"] != "").any())
    if calendar:
        seconds = np.where(written.is_null(), 0, seconds) + _midnights(
            column, parts["date"], day_first
        )
    column.refuse(
        np.isnan(seconds) & ~text.is_in(MISSING).fill_null(True).to_numpy(),
        "is not a number or a date written like the others. Write it like 2026-04-03 14:30:00.",
    )
    if parts["zone"].count():
        column.refuse(
            parts["zone"].is_null() & text.is_not_null(),
            "has no time zone, though other rows do. Add its offset, like +01:00.",
        )
        hours, minutes = (
            parts[p].cast(int, strict=False).fill_null(0) for p in ("hours", "minutes")
        )
        west = (parts["sign"] == "-").fill_null(False)
        seconds = seconds + np.where(west, 60, -60) * (60 * hours + minutes).to_numpy()
    return seconds, calendar


def _midnights(column: Column, written: pl.Series, day_first: bool | None) -> NDArray[np.float64]:
    dates = written.str.replace(r"(\d)(st|nd|rd|th)\b", "${1}").str.replace_all(r"[-/., ]+", "-")
    dates = dates.str.replace(r"^(\d{4}-\d\d)$", "${1}-01").str.replace(r"\bsept\b", "sep")

    def read(start: str) -> NDArray[np.float64]:
        formats = _UNAMBIGUOUS | {f"{start}-{year}": _YEARS[year] for year in _YEARS}
        distinct = dates.unique().drop_nulls()
        days = pl.coalesce(
            pl.when(distinct.str.contains(pattern)).then(distinct.str.to_date(form, strict=False))
            for form, pattern in formats.items()
        )
        seconds = pl.select(days.dt.epoch("s")).to_series()
        return dates.replace_strict(
            distinct, seconds, default=None, return_dtype=pl.Float64
        ).to_numpy()

    by_day, by_month = read("%d-%m"), read("%m-%d")
    if day_first is None:
        unread_by_day, unread_by_month = np.isnan(by_day).sum(), np.isnan(by_month).sum()
        day_first = bool(unread_by_day <= unread_by_month)
        if unread_by_day == unread_by_month:
            # Nobody puts the month first between dots.
            dotted = written.str.contains(".", literal=True).fill_null(False).to_numpy()
            column.refuse(
                (np.abs(by_day - by_month) > 0) & ~dotted,
                "may have its day or its month first, and no date in the column settles it. Add "
                f"{option('day_first', True)} or {option('day_first', False)}.",
            )
    return by_day if day_first else by_month
