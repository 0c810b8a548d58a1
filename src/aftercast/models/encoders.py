"""Encoders absorb the observation's structure, so that no loss has to know it."""

from collections.abc import Sequence
from typing import NamedTuple

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jax import Array

from aftercast.models.layers import parameter

MOST_ONE_HOT = 40
EMBEDDING_WIDTH = 16


class Inputs(NamedTuple):
    """Observations as networks take them."""

    numbers: Array  # (batch, numbers), scaled
    codes: Array  # (batch, categorical columns)
    allowed: Array | None  # (batch, actions)


class Encoder(eqx.Module):
    """The numbers beside one embedding for each categorical column.

    A few categories start one-hot. Many start at zero, and move only when seen, so that a rare
    one is neutral and not a copy of some other. Code 0, for a new category, stays at zero.
    """

    embeddings: tuple[Array, ...]
    width: int = eqx.field(static=True)

    def __init__(self, numbers: int, category_sizes: Sequence[int]):
        self.embeddings = tuple(
            parameter(np.eye(n, n - 1, -1) if n <= MOST_ONE_HOT else np.zeros((n, EMBEDDING_WIDTH)))
            for n in category_sizes
        )
        self.width = numbers + sum(table.shape[1] for table in self.embeddings)

    def __call__(self, inputs: Inputs) -> Array:
        embedded = [table[inputs.codes[:, i]] for i, table in enumerate(self.embeddings)]
        return jnp.concatenate([inputs.numbers, *embedded], -1)
