"""The logs on the device, and batches drawn from them inside the compiled loop."""

from typing import Any, Self

import equinox as eqx
import jax
import numpy as np
from jax import Array
from numpy.typing import NDArray

from aftercast.learners.recipe import Batch, Decision, Hop
from aftercast.logs import DiscreteActions, Logs
from aftercast.models.encoders import Inputs
from aftercast.models.scaling import Scaling, padded
from aftercast.training.returns import dither, n_steps, row_weights


def capacity(rows: int) -> int:
    """Arrays come in few sizes, so that logs of a similar length share a compiled program."""
    unit = min(1 << 20, max(1 << 15, 1 << (rows - 1).bit_length()))
    return -(-rows // unit) * unit


class Replay(eqx.Module):
    inputs: Inputs
    actions: Array
    rewards: Array
    discounts: Array
    arrivals: Array
    continues: Array
    rows: Array  # the first `count` are drawn from
    count: Array
    hops: int = eqx.field(static=True)

    def weighted(self, weights: NDArray[np.float64]) -> Self:
        """The same data, with each row drawn in proportion to its weight, which is at most 1."""
        copies = len(self.actions) // len(weights) * weights + dither(len(weights))
        chosen = np.repeat(np.arange(len(weights), dtype=np.int32), copies.astype(int))
        replacement = jax.device_put((padded(chosen, len(self.actions)), np.int32(len(chosen))))
        replay: Self = eqx.tree_at(lambda r: (r.rows, r.count), self, replacement)
        return replay

    def decision(self, row: Array) -> Decision:
        return Decision(row, jax.tree.map(lambda x: x[row], self.inputs), self.actions[row])

    def sample(self, key: Array, size: int) -> Batch:
        # Half the cost of `randint`; the remainder's bias is at most count / 2³².
        row = self.rows[jax.random.bits(key, (size,)) % self.count.astype(np.uint32)]
        first, hops = self.decision(row), []
        for _ in range(self.hops):
            arrival = self.decision(self.arrivals[row])
            hops.append(Hop(self.rewards[row], self.discounts[row], arrival, self.continues[row]))
            row = arrival.row
        return Batch(first, tuple(hops))


def replay(logs: Logs, scaling: Scaling, discount: float, n_step: int) -> Replay:
    """Discrete targets take `n_step` hops, so that a loss can leave the logs wherever the policy
    would. A continuous policy never repeats a logged action, so there one hop spans all steps.
    """
    stride = 1 if isinstance(logs.schema.action, DiscreteActions) else max(n_step, 1)
    paths, size = n_steps(logs, discount, stride), capacity(len(logs.observations.numbers))
    # With these rewards the fixed point is exactly (Q − center) / scale, terminals included.
    rewards = (paths.reward - scaling.value_center * (1 - paths.discount)) / scaling.value_scale

    def column(values: NDArray[Any], dtype: Any = None) -> Any:
        return jax.device_put(padded(np.asarray(values, dtype), size))

    everything = Replay(
        jax.device_put(scaling.inputs(logs.observations, size)),
        column(scaling.actions(logs.actions)),
        column(rewards, np.float32),
        column(paths.discount, np.float32),
        column(paths.arrival, np.int32),
        column(paths.continues),
        rows=jax.device_put(0),
        count=jax.device_put(0),
        hops=n_step // stride,
    )
    return everything.weighted(row_weights(logs) if n_step else np.ones(len(logs)))
