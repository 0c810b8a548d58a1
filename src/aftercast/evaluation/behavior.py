"""What the logging policy was likely to do, and so where the logs can speak for another."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any, NamedTuple

import jax
import numpy as np
from jax import Array
from numpy.typing import NDArray

from aftercast.evaluation.crossfit import CrossFitter
from aftercast.evaluation.evidence import Evidence, Floats
from aftercast.learners.bc import Cloning
from aftercast.logs import MixedActions
from aftercast.models.actors import Actor, ContinuousActor
from aftercast.models.inference import in_batches, probabilities
from aftercast.models.inputs import Inputs
from aftercast.models.networks import Networks

# A logger is a rule if it departs from its usual action less often than this.
RULE_EXCEPTIONS = 0.005
# For continuous actions: if its departures are this small beside the actions' whole spread.
RULE_SPREAD = 0.15
# Two options never go together if they were never logged so, and chance would give this many.
EXPECTED_TOGETHER = 10


class Overlap(NamedTuple):
    """Between the logs and one policy, row by row."""

    ratio: Floats  # π/β of the logged action; 1 for continuous actions, which have none
    unsupported: Floats  # the policy's probability on actions that the logger would not take
    contradicted: bool = False  # whether the logged propensities cannot be the true ones


class DiscreteBehavior:
    def __init__(self, evidence: Evidence, fitter: CrossFitter):
        self.evidence, logs = evidence, evidence.logs
        count = len(logs.summary()["actions"])
        self.taken = logs.actions[:, None] == np.arange(count)
        if evidence.states is not None:
            states = evidence.states[: len(logs)]
            counts = np.zeros((states.max() + 1, count), np.float32)
            np.add.at(counts, (states, logs.actions), 1)
            self.expected = counts[states] / counts.sum(1, keepdims=True)[states]
        else:
            self.expected = np.empty(self.taken.shape, np.float32)
            for rows, clone in _clones(fitter):
                self.expected[rows] = in_batches(probabilities, clone, fitter.timeline, rows)

    def is_rule(self) -> bool:
        logs = self.evidence.logs
        if logs.propensity is not None:
            return bool(np.mean(1 - logs.propensity) < RULE_EXCEPTIONS)
        return _never_departs(self.expected, logs.actions)

    def surprises(self) -> Floats:
        """What the observations leave unexplained of the commonest actions."""
        common = np.argsort(-self.taken.sum(0))[:8]
        return np.asarray(self.taken[:, common] - self.expected[:, common])

    def overlap(self, choices: Floats) -> Overlap:
        evidence, logged = self.evidence, self.evidence.logs.propensity
        choices, chances = choices[: len(evidence)], self.expected
        floor = 1e-9
        if evidence.states is None:
            chances = _calibrated(self.expected, self.taken, choices > 0)
            floor = _least_chance(choices.shape[1])
        if logged is not None:
            floor = min(floor, logged.min() / 2)
        propensity = evidence.of_logged_action(chances).clip(floor) if logged is None else logged
        ratio = evidence.of_logged_action(choices) / propensity
        unsupported = np.sum(choices * (chances < floor), 1)
        # True ratios average 1, less any share of the policy that the logger never matches.
        miss = max(ratio.mean() - 1, 1 - unsupported.mean() - ratio.mean())
        expected_squares = np.sum(choices**2 / np.where(chances < floor, np.inf, chances))
        noise = np.sqrt(max(np.sum(ratio**2), expected_squares)) / len(ratio)
        return Overlap(ratio, unsupported, logged is not None and bool(miss > max(0.1, 5 * noise)))


class ContinuousBehavior:
    def __init__(self, evidence: Evidence, fitter: CrossFitter):
        self.fitter, self.clones = fitter, _clones(fitter)
        self.actions = fitter.scaling.actions(evidence.logs.actions)
        self.expected = np.empty_like(self.actions)
        for rows, clone in self.clones:
            self.expected[rows] = in_batches(_mean, clone.actor, fitter.timeline, rows)
        self.unlikely = np.quantile(self._log_density(self.actions), 0.01) - 1

    def is_rule(self) -> bool:
        return _barely_vary(self.actions, self.expected)

    def surprises(self) -> Floats:
        return np.asarray(self.actions - self.expected)

    def overlap(self, choices: Floats) -> Overlap:
        """An action is unsupported if it is less likely than nearly all that were logged."""
        scaled = self.fitter.scaling.actions(choices[: len(self.actions)])
        margin = 0.02 * np.ptp(self.actions, axis=0) + 1e-6
        outside = (scaled < self.actions.min(0) - margin) | (scaled > self.actions.max(0) + margin)
        unsupported = outside.any(1) | (self._log_density(scaled) < self.unlikely)
        return Overlap(np.ones(len(scaled)), unsupported.astype(float))

    def _log_density(self, actions: Floats) -> Floats:
        density = np.empty(len(actions))
        for rows, clone in self.clones:
            density[rows] = in_batches(_log_prob, clone.actor, self.fitter.timeline, rows, actions)
        return density


class MixedBehavior(ContinuousBehavior):
    """Among many parts, one odd choice hardly moves the density, so each is also checked alone."""

    def __init__(self, evidence: Evidence, fitter: CrossFitter):
        super().__init__(evidence, fitter)
        assert isinstance(evidence.logs.schema.action, MixedActions)
        self.action = evidence.logs.schema.action
        self.amounts = len(self.action.low)

    def _parts(self, *tables: Floats) -> Iterator[tuple[Floats, ...]]:
        parts = (np.split(t[:, self.amounts :], self.action.offsets[1:], 1) for t in tables)
        return zip(*parts, strict=True)

    def is_rule(self) -> bool:
        amounts = slice(self.amounts)
        return _barely_vary(self.actions[:, amounts], self.expected[:, amounts]) and all(
            _never_departs(expected, taken.argmax(1))
            for expected, taken in self._parts(self.expected, self.actions)
        )

    def overlap(self, choices: Floats) -> Overlap:
        ratio, unsupported, _ = super().overlap(choices)
        choices, odd = choices[: len(ratio)], unsupported > 0
        for expected, taken, chosen in self._parts(self.expected, self.actions, choices):
            chances = _calibrated(expected, taken, chosen > 0)
            odd |= chances[chosen > 0] < _least_chance(chosen.shape[1])
        chosen = choices[:, self.amounts :]
        odd |= (chosen @ self._never_together * chosen).any(1)
        return Overlap(ratio, odd.astype(float))

    @cached_property
    def _never_together(self) -> Floats:
        taken = self.actions[:, self.amounts :]
        together = taken.T @ taken
        by_chance = np.outer(together.diagonal(), together.diagonal()) / len(taken)
        return np.asarray((together == 0) & (by_chance >= EXPECTED_TOGETHER), np.float32)


Behavior = DiscreteBehavior | ContinuousBehavior


def _never_departs(expected: Floats, taken: NDArray[np.integer]) -> bool:
    confidence, departs = expected.max(1), expected.argmax(1) != taken
    # A fitted model blurs a rule's edges, so look where the model is surest.
    surest = confidence >= np.median(confidence)
    return bool(departs[surest].mean() < RULE_EXCEPTIONS and departs.mean() < 0.25)


def _barely_vary(actions: Floats, expected: Floats) -> bool:
    varies = np.ptp(actions, axis=0) > 0
    noise, spread = (np.abs(x[:, varies]).sum() for x in (actions - expected, actions))
    return bool(noise <= RULE_SPREAD * spread)


def _least_chance(options: int) -> float:
    return min(0.01, 0.1 / options)


def _calibrated(expected: Floats, taken: NDArray[Any], pairs: NDArray[np.bool_]) -> Floats:
    """Isotonic regression (van der Laan et al., 2024): the network only ranks the pairs, and
    their chances are real frequencies. Where the logger never took an action, that is 0."""
    from scipy.optimize import isotonic_regression

    _, level, sizes = np.unique(expected[pairs], return_inverse=True, return_counts=True)
    frequency = np.bincount(level, taken[pairs]) / sizes
    chances = np.zeros_like(expected)
    chances[pairs] = isotonic_regression(frequency, weights=sizes).x[level]
    return chances


def _clones(fitter: CrossFitter) -> list[tuple[NDArray[np.intp], Networks]]:
    folds = fitter.fit(Cloning(), fitter.replays(1), fitter.steps(backups=False))
    return [(np.flatnonzero(rows), networks) for rows, networks in folds]


@jax.jit
def _mean(actor: ContinuousActor, inputs: Inputs) -> Array:
    return actor(inputs).mean()


@jax.jit
def _log_prob(actor: Actor, inputs: Inputs, actions: Array) -> Array:
    return actor(inputs).log_prob(actions)
