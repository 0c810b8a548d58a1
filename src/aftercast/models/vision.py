"""Images: uint8 until here, then convolutions."""

from collections.abc import Sequence
from functools import partial

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from aftercast.models.layers import Dense

FEATURES = 64
SMALLEST_SIDE = 6


class Vision(eqx.Module):
    layers: tuple[Dense, ...]
    output: Dense
    convolutions: tuple[tuple[int, int, int], ...] = eqx.field(static=True)

    def __init__(
        self,
        shape: Sequence[int],
        convolutions: Sequence[tuple[int, int, int]],
        rng: np.random.Generator,
    ):
        height, width, channels = shape
        self.convolutions, layers = tuple(convolutions or _halving(min(height, width))), []
        for outputs, kernel, stride in self.convolutions:
            layers.append(Dense(kernel * kernel * channels, outputs, rng, gain=2.0))
            height, width = ((side - kernel) // stride + 1 for side in (height, width))
            channels = outputs
        self.layers, self.output = tuple(layers), Dense(height * width * channels, FEATURES, rng)

    def __call__(self, images: Array) -> Array:
        x = images.reshape(-1, *images.shape[-3:]).astype(jnp.float32) / 127.5 - 1
        for layer, (_, kernel, stride) in zip(self.layers, self.convolutions, strict=True):
            x = jax.nn.relu(_convolve(layer, _patches(x, kernel, stride)))
        features = jnp.tanh(self.output.normalized(x.reshape(len(x), -1)))
        return features.reshape(*images.shape[:-3], FEATURES)


@jax.custom_vjp
def _convolve(layer: Dense, patches: Array) -> Array:
    return layer(patches)


def _gradients(operands: tuple[Dense, Array], outputs: Array) -> tuple[Dense, Array]:
    """What JAX would derive, arranged as XLA's CPU products are quickest on so many rows."""
    layer, patches = operands
    outputs, dot = outputs.reshape(-1, len(layer.bias)), partial(jnp.dot, precision="highest")
    # Over twice as fast as the transposed product, which XLA would choose but for the barrier.
    weight = jax.lax.optimization_barrier(dot(outputs.T, patches.reshape(len(outputs), -1))).T
    # As a sum, this would have XLA piece the outputs' gradient together a second time.
    bias = dot(jnp.ones(len(outputs)), outputs)
    own: Dense = eqx.tree_at(lambda each: (each.weight, each.bias), layer, (weight, bias))
    return own, dot(outputs, layer.weight.T).reshape(patches.shape)


_convolve.defvjp(lambda layer, patches: (layer(patches), (layer, patches)), _gradients)


def _halving(side: int) -> list[tuple[int, int, int]]:
    """Layers that shrink an image until its shorter side is small."""
    layers: list[tuple[int, int, int]] = []
    while side > SMALLEST_SIDE:
        stride = 4 if side >= 48 else 2
        layers.append((32 if layers else 16, 2 * stride, stride))
        side = side // stride - 1
    return layers


def _patches(x: Array, kernel: int, stride: int) -> Array:
    """Each output pixel's inputs in a row, since XLA's CPU products outrun its convolutions."""
    height, width = ((side - kernel) // stride + 1 for side in x.shape[1:3])
    if stride > 1 and kernel % stride == 0:
        kernel //= stride
        rows, columns = height + kernel - 1, width + kernel - 1
        blocks = x[:, : rows * stride, : columns * stride].reshape(
            len(x), rows, stride, columns, -1
        )
        x, stride = blocks.swapaxes(2, 3).reshape(len(x), rows, columns, -1), 1
    shifted = [
        x[:, i::stride, j::stride][:, :height, :width] for i, j in np.ndindex(kernel, kernel)
    ]
    return jnp.concatenate(shifted, -1)


def randomly_shifted(images: Array, key: Array, most: int) -> Array:
    """Each row's frames move together by up to `most` pixels (Kostrikov et al., 2020)."""
    margins = [(0, 0)] * (images.ndim - 3) + [(most, most)] * 2 + [(0, 0)]
    corners = jax.random.randint(key, (len(images), 2), 0, 2 * most + 1)

    def crop(frames: Array, corner: Array) -> Array:
        start = jnp.pad(corner, (frames.ndim - 3, 1))
        return jax.lax.dynamic_slice(frames, start, images.shape[1:])

    return jax.vmap(crop)(jnp.pad(images, margins, "edge"), corners)
