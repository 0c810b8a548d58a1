"""Frames and dicts of arrays."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from datetime import date, timedelta
from typing import Any

import numpy as np
import polars as pl

from aftercast.errors import InputError
from aftercast.logs.table import Table
from aftercast.logs.wording import listed, quoted

_NATIVE = (int, float, str, bytes, date, timedelta)


def is_table(value: Any) -> bool:
    pandas_frame = hasattr(value, "iloc") and value.ndim == 2
    return pandas_frame or isinstance(value, Mapping | pl.DataFrame | pl.LazyFrame)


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
                f"{source}: column {quoted(name)} is not numbers, text, dates or lists of them."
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
    if isinstance(values, list | tuple) and _are_images(values):
        values = np.stack(values)
    if not isinstance(values, list | tuple | range):
        array = np.atleast_1d(values)
        # Only whole numbers can be pixels, whose layout matters.
        if array.ndim > 2 and array.dtype.kind not in "iu":
            array = array.reshape(len(array), np.prod(array.shape[1:]))
        if array.dtype.kind in "mM":
            return pl.Series(name, array.astype(f"{array.dtype.kind}8[us]"))
        if array.dtype.kind in "fiub":
            dtype = np.float32 if array.dtype == np.float16 else array.dtype.newbyteorder("=")
            return pl.Series(name, np.ascontiguousarray(array, dtype))
        values = (np.char.decode(array) if array.dtype.kind == "S" else array).tolist()
    return _from_objects(name, list(values))


def _are_images(values: Sequence[Any]) -> bool:
    first = values[0] if values else None
    return (getattr(first, "dtype", None) == np.uint8 and np.ndim(values[0]) > 1) and all(
        isinstance(value, np.ndarray) and value.shape == values[0].shape for value in values
    )


def _from_objects(name: str, values: list[Any]) -> pl.Series:
    """Cells in a type that fits them all; Polars would go by the first, and lose the others."""
    kinds = set(map(type, values)) - {type(None)}
    if any(issubclass(kind, np.generic | np.ndarray | tuple | set) for kind in kinds):
        values = [_plain(value) for value in values]
        kinds = set(map(type, values)) - {type(None)}
    if list in kinds or dict in kinds:
        # pandas marks a missing list with NaN.
        values = [None if isinstance(v, float) and np.isnan(v) else v for v in values]
        kinds = set(map(type, values)) - {type(None)}
    if kinds == {dict} and (keys := dict.fromkeys(k for row in values if row for k in row)):
        fields = [_from_objects(str(k), [(row or {}).get(k) for row in values]) for k in keys]
        return pl.DataFrame(fields).to_struct(name)
    if kinds == {list}:
        items = _from_objects(name, [item for row in values if row for item in row])
        lengths = pl.Series([None if row is None else len(row) for row in values])
        if lengths.n_unique() == 1 and lengths[0] and not items.dtype.is_nested():
            return items.reshape((len(values), lengths[0])).arr.to_list()
        ends = lengths.fill_null(0).cum_sum()
        rows = [
            n if n is None else items[end - n : end] for end, n in zip(ends, lengths, strict=True)
        ]
        return pl.Series(name, rows, pl.List(items.dtype))
    exact = int not in kinds or all(abs(v) < 2**53 for v in values if isinstance(v, int))
    if kinds == {int, float} and exact:
        return pl.Series(name, values, pl.Float64)
    if len(kinds) == 1 and exact and issubclass(kinds.pop(), _NATIVE):
        return pl.Series(name, values)
    return pl.Series(name, [value if value is None else str(value) for value in values], pl.String)


def _plain(value: Any) -> Any:
    if isinstance(value, np.datetime64):
        value = value.astype("M8[us]")
    if isinstance(value, np.generic | np.ndarray):
        return value.tolist()
    return list(value) if isinstance(value, tuple | set) else value
