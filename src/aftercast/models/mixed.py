"""The distribution of an action with discrete parts too many to list, or beside continuous ones.

The action is a vector: its continuous parts, then each discrete part one-hot. Within a component
of the mixture all parts are independent, so the components carry what goes together.
"""

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from aftercast.models.distributions import (
    IMPOSSIBLE,
    Candidates,
    Draws,
    GaussianMixture,
    mirrored_noise,
    pick,
    quantile,
)


class MixedDistribution(eqx.Module):
    amounts: GaussianMixture
    choices: Array  # (batch, components, discrete parts, most options): log-probabilities
    sizes: tuple[int, ...] = eqx.field(static=True)

    def __init__(
        self, amounts: GaussianMixture, logits: Array, allowed: Array | None, sizes: tuple[int, ...]
    ):
        self.amounts, self.sizes = amounts, sizes
        exists = self._exists
        places = (np.cumsum(exists) - 1).reshape(exists.shape)
        possible = exists if allowed is None else (allowed[:, places] & exists)[:, None]
        logits = logits.reshape(*logits.shape[:2], *exists.shape)
        self.choices = jax.nn.log_softmax(jnp.where(possible, logits, IMPOSSIBLE))

    @property
    def _exists(self) -> np.ndarray:
        return np.arange(max(self.sizes)) < np.array(self.sizes)[:, None]

    @property
    def noise_width(self) -> int:
        return self.amounts.noise_width + len(self.sizes)

    def log_prob(self, action: Array) -> Array:
        amounts, chosen = jnp.split(action, [len(self.amounts.low)], -1)
        joint = self._with_components(chosen)
        return jax.nn.logsumexp(joint, -1) + self.amounts._replace(logits=joint).log_prob(amounts)

    def sample(self, key: Array, draws: int) -> Array:
        return self.draw(
            jax.random.normal(key, (draws, len(self.choices), self.noise_width))
        ).actions

    def candidates(self, key: Array, draws: int) -> Candidates:
        return self.draw(
            mirrored_noise(key, (draws, len(self.choices), self.noise_width))
        ).weighted()

    def uniform(self, key: Array, draws: int) -> tuple[Candidates, Array]:
        keys, possible = jax.random.split(key), self.choices[:, 0] > IMPOSSIBLE / 2
        (amounts, weights), density = self.amounts.uniform(keys[0], draws)
        noise = jax.random.normal(keys[1], (*weights.shape, len(self.sizes)))
        actions = jnp.concatenate([amounts, self._one_hot(quantile(1.0 * possible, noise))], -1)
        return Candidates(actions, weights), density - jnp.log(possible.sum(-1)).sum(-1)

    def mode(self) -> Array:
        """The likeliest of the components' favourite choices, and the amounts that go with it."""
        favourites = self._one_hot(self.choices.argmax(-1))
        joint = self._with_components(favourites.swapaxes(0, 1)).swapaxes(0, 1)
        best = jax.nn.logsumexp(joint, -1).argmax(-1)
        amounts = self.amounts._replace(logits=pick(joint, best)).mode()
        return jnp.concatenate([amounts, pick(favourites, best)], -1)

    def mean(self) -> Array:
        both = jnp.concatenate([self.amounts.means, self._flat(jnp.exp(self.choices))], -1)
        return jnp.sum(jax.nn.softmax(self.amounts.logits)[..., None] * both, 1)

    def draw(self, noise: Array) -> Draws:
        for_amounts, for_choices = jnp.split(noise, [self.amounts.noise_width], -1)
        amounts, component, chance = self.amounts.draw(for_amounts)
        table = pick(self.choices.reshape(*self.choices.shape[:2], -1), component)
        table = table.reshape(*component.shape, *self.choices.shape[2:])
        chosen = self._one_hot(quantile(jnp.exp(table), for_choices))
        chance += jnp.sum(chosen * self._flat(table), -1)
        return Draws(jnp.concatenate([amounts, chosen], -1), component, chance)

    def _with_components(self, chosen: Array) -> Array:
        """(..., batch, components): the log-probability of each component and these choices."""
        given = jnp.sum(chosen[..., None, :] * self._flat(self.choices), -1)
        return jax.nn.log_softmax(self.amounts.logits) + given

    def _one_hot(self, options: Array) -> Array:
        return self._flat(jax.nn.one_hot(options, max(self.sizes)))

    def _flat(self, table: Array) -> Array:
        return table.reshape(*table.shape[:-2], -1)[..., np.flatnonzero(self._exists)]
