"""Where the marks of each chart go, in percent of its box."""

from collections.abc import Sequence
from dataclasses import astuple
from typing import NamedTuple

import numpy as np

from aftercast.evaluation.result import Interval
from aftercast.report.wording import known, number

_MARGIN = 6
_MOST_POINTS = 200


class Axis(NamedTuple):
    low: float
    high: float

    @classmethod
    def around(cls, intervals: Sequence[Interval], reference: float | None) -> "Axis":
        marks = [reference, *(x for interval in intervals for x in astuple(interval))]
        values = [x for x in marks if known(x)] or [0.0]
        return cls(min(values), max(values))

    def at(self, value: float | None, otherwise: float | None = None) -> float | None:
        if not known(value):
            return otherwise
        share = (value - self.low) / (self.high - self.low) if self.high > self.low else 0.5
        return round(_MARGIN + (100 - 2 * _MARGIN) * share, 2)


class Curve(NamedTuple):
    points: str
    first: str
    last: str
    diverged: bool


def curve(steps: Sequence[float], values: Sequence[float]) -> Curve:
    finite = [(step, value) for step, value in zip(steps, values, strict=False) if known(value)]
    if not finite:
        return Curve("", number(None), number(None), bool(values))
    across, up = (Axis(min(part), max(part)) for part in zip(*finite, strict=True))
    # Two at least, since a line of one point draws nothing.
    drawn = np.linspace(0, len(finite) - 1, np.clip(len(finite), 2, _MOST_POINTS)).astype(int)
    points = " ".join(f"{across.at(finite[i][0])},{up.at(finite[i][1])}" for i in drawn)
    return Curve(
        points,
        number(finite[0][1]),
        number(finite[-1][1]),
        len(finite) < sum(v is not None for v in values),
    )
