"""From an interval to a verdict, and the verdict in words."""

import math

from aftercast.evaluation.result import CONFIDENCE, Basis, Interval, Verdict
from aftercast.logs import Logs, printable


def verdict_of(gain: Interval, rounding: float) -> Verdict:
    """A gain within `rounding` of zero is an artefact of arithmetic."""
    if gain.low is not None and gain.low > rounding:
        return "better"
    if gain.high is not None and gain.high < -rounding:
        return "worse"
    return "cannot tell"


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


def more_data(room: float, noise: float, episodes: int) -> str:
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
