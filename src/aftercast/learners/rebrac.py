"""ReBRAC (Tarasov et al., 2023), and TD3+BC (Fujimoto and Gu, 2021) as a setting of it.

The critic is TD under a deterministic policy with some noise. The actor minimises
penalty·‖π(s) − a‖² − Q(s, π(s)) / mean|Q|.
"""

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from aftercast.errors import InputError
from aftercast.learners.losses import td_loss
from aftercast.learners.recipe import Context, Hop, Metrics, Objective, Phase, Plan, Recipe, Task
from aftercast.learners.settings import ReBRAC
from aftercast.logs import ContinuousActions
from aftercast.models.distributions import Candidates
from aftercast.models.layers import parameter
from aftercast.models.networks import Networks

# Of the target's action, with the bounds at ±1.
NOISE, MOST_NOISE = 0.2, 0.5


class RegularizedGradient(Recipe):
    penalty: float | None
    softness: float  # if there is none, as for a temperature
    zero: Array  # a value of 0, in the critic's units
    half_range: Array  # (parts,)
    actor_every: int = eqx.field(static=True)

    def objectives(self) -> tuple[Objective, ...]:
        return (
            Objective("critic", self.critic_loss),
            Objective("actor", self.actor_loss, self.actor_every),
        )

    def critic_loss(self, networks: Networks, context: Context) -> tuple[Array, Metrics]:
        def smoothed(hop: Hop, key: Array) -> Candidates:
            action = networks.actor(hop.arrival.inputs).mode()
            noise = jnp.clip(NOISE * jax.random.normal(key, action.shape), -MOST_NOISE, MOST_NOISE)
            bounds = networks.actor.low, networks.actor.high  # type: ignore[union-attr]
            return Candidates.only(jnp.clip(action + self.half_range * noise, *bounds))

        return td_loss(networks.critic, smoothed, context)

    def actor_loss(self, networks: Networks, context: Context) -> tuple[Array, Metrics]:
        _, inputs, logged = context.batch.decision
        action, q = networks.actor(inputs).mode(), networks.critic(inputs)
        value = q(action).value()
        if self.penalty is not None:
            distance = jnp.square((action - logged) / (self.half_range + 1e-6)).sum(-1).mean()
            size = jax.lax.stop_gradient(jnp.abs(value - self.zero).mean()) + 1e-6
            return self.penalty * distance - (value - self.zero).mean() / size, {}
        # mean|Q| depends on where rewards have their zero. These units do not: the policy leaves
        # the logged action by 1 / softness of their typical difference.
        squares = jnp.square(action - logged)
        slope = jnp.sqrt(jnp.mean(jnp.square(value - q(logged).value())))
        worth = jax.lax.stop_gradient(2 * squares.mean() / (self.softness * slope + 1e-6))
        return squares.sum(-1).mean() - worth * jnp.mean(context.batch.boldness * value), {}


def plan(settings: ReBRAC, task: Task) -> Plan:
    action, scaling = task.schema.action, task.scaling
    if not isinstance(action, ContinuousActions):
        raise InputError(
            f"ReBRAC needs continuous actions, and these are {action.kind}. Use CRR, CQL or IQL."
        )
    half_range = np.subtract(action.high, action.low) / 2 / scaling.action_scale
    # Any lower, and the policy's own departure would feed on itself.
    least = max(int(np.count_nonzero(half_range)), 1) ** -0.5
    recipe = RegularizedGradient(
        settings.penalty,
        settings.caution * max(task.softness(0, 0.4, 0.8), least),
        parameter(-scaling.value_center / scaling.value_scale),
        parameter(half_range),
        settings.actor_every,
    )
    phase = Phase(recipe, 0.5 if task.far_sighted else 1, task.n_step(settings.n_step))
    return Plan(task.architecture(settings), (phase,))
