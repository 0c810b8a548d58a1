"""Trains learners on some logs, with every unset default taken from the data."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import jax
import numpy as np

from aftercast.learners.plans import plan
from aftercast.learners.recipe import Plan, Task
from aftercast.learners.settings import ClassifierAC, Learner, Tabular
from aftercast.logs import Logs
from aftercast.models.actors import IndifferentActor
from aftercast.models.architecture import Architecture
from aftercast.models.networks import Networks, build, convened
from aftercast.models.scaling import Scaling
from aftercast.training import cluster, odds, runtime, surroundings
from aftercast.training.emphasis import Emphasis
from aftercast.training.loop import (
    Curves,
    Outcome,
    Point,
    Schedule,
    joined,
    point_of,
    train_together,
)
from aftercast.training.returns import cut_share, horizon
from aftercast.training.streaming import Rotations
from aftercast.training.units import measure, value_bounds

MOST_STEPS, PRECISE_STEPS = 50_000, 40_000
MEMBER_STRIDE = 104_395_301  # between members' seeds, so that nearby seeds share none


class Trained(NamedTuple):
    architecture: Architecture
    scaling: Scaling
    networks: Networks
    curves: Curves
    steps: int


Watch = Callable[[int, Trained], None]


def usual_steps(rows: int, reach: float, precise: bool = False) -> int:
    """More passes for longer horizons, where values travel further; few for one-step logs,
    where more passes only fit the rewards' noise."""
    steps, fewest = 6.5 * np.sqrt(reach) * rows / 256, min(500 * np.sqrt(reach), 6000)
    if precise:  # which takes updates, however few the rows
        steps = max(steps, min(3 * steps, PRECISE_STEPS))
    return int(round(np.clip(steps, fewest, MOST_STEPS), -2))


class _Course(NamedTuple):
    """A learner's training, settled for these logs."""

    learner: Learner
    plan: Plan
    counts: list[int]  # of each phase's steps
    units: odds.Prepared
    data: Rotations
    usual_rate: float
    watch: Watch | None = None

    def member_seeds(self, seeds: Sequence[int]) -> list[int]:
        """The seeds themselves, then those of each further member."""
        members = range(self.plan.members)
        return [(seed + i * MEMBER_STRIDE) % (1 << 31) for i in members for seed in seeds]

    def schedules(self, phase: int, seeds: Sequence[int]) -> list[Schedule]:
        steps = self.counts[phase]
        return [
            Schedule.of(self.learner, self.usual_rate, steps, seed, phase)
            for seed in self.member_seeds(seeds)
        ]

    def beginning(self, seeds: Sequence[int]) -> Hashable | None:
        """Equal for courses whose first phases are alike; None if it has settings of its own."""
        first = self.plan.phases[0]
        if jax.tree.leaves(first.recipe):
            return None
        # A chooser takes no part in such a phase.
        shapes = replace(self.plan.architecture, chooser=None, draws=0)
        return first, shapes, tuple(self.schedules(0, seeds)), self.learner.batch_size, self.data

    def in_logged_units(self, value: float) -> float:
        logs, scaling, _ = self.units
        return float(logs.sign * scaling.logged_values(np.array(value)))


