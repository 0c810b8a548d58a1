"""A policy that was solved exactly, for logs whose observations recur."""

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jax import Array

from aftercast.models.inputs import Inputs

# Scaled numbers that agree this closely are the same, whatever the arithmetic that scaled them.
TOLERANCE = 1e-4


class Table(eqx.Module):
    keys: Array  # (observations, numbers, codes and allowed actions)
    logits: Array  # (observations, actions)
    values: Array  # (observations, actions)

    @staticmethod
    def key_of(inputs: Inputs) -> Array:
        parts = (inputs.numbers, inputs.codes, inputs.allowed)
        return jnp.concatenate([x.astype(jnp.float32) for x in parts if x is not None], -1)

    def find(self, inputs: Inputs) -> tuple[Array, Array]:
        """Each observation's row, and whether it has one."""
        key = self.key_of(inputs)
        # Two random directions tell the rows apart at a fraction of the cost of all columns.
        directions = np.random.RandomState(0).normal(size=(2, key.shape[1])).astype(np.float32)
        ours, theirs = (jnp.dot(x, directions.T, precision="highest") for x in (self.keys, key))
        row = jnp.abs(theirs[:, None] - ours).sum(-1).argmin(1)
        return row, jnp.abs(self.keys[row] - key).max(-1) <= TOLERANCE
