"""What was known before each decision, as arrays, and the description that makes them."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from aftercast.errors import InputError
from aftercast.logs import limits
from aftercast.logs.columns import Column, Kind
from aftercast.logs.images import Image
from aftercast.logs.spelling import MISSING, Label, label_key, name_key, own_labels, plain_text
from aftercast.logs.wording import listed, option

_DATE = r"^\s*\d{1,4}[-/.]\w{1,3}[-/.]\d{2,4}\b"
_QUANTITY = r"^\s*[-(]?\p{Sc}? ?-?\d[\d.,]* ?[\p{Sc}%°)\p{L}/-]{0,6}\s*$"
# Up to this many values like "10mg" are taken for labels.
_FEW_LABELS = 20
# What `lz4(pickle(array))` starts with in Base64, which is how RLlib packs observations.
_PACKED = "BCJNG"
_TYPES = {"boolean": pl.Boolean, "integer": pl.Int64}


class Observations(NamedTuple):
    numbers: NDArray[np.float32]
    """(rows, numbers), in the logs' units; NaN where missing."""
    codes: NDArray[np.int32]
    """(rows, categorical columns); 0 is a category that the logs never showed."""
    allowed: NDArray[np.bool_] | None = None
    """(rows, actions)."""
    images: tuple[NDArray[np.uint8], ...] = ()
    """Each (rows, height, width, channels)."""

    def at(self, rows: Any) -> "Observations":
        allowed = None if self.allowed is None else self.allowed[rows]
        images = tuple(each[rows] for each in self.images)
        return Observations(self.numbers[rows], self.codes[rows], allowed, images)


@dataclass(frozen=True)
class Feature:
    """One observed column: a number, `width` numbers, one of `categories`, or an image."""

    name: str
    width: int | None = None
    categories: tuple[Label, ...] | None = None
    may_be_missing: bool = False
    """Among categories, "missing" is then one more, after the last."""
    logged_as: Kind = field(default="float", compare=False)
    """So that a user's rule gets flags and integers back as such. It is not stored."""
    image: Image | None = None

    @property
    def is_numeric(self) -> bool:
        return self.categories is None and self.image is None

    @classmethod
    def infer(cls, name: str, column: Column, categorical: bool) -> tuple["Feature", NDArray[Any]]:
        """The description of a column of the logs, and its values."""
        if not categorical and (image := Image.infer(column)):
            if column.delay:
                raise column.error("holds images, which cannot be lagged. Fit with frames=2.")
            column.refuse_missing(column.cells.is_null(), "image")
            return cls(name, image=image), image.encode(column)
        column = column if categorical else column.items()
        if not categorical and (column.width or column.kind != "text"):
            numbers = _numbers(column)
            missing = bool(np.isnan(numbers).any())
            return cls(name, column.width, None, missing, column.kind), numbers
        _check_categories(column, categorical)
        labels, codes = column.labels()
        feature = cls(name, None, tuple(labels), bool((codes < 0).any()))
        return feature, np.where(codes < 0, len(labels), codes)[:, None] + np.int32(1)

    @cached_property
    def codes(self) -> dict[str | None, int]:
        keys = [*map(label_key, self.categories or ()), None]
        return {key: code for code, key in enumerate(keys, 1)}

    def encode(self, column: Column) -> NDArray[Any]:
        """(rows, width) numbers or (rows, 1) codes; or images."""
        if self.image:
            return self.image.encode(column)
        if self.categories is not None:
            return column.lookup(self.codes, default=0)[:, None]
        if not column.cells.count():
            return np.full((len(column.cells), self.width or 1), np.nan, np.float32)
        column = column.items()
        if (column.width or 1) != (self.width or 1):
            raise column.error(f"has {column.width or 1} values a row, not {self.width or 1}.")
        return _numbers(column)

    def widened(self, categories: Sequence[Label]) -> "Feature":
        """The feature with those of the categories that are new, after its own."""
        if not (new := [label for label in categories if label_key(label) not in self.codes]):
            return self
        labels = own_labels([str(label) for label in (*(self.categories or ()), *new)])
        return replace(self, categories=tuple(labels))

    def missing(self, values: NDArray[Any]) -> NDArray[np.bool_]:
        """Of numbers or codes. Pixels cannot say that their image was missing."""
        return np.asarray(
            np.isnan(values) if self.categories is None else values == self.codes[None]
        )

    def decode(self, values: NDArray[Any]) -> pl.Series:
        if self.image:
            return self.image.decode(self.name, values)
        if self.categories is not None:
            return pl.Series(self.name, [None, *self.categories, None]).gather(values[:, 0])
        if self.width:
            return pl.Series(self.name, np.ascontiguousarray(values))
        numbers = pl.Series(self.name, values[:, 0], nan_to_null=True)
        return numbers.cast(_TYPES.get(self.logged_as, pl.Float32))


