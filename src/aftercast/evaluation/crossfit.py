"""Trains the estimators' own networks, so that none predicts a row that it was fitted on."""

from functools import cached_property
from typing import Any

import equinox as eqx
import jax
import numpy as np
from numpy.typing import NDArray

from aftercast.evaluation.evidence import Evidence
from aftercast.learners.recipe import Recipe
from aftercast.models.architecture import Architecture
from aftercast.models.inputs import Timeline
from aftercast.models.networks import Networks, build
from aftercast.training.loop import Schedule, train_together
from aftercast.training.returns import horizon
from aftercast.training.sampling import Replay, Replays
from aftercast.training.units import measure

HIDDEN = (64, 64)
BATCH_SIZE = 256
LEARNING_RATE = 3e-3
# One-step targets carry value one step a backup, so the target network must follow closely.
TARGET_RATE = 0.2
WEIGHT_DECAY = 1.0
MOST_STEPS = 10_000


class CrossFitter:
    def __init__(self, evidence: Evidence):
        self.evidence = evidence
        self.scaling = measure(evidence.logs, evidence.discount)
        self.replays = Replays(evidence.logs, self.scaling, evidence.discount, evidence.encoding, 0)

    @cached_property
    def timeline(self) -> Timeline:
        table: Timeline = jax.device_get(self.replays.timeline)
        return table

    def replay(self, actions: NDArray[Any]) -> Replay:
        """The logs, as if these had been their actions."""
        column = self.replays.column(self.scaling.actions(actions))
        replay: Replay = eqx.tree_at(lambda r: r.actions, self.replays(1), column)
        return replay

    def steps(self, backups: bool) -> int:
        """Enough passes to learn, and enough backups to span the horizon several times."""
        reach = horizon(self.evidence.logs, self.evidence.discount) if backups else 1
        passes = 10 * np.sqrt(reach) * len(self.evidence) / 2 / BATCH_SIZE
        return int(min(max(passes, 300 + 12 * reach / TARGET_RATE), MOST_STEPS))

    def fit(
        self, recipe: Recipe, data: Replay, steps: int
    ) -> list[tuple[NDArray[np.bool_], Networks]]:
        """Each fold's rows, with networks trained on the others."""
        architecture = Architecture(
            HIDDEN, HIDDEN, components=3, critics=1, encoding=self.evidence.encoding
        )
        fitted, predicted = zip(*self.evidence.folds(), strict=True)
        schema, seeds = self.evidence.logs.schema, range(len(fitted))
        outcomes = train_together(
            recipe,
            [build(architecture, schema, self.scaling, seed) for seed in seeds],
            [data.weighted(rows * self.evidence.weight) for rows in fitted],
            [Schedule(steps, LEARNING_RATE, seed, WEIGHT_DECAY, TARGET_RATE) for seed in seeds],
            BATCH_SIZE,
        )
        return [(rows, networks) for rows, (networks, _) in zip(predicted, outcomes, strict=True)]
