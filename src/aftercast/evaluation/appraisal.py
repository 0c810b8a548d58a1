"""One policy's value by every estimator, which of them to headline, and how far to trust it."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from aftercast.evaluation import estimators
from aftercast.evaluation.behavior import (
    Behavior,
    ContinuousBehavior,
    DiscreteBehavior,
    MixedBehavior,
    Overlap,
)
from aftercast.evaluation.choices import certain
from aftercast.evaluation.crossfit import CrossFitter
from aftercast.evaluation.evidence import NEGLIGIBLE_FUTURE, Evidence, Floats, effective_size
from aftercast.evaluation.exact_model import exact_model
from aftercast.evaluation.holdout import MOST_REACH, reach
from aftercast.evaluation.intervals import Estimate
from aftercast.evaluation.model import Model, Values
from aftercast.evaluation.neural_model import neural_model
from aftercast.logs import option
from aftercast.training.returns import LEAST_WEIGHT, horizon

MOST_UNSUPPORTED = 0.1
FEWEST_EFFECTIVE = 20
# Ratios are trusted at a depth where this many episodes, in effect, still follow the policy.
AMPLE_EFFECTIVE = 100
# Shares of a network's correction, and of a continuous gain, that may remain as bias.
LEFT_OF_CORRECTION = 0.25
LEFT_OF_GAIN = 0.1
MOST_NOISE = 10  # in deviations of the logged returns


@dataclass
class Appraisal:
    estimates: dict[str, Estimate]
    headline: str
    residuals: Floats
    advantages: Floats  # of each logged action over the policy's, with its noise
    unsupported: Floats
    unsupported_share: float = 0.0
    effective: float = 0.0
    allowance: float = 0.0
    """For bias, in reward units. Infinite where the logs support no bound."""
    reasons: list[str] = field(default_factory=list)
    unbounded: set[str] = field(default_factory=set)
    """Estimators whose weights have died out, so that their spread says nothing of their error."""

    @property
    def estimate(self) -> Estimate:
        return self.estimates[self.headline]

    def widen(self, amount: float, reason: str) -> None:
        """Allow for a bias, and say so if it matters beside the noise."""
        self.allowance += amount
        if amount > max(self.estimate.margins()) / 4 or amount == np.inf:
            self.reasons.append(reason)


class Appraiser:
    """Holds what all policies judged on the same logs share."""

    def __init__(self, evidence: Evidence):
        self.evidence, self.fitter = evidence, CrossFitter(evidence)

    @cached_property
    def behavior(self) -> Behavior:
        if self.evidence.discrete:
            return DiscreteBehavior(self.evidence, self.fitter)
        mixed = self.evidence.logs.schema.action.kind == "mixed"
        return (MixedBehavior if mixed else ContinuousBehavior)(self.evidence, self.fitter)

    @cached_property
    def logged(self) -> Estimate:
        """The logged returns. Those cut short get a fitted tail, as the policy's do."""
        evidence = self.evidence
        if not evidence.complete:
            model = self._logger_model
            return estimators.doubly_robust(evidence, model.balanced, model.weights, evidence.start)
        tails = Values(*np.zeros((3, len(evidence))))
        if (evidence.cut | evidence.unstarted).any():
            tails = self._logger_model.balanced
        return estimators.importance_sampling(evidence, tails, evidence.decay)

    @cached_property
    def _logger_model(self) -> Model:
        """The logger's values: if all actions count as one, its policy is the only one."""
        logs, count = self.evidence.logs, len(self.evidence)
        action = 0 if self.evidence.discrete else logs.actions.mean(0)
        actions = np.full_like(logs.actions, action)
        choices = certain(logs, actions[:1].repeat(len(logs.observations.numbers), 0))
        return self._model(actions, choices, Overlap(np.ones(count), np.zeros(count)), None)

    def _model(
        self, actions: NDArray[Any], choices: Floats, overlap: Overlap, propensity: Floats | None
    ) -> Model:
        if self.evidence.states is None:
            return neural_model(self.fitter, actions, choices, overlap)
        return exact_model(self.evidence, actions, choices, propensity)

    def appraise(self, choices: Floats) -> Appraisal:
        """`choices` has a row an observation: each action's probability, or the action itself."""
        evidence, logs = self.evidence, self.evidence.logs
        overlap = self.behavior.overlap(choices)
        model = self._model(logs.actions, choices, overlap, logs.propensity)
        values = model.balanced
        balanced = estimators.doubly_robust(evidence, values, model.weights, evidence.start)
        # Counting leaves nothing to correct, so there the two are one, interval included.
        counted = evidence.states is not None
        fqe = balanced if counted else estimators.fitted_q(evidence, model.fitted)
        residuals = values.residuals(evidence)
        appraisal = Appraisal(
            {"fqe": fqe, "balanced": balanced},
            "balanced",
            residuals,
            residuals + values.action - values.state,
            overlap.unsupported,
            effective=_effective_stretches(evidence, model.weights),
        )
        if evidence.discrete:
            self._add_ratio_estimates(appraisal, model, overlap.ratio)
        if overlap.contradicted:
            appraisal.widen(
                np.inf,
                "The logged propensities do not match how often the actions were taken. Each must "
                "be the probability of its own row's action. Correct them, or leave them out.",
            )
        self._allow_for_gaps(appraisal, model)
        if appraisal.headline == "balanced":
            self._allow_for_the_model(appraisal, model)
        return appraisal

    def _add_ratio_estimates(self, appraisal: Appraisal, model: Model, ratio: Floats) -> None:
        evidence, values = self.evidence, model.balanced
        ratios = estimators.cumulative_ratios(evidence, ratio)
        weights, first = evidence.decay * ratios, evidence.first.astype(float)
        appraisal.estimates |= {
            "is": estimators.importance_sampling(evidence, values, weights),
            "wis": estimators.self_normalized(evidence, values, ratios),
            # Uncorrected, since the correction was fitted to these rows and hides some noise.
            "dr": estimators.doubly_robust(evidence, model.fitted, weights, first),
        }
        total, squares, mass = (
            np.bincount(evidence.depth, x) for x in (ratios, ratios**2, evidence.decay)
        )

        def last_with(effective: int) -> bool:
            scarce = total**2 <= effective * squares
            return len(mass) == 1 or bool(mass[scarce].sum() <= NEGLIGIBLE_FUTURE * mass.sum())

        if not last_with(FEWEST_EFFECTIVE):
            appraisal.unbounded |= {"is", "wis", "dr"}
        # Ratios need no assumption that the observation tells all, so they lead while they last.
        if last_with(AMPLE_EFFECTIVE) and evidence.complete:
            appraisal.headline = "dr"
            appraisal.effective = effective_size(ratios[evidence.last])

    def _allow_for_gaps(self, appraisal: Appraisal, model: Model) -> None:
        evidence, visits = self.evidence, model.visits.sum()

        def per_visit(amounts: Floats) -> float:
            # The weights are estimates too, so a gap counts wherever either policy would meet it.
            expected = model.visits @ amounts / visits if visits else 0.0
            return float(max(expected, np.average(amounts, weights=evidence.usable)))

        appraisal.unsupported_share = share = per_visit(appraisal.unsupported)
        doubt = per_visit(model.doubt) * visits / evidence.start.sum()
        lack = "Some of the policy's actions were seldom logged in like situations."
        if share >= 0.005:
            lack = (
                f"In {share:.0%} of the policy's decisions, the logs have no example of its action "
                "in a like situation."
            )
        appraisal.widen(
            np.inf if share > MOST_UNSUPPORTED else doubt,
            f"{lack} Log more decisions that take those actions.",
        )
        lopsided = np.abs(model.weights[evidence.weight == LEAST_WEIGHT]).sum()
        appraisal.widen(
            lopsided / evidence.start.sum() * evidence.spread,
            "At the last recorded step, only the episodes that ended show what came next. Log the "
            f"observation after each timeout, and add {option('next_observe')}.",
        )
        if appraisal.effective < FEWEST_EFFECTIVE:
            appraisal.widen(
                np.inf,
                f"The logs act like the policy so seldom that they are worth about "
                f"{appraisal.effective:.0f} episodes of evidence, and {FEWEST_EFFECTIVE} are the "
                "least that will do. Log more episodes, or more varied actions.",
            )

    def _allow_for_the_model(self, appraisal: Appraisal, model: Model) -> None:
        evidence, estimates = self.evidence, appraisal.estimates
        headline = appraisal.estimate
        if not model.solved:
            appraisal.widen(
                np.inf,
                "The fitted values do not converge: by these logs, the policy's episodes may never "
                "end. Use a lower discount, or log more episodes.",
            )
        appraisal.widen(
            LEFT_OF_CORRECTION * abs(headline.value - estimates["fqe"].value),
            "The fitted Q had not converged, so the interval is wider. More episodes would help.",
        )
        if not evidence.discrete:
            self._allow_for_drifting_off(appraisal)
        if not evidence.carry.any():
            return
        reproduced = estimators.fitted_q(evidence, self._logger_model.fitted)
        appraisal.widen(
            (reproduced - self.logged).excess(),
            "A fitted Q fails to reproduce the logged returns, so the interval is wider. Observe "
            "more of what drives the rewards, or log more episodes.",
        )
        if "dr" in estimates and not evidence.logs.one_run:
            disagreement = estimates["dr"] - headline
            # Where the ratios have died out, they only echo the uncorrected fit.
            informed = estimates["dr"].weights.sum() > 0.8 * headline.weights.sum()
            appraisal.widen(
                abs(disagreement.value) if informed and disagreement.excess() else 0.0,
                "The estimators disagree beyond their noise, so the interval covers both. The "
                "observed columns may miss something that carries over between steps.",
            )

    def _allow_for_drifting_off(self, appraisal: Appraisal) -> None:
        """A continuous action that is supported at every logged state can still, step by step,
        lead to states that were never logged. The fitted Q then errs, and no residual shows it."""
        logs, discount = self.evidence.logs, self.evidence.discount
        steps, action, extent = horizon(logs, discount), logs.schema.action, reach(logs, discount)
        share = max(LEFT_OF_GAIN, extent / MOST_REACH / 2)
        gain = abs(appraisal.estimate.value - self.logged.value)
        if extent <= MOST_REACH:
            appraisal.allowance += share * gain
            return
        appraisal.widen(
            np.inf,
            f"Small changes to a {action.kind} action can add up to situations that the logs never "
            f"reached, and over about {steps:.0f} steps the logs cannot rule that out. Confirm the "
            "estimate in a small trial, or use a lower discount if only the near future matters.",
        )
        # Only a value is shown now, and nothing beside it would say that it is all noise.
        if min(appraisal.estimate.margins()) > MOST_NOISE * self.evidence.spread:
            appraisal.headline = "fqe"


def _effective_stretches(evidence: Evidence, weights: Floats) -> float:
    """Negative weights are extrapolation, and count against the total."""
    totals = np.bincount(evidence.stretch, np.abs(weights)).astype(float)
    return min(effective_size(weights), effective_size(totals))
