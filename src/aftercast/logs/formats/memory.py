"""Frames and dicts of arrays."""

from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import polars as pl

from aftercast.errors import InputError
from aftercast.logs.table import Table
from aftercast.logs.wording import listed, quoted


def is_table(value: Any) -> bool:
    return (
        isinstance(value, Mapping | pl.DataFrame | pl.LazyFrame)
        or hasattr(value, "iloc")
        and value.ndim == 2
    )


def from_memory(data: Any, source: str) -> Table:
    if isinstance(data, pl.DataFrame | pl.LazyFrame):
        return Table(source, unnested(data if isinstance(data, pl.DataFrame) else data.collect()))
    if hasattr(data, "iloc"):
        # A named index is a column that pandas has set aside.
        levels = [
            name for name in data.index.names if name is not None and name not in data.columns
        ]
        data = data.reset_index(levels) if levels else data
    columns = []
    for name, values in _flattened(data):
        try:
            columns.append(series(name, values))
        except (
            TypeError,
            ValueError,
            OverflowError,
            RuntimeError,
            pl.exceptions.PolarsError,
        ) as error:
            raise InputError(
                f"{source}: column {quoted(name)} is not numbers, text, dates or lists of one of those."
            ) from error
    check_names(source, [column.name for column in columns])
    usual = Counter(map(len, columns)).most_common(1)
    for column in columns:
        if len(column) != usual[0][0]:
            raise InputError(
                f"{source}: {quoted(column.name)} has {len(column):,} rows and others have "
                f"{usual[0][0]:,}. Give every column one entry for each decision."
            )
    return Table(source, unnested(pl.DataFrame(columns)))


def check_names(source: str, names: list[str]) -> None:
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise InputError(f"{source}: several columns are named {listed(repeated)}. Rename them.")


def unnested(frame: Any) -> Any:
    """The frame with each field of a record as a column, `record.field`."""
    while records := [n for n, dtype in frame.collect_schema().items() if dtype == pl.Struct]:
        frame = frame.unnest(records, separator=".")
    return frame


def _flattened(data: Any, prefix: str = "") -> Iterator[tuple[str, Any]]:
    for name, values in data.items():
        if isinstance(values, Mapping):
            yield from _flattened(values, f"{prefix}{name}.")
        else:
            yield f"{prefix}{name}", values


def series(name: str, values: Any) -> pl.Series:
    """One column from anything list-like. pandas goes through NumPy, so PyArrow is not needed."""
    if isinstance(values, pl.Series):
        return values.alias(name)
    if hasattr(values, "iloc"):
        if getattr(values.dtype, "tz", None):
            values = values.dt.tz_convert(None)
        native = isinstance(values.dtype, np.dtype) and values.dtype != object
        values = (
            values.to_numpy()
            if native
            else values.astype(object).where(values.notna(), None).tolist()
        )
    if not isinstance(values, list | tuple | range):
        array = np.atleast_1d(values)
        if array.ndim > 2:
            array = array.reshape(len(array), np.prod(array.shape[1:]))
        if array.dtype.kind in "mM":
            return pl.Series(name, array.astype(f"{array.dtype.kind}8[us]"))
        if array.dtype.kind in "fiub":
            dtype = np.float32 if array.dtype == np.float16 else array.dtype.newbyteorder("=")
            return pl.Series(name, np.ascontiguousarray(array, dtype))
        values = (np.char.decode(array) if array.dtype.kind == "S" else array).tolist()
    return _from_objects(name, list(values))


def _from_objects(name: str, values: list[Any]) -> pl.Series:
    """Left to itself, Polars makes a cell null or rounds it when its type differs from the first."""
    kinds = set(map(type, values)) - {type(None)}
    if any(issubclass(kind, np.generic | np.ndarray | tuple | set) for kind in kinds):
        plain = (
            v.tolist() if hasattr(v, "tolist") else list(v) if isinstance(v, tuple | set) else v
            for v in values
        )
        return _from_objects(name, list(plain))
    if kinds == {dict}:
        keys = dict.fromkeys(key for record in values if record for key in record)
        fields = [
            _from_objects(
                str(k), [record and record.get(k) for record in [r or None for r in values]]
            )
            for k in keys
        ]
        return (
            pl.DataFrame(fields).to_struct(name)
            if fields
            else pl.Series(name, [None] * len(values))
        )
    if kinds == {list}:
        items = _from_objects(name, [item for row in values if row for item in row])
        lengths = pl.Series([None if row is None else len(row) for row in values])
        if lengths.n_unique() == 1 and lengths[0] and not items.dtype.is_nested():
            return items.reshape((len(values), lengths[0])).arr.to_list()
        rows = pl.DataFrame({"length": lengths, "start": lengths.cum_sum() - lengths})
        owners = np.repeat(np.arange(len(values)), lengths.fill_null(0))
        lists = pl.DataFrame({"row": owners, "items": items}).group_by("row").agg("items")
        joined = (
            rows.with_row_index("row")
            .cast({"row": pl.Int64})
            .join(lists, "row", "left", maintain_order="left")
        )
        return (
            joined.select(
                pl.when(pl.col("length").is_not_null()).then(pl.col("items").fill_null([]))
            )
            .to_series()
            .alias(name)
        )
    if kinds == {int, float} and all(abs(v) < 2**53 for v in values if isinstance(v, int)):
        return pl.Series(name, values, pl.Float64)
    if len(kinds) > 1:
        return pl.Series(name, [v if v is None else str(v) for v in values], pl.String)
    cells = pl.Series(name, values)
    return (
        pl.Series(name, [v if v is None else str(v) for v in values])
        if cells.dtype == pl.Object
        else cells
    )
