"""report.html: one self-contained page on an evaluation."""

from html import escape

from aftercast.evaluation.result import Evaluation
from aftercast.learners.settings import Learner
from aftercast.logs import Logs


def render(
    evaluation: Evaluation, logs: Logs, learner: Learner, curves: dict[str, list[float]]
) -> str:
    return f'<!doctype html><meta charset="utf-8"><pre>{escape(str(evaluation))}</pre>'
