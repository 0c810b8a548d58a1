"""From an interval to a verdict, and the verdict in words."""

import math

import numpy as np

from aftercast.evaluation.appraisal import Appraiser
from aftercast.evaluation.evidence import Evidence
from aftercast.evaluation.holdout import FEWEST_UNITS
from aftercast.evaluation.intervals import Estimate
from aftercast.evaluation.result import CONFIDENCE, Basis, Interval, Period, Verdict
from aftercast.logs import Logs, option, printable


def find_obstacles(appraiser: Appraiser) -> list[str]:
    """Why these logs can judge no policy at all."""
    evidence, logs = appraiser.evidence, appraiser.evidence.logs
    if (count := evidence.independent) < FEWEST_UNITS:
        kind = "blocks of time" if logs.one_run else "groups" if logs.roles.group else "episodes"
        kind += ", in effect," if count < evidence.unit.max() else ""
        return [f"Only {count} independent {kind} could judge the policy. {more_units(logs)}"]
    totals = np.bincount(evidence.stretch, evidence.decay * evidence.reward)
    endless_and_flat = not logs.terminal.any() and not np.ptp(evidence.reward)
    if endless_and_flat or np.ptp(totals) <= _rounding(evidence):
        return ["The returns never vary, so no action can be seen to matter. Check the reward."]
    if appraiser.behavior.is_rule():
        return [
            "The logged actions follow a fixed rule, so the logs do not show what another action "
            "would have done. Take a small share of actions at random, and log their chances."
        ]
    return []


def conclude(
    evidence: Evidence, difference: Estimate, allowance: float, periods: list[Period]
) -> tuple[Verdict, list[str]]:
    """The verdict and, if the gain has bounds, why."""
    gain, rounding = difference.interval(allowance), _rounding(evidence)
    verdict = _side(gain, rounding)
    if gain.low is None:
        return verdict, []
    if verdict == "cannot tell":
        room, noise = abs(difference.value) - allowance, float(np.mean(difference.margins()))
        return verdict, [_more_data(room, noise, int(evidence.first.sum()))]
    if periods and {verdict, _side(periods[-1].gain, rounding)} == {"better", "worse"}:
        return "cannot tell", [
            f"Since {periods[-1].first} the gain has had the opposite sign, so the world may have "
            "changed. Fit again on recent logs."
        ]
    side = "above" if verdict == "better" else "below"
    return verdict, [f"The whole interval lies {side} zero, on logs kept from training."]


def more_units(logs: Logs) -> str:
    advice = f"A verdict needs at least {FEWEST_UNITS} that did not train it. Log more."
    if not logs.one_run and len(logs) > 1000 * (len(logs.starts) - 1):
        advice += f" If they are one long run, use {option('time')} without an episode."
    return advice


def _side(gain: Interval, rounding: float) -> Verdict:
    if gain.low is not None and gain.low > rounding:
        return "better"
    if gain.high is not None and gain.high < -rounding:
        return "worse"
    return "cannot tell"


def _rounding(evidence: Evidence) -> float:
    """A difference this small is an artefact of arithmetic."""
    return float(1e-6 * np.ptp(evidence.reward) + 1e-9 * np.abs(evidence.reward).max())


def sentence(verdict: Verdict, gain: Interval, basis: Basis, logs: Logs, rival: str) -> str:
    text = f"The policy is {verdict} than {rival}"
    if verdict == "cannot tell":
        text = f"These logs cannot tell whether the policy is better than {rival}"
    if gain.value is not None and gain.low is not None and gain.high is not None:
        width = gain.high - gain.low
        # As many digits as the interval's width makes meaningful.
        digits = min(max(0, 1 - math.floor(math.log10(width))), 12) if width > 1e-12 else 3
        value, low, high = (f"{x:+,.{digits}f}" for x in (gain.value, gain.low, gain.high))
        name = printable(logs.roles.reward or logs.roles.cost)
        each = "decision" if logs.terminal.all() else "start" if logs.one_run else "episode"
        text += (
            f": its {'saving' if logs.sign < 0 else 'gain'} in {name} is {value} per {each} "
            f"({CONFIDENCE:.0%} interval {low} to {high})"
        )
    if basis == "assumes no hidden causes":
        text += "; this assumes no hidden causes behind the logged actions"
    return text + "."


def _more_data(room: float, noise: float, episodes: int) -> str:
    """What would settle an interval that spans zero. `room` is the gain's size beyond any bias."""
    if room <= noise / 10:
        return (
            "The interval includes zero, and the estimate is too near zero for more of the same "
            "logs to be likely to settle it. Observing more, or logging more varied actions, may "
            "leave more to gain."
        )
    # Twice the episodes that would just clear zero, for about four chances in five.
    needed = float(f"{2 * episodes * (noise / room) ** 2:.1g}")
    return (
        f"The interval includes zero. If the estimate is right, judging on about {needed:,.0f} "
        f"episodes instead of {episodes:,} would settle it."
    )
