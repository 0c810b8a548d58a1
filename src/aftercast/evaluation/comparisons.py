"""The gain set beside simpler rules, and broken down by date."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from aftercast.evaluation.appraisal import Appraisal, Appraiser
from aftercast.evaluation.choices import certain
from aftercast.evaluation.evidence import Evidence, Floats
from aftercast.evaluation.holdout import FEWEST_UNITS
from aftercast.evaluation.intervals import Estimate
from aftercast.evaluation.result import Constant, Period

CONSTANTS_TRIED = 3
MOST_PERIODS = 4


def best_constant(
    appraiser: Appraiser, appraisal: Appraisal, reference: Estimate, allowance: float
) -> Constant | None:
    """Each try may train networks, so only the most promising few are tried."""
    logs, found = appraiser.evidence.logs, []
    for action in _promising(appraiser.evidence, appraisal):
        actions = np.repeat(action[None], len(logs.observations.numbers), 0)
        choices = certain(logs, actions)
        if appraiser.behavior.overlap(choices).unsupported.mean() > 0.5:
            continue
        constant = appraiser.appraise(choices)
        gain = (constant.estimate - reference).interval(constant.allowance + allowance)
        if gain.value is not None:
            found.append(Constant(logs.schema.action.decode(action[None]).tolist()[0], gain))
    return max(found, key=lambda c: (c.gain.low is not None, c.gain.value), default=None)


def _promising(evidence: Evidence, appraisal: Appraisal) -> NDArray[Any]:
    actions, allowed = evidence.logs.actions, evidence.logs.observations.allowed
    action, usable = evidence.logs.schema.action, evidence.usable
    advantages = appraisal.advantages[usable]
    if action.kind == "mixed":
        options, best = action.options(actions), []
        for start, own in zip(action.offsets, options.T, strict=True):
            best.append(_ranked(own[usable], advantages, allowed, start)[:1])
        if not all(map(len, best)):
            return actions[:0]
        # The amounts that went with the most similar choices.
        agreement = (options == np.hstack(best)).sum(1)
        amounts = actions[agreement >= np.quantile(agreement, 0.99), : len(action.low)]
        return action.vector([np.median(part) for part in amounts.T], best)
    if not evidence.discrete:
        levels = [0.2, 0.5, 0.8] if actions.shape[1] == 1 else [0.5]
        return np.quantile(actions, levels, axis=0).astype(np.float32)
    return _ranked(actions[usable], advantages, allowed)[:CONSTANTS_TRIED]


def _ranked(
    actions: NDArray[Any], advantages: Floats, allowed: NDArray[np.bool_] | None, start: int = 0
) -> NDArray[np.intp]:
    """The options that are always allowed, best first. Theirs begin at `start` in the mask."""
    counts = np.bincount(actions).clip(1)
    # Less one standard error, so that a rare action does not lead by luck.
    score = np.bincount(actions, advantages) / counts - advantages.std() / np.sqrt(counts)
    ranked = np.argsort(-score)
    ranked = ranked[np.isin(ranked, actions)]
    return ranked if allowed is None else ranked[allowed[:, start + ranked].all(0)]


def periods(evidence: Evidence, gain: Estimate, allowance: float) -> list[Period]:
    """Equal shares of the episodes, by the date on which each began."""
    logs = evidence.logs
    count = min(MOST_PERIODS, (int(evidence.unit.max()) + 1) // FEWEST_UNITS)
    if not logs.calendar or logs.time is None or count < 2:
        return []
    began = logs.time[evidence.first]
    edges = np.quantile(began, np.arange(1, count) / count, method="higher")
    period = np.searchsorted(edges, began, "right")
    resolution = "D" if np.ptp(began) > 2 * count * 86_400 or not np.any(began % 86_400) else "s"
    found = []
    for index in np.unique(period):
        times = began[period == index]
        first, last = (
            str(np.datetime64(int(t), "s").astype(f"datetime64[{resolution}]"))
            for t in (times.min(), times.max())
        )
        interval = gain.over(period[evidence.stretch] == index).interval(allowance)
        found.append(Period(first, last, len(times), interval))
    return found
