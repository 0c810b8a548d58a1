"""Runs a compiled function of a network over any number of rows."""

from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from jax import Array
from numpy.typing import NDArray

from aftercast.models.encoders import Inputs
from aftercast.models.networks import DiscreteActor
from aftercast.models.scaling import padded

# Each size is compiled once, and other lengths are padded to the next.
BATCH_SIZES = (1, 32, 2048)


def in_batches(
    function: Callable[..., Array], network: Any, inputs: Inputs, *columns: Any
) -> NDArray[Any]:
    count = len(inputs.numbers)
    size = next((size for size in BATCH_SIZES if size >= count), BATCH_SIZES[-1])

    def batch(start: int) -> NDArray[Any]:
        arguments = (inputs, *columns)
        if count != size:
            arguments = jax.tree.map(lambda x: padded(x[start : start + size], size), arguments)
        # A GPU's default products keep ten bits, too few for actions to match the CPU's.
        with jax.default_matmul_precision("highest"):
            return np.asarray(function(network, *arguments))

    return np.concatenate([batch(start) for start in range(0, max(count, 1), size)])[:count]


@jax.jit
def probabilities(actor: DiscreteActor, inputs: Inputs) -> Array:
    return actor(inputs).probabilities()
