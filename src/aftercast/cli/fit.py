"""`aftercast fit`."""

import sys
from dataclasses import asdict, fields, make_dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from cyclopts import Parameter

from aftercast import fitting
from aftercast.cli.flags import RoleFlags, Switch, flags_of, for_another_file, open_logs
from aftercast.cli.requirement import RequireFlag, check_verdict
from aftercast.errors import InputError
from aftercast.fitting.hardware import Hardware
from aftercast.fitting.runs import Run
from aftercast.learners.settings import LEARNERS, PUBLISHED_CRR, RCE, Learner
from aftercast.logs import printable, read_rows

if TYPE_CHECKING:
    Settings = Any
else:
    # Every learner's fields, all unset by default. The bases lend their docstrings to the help.
    _options = {f.name: f.type for learner in LEARNERS.values() for f in fields(learner)}
    _options |= {"examples": str, "candidates": tuple[str, ...]}
    _options |= {"encoder": Annotated[Any, Parameter(parse=False)]}
    Settings = make_dataclass(
        "Settings",
        [(name, kind | None, None) for name, kind in _options.items()],
        bases=tuple(reversed(LEARNERS.values())),
        namespace={"__post_init__": lambda self: None},
        frozen=True,
        kw_only=True,
    )
    Settings.__module__ = __name__


def fit(
    logs: str,
    /,
    *,
    out: Path,
    roles: RoleFlags = None,
    learner: str = "auto",
    settings: Annotated[Settings | None, flags_of("Learner")] = None,
    steps: int | None = None,
    discount: float = 0.99,
    seed: int = 0,
    seeds: Annotated[tuple[int, ...], Parameter(consume_multiple=True, negative="")] = (),
    evaluate: bool = True,
    holdout: float | None = None,
    overwrite: Switch = False,
    resume: Switch = False,
    tensorboard: Switch = False,
    require: RequireFlag = None,
    hardware: Annotated[Hardware | None, flags_of("Hardware")] = None,
) -> None:
    """Learn a policy from logs, and say whether it is better.

    Parameters
    ----------
    logs
        A file, a folder, a glob, a Minari id or a store.
    out
        The run folder to write.
    learner
        auto, bc, crr, crr-published, onestep, cql, iql, rebrac, classifier, tabular,
        clearning or rce.
    steps
        Updates to train for. Unset, it follows the data.
    discount
        What a reward one step later is worth. 1 needs episodes that all end.
    seed
        The same seed gives the same policy.
    seeds
        Train several seeds together, into OUT/seed-N.
    evaluate
        Hold episodes out and judge the policy on them. Without it, all episodes train.
    holdout
        The share of episodes held out. Unset, it follows the data.
    overwrite
        Replace a run or an unfinished fit that is already in the folder.
    resume
        Carry on this fit from its last checkpoint. It is safe on a new folder or a finished run.
    tensorboard
        Also write the metrics as TensorBoard events.
    """
    if seeds and seed:
        raise InputError("Use --seed or --seeds, not both.")
    if require and not evaluate:
        raise InputError("--require needs a verdict. Leave out --no-evaluate.")
    chosen = _learner(learner, asdict(settings) if settings else {})
    read = open_logs(logs, roles)
    if isinstance(chosen, RCE):
        examples = read_rows(chosen.examples, for_another_file(read.roles, None))
        chosen = replace(chosen, examples=examples)
    for concern in read.concerns():
        print(f"Note: {concern}", file=sys.stderr)
    options: dict[str, Any] = {
        "steps": steps,
        "discount": discount,
        "out": out,
        "evaluate": evaluate,
        "holdout": holdout,
        "overwrite": overwrite,
        "resume": resume,
        "tensorboard": tensorboard,
        "hardware": hardware,
    }
    if seeds:
        runs = fitting.fit_seeds(read, chosen, seeds=seeds, **options)
    else:
        runs = [fitting.fit(read, chosen, seed=seed, **options)]
    for run in runs:
        _describe(run, fitting.seed_folder(out, run.seed) if seeds else out)
    for evaluation in filter(None, (run.evaluation for run in runs)):
        check_verdict(evaluation.verdict, require)


def _describe(run: Run, folder: Path) -> None:
    learner = run.learner
    if run.selection is not None:
        learner = run.selection.chosen.learner
        print(run.selection)
    print(f"Trained {type(learner).__name__} for {run.steps:,} steps. Policy: {printable(folder)}")
    if run.evaluation is not None:
        print(run.evaluation)
        print(f"Report: {printable(folder / 'report.html')}")


def _learner(name: str, settings: dict[str, Any]) -> Learner:
    given = {option: value for option, value in settings.items() if value is not None}
    name = name.lower().replace("_", "-")
    if name == "crr-published":
        name, given = "crr", PUBLISHED_CRR | given
    if (kind := LEARNERS.get(name.replace("-", ""))) is None:
        raise InputError(f"There is no learner {name!r}. Choose from {', '.join(LEARNERS)}.")
    for option in given.keys() - {field.name for field in fields(kind)}:
        takers = [n for n, other in LEARNERS.items() if option in {f.name for f in fields(other)}]
        raise InputError(
            f"--{option.replace('_', '-')} does not apply to {name}. Leave it out, or choose a "
            f"--learner that takes it: {', '.join(takers)}."
        )
    if "candidates" in given:
        shared = {f.name: given[f.name] for f in fields(Learner) if f.name in given}
        given["candidates"] = [_learner(each, shared) for each in given["candidates"]]
    return kind(**given)
