"""A learner's networks together. The kind of action is settled here, once, when they are built."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from aftercast.logs import DiscreteActions, Schema
from aftercast.models.actors import (
    Actor,
    ContinuousActor,
    DiscreteActor,
    IndifferentActor,
    among_allowed,
)
from aftercast.models.architecture import Architecture
from aftercast.models.choosing import Chooser
from aftercast.models.committee import Committee
from aftercast.models.critics import ContinuousQ, Critic, DiscreteQ, StateValue
from aftercast.models.distributions import Categorical, Choice
from aftercast.models.encoders import CustomEncoder, Encoder, StandardEncoder
from aftercast.models.inputs import Inputs
from aftercast.models.layers import MLP, Activation, parameter
from aftercast.models.scaling import Scaling
from aftercast.models.table import Table
from aftercast.models.values import HistogramHead, OddsHead, ScalarHead, ValueHead

# For what only some recipes fill in, and those before they read it.
UNSET: Any = None


class Networks(NamedTuple):
    actor: Actor
    critic: Critic  # without members if the learner has none
    temperature: Array = UNSET  # a scalar in the critic's units
    chooser: Chooser | None = None
    table: Table | None = None
    # The rest only serve training, and are not saved.
    behavior: Actor = UNSET  # an actor that clones the logging policy
    value: StateValue = UNSET
    log_penalty: Array = UNSET

    def policy(self, inputs: Inputs) -> Choice:
        """What acts. For discrete actions it is a `Categorical`."""
        actor = self.actor(inputs)
        policy: Choice = actor
        if self.chooser is not None:
            policy = self.chooser(actor, self.critic(inputs), self.temperature)
        if self.table is not None and isinstance(policy, Categorical):
            row, known = self.table.find(inputs)
            logits = jnp.where(known[:, None], self.table.logits[row], policy.logits)
            policy = among_allowed(logits, inputs)
        return policy

    def q_values(self, inputs: Inputs, action: Array | None) -> Array:
        """Of each row's action; or, given None, (batch, actions) of every discrete one."""
        values = self.critic(inputs)(action).value().T
        if self.table is None:
            return values
        row, known = self.table.find(inputs)
        if action is None:
            return jnp.where(known[:, None], self.table.values[row], values)
        return jnp.where(known, self.table.values[row, action], values)

    def without_chooser(self) -> "Networks":
        return self._replace(chooser=None, temperature=UNSET)

    def deployed(self) -> "Networks":
        temperature = UNSET if self.chooser is None else self.temperature
        return Networks(self.actor, self.critic, temperature, self.chooser, self.table)


def convened(members: Sequence[Networks]) -> Networks:
    """Their actors together, with the rest of the first one's networks."""
    if len(members) == 1:
        return members[0]
    return members[0]._replace(actor=Committee(tuple(each.actor for each in members)))


def build(
    architecture: Architecture,
    schema: Schema,
    scaling: Scaling,
    seed: int,
    state_value: bool = False,
) -> Networks:
    if architecture.members > 1:
        alone = replace(architecture, members=1)
        return convened(
            [build(alone, schema, scaling, seed + i) for i in range(architecture.members)]
        )
    rng, action, encoding = np.random.default_rng(seed), schema.action, architecture.encoding
    critics, atoms = range(architecture.critics), architecture.atoms

    def trunk(
        hidden: tuple[int, ...], activation: Activation, outputs: int, extra: int = 0
    ) -> tuple[Encoder, MLP]:
        kind = StandardEncoder if encoding.custom is None else CustomEncoder
        encoder = kind(encoding, schema.observation, scaling.width, rng)
        widths = (encoder.width + extra, *hidden, outputs)
        return encoder, MLP(widths, activation, rng, architecture.body)

    # A smooth actor imitates more precisely. Critics run more often, and ReLU is cheaper.
    def actor_trunk(outputs: int) -> tuple[Encoder, MLP]:
        return trunk(architecture.actor, "silu", outputs)

    def critic_trunk(outputs: int, extra: int = 0) -> tuple[Encoder, MLP]:
        return trunk(architecture.critic, "relu", outputs, extra)

    actor: Actor
    members: list[DiscreteQ | ContinuousQ]
    table, noise_width = None, 0
    if isinstance(action, DiscreteActions):
        count = len(action.labels)
        actor = (
            DiscreteActor(*actor_trunk(count)) if architecture.actor else IndifferentActor(count)
        )
        members = [DiscreteQ(*critic_trunk((1 + count) * atoms), atoms) for _ in critics]
        if rows := architecture.table_rows:
            key = (
                scaling.width
                + len(schema.observation.category_sizes)
                + count * bool(schema.allowed)
            )
            widths = (key, count, count)
            table = Table(*(parameter(np.zeros((rows, width))) for width in widths))
    else:
        sizes, parts = action.sizes, len(action.low)
        bounds = np.array([action.low, action.high]).reshape(2, parts)
        low, high = (bounds - scaling.action_center[:parts]) / scaling.action_scale[:parts]
        outputs = architecture.components * ContinuousActor.outputs_per_component(parts, sizes)
        actor = ContinuousActor(*actor_trunk(outputs), parameter(low), parameter(high), sizes)
        members = [ContinuousQ(*critic_trunk(atoms, parts + sum(sizes))) for _ in critics]
        noise_width = 1 + parts + len(sizes)

    head: ValueHead = (OddsHead if architecture.odds else ScalarHead)(
        parameter(scaling.value_bounds)
    )
    if atoms > 1:
        lowest, highest = scaling.return_range
        head = HistogramHead(parameter(np.linspace(lowest, highest, atoms)))
    chooser = None
    if architecture.chooser:
        chooser = Chooser(architecture.draws, noise_width, architecture.chooser == "best")
    options = len(action.labels) if isinstance(action, DiscreteActions) else sum(action.sizes)
    return Networks(
        actor,
        Critic(tuple(members), head),
        temperature=parameter(1) if chooser else UNSET,
        chooser=chooser,
        table=table,
        value=StateValue(*critic_trunk(1, options * bool(schema.allowed)))
        if state_value
        else UNSET,
    )
