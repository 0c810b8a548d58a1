"""`aftercast reproduce`."""

import sys
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

from cyclopts import Parameter

from aftercast.cli.flags import Switch
from aftercast.errors import InputError
from aftercast.learners.checks import require_seed

Several = Annotated[tuple[str, ...], Parameter(consume_multiple=True, negative="")]


def reproduce(
    figure: str,
    *,
    out: Path,
    seed: int = 0,
    logs: Several = (),
    env: Several = (),
    steps: int | None = None,
    seeds: int | None = None,
    paper_budget: Switch = False,
) -> None:
    """Redraw the figures of the paper on one-step RL and critic regularisation.

    Parameters
    ----------
    figure
        2 to 9, or all. Figures 6 and 7 need logs, and come from the same runs: either draws both.
    out
        The folder for figure-N.png and figure-N.json.
    seed
        Chooses the datasets, or the first training seed.
    logs
        For Figures 6 and 7: files or Minari ids of continuous control.
    env
        The Gymnasium id of all the logs, or of each. By default it follows from their names.
    steps
        Updates of each learner in Figures 6 and 7. By default 15,000.
    seeds
        How many runs of each to average. By default 1.
    paper_budget
        A million updates, five seeds and wide networks. It takes days on a CPU.
    """
    from aftercast import studies

    known = [str(number) for number in range(2, 10)]
    if figure not in (*known, "all"):
        raise InputError(f"There is no figure {figure!r}. Choose from {', '.join(known)}, all.")
    require_seed(seed)
    trains = figure in ("6", "7") or (figure == "all" and bool(logs))
    if trains != bool(logs) or (not trains and (env or steps or seeds or paper_budget)):
        raise InputError(
            "Figures 6 and 7 need --logs, such as hopper-medium.hdf5 or a Minari id. The other "
            "figures take neither that nor a budget."
        )
    try:
        out.mkdir(parents=True, exist_ok=True)
        for number in studies.FIGURES:
            if figure in (str(number), "all"):
                _tell(studies.reproduce(number, out, seed))
        if trains:
            from aftercast.studies.control import PAPER, Budget

            changes: dict[str, Any] = {"steps": steps, "seeds": seeds}
            budget = replace(
                PAPER if paper_budget else Budget(),
                **{name: value for name, value in changes.items() if value is not None},
            )
            for result in studies.reproduce_control(logs, env, budget, out, seed):
                _tell(result)
    except OSError as error:
        raise InputError(f"Cannot write to {out}: {error.strerror}. Change --out.") from error
    print(f"Wrote the pictures and their numbers to {out}.", file=sys.stderr)


def _tell(result: dict[str, Any]) -> None:
    print(f"Figure {result['figure']}: {result['summary']}.", flush=True)
    if not result.get("converged", True):
        print(f"Figure {result['figure']}: a solver did not converge.", file=sys.stderr)
