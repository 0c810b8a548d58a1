"""Actors: from observations to a distribution over actions."""

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import Array

from aftercast.models.committee import Committee
from aftercast.models.distributions import Categorical, GaussianMixture
from aftercast.models.encoders import Encoder
from aftercast.models.inputs import Inputs
from aftercast.models.layers import MLP
from aftercast.models.mixed import MixedDistribution

# A Gaussian's log scale, in standard deviations of the logged actions. A narrower one would let
# the likelihood ignore the rows that are hard to fit.
LOG_SCALE_RANGE = (-1.5, 0.0)
MEAN_SLOPE = 1.5


def among_allowed(logits: Array, inputs: Inputs) -> Categorical:
    return Categorical(
        logits if inputs.allowed is None else jnp.where(inputs.allowed, logits, -jnp.inf)
    )


class DiscreteActor(eqx.Module):
    encoder: Encoder
    body: MLP

    def __call__(self, inputs: Inputs) -> Categorical:
        return among_allowed(self.body(self.encoder(inputs)), inputs)


class IndifferentActor(eqx.Module):
    """Leaves the choice among discrete actions to a critic."""

    actions: int = eqx.field(static=True)

    def __call__(self, inputs: Inputs) -> Categorical:
        return among_allowed(jnp.zeros((len(inputs.numbers), self.actions)), inputs)


class ContinuousActor(eqx.Module):
    """For continuous actions and, with the sizes of their discrete parts, for mixed ones."""

    encoder: Encoder
    body: MLP
    low: Array
    high: Array
    sizes: tuple[int, ...] = eqx.field(static=True)

    @staticmethod
    def outputs_per_component(parts: int, sizes: tuple[int, ...]) -> int:
        return 1 + 2 * parts + len(sizes) * max(sizes, default=0)

    def __call__(self, inputs: Inputs) -> GaussianMixture | MixedDistribution:
        (low, high), parts = jax.lax.stop_gradient((self.low, self.high)), len(self.low)
        outputs = self.body(self.encoder(inputs))
        outputs = outputs.reshape(len(outputs), -1, self.outputs_per_component(parts, self.sizes))
        logits, means, spreads, choices = jnp.split(outputs, [1, 1 + parts, 1 + 2 * parts], -1)
        # A tanh between the bounds, which meets the logged mean, 0, with a fixed slope.
        middle, half = (high + low) / 2, (high - low) / 2 + 1e-6
        offset = jnp.clip(-middle / half, -0.999, 0.999)
        gain = MEAN_SLOPE / (half * (1 - offset**2))
        means = middle + half * jnp.tanh(gain * means + jnp.arctanh(offset))
        smallest, largest = LOG_SCALE_RANGE
        log_scales = smallest + (largest - smallest) * jax.nn.sigmoid(spreads)
        amounts = GaussianMixture(logits[..., 0], means, log_scales, low, high)
        if not self.sizes:
            return amounts
        return MixedDistribution(amounts, choices, inputs.allowed, self.sizes)


Actor = DiscreteActor | IndifferentActor | ContinuousActor | Committee
