"""A small regression tree over the observed columns, whose leaves read as plain conditions."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from aftercast.logs import Logs
from aftercast.report.wording import label, series

MOST_SITUATIONS = 6
_MOST_NUMBERS = 64
_QUANTILES = 24
_SMALLEST_SHARE, _FEWEST_ROWS = 0.01, 10
_LEAST_EXPLAINED = 0.015


class Situation(NamedTuple):
    conditions: list[tuple[str, str]]  # such as ("forecast", "is above 27")
    members: NDArray[np.intp]  # places among the rows given


@dataclass(frozen=True, eq=False)
class _Numbers:
    """Bin i ends at `edges[i]`. After the open-ended bin comes one for missing values."""

    name: str
    values: NDArray[np.float32]
    edges: NDArray[np.float32]
    bins: NDArray[np.intp]

    @classmethod
    def of(cls, name: str, values: NDArray[np.float32]) -> "_Numbers":
        present = np.sort(values[~np.isnan(values)])
        edges = np.unique(present)
        if len(edges) > _QUANTILES:
            cuts = np.unique(present[np.linspace(0, len(present) - 1, _QUANTILES).astype(int)])
            step = 10 ** np.floor(np.log10(np.diff(cuts.astype(float))))
            # Rounded before the search, so that the threshold shown is the one that was used.
            edges = np.unique(((cuts[:-1] / step).round() * step + 0.0).astype(np.float32))
        bins = np.where(np.isnan(values), len(edges) + 1, np.searchsorted(edges, values))
        return cls(name, values, edges, bins)

    @property
    def size(self) -> int:
        return len(self.edges) + 2

    def orders(self, means: NDArray[np.float64]) -> list[NDArray[np.intp]]:
        """Missing values may join either side."""
        return [np.arange(self.size), np.arange(-1, self.size - 1) % self.size]

    def describe(self, kept: NDArray[np.bool_], members: NDArray[np.intp]) -> str:
        missing = np.isnan(self.values[members])
        values = self.values[members][~missing]
        if not len(values):
            return "is missing"
        first, last = np.flatnonzero(kept[:-1])[[0, -1]]
        limits = [f"above {_exact(self.edges[first - 1])}"] if first else []
        limits += [f"at most {_exact(self.edges[last])}"] if last < len(self.edges) else []
        if values.min() == values.max():
            limits = [_exact(values[0])]
        return f"is {' and '.join(limits) or 'known'}{' (or missing)' * bool(missing.any())}"


@dataclass(frozen=True, eq=False)
class _Categories:
    name: str
    labels: list[Any]
    bins: NDArray[np.intp]

    @property
    def size(self) -> int:
        return len(self.labels)

    def orders(self, means: NDArray[np.float64]) -> list[NDArray[np.intp]]:
        """By the target that differs most between them."""
        return [np.argsort(means[:, means.var(0).argmax()])]

    def describe(self, kept: NDArray[np.bool_], members: NDArray[np.intp]) -> str:
        inside = np.unique(self.bins[members])
        outside = np.flatnonzero(~kept)
        verb, named = ("is", inside) if len(inside) <= max(len(outside), 3) else ("is not", outside)
        return f"{verb} {series([self.labels[i] for i in named], 'or', most=5)}"


_Column = _Numbers | _Categories


class _Leaf(NamedTuple):
    members: NDArray[np.intp]
    kept: dict[_Column, NDArray[np.bool_]]  # the bins that each condition lets through
    worth: float = 0.0  # of its best split
    split: tuple[_Column, NDArray[np.bool_]] | None = None


def situations(logs: Logs, rows: NDArray[np.intp], targets: NDArray[np.float64]) -> list[Situation]:
    """Divide `rows` into a few sets, within which `targets` (rows, any number) vary least."""
    targets = targets - targets.mean(0)
    columns = list(_columns(logs, rows, targets))
    leaves = [_leaf(np.arange(len(rows)), {}, columns, targets)]
    while len(leaves) < MOST_SITUATIONS:
        place = int(np.argmax([leaf.worth for leaf in leaves]))
        members, kept, _, split = leaves[place]
        if split is None:
            break
        column, left = split
        leaves[place : place + 1] = [
            _leaf(
                members[side[column.bins[members]]],
                kept | {column: side & kept.get(column, True)},
                columns,
                targets,
            )
            for side in (left, ~left)
        ]
    return [
        Situation([(label(c.name), c.describe(k, members)) for c, k in kept.items()], members)
        for members, kept, *_ in leaves
    ]


def _columns(logs: Logs, rows: NDArray[np.intp], targets: NDArray[np.float64]) -> Iterator[_Column]:
    schema, numbers = logs.schema.observation, logs.observations.numbers[rows]
    centred = np.nan_to_num(numbers).astype(float)
    centred -= centred.mean(0)
    relevance = np.abs(targets.T @ centred).max(0) / (centred.std(0) + 1e-300)
    for i in np.sort(np.argsort(-relevance)[:_MOST_NUMBERS]):
        yield _Numbers.of(schema.number_names[i], numbers[:, i])
    features = [feature for feature in schema.features if feature.categories is not None]
    for feature, codes in zip(features, logs.observations.codes[rows].T, strict=True):
        labels = ["new", *(feature.categories or ()), None]
        present, bins = np.unique(codes, return_inverse=True)
        yield _Categories(feature.name, [labels[code] for code in present], bins)


def _leaf(
    members: NDArray[np.intp],
    kept: dict[_Column, NDArray[np.bool_]],
    columns: list[_Column],
    targets: NDArray[np.float64],
) -> _Leaf:
    """A leaf with its best split, if one stands out from chance and is worth a reader's time."""
    leaf, total = _Leaf(members, kept), len(members)
    smallest = max(_FEWEST_ROWS, _SMALLEST_SHARE * len(targets))
    notable = _LEAST_EXPLAINED * (targets**2).sum()
    residuals = np.ascontiguousarray((targets[members] - targets[members].mean(0)).T)
    variance = residuals.var(1).sum()
    for column in columns if variance > 1e-12 else ():
        bins = column.bins[members]
        counts = np.bincount(bins, minlength=column.size)
        sums = np.stack([np.bincount(bins, part, column.size) for part in residuals], axis=1)
        # Categories are sorted by the very noise that they then explain, so more must explain more.
        chance = variance * (15 + column.size * isinstance(column, _Categories))
        for order in column.orders(sums / np.maximum(counts, 1)[:, None]):
            left = counts[order].cumsum()
            explained = (
                (sums[order].cumsum(0) ** 2).sum(1) * total / (left * (total - left)).clip(1)
            )
            explained[np.minimum(left, total - left) < smallest] = 0
            if (worth := explained.max() - max(chance, notable)) > leaf.worth:
                side = np.argsort(order) <= explained.argmax()
                leaf = _Leaf(members, kept, worth, (column, side))
    return leaf


def _exact(value: np.floating) -> str:
    """The shortest decimal that is this float32."""
    return f"{float(str(value)):,.12g}".replace("-", "−")
