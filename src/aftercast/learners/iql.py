"""Implicit Q-learning (Kostrikov, Nair and Levine, 2022).

V is an upper expectile of Q over the logged actions, and Q is TD towards V, so no critic is ever
asked about an action outside the logs. The actor imitates with weights exp((Q − V) / temperature).
"""

import jax
import jax.numpy as jnp
from jax import Array

from aftercast.learners.losses import exponential_weights, regression, weighted_likelihood
from aftercast.learners.recipe import Context, Metrics, Objective, Phase, Plan, Recipe, Task
from aftercast.learners.settings import IQL
from aftercast.models.networks import Networks

WEIGHT_CAP = 100.0


class ImplicitQ(Recipe):
    expectile: float
    temperature: Array | None  # in the critic's units
    softness: float  # if there is none, in deviations of the advantages

    def objectives(self) -> tuple[Objective, ...]:
        return (
            Objective("critic", self.critic_loss),
            Objective("value", self.value_loss),
            Objective("actor", self.actor_loss),
        )

    def critic_loss(self, networks: Networks, context: Context) -> tuple[Array, Metrics]:
        target = None
        for hop in reversed(context.batch.hops):
            ahead = networks.value(hop.arrival.inputs)[:, None]
            if target is not None:
                ahead = jnp.where(hop.continues[:, None], target, ahead)
            target = networks.critic.head.backup(ahead, hop.reward, hop.discount)
        assert target is not None
        return regression(networks.critic, jax.lax.stop_gradient(target), context)

    def value_loss(self, networks: Networks, context: Context) -> tuple[Array, Metrics]:
        excess = _advantages(networks, context)
        return jnp.mean(jnp.where(excess > 0, self.expectile, 1 - self.expectile) * excess**2), {}

    def actor_loss(self, networks: Networks, context: Context) -> tuple[Array, Metrics]:
        _, inputs, action = context.batch.decision
        advantages = _advantages(networks, context)
        softness = self.softness / context.batch.boldness
        weights = exponential_weights(advantages, self.temperature, softness, WEIGHT_CAP)
        return weighted_likelihood(networks.actor(inputs), action, weights), {}


def _advantages(networks: Networks, context: Context) -> Array:
    _, inputs, action = context.batch.decision
    excess: Array = context.target_critic(inputs)(action).value() - networks.value(inputs)
    return excess


def plan(settings: IQL, task: Task) -> Plan:
    temperature = task.in_critic_units(settings.temperature)
    recipe = ImplicitQ(
        settings.expectile, temperature, settings.caution * task.softness(0.5, 0.4, 1.0)
    )
    phase = Phase(recipe, 0.5 if task.far_sighted else 1, task.n_step(settings.n_step))
    return Plan(task.architecture(settings), (phase,), state_value=True)
