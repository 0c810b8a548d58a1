"""What the logging policy was likely to do, and so where the logs can speak for another."""

from typing import NamedTuple

import jax
import numpy as np
from jax import Array
from numpy.typing import NDArray

from aftercast.evaluation.crossfit import CrossFitter
from aftercast.evaluation.evidence import Evidence, Floats
from aftercast.learners.bc import Cloning
from aftercast.models.actors import Actor, ContinuousActor
from aftercast.models.inference import in_batches, probabilities
from aftercast.models.inputs import Inputs
from aftercast.models.networks import Networks

# A logger is a rule if it departs from its usual action less often than this.
RULE_EXCEPTIONS = 0.005
# For continuous actions: if its departures are this small beside the actions' whole spread.
RULE_SPREAD = 0.15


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
        # A fitted model blurs a rule's edges, so look where the model is surest.
        confidence = self.expected.max(1)
        departs = self.expected.argmax(1) != logs.actions
        surest = confidence >= np.median(confidence)
        return bool(departs[surest].mean() < RULE_EXCEPTIONS and departs.mean() < 0.25)

    def surprises(self) -> Floats:
        """What the observations leave unexplained of the commonest actions."""
        common = np.argsort(-self.taken.sum(0))[:8]
        return np.asarray(self.taken[:, common] - self.expected[:, common])

    def overlap(self, choices: Floats) -> Overlap:
        evidence, logged = self.evidence, self.evidence.logs.propensity
        choices, chances = choices[: len(evidence)], self.expected
        floor = 1e-9
        if evidence.states is None:
            chances, floor = self._calibrated(choices > 0), min(0.01, 0.1 / choices.shape[1])
        if logged is not None:
            floor = min(floor, logged.min() / 2)
        propensity = evidence.of_logged_action(chances).clip(floor) if logged is None else logged
        ratio = evidence.of_logged_action(choices) / propensity
        unsupported = np.sum(choices * (chances < floor), 1)
        # True ratios average 1, less any share of the policy that the logger never matches.
        miss = max(ratio.mean() - 1, 1 - unsupported.mean() - ratio.mean())
        expected_squares = np.sum(choices**2 / np.where(chances < floor, np.inf, chances))
        noise = np.sqrt(max(np.sum(ratio**2), expected_squares)) / len(ratio)
        return Overlap(ratio, unsupported, logged is not None and miss > max(0.1, 5 * noise))

    def _calibrated(self, pairs: NDArray[np.bool_]) -> Floats:
        """Isotonic regression (van der Laan et al., 2024): the network only ranks the pairs, and
        their chances are real frequencies. Where the logger never took an action, that is 0."""
        from scipy.optimize import isotonic_regression

        _, level, sizes = np.unique(self.expected[pairs], return_inverse=True, return_counts=True)
        frequency = np.bincount(level, self.taken[pairs]) / sizes
        chances = np.zeros_like(self.expected)
        chances[pairs] = isotonic_regression(frequency, weights=sizes).x[level]
        return np.asarray(chances)


class ContinuousBehavior:
    def __init__(self, evidence: Evidence, fitter: CrossFitter):
        self.fitter, self.clones = fitter, _clones(fitter)
        self.actions = fitter.scaling.actions(evidence.logs.actions)
        self.expected = np.empty_like(self.actions)
        for rows, clone in self.clones:
            self.expected[rows] = in_batches(_mean, clone.actor, fitter.timeline, rows)
        self.unlikely = np.quantile(self._log_density(self.actions), 0.01) - 1

    def is_rule(self) -> bool:
        varies = np.ptp(self.actions, axis=0) > 0
        noise, spread = (np.abs(x[:, varies]).sum() for x in (self.surprises(), self.actions))
        return bool(noise <= RULE_SPREAD * spread)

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


Behavior = DiscreteBehavior | ContinuousBehavior


def _clones(fitter: CrossFitter) -> list[tuple[NDArray[np.intp], Networks]]:
    folds = fitter.fit(Cloning(), fitter.replays(1), fitter.steps(backups=False))
    return [(np.flatnonzero(rows), networks) for rows, networks in folds]


@jax.jit
def _mean(actor: ContinuousActor, inputs: Inputs) -> Array:
    return actor(inputs).mean()


@jax.jit
def _log_prob(actor: Actor, inputs: Inputs, actions: Array) -> Array:
    return actor(inputs).log_prob(actions)
