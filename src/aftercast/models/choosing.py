"""The critic's say when acting: the critic-weighted policy, and the best of several draws."""

from typing import NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from aftercast.models.critics import QFunction
from aftercast.models.distributions import Categorical, Choice, GaussianMixture
from aftercast.models.layers import parameter
from aftercast.models.mixed import MixedDistribution

Drawn = GaussianMixture | MixedDistribution


class Chooser(eqx.Module):
    """Picks among the actor's draws, by softmax(Q / temperature) or by the highest Q.

    Discrete actions need no draws: softmax is taken in the limit of many, and the highest of a
    few has a known distribution.
    """

    noise: Array  # (draws, 1, width): fixed, so that `act` is deterministic
    best: bool = eqx.field(static=True)

    def __init__(self, draws: int, width: int, best: bool):
        half = np.random.default_rng(0).normal(size=(-(-draws // 2), 1, width))
        self.noise, self.best = parameter(np.concatenate([half, -half])[:draws]), best

    def __call__(self, actor: Categorical | Drawn, q: QFunction, temperature: Array) -> Choice:
        if not isinstance(actor, Categorical):
            return Shortlist(self, actor, q, temperature)
        values = q(None).value().T
        if not self.best:
            return Categorical(actor.logits + values / temperature)
        order = jnp.argsort(values, -1)
        chances = jnp.take_along_axis(actor.probabilities(), order, -1)
        at_most = jnp.cumsum(chances, -1)
        wins = at_most ** len(self.noise) - (at_most - chances).clip(0) ** len(self.noise)
        return Categorical(jnp.log(jnp.take_along_axis(wins, jnp.argsort(order, -1), -1)))


class Shortlist(NamedTuple):
    chooser: Chooser
    actor: Drawn
    q: QFunction
    temperature: Array

    def sample(self, key: Array, draws: int) -> Array:
        def one(key: Array) -> Array:
            keys = jax.random.split(key)
            actions = self.actor.sample(keys[0], len(self.chooser.noise))
            scores = self.q(actions).value() / self.temperature
            if not self.chooser.best:
                scores += jax.random.gumbel(keys[1], scores.shape)
            return _highest(actions, scores)

        return jax.vmap(one)(jax.random.split(key, draws))

    def mode(self) -> Array:
        """With the noise off, softmax gives its weighted mean, within the heaviest component."""
        noise = self.chooser.noise
        batch = len(jax.tree.leaves(self.actor)[0])
        actions, components, _ = self.actor.draw(jnp.repeat(noise, batch, 1))
        scores = self.q(actions).value() / self.temperature
        if self.chooser.best:
            return _highest(actions, scores)
        together = components[:, None] == components
        if isinstance(self.actor, MixedDistribution):
            chosen = actions[..., len(self.actor.amounts.low) :]
            together &= jnp.all(chosen[:, None] == chosen, -1)
        groups = together * jax.nn.softmax(scores, 0)
        weights = _highest(groups.swapaxes(1, 2), groups.sum(1)).T[..., None]
        return jnp.sum(weights * actions, 0) / weights.sum(0)


def _highest(rows: Array, scores: Array) -> Array:
    """(draws, batch, width) at each column's highest score."""
    return jnp.sum(rows * jax.nn.one_hot(scores.argmax(0), len(scores), axis=0)[..., None], 0)
