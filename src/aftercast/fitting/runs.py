"""What a fit gives, and the files that hold it."""

import json
from dataclasses import dataclass, fields, is_dataclass, replace
from importlib.metadata import version
from pathlib import Path
from types import UnionType
from typing import TYPE_CHECKING, Any, get_args, get_origin, get_type_hints

from aftercast.errors import InputError
from aftercast.evaluation.result import Evaluation
from aftercast.fitting.folders import TRAINING
from aftercast.fitting.jobs import Job
from aftercast.learners.settings import LEARNERS, Auto, Learner
from aftercast.models.architecture import EncoderFactory
from aftercast.selection.result import Candidate, Selection

if TYPE_CHECKING:
    from aftercast.policy.acting import Policy

EVALUATION = "evaluation.json"


@dataclass(frozen=True, eq=False)
class Run:
    policy: "Policy"
    evaluation: Evaluation | None
    learner: Learner
    steps: int
    seed: int
    curves: dict[str, list[float]]
    """Each training metric's mean over the updates before each "step"."""
    selection: Selection | None = None
    """What `Auto` tried and chose."""


def run_files(run: Run, job: Job) -> dict[str, bytes]:
    from aftercast.policy.storage import policy_files

    training = {
        "version": version("aftercast"),
        "learner": run.learner.to_dict(),
        "steps": run.steps,
        "seed": run.seed,
        "logs": (summary := (job.store or job.logs).summary()),
        "curves": run.curves,
        "selection": run.selection and run.selection.to_dict(),
        "fit": job.identity,
    }
    documents = {TRAINING: json.dumps(training)}
    if run.evaluation is not None:
        from aftercast.report import render

        documents[EVALUATION] = json.dumps(run.evaluation.to_dict(), indent=1)
        documents["report.html"] = render(
            run.evaluation, job.logs, run.learner, run.curves, run.selection, summary
        )
    return policy_files(run.policy) | {name: text.encode() for name, text in documents.items()}


def load_run(folder: Path, learner: Learner) -> Run:
    """The run that `learner` finished there. Its evaluation lacks the rows behind the report."""
    from aftercast.policy.storage import load_policy

    try:
        training, evaluation, selection = json.loads((folder / TRAINING).read_bytes()), None, None
        if training["fit"]["evaluate"]:
            evaluation = _restored(Evaluation, json.loads((folder / EVALUATION).read_bytes()))
        if isinstance(learner, Auto):
            selection = _selection(training["selection"], learner)
        facts = training["steps"], training["seed"], training["curves"]
    except (OSError, ValueError, KeyError, TypeError, AttributeError) as error:
        raise InputError(f"{folder} is damaged ({error!r}). Restore it, or fit again.") from None
    return Run(
        load_policy(folder, encoder=_encoder(learner, selection)),
        evaluation,
        learner,
        *facts,
        selection,
    )


def _encoder(learner: Learner, selection: Selection | None) -> EncoderFactory | None:
    return (selection.chosen.learner if selection else learner).encoder


def _selection(stored: dict[str, Any], settings: Auto) -> Selection:
    def candidate(index: int, entry: dict[str, Any]) -> Candidate:
        if index < len(settings.candidates):
            learner = settings.candidates[index]
        else:
            options = entry["learner"] | {"encoder": settings.encoder}
            learner = LEARNERS[options.pop("name")](**options)
        restored: Candidate = _restored(Candidate, entry | {"learner": None})
        return replace(restored, learner=learner)

    candidates = tuple(candidate(*each) for each in enumerate(stored["candidates"]))
    chosen = {each.name: each for each in candidates}[stored["chosen"]]
    return Selection(candidates, chosen, stored["reason"], stored["episodes"])


def _restored(kind: Any, value: Any) -> Any:
    """The inverse of `dataclasses.asdict`, guided by the annotations."""
    origin, parts = get_origin(kind), get_args(kind)
    if value is None:
        return None
    if origin is UnionType:
        return _restored(parts[0], value)
    if origin in (list, tuple):
        return origin(_restored(parts[0], item) for item in value)
    if origin is dict:
        return {name: _restored(parts[1], item) for name, item in value.items()}
    if isinstance(kind, type) and is_dataclass(kind):
        kinds, names = get_type_hints(kind), {field.name for field in fields(kind)} & {*value}
        return kind(**{name: _restored(kinds[name], value[name]) for name in names})
    return value
