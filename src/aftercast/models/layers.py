"""Plain layers. They start from NumPy draws, which need no compiling."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Literal

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from numpy.typing import ArrayLike

from aftercast.models.architecture import Body

Activation = Literal["relu", "silu"]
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
        # XLA's CPU products are quickest on plain matrices.
        product = jnp.dot(x.reshape(-1, x.shape[-1]), self.weight, precision=precision)
        return (product + self.bias).reshape(*x.shape[:-1], -1)

    def normalized(self, x: Array) -> Array:
        """Layer normalisation. Centred weights centre the outputs, with no pass over the batch."""
        return _unit(jax.tree.map(lambda p: p - p.mean(-1, keepdims=True), self)(x))


def _unit(x: Array) -> Array:
    return x * jax.lax.rsqrt(jnp.mean(x * x, -1, keepdims=True) + 1e-6)


class MLP(eqx.Module):
    """Hidden layers, then a linear one that starts near zero, so that no action starts favoured.

    Layer normalisation bounds the output far from the data, which keeps a critic from inventing
    value for actions that it has not seen. Centring keeps noisy targets from killing every unit.
    A residual body is a normalised tanh layer, then a block of two layers for each width.
    """

    hidden: tuple[Dense, ...]
    output: Dense
    activation: Activation = eqx.field(static=True)
    body: Body = eqx.field(static=True)

    def __init__(
        self,
        widths: Sequence[int],
        activation: Activation,
        rng: np.random.Generator,
        body: Body = "normalized",
    ):
        inputs, *hidden, outputs = widths
        if body == "residual":
            hidden = [hidden[0], *(width for inner in hidden for width in (inner, hidden[0]))]
        self.hidden = tuple(Dense(*pair, rng) for pair in pairwise([inputs, *hidden]))
        self.output = Dense(hidden[-1], outputs, rng, gain=0.01)
        self.activation, self.body = "relu" if body == "plain" else activation, body

    def features(self, x: Array) -> Array:
        activation = getattr(jax.nn, self.activation)
        if self.body == "residual":
            x = jnp.tanh(self.hidden[0].normalized(x))
            for first, second in zip(self.hidden[1::2], self.hidden[2::2], strict=True):
                x = _unit(x + second(activation(first(x))))
            return x
        for layer in self.hidden:
            x = activation(layer(x) if self.body == "plain" else layer.normalized(x))
        return x

    def __call__(self, x: Array) -> Array:
        return self.output(self.features(x.reshape(-1, x.shape[-1]))).reshape(*x.shape[:-1], -1)
