"""The logs on the device, and batches drawn from them inside the compiled loop."""

from functools import cached_property
from typing import Any, NamedTuple, Self

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from numpy.typing import NDArray

from aftercast.learners.recipe import Batch, Decision, Hop, Reached
from aftercast.logs import DiscreteActions, Logs
from aftercast.models.architecture import Encoding
from aftercast.models.inputs import Inputs, Timeline
from aftercast.models.scaling import Floats, Scaling, padded
from aftercast.models.vision import randomly_shifted
from aftercast.training.emphasis import Emphasis
from aftercast.training.returns import dither, n_steps, pasts, row_weights


def capacity(rows: int) -> int:
    """Arrays come in few sizes, so that logs of a similar length share a compiled program."""
    unit = min(1 << 20, max(1 << 15, 1 << (rows - 1).bit_length()))
    return -(-rows // unit) * unit


class Futures(NamedTuple):
    """For relabelling goals."""

    following: Array
    spans: Array  # how many observations lie ahead of each row, within its first hop
    discount: Array

    def sample(self, key: Array, row: Array) -> tuple[Array, Array]:
        """One of them, each less likely than the last by the discount; and their whole weight."""
        span = self.spans[row]
        weight = 1 - self.discount**span
        wait = jnp.log1p(-weight * jax.random.uniform(key, row.shape)) / jnp.log(self.discount)
        return self.following[row + wait.astype(int).clip(0, jnp.maximum(span - 1, 0))], weight


class Replay(eqx.Module):
    timeline: Timeline
    actions: Array
    rewards: Array
    discounts: Array
    arrivals: Array
    continues: Array
    boldness: Array
    rows: Array  # the first `count` are drawn from
    count: Array
    futures: Futures | None
    hops: int = eqx.field(static=True)
    shift: int = eqx.field(static=True)

    def weighted(self, weights: Floats, room: int = 1) -> Self:
        """The same data, with each row drawn in proportion to its weight, which is at most 1.

        Finer proportions take more `room`.
        """
        size = room * len(self.actions)
        copies = size // len(weights) if room == 1 else (size - len(weights)) / weights.sum()
        counts = (copies * weights + dither(len(weights))).astype(int)
        chosen = np.repeat(np.arange(len(weights), dtype=np.int32), counts)
        replacement = jax.device_put((padded(chosen, size), np.int32(len(chosen))))
        replay: Self = eqx.tree_at(lambda r: (r.rows, r.count), self, replacement)
        return replay

    def sample(self, key: Array, size: int) -> Batch:
        row, goal, reached = self._draw(key, size), None, None
        if self.futures is not None:
            goal = self._as_goal(self._draw(jax.random.fold_in(key, 1), size))
            future, weight = self.futures.sample(jax.random.fold_in(key, 2), row)
            reached = Reached(self._as_goal(future), weight)

        def decision(row: Array, index: int) -> Decision:
            inputs = self.timeline.at(row)._replace(goal=goal)
            if self.shift:
                moves = jax.random.fold_in(key, 3 + index)
                images = (randomly_shifted(each, moves, self.shift) for each in inputs.images)
                inputs = inputs._replace(images=tuple(images))
            return Decision(row, inputs, self.actions[row])

        first, boldness, hops = decision(row, 0), self.boldness[row], []
        for index in range(1, self.hops + 1):
            arrival = decision(self.arrivals[row], index)
            hops.append(Hop(self.rewards[row], self.discounts[row], arrival, self.continues[row]))
            row = arrival.row
        return Batch(first, tuple(hops), reached, boldness)

    def _draw(self, key: Array, size: int) -> Array:
        # Half the cost of `randint`; the remainder's bias is at most count / 2³².
        return self.rows[jax.random.bits(key, (size,)) % self.count.astype(np.uint32)]

    def _as_goal(self, row: Array) -> Inputs:
        return self.timeline.inputs._replace(allowed=None, images=()).at(row)


def timeline(logs: Logs, scaling: Scaling, steps: int, rows: int | None = None) -> Timeline:
    """The logs' observations, for decisions that see `steps` of them; padded to `rows`."""
    inputs = scaling.inputs(logs.observations, rows)
    if steps == 1:
        return Timeline(inputs, None, None, steps)
    before, depth = (padded(column, len(inputs.numbers)) for column in pasts(logs))
    return Timeline(inputs, before, depth, steps)  # type: ignore[arg-type]


class Replays:
    """Builds each kind of replay once, over one copy of the observations."""

    def __init__(
        self,
        logs: Logs,
        scaling: Scaling,
        discount: float,
        encoding: Encoding,
        shift: int | None = None,
        size: int | None = None,
        emphasis: Emphasis = Emphasis.EVEN,
    ):
        self.emphasis = emphasis
        self.logs, self.scaling, self.discount, self.encoding = logs, scaling, discount, encoding
        sides = [min(shape[:2]) for shape in logs.schema.observation.image_shapes]
        self.shift = 0 if not sides else min(sides) // 20 if shift is None else shift
        self.size = size or capacity(len(logs.observations.numbers))
        self.built: dict[int, Replay] = {}

    @cached_property
    def timeline(self) -> Timeline:
        table: Timeline = jax.device_put(
            timeline(self.logs, self.scaling, self.encoding.steps, self.size)
        )
        return table

    def __call__(self, n_step: int) -> Replay:
        if n_step not in self.built:
            self.built[n_step] = self._build(n_step)
        return self.built[n_step]

    def column(self, values: NDArray[Any], dtype: Any = None) -> Any:
        return jax.device_put(padded(np.asarray(values, dtype), self.size))

    def _build(self, n_step: int) -> Replay:
        """Discrete targets take `n_step` hops, so that a loss can leave the logs wherever the
        policy would. A continuous policy never repeats a logged action, so one hop spans them all.
        """
        logs, scaling, column, futures = self.logs, self.scaling, self.column, None
        discrete = isinstance(logs.schema.action, DiscreteActions)
        stride = 1 if discrete and not self.encoding.goal else max(n_step, 1)
        paths = n_steps(logs, self.discount, stride)
        # With these rewards the fixed point is exactly (Q − center) / scale, terminals included.
        rewards = (paths.reward - scaling.value_center * (1 - paths.discount)) / scaling.value_scale
        if self.encoding.goal:
            spans = column(paths.length - (paths.discount == 0), np.int32)
            futures = Futures(column(logs.following), spans, jax.device_put(self.discount))
        draws, boldness = self.emphasis.of_rows(logs, self.discount)
        everything = Replay(
            self.timeline,
            column(scaling.actions(logs.actions)),
            column(rewards, np.float32),
            column(paths.discount, np.float32),
            column(paths.arrival, np.int32),
            column(paths.continues),
            column(boldness, np.float32),
            rows=jax.device_put(0),
            count=jax.device_put(0),
            futures=futures,
            hops=n_step // stride,
            shift=self.shift,
        )
        weights = draws * row_weights(logs) if n_step else draws
        return everything.weighted(weights, room=1 if self.emphasis is Emphasis.EVEN else 4)
