"""Columns of images, which stay uint8 and are copied only to change their layout."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from aftercast.logs import limits
from aftercast.logs.columns import Column

# Anything smaller or dimmer is a board or a mask, whose cells do better as numbers.
_SHORTEST_SIDE, _DIMMEST = 8, 32


@dataclass(frozen=True)
class Image:
    logged: tuple[int, ...]
    """The shape of one image in the logs, with or without channels."""
    channels_first: bool = False

    @classmethod
    def infer(cls, column: Column) -> "Image | None":
        shape, dtype = _layout(column.cells)
        if dtype != pl.UInt8 or len(shape) not in (2, 3):
            return None
        stacked = len(shape) == 3 and (
            column.table.implied.get("channels_first")
            or shape[0] < _SHORTEST_SIDE
            or shape[0] < shape[1] == shape[2]
        )
        image, size = cls(shape, bool(stacked)), math.prod(shape)
        if min(image.shape[:2]) < _SHORTEST_SIDE:
            return None
        if size > limits.IMAGE_VALUES:
            raise column.error(
                f"has images of {size:,} values; the limit is {limits.IMAGE_VALUES:,}. Shrink them."
            )
        dim = size <= limits.OBSERVED_VALUES and _pixels(column, shape).max() < _DIMMEST
        return None if dim else image

    @property
    def shape(self) -> tuple[int, int, int]:
        """Height, width and channels."""
        first, second, third = (*self.logged, 1)[:3]
        return (second, third, first) if self.channels_first else (first, second, third)

    def fits(self, shape: tuple[int, ...]) -> bool:
        grey = self.shape[:2] if self.shape[2] == 1 else None
        return shape in (self.logged, self.shape, grey)

    def encode(self, column: Column) -> NDArray[np.uint8]:
        """(rows, height, width, channels), from images laid out so or as logged; 0 if missing."""
        if not column.cells.count():
            return np.zeros((len(column.cells), *self.shape), np.uint8)
        shape, dtype = _layout(column.cells)
        # Floats are refused even if they are whole, since 1.0 may be the brightest.
        if not (self.fits(shape) and dtype.is_integer()):
            raise column.error(
                f"holds {dtype} of the shape {shape}, and the logs had images of the shape "
                f"{self.logged}, as uint8 from 0 to 255. Give them in that form."
            )
        pixels = _pixels(column, shape)
        if self.channels_first and shape == self.logged:
            pixels = np.moveaxis(pixels, 1, -1)
        return np.ascontiguousarray(pixels).reshape(-1, *self.shape)

    def decode(self, name: str, pixels: NDArray[np.uint8]) -> pl.Series:
        pixels = np.moveaxis(pixels, -1, 1) if self.channels_first else pixels
        return pl.Series(name, np.ascontiguousarray(pixels).reshape(-1, *self.logged))


def differ(these: NDArray[np.uint8], those: NDArray[np.uint8]) -> NDArray[np.bool_]:
    """Row by row, since comparing all pixels at once takes as much memory as they do."""
    return ~np.fromiter(map(np.array_equal, these, those), bool, len(these))


def _layout(cells: pl.Series) -> tuple[tuple[int, ...], Any]:
    """The shape of the first cell that is not empty, and the type of its items."""
    shape: list[int] = []
    while cells.dtype in (pl.List, pl.Array) and cells.count():
        cells = cells[int(cells.is_not_null().arg_max() or 0)]
        shape.append(len(cells))
    return tuple(shape), cells.dtype


def _pixels(column: Column, shape: tuple[int, ...]) -> NDArray[np.uint8]:
    cells, present = column.cells, column.cells.is_not_null().to_numpy()
    try:
        cells = cells.cast(pl.Array(pl.UInt8, shape))
    except pl.exceptions.PolarsError:
        cells = cells.clear()
    pixels = (cells if present.all() else cells.drop_nulls()).to_numpy()
    # A missing pixel makes floats of them all.
    if pixels.dtype != np.uint8 or len(pixels) != present.sum():
        raise column.error(
            f"holds images that are not all of the shape {shape}, with whole numbers from 0 to 255."
        )
    if present.all():
        return pixels
    spread = np.zeros((len(present), *shape), np.uint8)
    spread[present] = pixels
    return spread
