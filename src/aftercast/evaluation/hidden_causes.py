"""Without logged propensities, the logger may have acted on something that the logs lack."""

import numpy as np
import polars as pl
from numpy.typing import NDArray
from scipy.special import chdtrc

from aftercast.evaluation.evidence import Floats
from aftercast.evaluation.intervals import Estimate
from aftercast.evaluation.result import HiddenCause, Interval

BINS = 10
LEAST_EXPLAINED = 0.01


def assess(
    difference: Estimate, gain: Interval, residuals: Floats, suspects: list[str]
) -> HiddenCause:
    if gain.low is None or gain.high is None:
        return HiddenCause(None, None, suspects)
    distances = abs(difference.value), max(gain.low, -gain.high, 0.0)
    to_erase, to_doubt = (strength_to_shift(difference, residuals, d) for d in distances)
    return HiddenCause(to_erase, to_doubt, suspects)


def strength_to_shift(gain: Estimate, residuals: Floats, distance: float) -> float | None:
    """The Γ at which the gain could move by `distance` towards zero.

    In Tan's marginal sensitivity model, the weight that a row carries beyond its own may be off
    by a factor between 1/Γ and Γ. The worst case raises it on the rows that did badly and lowers
    it on those that did well: (Γ − 1)·bad + (1 − 1/Γ)·good = distance.
    """
    pull = np.sign(gain.value) * gain.weights.clip(0) * residuals / gain.start.sum()
    bad, good = -pull[pull < 0].sum(), pull[pull > 0].sum()
    if bad <= 1e-9 * distance:
        return None
    half = (distance + bad - good) / 2
    return float((half + np.sqrt(half**2 + bad * good)) / bad)


def suspects(unused: pl.DataFrame, surprises: Floats) -> list[str]:
    """Columns that explain some of the action that the observations do not, strongest first."""
    surprises = surprises - surprises.mean(0)
    total, explained = np.sum(surprises.astype(np.float64) ** 2), {}
    for column in unused:
        if column.dtype.is_nested() or column.dtype in (pl.Object, pl.Binary) or not total:
            continue
        bins = _bins(column)
        sizes = np.bincount(bins).clip(1)
        share = sum(np.sum(np.bincount(bins, part) ** 2 / sizes) for part in surprises.T) / total
        if share > LEAST_EXPLAINED and chdtrc(len(sizes) - 1, share * len(bins)) < 1e-4:
            explained[column.name] = share
    return sorted(explained, key=lambda name: -explained[name])


def _bins(column: pl.Series) -> NDArray[np.int64]:
    """Deciles of a quantity, or the commonest labels; missing cells and the rest share bin 0."""
    column = column.to_physical() if column.dtype.is_temporal() else column
    numbers = column.cast(pl.Float64, strict=False) if column.dtype == pl.String else column
    if numbers.dtype.is_numeric() and numbers.n_unique() > BINS:
        bins = 1 + (numbers.rank("min") - 1).cast(pl.Int64) * BINS // len(column)
    else:
        labels = column.cast(pl.String).rename("label")
        common = labels.drop_nulls().value_counts(sort=True)["label"].head(5 * BINS)
        bins = labels.replace_strict(common, range(1, len(common) + 1), default=0)
    return bins.fill_null(0).to_numpy().astype(np.int64)
