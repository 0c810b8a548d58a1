"""Critics: from observations to a function of the action."""

from collections.abc import Callable
from typing import NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import Array

from aftercast.models.distributions import of_action
from aftercast.models.encoders import Encoder
from aftercast.models.inputs import Inputs
from aftercast.models.layers import MLP
from aftercast.models.values import ValueHead


class DiscreteQ(eqx.Module):
    """A value shared by all actions plus an offset for each, so rare actions start from par."""

    encoder: Encoder
    body: MLP
    atoms: int = eqx.field(static=True)

    def __call__(self, inputs: Inputs) -> Callable[[Array | None], Array]:
        outputs = self.body(self.encoder(inputs))
        outputs = outputs.reshape(len(outputs), -1, self.atoms)
        table = outputs[:, :1] + outputs[:, 1:]
        return lambda action: table.swapaxes(0, 1) if action is None else of_action(table, action)

    def features(self, inputs: Inputs, action: Array) -> Array:
        return self.body.features(self.encoder(inputs))


class ContinuousQ(eqx.Module):
    encoder: Encoder
    body: MLP

    def __call__(self, inputs: Inputs) -> Callable[[Array | None], Array]:
        encoded = self.encoder(inputs)

        def outputs(action: Array | None) -> Array:
            assert action is not None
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

    def each_value(self) -> Array:
        return self.head.mean(self.head.belief(self.outputs))

    def loss(self, target: Array) -> Array:
        return self.head.loss(self.outputs, target).mean()


# Of some actions; or, given None, of every discrete action in turn.
QFunction = Callable[[Array | None], Prediction]


class Critic(eqx.Module):
    """`critic(inputs)` encodes once and returns a function of the action."""

    members: tuple[DiscreteQ | ContinuousQ, ...]
    head: ValueHead

    def __call__(self, inputs: Inputs) -> QFunction:
        functions = [member(inputs) for member in self.members]
        head = jax.lax.stop_gradient(self.head)
        return lambda action: Prediction(jnp.stack([q(action) for q in functions]), head)


class StateValue(eqx.Module):
    encoder: Encoder
    body: MLP

    def __call__(self, inputs: Inputs) -> Array:
        # A state is worth what the actions that are allowed in it are.
        mask = [] if inputs.allowed is None else [inputs.allowed]
        return self.body(jnp.concatenate([self.encoder(inputs), *mask], -1))[:, 0]
