"""Trains the candidates on some episodes, and chooses among them on others."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from aftercast.evaluation.appraisal import Appraisal, Appraiser
from aftercast.evaluation.choices import choices_of
from aftercast.evaluation.evidence import Evidence, Floats
from aftercast.evaluation.holdout import FEWEST_UNITS, beyond_reach, split, units
from aftercast.evaluation.verdict import find_obstacles
from aftercast.learners.settings import Auto, OneStep
from aftercast.logs import Logs
from aftercast.policy.acting import deploy
from aftercast.selection.candidates import candidates, more_cautious, usual_practice
from aftercast.selection.result import Candidate, Selection
from aftercast.training import runtime
from aftercast.training.trainer import Trained, Trainer

CHOOSING_SHARE = 0.3
MOST_CHOOSING_ROWS = 60_000
# Candidates are only compared, and the winner is trained again at full length.
MOST_TRIAL_STEPS = 8000
# A continuous action differs once it moves by this share of the logger's own scatter.
NOTICEABLE = 0.5
MOST_RETREATS = 12


class Trial(NamedTuple):
    candidate: Candidate
    trained: Trained
    choices: Floats


def choose(
    settings: Auto, logs: Logs, steps: int | None, discount: float, seed: int
) -> tuple[Selection, Trained | None]:
    """The choice; and the winner itself, if training it again could break `max_change`."""
    field, limited = candidates(settings, logs), settings.max_change is not None
    obstacle = _foreseen_obstacle(logs, discount)
    if obstacle and not limited:
        return Selection((field[0],), field[0], _fallback(obstacle, settings)), None
    share = min(CHOOSING_SHARE, MOST_CHOOSING_ROWS / len(logs))
    learning, choosing = (logs, None) if obstacle else split(logs, discount, share)
    if choosing is None:
        choosing, obstacle = logs, obstacle or "Too few episodes could be spared to compare them."
    trainer = Trainer(learning, discount, seed, None if limited else MOST_TRIAL_STEPS)
    trials = _trials(settings, field, trainer, steps, choosing)
    eligible = [i for i, trial in enumerate(trials) if trial.candidate.within_limit]
    tried = [trial.candidate for trial in trials]
    if not obstacle:
        encodings = (trial.trained.architecture.encoding for trial in trials)
        appraiser = Appraiser(Evidence(choosing, discount, max(encodings, key=lambda e: e.steps)))
        obstacle = next(iter(find_obstacles(appraiser)), None)
    if obstacle:
        winner, reason, episodes = eligible[0], _fallback(obstacle, settings), 0
    else:
        appraisals = _appraised(appraiser, trials)
        tried = [
            replace(candidate, gain=(found.estimate - appraiser.logged).interval(found.allowance))
            for candidate, found in zip(tried, appraisals, strict=True)
        ]
        winner, reason = _pessimistic_choice(tried, appraisals, eligible, settings)
        episodes = int(appraiser.evidence.first.sum())
    if len(eligible) < len(trials):
        reason += (
            f" Candidates that change over {settings.max_change:.0%} of decisions were ruled out."
        )
    selection = Selection(tuple(tried), tried[winner], reason, episodes)
    return selection, trials[winner].trained if limited else None


def _foreseen_obstacle(logs: Logs, discount: float) -> str | None:
    if CHOOSING_SHARE * (units(logs, discount).max() + 1) < FEWEST_UNITS:
        return "There are too few episodes to compare candidates on."
    if beyond_reach(logs, discount):
        return "Over so long a horizon, logs cannot rank policies with a continuous action."
    return None


def _trials(
    settings: Auto, field: list[Candidate], trainer: Trainer, steps: int | None, logs: Logs
) -> list[Trial]:
    """Each candidate's choices on `logs`, in order of preference. Usual practice comes last."""

    def run(*entrants: Candidate) -> list[Trial]:
        results = trainer.train_all([entrant.learner for entrant in entrants], steps)
        policies = (
            deploy(r, trainer.logs, trainer.discount, np.empty(0, np.uint64)) for r in results
        )
        return [*map(Trial, entrants, results, (choices_of(policy, logs) for policy in policies))]

    def measured(trial: Trial) -> Trial:
        changed = _share_changed(trial.choices, usual.choices, logs)
        within = settings.max_change is None or changed <= settings.max_change
        return trial._replace(
            candidate=replace(trial.candidate, changed=changed, within_limit=within)
        )

    *others, usual = run(*field, usual_practice(settings))
    trials = [measured(trial) for trial in others]
    if not settings.candidates and not any(trial.candidate.within_limit for trial in trials):
        # Retreat along the path, to the boldest policy that keeps the limit.
        steady = [t for t in trials if isinstance(t.candidate.learner, OneStep)]
        trial = min(steady, key=lambda t: t.candidate.changed or 0)
        for _ in range(MOST_RETREATS):
            trial = measured(*run(more_cautious(trial.candidate, 1.5)))
            if trial.candidate.within_limit:
                trials.append(trial)
                break
    return [*trials, measured(usual)]


def _share_changed(choices: Floats, usual: Floats, logs: Logs) -> float:
    choices, usual, action = choices[: len(logs)], usual[: len(logs)], logs.schema.action
    if action.kind == "discrete":
        return float(np.any(choices != usual, 1).mean())
    scatter = np.sqrt(np.mean((logs.actions - usual) ** 2, 0))
    return float(np.any(np.abs(choices - usual) > NOTICEABLE * scatter + 1e-12, 1).mean())


def _appraised(appraiser: Appraiser, trials: list[Trial]) -> list[Appraisal]:
    """Candidates that act alike are appraised once."""
    found: list[Appraisal] = []
    with runtime.progress_bar("Comparing candidates", len(trials)) as advance:
        for trial in trials:
            alike = (
                a
                for a, t in zip(found, trials, strict=False)
                if np.array_equal(t.choices, trial.choices)
            )
            found.append(next(alike, None) or appraiser.appraise(trial.choices))
            advance(1)
    return found


def _pessimistic_choice(
    tried: list[Candidate], appraisals: list[Appraisal], eligible: list[int], settings: Auto
) -> tuple[int, str]:
    """The first eligible candidate stands, unless another is better beyond doubt."""
    default = eligible[0]

    def sure_lead(index: int) -> float:
        ours, theirs = appraisals[index], appraisals[default]
        # The errors are largely shared, so the difference is far more precise than either gain.
        lead = (ours.estimate - theirs.estimate).interval(ours.allowance).low or 0.0
        if tried[default].gain.low is None:
            lead = max(lead, tried[index].gain.low or 0.0)
        return lead

    leaders = [index for index in eligible[1:] if sure_lead(index) > 0]
    if not leaders:
        return default, _fallback("No other candidate was clearly better.", settings)
    winner, rival = max(leaders, key=lambda i: tried[i].gain.low or -np.inf), tried[default].name
    if tried[default].gain.low is None:
        return winner, f"Its gain has the highest lower bound, and the logs give {rival} none."
    return winner, f"It was clearly better than {rival}; of all that were, its gain is the surest."


def _fallback(obstacle: str, settings: Auto) -> str:
    why = "it is the first listed" if settings.candidates else "it is the most dependable"
    field = "candidates" if settings.max_change is None else "candidates within your limit"
    return f"{obstacle} Of the {field}, {why}."
