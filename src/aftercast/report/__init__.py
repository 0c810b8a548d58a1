"""report.html: one self-contained page on an evaluation, for a reader who is new to RL."""

import math
from pathlib import PurePath
from typing import Any

import jinja2

from aftercast.evaluation.result import Evaluation
from aftercast.learners.settings import Learner
from aftercast.logs import Logs, printable
from aftercast.report import charts, differences, wording
from aftercast.selection.result import Selection


def _visible(value: object) -> object:
    """Escaping leaves characters that hide or reorder text, which labels may hold."""
    return value if hasattr(value, "__html__") else printable(value)


_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader(__name__),
    autoescape=True,
    finalize=_visible,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_TEMPLATES.globals |= {"Axis": charts.Axis, "curve": charts.curve}
_TEMPLATES.tests["known"] = wording.known
_TEMPLATES.filters |= {
    "number": wording.number,
    "estimate": wording.estimate,
    "percent": wording.percent,
    "label": wording.label,
    "series": wording.series,
    "whole": "{:,.0f}".format,
}


def render(
    evaluation: Evaluation,
    logs: Logs,
    learner: Learner,
    curves: dict[str, list[float]],
    selection: Selection | None = None,
    summary: dict[str, Any] | None = None,
) -> str:
    """The page. `logs` are the whole logs, or a sample of those that `summary` describes."""
    learner = learner if selection is None else selection.chosen.learner
    page = "rewardless.html" if evaluation.objective == "none" else "page.html"
    decisions, discount = evaluation.decisions, evaluation.discount
    compare = differences.choices if logs.schema.action.kind == "discrete" else differences.amounts
    return _TEMPLATES.get_template(page).render(
        found=evaluation,
        logs=logs,
        # A report gets passed around, and the folders are nobody else's business.
        source=PurePath(logs.source).name,
        summary=summary or logs.summary(),
        concerns=logs.concerns(),
        half_life=math.log(0.5, discount) if 0 < discount < 1 else None,
        differences=decisions and compare(decisions),
        gaps=differences.gaps(decisions) if decisions else [],
        learner=type(learner).__name__,
        settings={k: v for k, v in learner.to_dict().items() if k != "name"},
        curves=curves,
        selection=selection,
    )
