"""What an evaluation found. Values are in the logs' units and sign, so a cost is a cost."""

from dataclasses import asdict, dataclass, field, replace
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from aftercast.logs import Logs

CONFIDENCE = 0.95
Verdict = Literal["better", "worse", "cannot tell"]
Basis = Literal["logged propensities", "assumes no hidden causes"]


@dataclass(frozen=True)
class Interval:
    """None stands for what the logs cannot support."""

    value: float | None = None
    low: float | None = None
    high: float | None = None

    def signed(self, sign: float) -> "Interval":
        value, low, high = (x if x is None else sign * x + 0.0 for x in asdict(self).values())
        return Interval(value, low, high) if sign > 0 else Interval(value, high, low)


@dataclass(frozen=True)
class Constant:
    """The best of the rules tried that always take one action."""

    action: Any  # a label, a number, or a list for several parts
    gain: Interval


@dataclass(frozen=True)
class Period:
    first: str  # ISO dates or times
    last: str
    episodes: int
    gain: Interval


@dataclass(frozen=True)
class HiddenCause:
    """How much a cause that the logs lack could matter."""

    strength_to_erase: float | None
    """By what factor it would have to change the odds of the logged actions to erase the gain."""
    strength_to_doubt: float | None
    """The same, for the interval to reach zero."""
    suspects: list[str]
    """Unused columns that predict the action beyond what is observed."""


class Decisions(NamedTuple):
    """The evidence row by row, for the report. It is not stored."""

    logs: Logs
    actions: NDArray[Any]  # the policy's likeliest, coded as `logs.actions` is
    unsupported: NDArray[np.float64]  # from 0 to 1: how far the logs lack the policy's action


@dataclass(frozen=True, kw_only=True)
class Evaluation:
    verdict: Verdict
    sentence: str
    """The verdict in words, with what it assumes."""
    confidence: float = CONFIDENCE
    discount: float
    basis: Basis
    objective: Literal["reward", "cost", "none"]
    policy: Interval
    logged: Interval
    baseline: Interval | None = None
    gain: Interval
    """The improvement over the baseline or else the logs. Above zero is better, for costs too."""
    headline: str | None = None
    """The estimator behind `policy` and `gain`."""
    estimators: dict[str, Interval] = field(default_factory=dict)
    """The policy's value by each. Their intervals cover sampling noise only."""
    reasons: list[str]
    episodes: int
    """Those that served as evidence."""
    excluded: int = 0
    """Episodes left out because the policy trained on them."""
    effective_sample_size: float | None = None
    unsupported: float | None = None
    """The share of the policy's decisions that the logs give no evidence on."""
    goal_ranking: float | None = None
    """How often a goal-reaching critic ranks a goal that was reached above a random one."""
    best_constant: Constant | None = None
    periods: list[Period] = field(default_factory=list)
    hidden_cause: HiddenCause | None = None
    decisions: Decisions | None = field(default=None, repr=False, compare=False)

    def to_dict(self) -> dict[str, Any]:
        """The content of evaluation.json."""
        content = asdict(replace(self, decisions=None))
        del content["decisions"]
        return {"format": 1} | content

    def __str__(self) -> str:
        return "\n".join([self.sentence, *(f"  - {reason}" for reason in self.reasons)])
