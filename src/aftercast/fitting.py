"""The main job: logs in; a policy, a verdict on it and a run folder out."""

import json
import os
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from aftercast import folders
from aftercast.errors import InputError
from aftercast.evaluation.fingerprints import fingerprints
from aftercast.evaluation.holdout import split
from aftercast.evaluation.result import Evaluation
from aftercast.learners.checks import require_count, require_seed
from aftercast.learners.settings import RCE, Auto, CLearning, Learner
from aftercast.logs import Logs, option
from aftercast.selection.result import Selection
from aftercast.training.returns import require_discount, require_futures, require_returns

if TYPE_CHECKING:
    from aftercast.policy.acting import Policy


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


def fit(
    logs: Logs,
    learner: Learner | None = None,
    *,
    steps: int | None = None,
    discount: float = 0.99,
    seed: int = 0,
    out: str | os.PathLike[str] | None = None,
    evaluate: bool = True,
    holdout: float | None = None,
    overwrite: bool = False,
) -> Run:
    """Learn a policy from logs, and judge it on episodes that it did not train on.

    `learner` is `Auto()` by default. `steps` and the `holdout` share follow the data when unset.
    `evaluate=False` trains on every episode and estimates nothing. `out` names the run folder.
    """
    learner = Auto() if learner is None else learner
    _check(logs, learner, steps, seed)
    require_discount(discount)
    by_rewards = judged_by_rewards(learner, logs)
    if (evaluate and by_rewards) or learner.needs_rewards:
        remedy = f" To only imitate, use BC with {option('evaluate', False)}."
        require_returns(logs, discount, remedy)
    if isinstance(learner, CLearning | RCE):
        require_futures(logs, discount)
    if holdout is not None and not evaluate:
        raise InputError("holdout has no use without an evaluation. Leave it unset.")
    folder = None if out is None else Path(out).expanduser()
    if folder is not None:
        folders.check_destination(folder, overwrite)
    holdout = holdout if by_rewards or holdout is not None else 0.1
    training, held_out = split(logs, discount, holdout) if evaluate else (logs, None)

    # JAX loads only now, so that mistakes above are reported at once.
    from aftercast.policy.acting import deploy
    from aftercast.training.trainer import Trainer

    seed, discount = int(seed), float(discount)
    steps, chosen, selection, trained = steps and int(steps), learner, None, None
    if isinstance(learner, Auto):
        from aftercast.selection.choosing import choose

        selection, trained = choose(learner, training, steps, discount, seed)
        chosen = selection.chosen.learner
    trained = trained or Trainer(training, discount, seed).train(chosen, steps)
    policy = deploy(trained, training, discount, fingerprints(training, held_out))
    evaluation = None
    if evaluate and not by_rewards:
        from aftercast.evaluation.rewardless import describe

        evaluation = describe(policy, held_out, discount)
    elif evaluate:
        from aftercast.evaluation.judging import judge, without_evidence

        if held_out is None:
            evaluation = without_evidence(logs, discount)
        else:
            evaluation = judge(policy, held_out, discount)
    run = Run(policy, evaluation, learner, trained.steps, seed, trained.curves, selection)
    if folder is not None:
        folders.write_folder(folder, _files(run, logs), overwrite)
    return run


def judged_by_rewards(learner: Learner, logs: Logs) -> bool:
    """A reward says nothing of goals that the logs' episodes did not have."""
    return not (
        isinstance(learner, CLearning) or (isinstance(learner, RCE) and logs.rewards is None)
    )


def _check(logs: Logs, learner: Learner, steps: int | None, seed: int) -> None:
    if not isinstance(logs, Logs):
        raise InputError(f"fit takes the result of read_logs(...), not a {type(logs).__name__}.")
    if not isinstance(learner, Learner):
        raise InputError(f"The learner must be one like CRR() or BC(), not {learner!r}.")
    if steps is not None:
        require_count("steps", steps)
    require_seed(seed)


def _files(run: Run, logs: Logs) -> dict[str, bytes]:
    from aftercast.policy.storage import policy_files

    training = {
        "learner": run.learner.to_dict(),
        "steps": run.steps,
        "seed": run.seed,
        "logs": logs.summary(),
        "curves": run.curves,
        "selection": run.selection and run.selection.to_dict(),
    }
    documents = {"training.json": json.dumps(training)}
    if run.evaluation is not None:
        from aftercast.report import render

        documents["evaluation.json"] = json.dumps(run.evaluation.to_dict(), indent=1)
        documents["report.html"] = render(
            run.evaluation, logs, run.learner, run.curves, run.selection
        )
    return policy_files(run.policy) | {name: text.encode() for name, text in documents.items()}
