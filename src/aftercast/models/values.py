"""Value heads: what a critic's outputs mean, how they are backed up, and their loss.

A head turns outputs into a *belief*, an array whose last axis holds atoms. Beliefs are linear:
the belief about a random action is the weighted sum of the beliefs about each action.
"""

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import Array


class ScalarHead(eqx.Module):
    """One atom, the expected return, under a squared loss."""

    bounds: Array  # (2,): no true value lies outside

    def belief(self, outputs: Array) -> Array:
        return outputs

    def mean(self, belief: Array) -> Array:
        return belief[..., 0]

    def backup(self, belief: Array, reward: Array, discount: Array) -> Array:
        return reward[:, None] + discount[:, None] * jnp.clip(belief, *self.bounds)

    def loss(self, outputs: Array, target: Array) -> Array:
        return jnp.square(outputs - target)[..., 0]


class HistogramHead(eqx.Module):
    """The return's distribution over evenly spaced atoms, under a cross-entropy."""

    support: Array  # (atoms,)

    def belief(self, outputs: Array) -> Array:
        return jax.nn.softmax(outputs)

    def mean(self, belief: Array) -> Array:
        return belief @ self.support

    def backup(self, belief: Array, reward: Array, discount: Array) -> Array:
        """Move each atom, and share its mass between the two atoms around where it lands."""
        support = self.support
        moved = jnp.clip(reward[:, None] + discount[:, None] * support, support[0], support[-1])
        share = jax.nn.relu(1 - jnp.abs(moved[..., None] - support) / (support[1] - support[0]))
        return jnp.sum(belief[..., None] * share, -2)

    def loss(self, outputs: Array, target: Array) -> Array:
        return -jnp.sum(target * jax.nn.log_softmax(outputs), -1)


class OddsHead(ScalarHead):
    """A classifier's logit, whose odds are the value.

    The pair is a positive example with the target as its weight, and a negative one with weight 1.
    """

    def belief(self, outputs: Array) -> Array:
        return jnp.exp(jnp.minimum(outputs, 30))

    def loss(self, outputs: Array, target: Array) -> Array:
        return (target * jax.nn.softplus(-outputs) + jax.nn.softplus(outputs))[..., 0]


ValueHead = ScalarHead | HistogramHead
