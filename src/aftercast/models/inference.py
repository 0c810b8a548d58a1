"""Runs a compiled function of a network over any number of rows."""

from collections.abc import Callable
from typing import Any, Protocol

import jax
import numpy as np
from jax import Array
from numpy.typing import NDArray

from aftercast.models.distributions import Categorical
from aftercast.models.inputs import Inputs
from aftercast.models.networks import Networks

# Each size is compiled once, and other lengths are padded to the next.
BATCH_SIZES = (1, 32, 2048)
MOST_VALUES = 1 << 23


class Rows(Protocol):
    def at(self, rows: Any) -> Inputs: ...


def in_batches(
    function: Callable[..., Array],
    network: Any,
    table: Rows,
    rows: NDArray[np.integer],
    *columns: NDArray[Any],
) -> NDArray[Any]:
    """`function(network, inputs, *columns)` at some rows of the table and of the columns."""
    if not len(rows):
        blank = jax.tree.map(lambda x: np.zeros((1, *x.shape[1:]), x.dtype), (table, columns))
        return in_batches(function, network, blank[0], np.zeros(1, int), *blank[1])[:0]
    values = sum(leaf.size for leaf in jax.tree.leaves(table.at(rows[:1])))
    sizes = [size for size in BATCH_SIZES if size <= 32 or size * values <= MOST_VALUES]
    size = next((size for size in sizes if size >= len(rows)), sizes[-1])

    def batch(start: int) -> NDArray[Any]:
        chosen = np.resize(rows[start : start + size], size)
        # A GPU's default products keep ten bits, too few for actions to match the CPU's.
        with jax.default_matmul_precision("highest"):
            return np.asarray(function(network, table.at(chosen), *(c[chosen] for c in columns)))

    return np.concatenate([batch(start) for start in range(0, len(rows), size)])[: len(rows)]


@jax.jit
def probabilities(networks: Networks, inputs: Inputs) -> Array:
    policy = networks.policy(inputs)
    assert isinstance(policy, Categorical)
    return policy.probabilities()


@jax.jit
def modes(networks: Networks, inputs: Inputs) -> Array:
    return networks.policy(inputs).mode()


@jax.jit
def q_values(networks: Networks, inputs: Inputs, actions: Array | None = None) -> Array:
    return networks.q_values(inputs, actions)
