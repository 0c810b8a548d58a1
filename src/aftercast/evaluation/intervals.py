"""Estimates as sums of terms, one a row, so that they can be subtracted and given intervals."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray
from scipy.special import stdtrit

from aftercast.evaluation.evidence import Floats, effective_size
from aftercast.evaluation.result import CONFIDENCE, Interval


@dataclass(frozen=True)
class Estimate:
    """Σ terms / Σ start. Errors shared by two estimates cancel in their difference."""

    terms: Floats
    start: Floats
    unit: NDArray[np.int64]
    weights: Floats
    """How much each row's reward counts."""
    unseen_noise: Floats | float = 0.0
    """The typical squared residual minus the row's own. Where the heavy rows happened to be
    quiet, as with rare rewards, their spread alone would claim too much."""

    @property
    def value(self) -> float:
        return float(self.terms.sum() / self.start.sum())

    def __sub__(self, other: "Estimate") -> "Estimate":
        return replace(self, terms=self.terms - other.terms, weights=self.weights - other.weights)

    def over(self, rows: NDArray[np.bool_]) -> "Estimate":
        return replace(
            self, terms=self.terms * rows, start=self.start * rows, weights=self.weights * rows
        )

    def margins(self) -> tuple[float, float]:
        """How far below and above the value the truth may lie, from sampling noise."""
        sizes = np.bincount(self.unit, self.start).astype(float)
        count = effective_size(sizes)
        if count < 1.5:
            return np.inf, np.inf
        # As in a jackknife: a large unit pulls the estimate to itself, and hides its own error.
        influence = np.bincount(self.unit, self.terms - self.value * self.start)
        variance = np.sum((influence / (1 - sizes / sizes.sum())) ** 2) * (1 - 1 / count)
        variance += max(0.0, float(np.sum(self.weights**2 * self.unseen_noise)))
        quantile = stdtrit(count - 1, (1 + CONFIDENCE) / 2)
        # Johnson's correction for skew, used only to lengthen the interval's weak side.
        skew = np.sum(influence**3) / variance**1.5 if variance else 0.0
        shift = skew * (2 * quantile**2 + 1) / 6
        error = np.sqrt(variance) / self.start.sum()
        return error * (quantile + max(-shift, 0)), error * (quantile + max(shift, 0))

    def excess(self) -> float:
        """By how much the estimate differs from zero beyond its noise."""
        below, above = self.margins()
        return max(0.0, self.value - below, -self.value - above)

    def interval(self, allowance: float = 0.0) -> Interval:
        """The noise's interval, widened by `allowance` for bias. Infinite bounds become None."""
        below, above = self.margins()
        numbers = (self.value, self.value - below - allowance, self.value + above + allowance)
        return Interval(*(float(x) if np.isfinite(x) else None for x in numbers))
