"""What `Auto` tried, and why it chose as it did."""

from dataclasses import asdict, dataclass
from typing import Any

from aftercast.evaluation.result import Interval
from aftercast.learners.settings import Learner


@dataclass(frozen=True)
class Candidate:
    name: str
    learner: Learner
    changed: float | None = None
    """The share of decisions in which it departs from the logs' usual action."""
    gain: Interval = Interval()  # noqa: RUF009
    """Over the logged decisions, on the episodes that chose. The winner's is flattering."""
    within_limit: bool = True


@dataclass(frozen=True)
class Selection:
    candidates: tuple[Candidate, ...]
    chosen: Candidate
    reason: str
    episodes: int = 0
    """Those that chose. They did not train the candidates, and take no part in the verdict."""

    def to_dict(self) -> dict[str, Any]:
        def stored(candidate: Candidate) -> dict[str, Any]:
            learner, gain = candidate.learner.to_dict(), asdict(candidate.gain)
            return vars(candidate) | {"learner": learner, "gain": gain}

        candidates = [stored(candidate) for candidate in self.candidates]
        return vars(self) | {"candidates": candidates, "chosen": self.chosen.name}

    def __str__(self) -> str:
        return f"Chose {self.chosen.name}. {self.reason}"
