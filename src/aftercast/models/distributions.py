"""Action distributions. Each yields weighted candidates, over which losses take expectations.

A categorical lists every action, so its expectations are exact. The others yield draws, whose
weights carry the score-function gradient of whatever was discrete about them.
Candidates and draws lie along a new leading axis.
"""

import math
from typing import NamedTuple, Protocol, Self

import jax
import jax.numpy as jnp
from jax import Array

# Components are separate modes once their means lie this many summed scales apart.
SEPARATION = 1.5
# The log-probability of a forbidden action, since a weight of 0 times infinity is NaN.
IMPOSSIBLE = -1e4


class Candidates(NamedTuple):
    actions: Array  # (candidates, batch, ...)
    weights: Array  # (candidates, batch); each column sums to 1

    @classmethod
    def only(cls, action: Array) -> Self:
        return cls(action[None], jnp.ones((1, len(action))))

    def mean(self, values: Array) -> Array:
        return jnp.sum(self.weights * values, 0)

    def blend(self, other: "Candidates", share: Array | float) -> "Candidates":
        """These with probability `share`, or else the others."""
        weights = jnp.concatenate([share * self.weights, (1 - share) * other.weights])
        return Candidates(jnp.concatenate([self.actions, other.actions]), weights)


class Choice(Protocol):
    """What acting needs."""

    def sample(self, key: Array, draws: int) -> Array: ...
    def mode(self) -> Array: ...


class Distribution(Choice, Protocol):
    def log_prob(self, action: Array) -> Array: ...
    def candidates(self, key: Array, draws: int) -> Candidates: ...
    def uniform(self, key: Array, draws: int) -> tuple[Candidates, Array]:
        """Candidates from all of the allowed actions alike, and the log of their density."""


class Categorical(NamedTuple):
    logits: Array  # (batch, actions); minus infinity where an action is not allowed

    def probabilities(self) -> Array:
        return jax.nn.softmax(self.logits)

    def log_prob(self, action: Array) -> Array:
        table = jnp.maximum(jax.nn.log_softmax(self.logits), IMPOSSIBLE)
        return of_action(table, action)

    def sample(self, key: Array, draws: int) -> Array:
        return jax.random.categorical(key, self.logits, shape=(draws, len(self.logits)))

    def candidates(self, key: Array, draws: int) -> Candidates:
        weights = self.probabilities().T
        return Candidates(jnp.indices(weights.shape)[0], weights)

    def uniform(self, key: Array, draws: int) -> tuple[Candidates, Array]:
        allowed = self.logits > -jnp.inf
        flat = Categorical(jnp.where(allowed, 0.0, -jnp.inf))
        return flat.candidates(key, draws), -jnp.log(allowed.sum(-1))

    def mode(self) -> Array:
        return jnp.argmax(self.logits, -1)


def of_action(table: Array, action: Array) -> Array:
    """Each row's entry for its action: (batch, actions, ...) at (..., batch)."""
    return table[jnp.arange(len(table)), action]


class GaussianMixture(NamedTuple):
    """Diagonal Gaussians, whose draws and mode are held within the actions' bounds."""

    logits: Array  # (batch, components)
    means: Array  # (batch, components, parts)
    log_scales: Array  # (batch, components, parts)
    low: Array  # (parts,)
    high: Array  # (parts,)

    @property
    def noise_width(self) -> int:
        # One call serves the component too: on a CPU, a call costs as much as a network's pass.
        return 1 + len(self.low)

    def log_prob(self, action: Array) -> Array:
        z = (action[..., None, :] - self.means) * jnp.exp(-self.log_scales)
        density = jnp.sum(-0.5 * z * z - self.log_scales - 0.5 * math.log(math.tau), -1)
        return jax.nn.logsumexp(jax.nn.log_softmax(self.logits) + density, -1)

    def sample(self, key: Array, draws: int) -> Array:
        return self.draw(
            jax.random.normal(key, (draws, len(self.logits), self.noise_width))
        ).actions

    def candidates(self, key: Array, draws: int) -> Candidates:
        return self.draw(
            mirrored_noise(key, (draws, len(self.logits), self.noise_width))
        ).weighted()

    def uniform(self, key: Array, draws: int) -> tuple[Candidates, Array]:
        shape, width = (draws, len(self.logits)), self.high - self.low
        actions = self.low + width * jax.random.uniform(key, (*shape, len(width)))
        # A part that never varies counts as wide as the narrowest Gaussian.
        density = -jnp.log(jnp.maximum(width, 0.5)).sum()
        return Candidates(actions, jnp.full(shape, 1 / draws)), density

    def mode(self) -> Array:
        """The policy with its noise off: the mean of its heaviest cluster of components.

        Components also tile a single broad mode, and then the heaviest alone is arbitrary.
        """
        if self.logits.shape[1] == 1:
            return jnp.clip(self.means[:, 0], self.low, self.high)
        scales = jnp.exp(self.log_scales)
        gaps = (self.means[:, None] - self.means[:, :, None]) / (
            scales[:, None] + scales[:, :, None]
        )
        overlap = jnp.exp(-((jnp.sum(gaps**2, -1) / SEPARATION**2) ** 2))
        clusters = overlap * jax.nn.softmax(self.logits)[:, None]
        weights = pick(clusters, jnp.argmax(clusters.sum(-1), -1))[..., None]
        return jnp.clip(jnp.sum(weights * self.means, 1) / weights.sum(1), self.low, self.high)

    def mean(self) -> Array:
        return jnp.sum(jax.nn.softmax(self.logits)[..., None] * self.means, 1)

    def draw(self, noise: Array) -> "Draws":
        """From standard normal noise, (draws, batch, noise_width)."""
        component = quantile(jax.nn.softmax(self.logits), noise[..., 0])
        mean, scale = pick(self.means, component), jnp.exp(pick(self.log_scales, component))
        actions = jnp.clip(mean + scale * noise[..., 1:], self.low, self.high)
        chance = pick(jax.nn.log_softmax(self.logits)[..., None], component)[..., 0]
        return Draws(actions, component, chance)


class Draws(NamedTuple):
    actions: Array  # (draws, batch, parts)
    components: Array  # (draws, batch)
    log_chances: Array  # (draws, batch): of the discrete picks behind each draw

    def weighted(self) -> Candidates:
        """Equal weights. Normalising them makes the other draws the gradient's baseline."""
        score = self.log_chances - jax.lax.stop_gradient(self.log_chances)
        return Candidates(self.actions, (1 + score - score.mean(0)) / len(score))


def mirrored_noise(key: Array, shape: tuple[int, ...]) -> Array:
    """Pairs of opposite sign, whose errors cancel wherever the critic is linear."""
    noise = jax.random.normal(key, (-(-shape[0] // 2), *shape[1:]))
    return jnp.concatenate([noise, -noise])[: shape[0]]


def quantile(probabilities: Array, noise: Array) -> Array:
    """The option that standard normal noise stands for. It is never one of probability 0."""
    edges = jnp.cumsum(probabilities, -1)
    level = jnp.clip(jax.scipy.special.ndtr(noise), 1e-6, 1 - 1e-6)[..., None] * edges[..., -1:]
    return jnp.sum(level > edges[..., :-1], -1)


def pick(values: Array, component: Array) -> Array:
    """(batch, components, width) at (..., batch)."""
    return jnp.sum(values * jax.nn.one_hot(component, values.shape[1])[..., None], -2)
