"""Action distributions. Each yields weighted candidates, over which losses take expectations.

A categorical lists every action, so its expectations are exact. A mixture yields draws.
Candidates and draws lie along a new leading axis.
"""

import math
from typing import NamedTuple, Protocol

import jax
import jax.numpy as jnp
from jax import Array

# Components are separate modes once their means lie this many summed scales apart.
SEPARATION = 1.5


class Candidates(NamedTuple):
    actions: Array  # (candidates, batch, ...)
    weights: Array  # (candidates, batch); each column sums to 1


class Distribution(Protocol):
    def log_prob(self, action: Array) -> Array: ...
    def sample(self, key: Array, draws: int) -> Array: ...
    def candidates(self, key: Array, draws: int) -> Candidates: ...
    def mode(self) -> Array: ...


class Categorical(NamedTuple):
    logits: Array  # (batch, actions); minus infinity where an action is not allowed

    def probabilities(self) -> Array:
        return jax.nn.softmax(self.logits)

    def log_prob(self, action: Array) -> Array:
        # A forbidden action gets a finite floor, since a weight of 0 times infinity is NaN.
        chosen = jnp.take_along_axis(jax.nn.log_softmax(self.logits), action[:, None], 1)
        return jnp.maximum(chosen[:, 0], -1e4)

    def sample(self, key: Array, draws: int) -> Array:
        return jax.random.categorical(key, self.logits, shape=(draws, len(self.logits)))

    def candidates(self, key: Array, draws: int) -> Candidates:
        weights = self.probabilities().T
        return Candidates(jnp.indices(weights.shape)[0], weights)

    def mode(self) -> Array:
        return jnp.argmax(self.logits, -1)


class GaussianMixture(NamedTuple):
    """Diagonal Gaussians, whose draws and mode are held within the actions' bounds."""

    logits: Array  # (batch, components)
    means: Array  # (batch, components, parts)
    log_scales: Array  # (batch, components, parts)
    low: Array  # (parts,)
    high: Array  # (parts,)

    def log_prob(self, action: Array) -> Array:
        z = (action[:, None] - self.means) * jnp.exp(-self.log_scales)
        density = jnp.sum(-0.5 * z * z - self.log_scales - 0.5 * math.log(math.tau), -1)
        return jax.nn.logsumexp(jax.nn.log_softmax(self.logits) + density, -1)

    def sample(self, key: Array, draws: int) -> Array:
        return self._from_noise(self._noise(key, draws))

    def candidates(self, key: Array, draws: int) -> Candidates:
        """Draws come in mirrored pairs, whose errors cancel wherever the critic is linear."""
        noise = self._noise(key, -(-draws // 2))
        actions = self._from_noise(jnp.concatenate([noise, -noise])[:draws])
        return Candidates(actions, jnp.full(actions.shape[:2], 1 / draws))

    def mode(self) -> Array:
        """The policy with its noise off: the mean of its heaviest cluster of components.

        Components also tile a single broad mode, and then the heaviest alone is arbitrary.
        """
        scales = jnp.exp(self.log_scales)
        gaps = (self.means[:, None] - self.means[:, :, None]) / (
            scales[:, None] + scales[:, :, None]
        )
        overlap = jnp.exp(-((jnp.sum(gaps**2, -1) / SEPARATION**2) ** 2))
        clusters = overlap * jax.nn.softmax(self.logits)[:, None]
        weights = _pick(clusters, jnp.argmax(clusters.sum(-1), -1))[..., None]
        return jnp.clip(jnp.sum(weights * self.means, 1) / weights.sum(1), self.low, self.high)

    def _noise(self, key: Array, draws: int) -> Array:
        # One call serves the component too: on a CPU, a call costs as much as a network's pass.
        batch, _, parts = self.means.shape
        return jax.random.normal(key, (draws, batch, 1 + parts))

    def _from_noise(self, noise: Array) -> Array:
        edges = jnp.cumsum(jax.nn.softmax(self.logits), -1)[:, :-1]
        component = jnp.sum(jax.scipy.special.ndtr(noise[..., :1]) > edges, -1)
        mean, scale = _pick(self.means, component), jnp.exp(_pick(self.log_scales, component))
        return jnp.clip(mean + scale * noise[..., 1:], self.low, self.high)


def _pick(values: Array, component: Array) -> Array:
    return jnp.sum(values * jax.nn.one_hot(component, values.shape[1])[..., None], -2)


class PointMass(NamedTuple):
    """A deterministic continuous policy."""

    action: Array  # (batch, parts)

    def log_prob(self, action: Array) -> Array:
        return jnp.log(jnp.all(action == self.action, -1))

    def sample(self, key: Array, draws: int) -> Array:
        return jnp.broadcast_to(self.action, (draws, *self.action.shape))

    def candidates(self, key: Array, draws: int) -> Candidates:
        return Candidates(self.action[None], jnp.ones((1, len(self.action))))

    def mode(self) -> Array:
        return self.action
