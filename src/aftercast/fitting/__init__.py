"""The main job: logs in; a policy, a verdict on it and a run folder out."""

import os
from collections import defaultdict
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import TYPE_CHECKING

from aftercast.errors import InputError, path_of
from aftercast.evaluation.result import Evaluation
from aftercast.fitting.hardware import Hardware, using
from aftercast.fitting.jobs import Job
from aftercast.fitting.keeping import KeepOptions, keeping
from aftercast.fitting.portions import Portions, portions
from aftercast.fitting.runs import Run
from aftercast.learners.settings import Auto, Learner
from aftercast.logs import Logs
from aftercast.selection.result import Selection
from aftercast.stores import Store
from aftercast.training import surroundings
from aftercast.training.surroundings import Record

if TYPE_CHECKING:
    from aftercast.policy.acting import Policy
    from aftercast.training.trainer import Trained


def fit(
    logs: Logs | Store,
    learner: Learner | None = None,
    *,
    steps: int | None = None,
    discount: float = 0.99,
    seed: int = 0,
    out: str | os.PathLike[str] | None = None,
    evaluate: bool = True,
    holdout: float | None = None,
    overwrite: bool = False,
    resume: bool = False,
    callback: Callable[[Record], object] | None = None,
    tensorboard: bool = False,
    hardware: Hardware | None = None,
) -> Run:
    """Learn a policy from logs, and judge it on episodes that it did not train on.

    `learner` is `Auto()` by default. `steps` and the `holdout` share follow the data when unset.
    `evaluate=False` trains on every episode and estimates nothing. `out` names the run folder.
    `resume` carries on the fit in that folder, whether it is unfinished, finished or not begun.
    `callback` gets each line of metrics.jsonl as a dict, and `tensorboard` adds an event file.
    """
    job = Job.of(logs, learner, steps, discount, [seed], evaluate, holdout)
    folders = [] if out is None else [path_of("out", out)]
    return _carry_out(
        job, folders, KeepOptions(overwrite, resume, callback, tensorboard), hardware
    )[0]


def fit_seeds(
    logs: Logs | Store,
    learner: Learner | None = None,
    *,
    seeds: Iterable[int],
    steps: int | None = None,
    discount: float = 0.99,
    out: str | os.PathLike[str] | None = None,
    evaluate: bool = True,
    holdout: float | None = None,
    overwrite: bool = False,
    resume: bool = False,
    callback: Callable[[Record], object] | None = None,
    tensorboard: bool = False,
    hardware: Hardware | None = None,
) -> list[Run]:
    """`fit` for each seed, trained side by side. Runs go to `out`/seed-N."""
    job = Job.of(logs, learner, steps, discount, seeds, evaluate, holdout)
    folders = [] if out is None else [seed_folder(out, seed) for seed in job.seeds]
    return _carry_out(job, folders, KeepOptions(overwrite, resume, callback, tensorboard), hardware)


def seed_folder(out: str | os.PathLike[str], seed: int) -> Path:
    return path_of("out", out) / f"seed-{seed}"


def _carry_out(
    job: Job, folders: list[Path], options: KeepOptions, hardware: Hardware | None
) -> list[Run]:
    if not isinstance(hardware, Hardware | None):
        raise InputError(f"hardware must be like Hardware(devices=2), not {hardware!r}.")
    data = portions(job)
    with (
        using(hardware or Hardware()),
        keeping(job, folders, options) as keeper,
    ):
        if keeper.finished:
            return keeper.load()
        # JAX loads only now, so that mistakes above are reported at once.
        from aftercast.policy.acting import deploy

        with surroundings.changed(journal=keeper.journal(), report=keeper.report):
            runs, hashes = [], data.fingerprints()
            for seed, (selection, trained) in zip(job.seeds, _trained(job, data), strict=True):
                policy = deploy(trained, data.training, job.discount, hashes)
                found = _evaluation(policy, job, data) if job.evaluate else None
                runs.append(
                    Run(policy, found, job.learner, trained.steps, seed, trained.curves, selection)
                )
        keeper.publish(runs)
    return runs


def _trained(job: Job, data: Portions) -> list[tuple[Selection | None, "Trained"]]:
    """Each seed makes its own choice, and those that chose alike train together."""
    from aftercast.training.trainer import Trainer

    selections, trained = dict[int, Selection](), dict[int, "Trained"]()
    waiting = defaultdict[Learner, list[int]](list)
    for seed in job.seeds:
        learner, winner = job.learner, None
        if isinstance(learner, Auto):
            from aftercast.selection.choosing import choose

            selections[seed], winner = choose(learner, data.training, job.steps, job.discount, seed)
            learner = selections[seed].chosen.learner
        if winner is None:
            waiting[learner].append(seed)
        else:
            trained[seed] = winner
    report = surroundings.current().report
    with surroundings.changed(report=lambda record: report(record | {"trial": None})):
        for learner, seeds in waiting.items():
            trainer = Trainer(data.training, job.discount, seeds[0], shards=data.shards)
            trained.update(zip(seeds, trainer.train_seeds(learner, seeds, job.steps), strict=True))
    return [(selections.get(seed), trained[seed]) for seed in job.seeds]


def _evaluation(policy: "Policy", job: Job, data: Portions) -> Evaluation:
    if not job.by_rewards:
        from aftercast.evaluation.rewardless import describe

        return describe(policy, data.held_out, job.discount)
    from aftercast.evaluation.judging import judge, without_evidence

    if data.held_out is None:
        return without_evidence(data.training, job.discount)
    return judge(policy, data.held_out, job.discount)
