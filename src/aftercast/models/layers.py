"""Plain layers. They start from NumPy draws, which need no compiling."""

from collections.abc import Callable, Sequence
from itertools import pairwise

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from numpy.typing import ArrayLike

Activation = Callable[[Array], Array]
WIDE = 256


def parameter(values: ArrayLike) -> Array:
    array: Array = jax.device_put(np.asarray(values, np.float32))
    return array


class Dense(eqx.Module):
    weight: Array  # (inputs, outputs)
    bias: Array  # (outputs,)

    def __init__(self, inputs: int, outputs: int, rng: np.random.Generator, gain: float = 1.0):
        bound = gain / np.sqrt(inputs)
        self.weight = parameter(rng.uniform(-bound, bound, (inputs, outputs)))
        self.bias = parameter(rng.uniform(-bound, bound, outputs))

    def __call__(self, x: Array) -> Array:
        # Only wide products are worth rounding, and they follow the caller's choice of precision.
        precision = None if min(self.weight.shape) >= WIDE else "highest"
        return jnp.dot(x, self.weight, precision=precision) + self.bias


class MLP(eqx.Module):
    """Normalised layers, then a linear one that starts near zero, so no action starts favoured.

    Layer normalisation bounds the output far from the data, which keeps a critic from inventing
    value for actions that it has not seen. Centring keeps noisy targets from killing every unit.
    """

    hidden: tuple[Dense, ...]
    output: Dense
    activation: Activation = eqx.field(static=True)

    def __init__(self, widths: Sequence[int], activation: Activation, rng: np.random.Generator):
        self.hidden = tuple(Dense(*pair, rng) for pair in pairwise(widths[:-1]))
        self.output = Dense(widths[-2], widths[-1], rng, gain=0.01)
        self.activation = activation

    def features(self, x: Array) -> Array:
        for layer in self.hidden:
            # Centring the weights centres the outputs, with no pass over the batch.
            x = jax.tree.map(lambda p: p - p.mean(-1, keepdims=True), layer)(x)
            x = self.activation(x * jax.lax.rsqrt(jnp.mean(x * x, -1, keepdims=True) + 1e-6))
        return x

    def __call__(self, x: Array) -> Array:
        # XLA's CPU products are quickest on plain matrices.
        return self.output(self.features(x.reshape(-1, x.shape[-1]))).reshape(*x.shape[:-1], -1)
