"""Trains learners on some logs, with every unset default taken from the data."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace
from typing import NamedTuple

import jax
import numpy as np

from aftercast.learners.plans import plan
from aftercast.learners.recipe import Phase, Plan, Task
from aftercast.learners.settings import ClassifierAC, Learner, Tabular
from aftercast.logs import Logs
from aftercast.models.actors import IndifferentActor
from aftercast.models.architecture import Architecture
from aftercast.models.networks import Networks, build
from aftercast.models.scaling import Scaling
from aftercast.training import counting, odds, runtime
from aftercast.training.loop import Curves, Schedule, joined, train
from aftercast.training.returns import horizon
from aftercast.training.sampling import Replays
from aftercast.training.units import measure

MOST_STEPS = 50_000


class Trained(NamedTuple):
    architecture: Architecture
    scaling: Scaling
    networks: Networks
    curves: Curves
    steps: int


def usual_steps(rows: int, reach: float) -> int:
    """More passes for longer horizons, where values travel further; few for one-step logs,
    where more passes only fit the rewards' noise."""
    passes = 6.5 * np.sqrt(reach)
    fewest = 500 * np.sqrt(reach)
    return int(round(np.clip(passes * rows / 256, min(fewest, 6000), MOST_STEPS), -2))


class Trainer:
    """Learners trained by one trainer share its data, and any phase that they begin with alike."""

    def __init__(self, logs: Logs, discount: float, seed: int, most_steps: int | None = None):
        runtime.use_compilation_cache()
        self.logs, self.discount, self.seed = logs, discount, seed
        self.scaling, self.horizon = measure(logs, discount), horizon(logs, discount)
        self.usual_steps = min(usual_steps(len(logs), self.horizon), most_steps or MOST_STEPS)
        self._replays: dict[Hashable, Replays] = {}
        self._begun: dict[Hashable, tuple[Networks, Curves]] = {}

    def train_all(self, learners: Sequence[Learner], steps: int | None = None) -> list[Trained]:
        return [self.train(learner, steps) for learner in learners]

    def train(self, learner: Learner, steps: int | None = None) -> Trained:
        logs, scaling, values_hold = self.logs, self.scaling, True
        if isinstance(learner, ClassifierAC):
            logs, scaling, values_hold = odds.prepared(logs, scaling, self.discount, learner)
        if isinstance(learner, Tabular):
            counting.require_countable(logs)
        units = (learner.needs_rewards, isinstance(learner, ClassifierAC))
        replays = self._replays.setdefault(
            (units, learner.encoding, learner.shift),
            Replays(logs, scaling, self.discount, learner.encoding, learner.shift),
        )
        course = plan(learner, Task(logs.schema, scaling, self.discount, self.horizon))
        counts = self._steps_of(course, steps)
        with runtime.progress_bar(f"Training {type(learner).__name__}", sum(counts)) as advance:
            networks, curves = self._follow(course, counts, learner, replays, advance)
        if "value" in curves:
            curves["value"] = [
                value and float(logs.sign * scaling.logged_values(np.array(value)))
                for value in curves["value"]
            ]
        architecture, networks = course.architecture, networks.deployed()
        if isinstance(networks.actor, IndifferentActor):
            architecture = replace(architecture, actor=())
        if isinstance(learner, Tabular):
            table = counting.solve(logs, scaling, self.discount, learner)
            architecture = replace(architecture, table_rows=len(table.keys))
            networks = networks._replace(table=table)
        if not values_hold:
            architecture = replace(architecture, critics=0)
            networks = networks._replace(critic=replace(networks.critic, members=()))
        return Trained(architecture, scaling, networks, curves, sum(counts))

    def _steps_of(self, course: Plan, steps: int | None) -> list[int]:
        ends = np.cumsum([0, *(phase.length for phase in course.phases)])
        ends = np.ceil(ends * (steps / ends[-1] if steps else self.usual_steps) - 1e-6)
        return [int(count) for count in np.diff(ends)]

    def _follow(
        self,
        course: Plan,
        counts: list[int],
        learner: Learner,
        replays: Replays,
        advance: Callable[[int], None],
    ) -> tuple[Networks, Curves]:
        def run(phase: Phase, networks: Networks, schedule: Schedule) -> tuple[Networks, Curves]:
            data = replays(phase.n_step)
            return train(phase.recipe, networks, data, schedule, learner.batch_size, advance)

        schedules = [Schedule.of(learner, count, self.seed, i) for i, count in enumerate(counts)]
        fresh = build(
            course.architecture, self.logs.schema, replays.scaling, self.seed, course.state_value
        )
        # A chooser takes no part in a first phase that has no settings of its own.
        first, shapes = course.phases[0], replace(course.architecture, chooser=None, draws=0)
        shared = not jax.tree.leaves(first.recipe)
        key = shared and (first, shapes, schedules[0], learner.batch_size, replays)
        if not shared:
            networks, curves = run(first, fresh, schedules[0])
        else:
            if key in self._begun:
                advance(counts[0])
            else:
                self._begun[key] = run(first, fresh.without_chooser(), schedules[0])
            networks, curves = self._begun[key]
            networks = networks._replace(chooser=fresh.chooser, temperature=fresh.temperature)
        for phase, schedule in zip(course.phases[1:], schedules[1:], strict=True):
            networks, later = run(phase, networks, schedule)
            curves = joined(curves, later)
        return networks, dict(curves)