class Trainer:
    """Learners trained by one trainer share its data, and any phase that they begin with alike.

    Given `shards`, it trains on those, and `logs` are the sample of them that is measured.
    """

    def __init__(
        self,
        logs: Logs,
        discount: float,
        seed: int,
        most_steps: int | None = None,
        shards: Sequence[Logs] = (),
    ):
        runtime.use_compilation_cache()
        self.logs, self.discount, self.seed, self.shards = logs, discount, seed, shards or [logs]
        self.scaling, self.horizon = measure(logs, discount), horizon(logs, discount)
        self.most_steps = most_steps or MOST_STEPS
        self._lowest = logs  # the shard whose values could fall furthest
        if shards:
            # Values are clipped to these bounds, so a rare reward in any shard must widen them.
            low, high = np.transpose([value_bounds(shard, discount) for shard in shards])
            bounds = np.array([low.min(), high.max()]) - self.scaling.value_center
            self.scaling = replace(self.scaling, value_bounds=bounds / self.scaling.value_scale)
            self._lowest = shards[int(low.argmin())]
        self._data: dict[Hashable, Rotations] = {}
        self._begun: dict[Hashable, list[Outcome]] = {}
        self._trials = 0

    def train(
        self, learner: Learner, steps: int | None = None, watch: Watch | None = None
    ) -> Trained:
        """`watch` gets the step and the policy so far, at each point of the curves."""
        return self._train(self._course(learner, steps)._replace(watch=watch), [self.seed])[0]

    def steps_of(self, learner: Learner, steps: int | None = None) -> list[int]:
        """In each phase."""
        return self._course(learner, steps).counts

    def train_all(self, learners: Sequence[Learner], steps: int | None = None) -> list[Trained]:
        if surroundings.current().on_ray:
            alike = defaultdict[Hashable, list[Learner]](list)
            for index, learner in enumerate(learners):
                alike[self._course(learner, steps).beginning([self.seed]) or index].append(learner)
            self._spread([(group, self.seed) for group in alike.values()], steps)
        return [self.train(learner, steps) for learner in learners]

    def train_seeds(
        self, learner: Learner, seeds: Sequence[int], steps: int | None = None
    ) -> list[Trained]:
        """Side by side; or on Ray, as a task each."""
        course = self._course(learner, steps)
        if surroundings.current().on_ray and self._spread([([learner], s) for s in seeds], steps):
            return [self._train(course, [seed])[0] for seed in seeds]
        return self._train(course, seeds)

    def _spread(self, tasks: list[tuple[list[Learner], int]], steps: int | None) -> bool:
        """Shards stay on this machine, and a lone task gains nothing by leaving it."""
        worthwhile = len(tasks) > 1 and len(self.shards) == 1
        if worthwhile:
            jobs = [
                partial(_task, learners, seed, steps, self.discount, self.most_steps)
                for learners, seed in tasks
            ]
            cluster.work_ahead(jobs, self.logs)
        return worthwhile

    def _course(self, learner: Learner, steps: int | None) -> _Course:
        units, classifier = odds.Prepared(self.logs, self.scaling, True), False
        if isinstance(learner, ClassifierAC):
            units = odds.prepared(self._lowest, self.scaling, self.discount, learner)
            classifier = True
        if isinstance(learner, Tabular):
            # Only now, as SciPy would add a quarter of a second to every other fit.
            from aftercast.training.counting import require_countable

            require_countable(self.logs)
        cut = cut_share(self.logs)
        episodic = not self.logs.one_run and units.logs.rewards is not None
        task = Task(self.logs.schema, units.scaling, self.discount, self.horizon, cut, episodic)
        emphasis = Emphasis.of(learner, task)
        key = (learner.needs_rewards, classifier, learner.encoding, learner.shift, emphasis)
        if key not in self._data:
            adapt = partial(_changed_like, self._lowest if classifier else self.logs, units.logs)
            self._data[key] = Rotations(
                self.shards,
                adapt,
                units.scaling,
                self.discount,
                learner.encoding,
                learner.shift,
                emphasis,
            )
        planned = plan(learner, task)
        usual = usual_steps(sum(map(len, self.shards)), self.horizon, task.deepens(learner))
        ends = np.cumsum([0, *(phase.length for phase in planned.phases)])
        ends = np.ceil(ends * (steps / ends[-1] if steps else min(usual, self.most_steps)) - 1e-6)
        counts = np.diff(ends).astype(int).tolist()
        return _Course(learner, planned, counts, units, self._data[key], task.usual_rate(learner))

    def _train(self, course: _Course, seeds: Sequence[int]) -> list[Trained]:
        self._trials += 1
        title = f"Training {type(course.learner).__name__}"
        with runtime.progress_bar(title, sum(course.counts)) as advance:
            outcomes = self._follow(course, seeds, advance)
        networks, curves = zip(*outcomes, strict=True)
        return [
            self._finished(course, networks[i :: len(seeds)], curves[i]) for i in range(len(seeds))
        ]

    def _follow(
        self, course: _Course, seeds: Sequence[int], advance: Callable[[int], None]
    ) -> list[Outcome]:
        def run(index: int, starts: list[Networks]) -> list[Outcome]:
            phase = course.plan.phases[index]
            return train_together(
                phase.recipe,
                starts,
                course.data(phase.n_step),
                course.schedules(index, seeds),
                course.learner.batch_size,
                advance,
                partial(self._report, course, seeds, sum(course.counts[:index])),
                surroundings.current().mesh,
            )

        shapes = (course.plan.architecture, self.logs.schema, course.units.scaling)
        fresh = [
            build(*shapes, seed, course.plan.state_value) for seed in course.member_seeds(seeds)
        ]
        if (key := course.beginning(seeds)) is None:
            outcomes = run(0, fresh)
        else:
            if key in self._begun:
                advance(course.counts[0])
            else:
                self._begun[key] = run(0, [networks.without_chooser() for networks in fresh])
            outcomes = [
                (networks._replace(chooser=own.chooser, temperature=own.temperature), curves)
                for own, (networks, curves) in zip(fresh, self._begun[key], strict=True)
            ]
        for index in range(1, len(course.counts)):
            later = run(index, [networks for networks, _ in outcomes])
            outcomes = [
                (networks, joined(earlier, curves))
                for (_, earlier), (networks, curves) in zip(outcomes, later, strict=True)
            ]
        return outcomes

    def _report(
        self,
        course: _Course,
        seeds: Sequence[int],
        before: int,
        point: Point,
        networks: Networks | None,
    ) -> None:
        if course.watch and networks:
            course.watch(before + point["step"], self._finished(course, [networks], {}))
        for index, seed in enumerate(seeds):
            metrics = point_of(index, point) | {"step": before + point["step"]}
            if "value" in metrics:
                metrics["value"] = course.in_logged_units(metrics["value"])
            origin = {"seed": seed, "trial": self._trials, "learner": course.learner.name}
            surroundings.current().report(origin | metrics)

    def _finished(self, course: _Course, members: Sequence[Networks], curves: Curves) -> Trained:
        (logs, scaling, values_hold), curves = course.units, dict(curves)
        if "value" in curves:
            curves["value"] = [value and course.in_logged_units(value) for value in curves["value"]]
        architecture = replace(course.plan.architecture, members=len(members))
        networks = convened(members).deployed()
        if isinstance(networks.actor, IndifferentActor):
            architecture = replace(architecture, actor=())
        if isinstance(course.learner, Tabular):
            from aftercast.training.counting import solve

            table = solve(logs, scaling, self.discount, course.learner)
            architecture = replace(architecture, table_rows=len(table.keys))
            networks = networks._replace(table=table)
        if not values_hold:
            architecture = replace(architecture, critics=0)
            networks = networks._replace(critic=replace(networks.critic, members=()))
        return Trained(architecture, scaling, networks, curves, sum(course.counts))


def _changed_like(before: Logs, after: Logs, shard: Logs) -> Logs:
    """A classifier drops the rewards or raises them all, and must do the same in every shard."""
    if shard is before or after is before:
        return after if shard is before else shard
    if before.rewards is None or after.rewards is None or shard.rewards is None:
        return replace(shard, rewards=None, sign=after.sign)
    return replace(shard, rewards=shard.rewards + (after.rewards[0] - before.rewards[0]))


def _task(
    learners: list[Learner], seed: int, steps: int | None, discount: float, most: int, logs: Logs
) -> None:
    Trainer(logs, discount, seed, most).train_all(learners, steps)
