"""The learners that `Auto` tries. The first has been the most dependable in our benchmarks."""

from collections import Counter
from dataclasses import replace

from aftercast.learners.settings import CRR, Auto, Learner, OneStep, ReBRAC, Tabular
from aftercast.logs import Logs
from aftercast.selection.result import Candidate
from aftercast.training.counting import rows_per_observation

# Rows of each observation, from which a table is worth trying, and from which it beats a network.
SOME_ROWS, AMPLE_ROWS = 5, 50


def candidates(settings: Auto, logs: Logs) -> list[Candidate]:
    learners = settings.candidates or _path(settings, logs)
    named, seen = [], Counter[str]()
    for learner in learners:
        seen[name := name_of(learner)] += 1
        named.append(Candidate(name if seen[name] == 1 else f"{name} ({seen[name]})", learner))
    return named


def _path(settings: Auto, logs: Logs) -> list[Learner]:
    """One clone and one critic serve every `OneStep` and `Tabular`."""
    path: list[Learner] = [settings.lend(CRR), *(settings.lend(OneStep, caution=c) for c in (1, 3))]
    if logs.schema.action.kind == "continuous":
        return [*path, settings.lend(ReBRAC)]
    if logs.schema.action.kind != "discrete":
        return path
    path.append(settings.lend(OneStep, caution=0.3))
    recurrence = settings.encoding.steps == 1 and rows_per_observation(logs)
    if recurrence < SOME_ROWS:
        return path
    tables: list[Learner] = [settings.lend(Tabular, caution=caution) for caution in (1, 4)]
    return tables + path if recurrence >= AMPLE_ROWS else path + tables


def usual_practice(settings: Auto) -> Candidate:
    return Candidate("the usual action", settings.lend(OneStep, improve="none"))


def more_cautious(candidate: Candidate, factor: float) -> Candidate:
    assert isinstance(candidate.learner, OneStep)
    # Change is measured from everyone's practice, so that is what it must retreat to.
    caution = factor * candidate.learner.caution
    learner = replace(candidate.learner, caution=caution, selective=False)
    return Candidate(name_of(learner), learner)


def name_of(learner: Learner) -> str:
    caution = getattr(learner, "caution", 1)
    return type(learner).__name__ + (f" with caution {caution:.3g}" if caution != 1 else "")
