"""Tables written for people to open."""

import json
import os
import uuid
from pathlib import Path

import polars as pl

from aftercast.errors import InputError
from aftercast.logs.spelling import FORMULA
from aftercast.logs.wording import printable

_SEPARATORS = {".csv": ",", ".tsv": "\t"}


def write_table(frame: pl.DataFrame, path: str | os.PathLike[str]) -> None:
    """Write CSV, TSV or Parquet, by the suffix. The file appears whole or not at all."""
    path = Path(path)
    suffix = path.suffix.lower()
    if suffix not in (*_SEPARATORS, ".parquet"):
        raise InputError(f"{printable(path)}: end the name in .csv, .tsv or .parquet.")
    partial = path.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            with partial.open("wb") as file:
                if suffix == ".parquet":
                    frame.write_parquet(file)
                else:
                    text = pl.DataFrame([_as_text(cells) for cells in frame])
                    text.write_csv(file, separator=_SEPARATORS[suffix])
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)
    except OSError as error:
        raise InputError(
            f"{printable(path)} cannot be written: {error.strerror or error}."
        ) from error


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
