"""The tabular figures of "A Connection between One-Step RL and Critic Regularization".

Each figure is measured into JSON values, and drawn from those alone.
"""

import json
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from matplotlib.figure import Figure

from aftercast.studies import equivalence, pictures, trap
from aftercast.studies.data import Result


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
    out.mkdir(parents=True, exist_ok=True)
    result = {"figure": figure, "seed": seed} | study.measure(seed)
    (out / f"figure-{figure}.json").write_text(json.dumps(result, allow_nan=False) + "\n")
    study.draw(result).savefig(out / f"figure-{figure}.png", dpi=110)
    return result