@dataclass(frozen=True)
class ObservationSchema:
    features: tuple[Feature, ...]

    @cached_property
    def number_names(self) -> tuple[str, ...]:
        numeric = (f for f in self.features if f.is_numeric)
        return tuple(name for f in numeric for name in part_names(f.name, f.width))

    @cached_property
    def may_be_missing(self) -> tuple[bool, ...]:
        numeric = (f for f in self.features if f.is_numeric)
        return tuple(f.may_be_missing for f in numeric for _ in range(f.width or 1))

    @cached_property
    def category_names(self) -> tuple[str, ...]:
        return tuple(f.name for f in self.features if f.categories is not None)

    @cached_property
    def category_sizes(self) -> tuple[int, ...]:
        categorical = (f for f in self.features if f.categories is not None)
        return tuple(1 + len(f.categories or ()) + f.may_be_missing for f in categorical)

    @cached_property
    def image_shapes(self) -> tuple[tuple[int, int, int], ...]:
        """The height, width and channels of each image."""
        return tuple(f.image.shape for f in self.features if f.image)

    @cached_property
    def image_names(self) -> tuple[str, ...]:
        return tuple(f.name for f in self.features if f.image)

    def places(self, names: Sequence[str]) -> tuple[tuple[int, ...], tuple[int, ...]]:
        """Where some columns, or items of list columns, lie among the numbers and the codes."""
        keys, found = [*map(name_key, names)], set[str]()

        def matching(columns: Sequence[str]) -> tuple[int, ...]:
            spellings = [{name_key(c), name_key(c.partition("[")[0])} & {*keys} for c in columns]
            found.update(*spellings)
            return tuple(i for i, hits in enumerate(spellings) if hits)

        places = matching(self.number_names), matching(self.category_names)
        if unknown := [name for name, key in zip(names, keys, strict=True) if key not in found]:
            raise InputError(
                f"A goal can only state observed numbers and categories, and {listed(unknown)} "
                f"is not among {listed(self.number_names + self.category_names)}."
            )
        return places

    def join(self, values: Sequence[NDArray[Any]], rows: int) -> Observations:
        """Each feature's values side by side."""
        numbers = np.empty((rows, len(self.number_names)), np.float32)
        codes = np.empty((rows, len(self.category_names)), np.int32)
        for joined in numbers, codes:
            parts = [part for part in values if part.dtype == joined.dtype]
            # A block at a time, so that the columns interleave within the cache.
            for start in range(0, rows if parts else 0, 8192):
                block = slice(start, start + 8192)
                np.concatenate([part[block] for part in parts], axis=1, out=joined[block])
        return Observations(numbers, codes, None, tuple(v for v in values if v.dtype == np.uint8))

    def split(self, observations: Observations) -> list[NDArray[Any]]:
        """Each feature's values, as views."""
        numbers, codes = np.asarray(observations.numbers), np.asarray(observations.codes)
        values: list[NDArray[Any]] = []
        images = iter(observations.images)
        for feature in self.features:
            if feature.image:
                values.append(np.asarray(next(images)))
            elif feature.categories is None:
                part, numbers = np.hsplit(numbers, [feature.width or 1])
                values.append(part)
            else:
                values.append(codes[:, :1])
                codes = codes[:, 1:]
        return values

    def decode(self, observations: Observations) -> pl.DataFrame:
        """The user's columns back. A category that the logs never showed is null."""
        pairs = zip(self.features, self.split(observations), strict=True)
        return pl.DataFrame([feature.decode(values) for feature, values in pairs])


def part_names(name: str, width: int | None) -> list[str]:
    return [name] if width is None else [f"{name}[{i}]" for i in range(width)]


def _numbers(column: Column) -> NDArray[np.float32]:
    remedy = f", or add {option('categorical', column.cells.name)} if the column holds codes"
    numbers = column.numbers(remedy)
    return numbers.astype(np.float32, copy=False).reshape(-1, column.width or 1)


def _check_categories(column: Column, declared: bool) -> None:
    """Refuse text that would make categories that never recur."""
    cells = column.cells
    if cells.dtype.is_nested():
        raise column.error("holds lists, which cannot be categorical. Give each code a column.")
    leave_out = f"leave it out with {option('ignore', cells.name)}"
    if (count := cells.n_unique()) > limits.CATEGORIES:
        raise column.error(
            f"has {count:,} categories; the limit is {limits.CATEGORIES:,}. If it is an id, "
            f"{leave_out}."
        )
    if declared:
        return
    keep = f"keep it as labels with {option('categorical', cells.name)}"
    sample = cells.drop_nulls().head(1000).cast(pl.String)
    if sample.str.starts_with(_PACKED).any():
        raise column.error(
            "holds pickled arrays, which are never loaded because they can run code. Have RLlib "
            "write the logs without compressing any column."
        )
    if cells.dtype.is_temporal() or 2 * sample.str.contains(_DATE).sum() > len(sample):
        raise column.error(
            "holds dates or times, and a policy will never meet the same one again. Observe "
            f"something that recurs, such as the weekday, and {leave_out}; or {keep}."
        )
    quantities = sample.unique().str.contains(_QUANTITY)
    measured = count > _FEW_LABELS or sample.str.contains(r"\d[.,]\d").any()
    if measured and 2 * quantities.sum() > len(quantities):
        column.refuse(
            cells.cast(pl.Float64, strict=False).is_null() & ~plain_text(cells).is_in(MISSING),
            "is not a plain number, though the column seems to hold amounts. Leave only a number "
            f"without its unit, or an empty cell; or {keep}.",
        )
