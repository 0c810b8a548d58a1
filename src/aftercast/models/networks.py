"""Actors and critics. The kind of action is settled here, once, when they are built."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from aftercast.logs import DiscreteActions, Schema
from aftercast.models.distributions import Categorical, GaussianMixture
from aftercast.models.encoders import Encoder, Inputs
from aftercast.models.layers import MLP, Activation, parameter
from aftercast.models.scaling import Scaling
from aftercast.models.values import HistogramHead, ScalarHead, ValueHead

# A Gaussian's log scale, in standard deviations of the logged actions. A narrower one would let
# the likelihood ignore the rows that are hard to fit.
LOG_SCALE_RANGE = (-1.5, 0.0)
MEAN_SLOPE = 1.5


@dataclass(frozen=True)
class Architecture:
    """With a schema, all that is needed to rebuild saved networks."""

    actor: tuple[int, ...]
    critic: tuple[int, ...] = ()
    components: int = 1
    critics: int = 0
    atoms: int = 1


class DiscreteActor(eqx.Module):
    encoder: Encoder
    body: MLP

    def __call__(self, inputs: Inputs) -> Categorical:
        logits = self.body(self.encoder(inputs))
        if inputs.allowed is not None:
            logits = jnp.where(inputs.allowed, logits, -jnp.inf)
        return Categorical(logits)


class ContinuousActor(eqx.Module):
    encoder: Encoder
    body: MLP
    low: Array
    high: Array

    def __call__(self, inputs: Inputs) -> GaussianMixture:
        low, high = jax.lax.stop_gradient((self.low, self.high))
        outputs = self.body(self.encoder(inputs))
        outputs = outputs.reshape(len(outputs), -1, 1 + 2 * len(low))
        logits, means, spreads = jnp.split(outputs, [1, 1 + len(low)], -1)
        # A tanh between the bounds, which meets the logged mean, 0, with a fixed slope.
        middle, half = (high + low) / 2, (high - low) / 2 + 1e-6
        offset = jnp.clip(-middle / half, -0.999, 0.999)
        gain = MEAN_SLOPE / (half * (1 - offset**2))
        means = middle + half * jnp.tanh(gain * means + jnp.arctanh(offset))
        smallest, largest = LOG_SCALE_RANGE
        log_scales = smallest + (largest - smallest) * jax.nn.sigmoid(spreads)
        return GaussianMixture(logits[..., 0], means, log_scales, low, high)


class DiscreteQ(eqx.Module):
    """A value shared by all actions plus an offset for each, so rare actions start from par."""

    encoder: Encoder
    body: MLP
    atoms: int = eqx.field(static=True)

    def __call__(self, inputs: Inputs) -> Callable[[Array], Array]:
        outputs = self.body(self.encoder(inputs))
        outputs = outputs.reshape(len(outputs), -1, self.atoms)
        table = outputs[:, :1] + outputs[:, 1:]
        return lambda action: table[jnp.arange(len(table)), action]

    def features(self, inputs: Inputs, action: Array) -> Array:
        return self.body.features(self.encoder(inputs))


class ContinuousQ(eqx.Module):
    encoder: Encoder
    body: MLP

    def __call__(self, inputs: Inputs) -> Callable[[Array], Array]:
        encoded = self.encoder(inputs)

        def outputs(action: Array) -> Array:
            repeated = jnp.broadcast_to(encoded, (*action.shape[:-1], encoded.shape[-1]))
            return self.body(jnp.concatenate([repeated, action], -1))

        return outputs

    def features(self, inputs: Inputs, action: Array) -> Array:
        return self.body.features(jnp.concatenate([self.encoder(inputs), action], -1))


class Prediction(NamedTuple):
    """What each of several critics says about some actions."""

    outputs: Array  # (critics, ..., batch, atoms)
    head: ValueHead

    def belief(self) -> Array:
        """The belief of whichever critic expects least."""
        beliefs = self.head.belief(self.outputs)
        lowest = beliefs[0]
        for other in beliefs[1:]:
            lower = self.head.mean(other) < self.head.mean(lowest)
            lowest = jnp.where(lower[..., None], other, lowest)
        return lowest

    def value(self) -> Array:
        return self.head.mean(self.belief())

    def loss(self, target: Array) -> Array:
        return self.head.loss(self.outputs, target).mean()


class Critic(eqx.Module):
    """`critic(inputs)` encodes once and returns a function of the action."""

    members: tuple[DiscreteQ | ContinuousQ, ...]
    head: ValueHead

    def __call__(self, inputs: Inputs) -> Callable[[Array], Prediction]:
        functions = [member(inputs) for member in self.members]
        head = jax.lax.stop_gradient(self.head)
        return lambda action: Prediction(jnp.stack([q(action) for q in functions]), head)


Actor = DiscreteActor | ContinuousActor


class Networks(NamedTuple):
    actor: Actor
    critic: Critic  # without members if the learner has none


def build(architecture: Architecture, schema: Schema, scaling: Scaling, seed: int) -> Networks:
    rng, action = np.random.default_rng(seed), schema.action
    critics, atoms = range(architecture.critics), architecture.atoms

    def trunk(
        hidden: tuple[int, ...], activation: Activation, outputs: int, extra: int = 0
    ) -> tuple[Encoder, MLP]:
        encoder = Encoder(scaling.width, schema.observation.category_sizes)
        return encoder, MLP((encoder.width + extra, *hidden, outputs), activation, rng)

    # A smooth actor imitates more precisely. Critics run more often, and ReLU is cheaper.
    actor_trunk = partial(trunk, architecture.actor, jax.nn.silu)
    critic_trunk = partial(trunk, architecture.critic, jax.nn.relu)
    actor: Actor
    members: list[DiscreteQ | ContinuousQ]
    if isinstance(action, DiscreteActions):
        count = len(action.labels)
        actor = DiscreteActor(*actor_trunk(count))
        members = [DiscreteQ(*critic_trunk((1 + count) * atoms), atoms) for _ in critics]
    else:
        parts = len(action.low)
        bounds = map(parameter, scaling.actions(np.array([action.low, action.high])))
        actor = ContinuousActor(*actor_trunk(architecture.components * (1 + 2 * parts)), *bounds)
        members = [ContinuousQ(*critic_trunk(atoms, parts)) for _ in critics]
    head: ValueHead = ScalarHead(parameter(scaling.value_bounds))
    if atoms > 1:
        lowest, highest = scaling.return_range
        head = HistogramHead(parameter(np.linspace(lowest, highest, atoms)))
    return Networks(actor, Critic(tuple(members), head))
