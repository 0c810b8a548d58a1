"""Encoders absorb the observation's structure, so that no loss has to know it."""

from collections.abc import Sequence
from typing import NamedTuple

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jax import Array

from aftercast.models.layers import parameter

EMBEDDING_WIDTH = 16


class Inputs(NamedTuple):
    """Observations as networks take them."""

    numbers: Array  # (batch, numbers), scaled
    codes: Array  # (batch, categorical columns)
    allowed: Array | None  # (batch, actions)


class Encoder(eqx.Module):
    """The numbers beside one embedding for each categorical column.

    Embeddings start at zero and move only when their category is seen. A new or rare category
    is therefore neutral, where a random start would make it act like some other one.
    """

    embeddings: tuple[Array, ...]
    width: int = eqx.field(static=True)

    def __init__(self, numbers: int, category_sizes: Sequence[int]):
        shapes = [(size, min(size, EMBEDDING_WIDTH)) for size in category_sizes]
        self.embeddings = tuple(parameter(np.zeros(shape)) for shape in shapes)
        self.width = numbers + sum(width for _, width in shapes)

    def __call__(self, inputs: Inputs) -> Array:
        embedded = [table[inputs.codes[:, i]] for i, table in enumerate(self.embeddings)]
        return jnp.concatenate([inputs.numbers, *embedded], -1)
