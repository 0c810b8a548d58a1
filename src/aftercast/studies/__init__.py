"""The figures of "A Connection between One-Step RL and Critic Regularization".

Each figure is measured into JSON values, and drawn from those alone.
"""

import json
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from matplotlib.figure import Figure

from aftercast.studies import equivalence, pictures, trap
from aftercast.studies.data import Result

if TYPE_CHECKING:
    from aftercast.studies.control import Budget


class Study(NamedTuple):
    measure: Callable[[int], Result]
    draw: Callable[[Result], Figure]


FIGURES = {
    2: Study(equivalence.figure_2, pictures.equivalence),
    3: Study(trap.figure_3, pictures.policies),
    4: Study(trap.figure_4, pictures.histogram),
    5: Study(trap.figure_5, pictures.sweep),
    8: Study(equivalence.figure_8, pictures.sweep),
    9: Study(trap.figure_9, pictures.policies),
}


def reproduce(figure: int, out: Path, seed: int = 0) -> Result:
    """Write `figure-N.png` and `figure-N.json` into the folder, and return the measurements."""
    study = FIGURES[figure]
    return _written({"figure": figure, "seed": seed} | study.measure(seed), study.draw, out)


def reproduce_control(
    logs: Sequence[str], envs: Sequence[str], budget: "Budget", out: Path, seed: int = 0
) -> list[Result]:
    """As `reproduce`, for Figures 6 and 7, which come from the same runs."""
    from aftercast.studies import control

    runs = control.measure(logs, envs, budget, seed)
    values = {"figure": 6, "summary": control.values_summary(runs)}
    errors = {"figure": 7, "summary": control.errors_summary(runs)}
    return [
        _written(values | runs, pictures.values, out),
        _written(errors | runs, pictures.action_errors, out),
    ]


def _written(result: Result, draw: Callable[[Result], Figure], out: Path) -> Result:
    out.mkdir(parents=True, exist_ok=True)
    name = f"figure-{result['figure']}"
    (out / f"{name}.json").write_text(json.dumps(result, allow_nan=False) + "\n")
    draw(result).savefig(out / f"{name}.png", dpi=110)
    return result
