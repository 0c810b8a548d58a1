"""The estimators. Each is a start value plus weighted rewards or TD residuals."""

import numpy as np

from aftercast.evaluation.evidence import Evidence, Floats
from aftercast.evaluation.intervals import Estimate
from aftercast.evaluation.model import Values

LARGEST_LOG_WEIGHT = 50.0


def fitted_q(evidence: Evidence, values: Values) -> Estimate:
    """The mean of V over the starts, as if the fit had no error."""
    start = evidence.start
    return Estimate(start * values.state, start, evidence.unit, np.zeros(len(evidence)))


def doubly_robust(evidence: Evidence, values: Values, weights: Floats, start: Floats) -> Estimate:
    """V(s₀) + Σ w·(r + γ·V(s′) − Q(s, a)): right if either the weights or the values are."""
    residuals = values.residuals(evidence)
    typical = np.mean(residuals[evidence.usable] ** 2)
    terms = start * values.state + weights * residuals
    return Estimate(terms, start, evidence.unit, weights, typical - residuals**2)


def importance_sampling(evidence: Evidence, values: Values, weights: Floats) -> Estimate:
    """Σ w·r, with the fitted value standing in for whatever came after a recording ended."""
    tails = evidence.cut * evidence.carry * values.following
    terms = weights * (evidence.reward + tails) + evidence.unstarted * values.state
    return Estimate(terms, evidence.first.astype(float), evidence.unit, weights)


def self_normalized(evidence: Evidence, values: Values, ratios: Floats) -> Estimate:
    """Importance sampling with the ratios rescaled to average 1 at each depth."""
    scale, count = _mean_ratios(evidence, ratios), evidence.first.sum()
    plain = importance_sampling(evidence, values, evidence.decay * ratios / scale[evidence.depth])
    # Linearised: a heavy episode also raises the normaliser, then and at every later depth.
    level = np.bincount(evidence.depth, plain.terms) / count
    per_ratio = level / scale
    later = np.cumsum(per_ratio[::-1])[::-1]
    dilution = ratios * np.where(evidence.last, later[evidence.depth], per_ratio[evidence.depth])
    terms = plain.terms - dilution + plain.start * dilution.sum() / count
    return Estimate(terms, plain.start, plain.unit, plain.weights)


def cumulative_ratios(evidence: Evidence, ratio: Floats) -> Floats:
    """The product of π/β from the start of each row's stretch up to the row."""

    def running(amounts: Floats) -> Floats:
        total = np.cumsum(amounts, dtype=np.float64)
        return np.asarray(total - (total - amounts)[evidence.first][evidence.stretch])

    logarithm = running(np.log(np.where(ratio > 0, ratio, 1), dtype=np.float64))
    alive = running((ratio == 0).astype(float)) == 0
    return np.asarray(alive * np.exp(np.minimum(logarithm, LARGEST_LOG_WEIGHT)))


def _mean_ratios(evidence: Evidence, ratios: Floats) -> Floats:
    """At each depth. An episode that has ended keeps its last ratio."""
    ended = np.bincount(evidence.depth, ratios * evidence.last)
    total = np.bincount(evidence.depth, ratios) + np.cumsum(ended) - ended
    return np.where(total > 0, total / evidence.first.sum(), 1.0)
