"""Logs larger than memory: shards take turns as the replay, all in one shape and one program."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
from jax.sharding import Mesh

from aftercast.logs import Logs
from aftercast.models.architecture import Encoding
from aftercast.models.scaling import Scaling, padded
from aftercast.training.devices import replicated
from aftercast.training.emphasis import Emphasis
from aftercast.training.sampling import Replay, Replays, capacity
from aftercast.training.updates import Schedule

# Over a shard in its turn. With fewer, the next is not ready in time; more would overfit it.
FEWEST_PASSES, MOST_PASSES = 0.5, 2.0


class Rotation(NamedTuple):
    first: Replay
    build: Callable[[int], Replay]
    rows: tuple[int, ...]  # of each shard

    def turns(
        self, step: int, schedule: Schedule, batch_size: int, mesh: Mesh | None
    ) -> Iterator[tuple[Replay, int]]:
        """From `step` on, each replay and the step at which its turn ends."""
        if step == schedule.steps:
            return
        if (shards := len(self.rows)) == 1:
            yield replicated(self.first, mesh), schedule.steps
            return
        passes = np.clip(schedule.steps * batch_size / sum(self.rows), FEWEST_PASSES, MOST_PASSES)
        lengths = np.ceil(passes * np.array(self.rows) / batch_size).astype(int)
        # A later phase goes on to shards that the earlier ones may not have reached.
        first = schedule.phase * int(np.ceil(schedule.steps / lengths.mean()))
        order = (first + np.arange(shards * (1 + schedule.steps // lengths.sum()))) % shards
        ends = np.minimum(lengths[order].cumsum(), schedule.steps)
        turns = range(
            np.searchsorted(ends, step, "right"), np.searchsorted(ends, schedule.steps) + 1
        )

        def prepared(turn: int) -> Replay:
            return replicated(self.build(int(order[turn])) if order[turn] else self.first, mesh)

        with ThreadPoolExecutor(1) as thread:
            ahead = thread.submit(prepared, turns[0])
            for turn in turns:
                replay = ahead.result()
                if turn + 1 in turns:
                    ahead = thread.submit(prepared, turn + 1)
                yield replay, int(ends[turn])


class Rotations:
    """As `Replays`, for shards. Only the first is kept; `adapt` is applied to each as it loads."""

    def __init__(
        self,
        shards: Sequence[Logs],
        adapt: Callable[[Logs], Logs],
        scaling: Scaling,
        discount: float,
        encoding: Encoding,
        shift: int | None,
        emphasis: Emphasis,
    ):
        self.shards, self.adapt = shards, adapt
        self.rows, stored = zip(
            *((len(s), len(s.observations.numbers)) for s in shards), strict=True
        )
        self.longest: int = max(stored)
        self.replays = partial(
            Replays,
            scaling=scaling,
            discount=discount,
            encoding=encoding,
            shift=shift,
            emphasis=emphasis,
        )
        self.first = self._replays_of(0)

    def __call__(self, n_step: int) -> Rotation:
        def build(index: int) -> Replay:
            return self._replays_of(index)(n_step)

        return Rotation(self.first(n_step), build, self.rows)

    def _replays_of(self, index: int) -> Replays:
        logs = self.adapt(self.shards[index])
        if len(self.shards) > 1:
            images = tuple(padded(each, self.longest) for each in logs.observations.images)
            logs = replace(logs, observations=logs.observations._replace(images=images))
        return self.replays(logs, size=capacity(self.longest))
