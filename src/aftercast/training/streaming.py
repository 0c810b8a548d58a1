"""Logs larger than memory: shards take turns as the replay, all in one shape and one program."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from typing import NamedTuple, Self

import numpy as np
from jax.sharding import Mesh

from aftercast.logs import Logs
from aftercast.models.architecture import Encoding
from aftercast.models.scaling import Scaling, padded
from aftercast.training.devices import replicated
from aftercast.training.sampling import Replay, Replays, capacity
from aftercast.training.updates import Schedule

# Over a shard in its turn. With fewer, the next is not ready in time; more would overfit it.
FEWEST_PASSES, MOST_PASSES = 0.5, 2.0


class Rotation(NamedTuple):
    first: Replay
    build: Callable[[int], Replay]
    shards: int
    rows: int  # of the longest

    @classmethod
    def of(cls, replay: Replay) -> Self:
        return cls(replay, lambda index: replay, 1, 0)

    def turns(
        self, step: int, schedule: Schedule, batch_size: int, mesh: Mesh | None
    ) -> Iterator[tuple[Replay, int]]:
        """From `step` on, each replay and the step at which its turn ends."""
        if step == schedule.steps:
            return
        if self.shards == 1:
            yield replicated(self.first, mesh), schedule.steps
            return
        bounds = np.array([FEWEST_PASSES, MOST_PASSES]) * self.rows / batch_size
        length = max(1, int(np.clip(schedule.steps // self.shards, *bounds)))
        count = -(-schedule.steps // length)

        def prepared(turn: int) -> Replay:
            # A later phase goes on to shards that the earlier ones may not have reached.
            index = (schedule.phase * count + turn) % self.shards
            return replicated(self.build(index) if index else self.first, mesh)

        with ThreadPoolExecutor(1) as thread:
            ahead = thread.submit(prepared, step // length)
            for following in range(step // length + 1, count + 1):
                replay = ahead.result()
                if following < count:
                    ahead = thread.submit(prepared, following)
                yield replay, min(following * length, schedule.steps)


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
    ):
        self.shards, self.adapt = shards, adapt
        self.rows = max(len(shard.observations.numbers) for shard in shards)
        self.replays = partial(
            Replays, scaling=scaling, discount=discount, encoding=encoding, shift=shift
        )
        self.first = self._replays_of(0)

    def __call__(self, n_step: int) -> Rotation:
        def build(index: int) -> Replay:
            return self._replays_of(index)(n_step)

        return Rotation(self.first(n_step), build, len(self.shards), self.rows)

    def _replays_of(self, index: int) -> Replays:
        logs = self.adapt(self.shards[index])
        if len(self.shards) > 1:
            images = tuple(padded(each, self.rows) for each in logs.observations.images)
            logs = replace(logs, observations=logs.observations._replace(images=images))
        return self.replays(logs, size=capacity(self.rows))
