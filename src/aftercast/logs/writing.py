"""Tables written for people to open."""

import json
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import polars as pl

from aftercast.errors import InputError
from aftercast.logs.spelling import FORMULA
from aftercast.logs.wording import printable

_SEPARATORS = {".csv": ",", ".tsv": "\t"}


def write_table(frame: pl.DataFrame, path: str | os.PathLike[str]) -> None:
    """Write CSV, TSV or Parquet, by the suffix. The file appears whole or not at all."""
    write_batches([frame], path)


def write_batches(frames: Iterable[pl.DataFrame], path: str | os.PathLike[str]) -> None:
    """Write one or more frames as one table, holding only one of them in memory."""
    suffix = Path(path).suffix.lower()
    if suffix not in (*_SEPARATORS, ".parquet"):
        raise InputError(f"{printable(path)}: end the name in .csv, .tsv or .parquet.")
    with whole_or_not_at_all(path) as partial:
        if suffix == ".parquet":
            _write_parquet(frames, partial)
            return
        with partial.open("wb") as file:
            for i, frame in enumerate(frames):
                text = pl.DataFrame([_as_text(cells) for cells in frame])
                text.write_csv(file, separator=_SEPARATORS[suffix], include_header=not i)


@contextmanager
def whole_or_not_at_all(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yields a file to write in a scratch folder, which takes `path`'s place if all goes well."""
    path = Path(path)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory(".partial", ".", path.parent) as scratch:
            yield (partial := Path(scratch, "whole"))
            partial.replace(path)
    except OSError as error:
        raise InputError(
            f"{printable(path)} cannot be written: {error.strerror or error}."
        ) from error


def _write_parquet(frames: Iterable[pl.DataFrame], path: Path) -> None:
    """Parquet cannot be appended to, and a later frame may widen a column's type."""
    parts = []
    for i, frame in enumerate(frames):
        parts.append(path.with_name(str(i)))
        with parts[-1].open("wb") as file:
            frame.write_parquet(file)
    if len(parts) == 1:
        parts[0].replace(path)
    else:
        scans = [pl.scan_parquet(part, glob=False) for part in parts]
        pl.concat(scans, how="vertical_relaxed").sink_parquet(path)


def _as_text(cells: pl.Series) -> pl.Series:
    name = _shielded(pl.Series([cells.name])).item()
    if cells.dtype.is_nested():
        lists = (
            v if v is None else json.dumps(v, ensure_ascii=False, default=str)
            for v in cells.to_list()
        )
        return pl.Series(name, lists, pl.String)
    if cells.dtype == pl.Duration:
        return cells.dt.total_seconds(fractional=True).alias(name)
    if cells.dtype in (pl.String, pl.Categorical, pl.Enum):
        cells = _shielded(cells.cast(pl.String))
    return cells.alias(name)


def _shielded(text: pl.Series) -> pl.Series:
    """An apostrophe before what a spreadsheet would run. Reading takes it off again."""
    runs = text.str.contains(f"^{FORMULA}") & ~text.str.contains(r"^-\d+([.,]\d+)?([eE][+-]?\d+)?$")
    return ("'" + text).zip_with(runs.fill_null(False), text)
