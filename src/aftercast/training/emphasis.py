"""Over a long horizon, how often each row is drawn, and how far its advantage may tilt a policy."""

from enum import IntEnum

import numpy as np

from aftercast.learners.recipe import Task
from aftercast.learners.settings import Learner
from aftercast.logs import Logs
from aftercast.models.scaling import Floats
from aftercast.training.openings import favor

EARLY_BOOST = 3.0
LONG_EPISODES = 0.6  # one minus the mean of discount^step, which is about 2.2 horizons
LEAST_BOLDNESS = 1e-3


class Emphasis(IntEnum):
    """Each includes those before it."""

    EVEN, STARTS, SELECTIVE, TEMPERED = range(4)

    @classmethod
    def of(cls, learner: Learner, task: Task) -> "Emphasis":
        if task.selects(learner):
            return cls.TEMPERED if getattr(learner, "adapts", False) else cls.SELECTIVE
        return cls.STARTS if task.stresses_starts else cls.EVEN

    def of_rows(self, logs: Logs, discount: float) -> tuple[Floats, Floats]:
        """Each row's share of the draws, and its boldness. Both are at most 1."""
        draws, boldness = np.ones((2, len(logs)))
        if self >= Emphasis.STARTS:
            early = discount ** logs.row_steps()
            # Every episode must get through its first steps, yet they are few of a long one's rows.
            draws = 1 + EARLY_BOOST * early**2
        if self >= Emphasis.SELECTIVE:
            weights, explained = favor(logs, discount)
            draws *= weights[logs.row_episodes()]
        if self >= Emphasis.TEMPERED:
            # So few that a tilt soon carries a policy out of them, to where nothing warns it.
            thinness = min((1 - early.mean()) / LONG_EPISODES, 1) ** 2
            # The more was gained by choosing whom to follow, the less is left to gain by leaving.
            # But the first action may matter in itself, and not just mark a controller.
            room = np.where(logs.row_steps(), (1 - explained) ** 2, 1)
            boldness = room * np.maximum(1 - thinness * early, LEAST_BOLDNESS)
        return draws / draws.max(), boldness
