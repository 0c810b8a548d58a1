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
from aftercast.learners.settings import CRR, Learner
from aftercast.logs import Logs, option
from aftercast.training.returns import require_discount, require_returns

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

    `learner` is `CRR()` by default. `steps` and the `holdout` share follow the data when unset.
    `evaluate=False` trains on every episode and estimates nothing. `out` names the run folder.
    """
    learner = CRR() if learner is None else learner
    _check(logs, learner, steps, seed)
    require_discount(discount)
    if evaluate or learner.needs_rewards:
        remedy = f" To only imitate, use BC with {option('evaluate', False)}."
        require_returns(logs, discount, remedy)
    if holdout is not None and not evaluate:
        raise InputError("holdout has no use without an evaluation. Leave it unset.")
    folder = None if out is None else Path(out).expanduser()
    if folder is not None:
        folders.check_destination(folder, overwrite)
    training, held_out = split(logs, discount, holdout) if evaluate else (logs, None)

    # JAX loads only now, so that mistakes above are reported at once.
    from aftercast.policy.acting import deploy
    from aftercast.training.trainer import Trainer

    seed, discount = int(seed), float(discount)
    trained = Trainer(training, discount, seed).train(learner, steps and int(steps))
    policy = deploy(trained, training, discount, fingerprints(training, held_out))
    evaluation = None
    if evaluate:
        from aftercast.evaluation.judging import judge, without_evidence

        if held_out is None:
            evaluation = without_evidence(logs, discount)
        else:
            evaluation = judge(policy, held_out, discount)
    run = Run(policy, evaluation, learner, trained.steps, seed, trained.curves)
    if folder is not None:
        folders.write_folder(folder, _files(run, logs), overwrite)
    return run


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
    }
    documents = {"training.json": json.dumps(training)}
    if run.evaluation is not None:
        from aftercast.report import render

        documents["evaluation.json"] = json.dumps(run.evaluation.to_dict(), indent=1)
        documents["report.html"] = render(run.evaluation, logs, run.learner, run.curves)
    return policy_files(run.policy) | {name: text.encode() for name, text in documents.items()}
