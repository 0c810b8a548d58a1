"""Critic Regularized Regression (Wang et al., 2020).

The critic is TD under the policy. The policy maximises f(A)·log π(a|s) on logged pairs,
where A is the advantage of the logged action over the policy's own.
"""

import math

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from aftercast.learners.losses import td_loss, weighted_likelihood
from aftercast.learners.recipe import Context, Metrics, Objective, Plan
from aftercast.learners.settings import CRR
from aftercast.models.layers import parameter
from aftercast.models.networks import Architecture, Networks

WEIGHT_CAP = 20.0


class FilteredRegression(eqx.Module):
    settings: CRR = eqx.field(static=True)
    temperature: Array | None  # in the critic's units
    softness: float = 1.0  # the temperature, if it adapts, in standard deviations of the advantages

    def objectives(self) -> tuple[Objective, ...]:
        return (
            Objective("critic", self.critic_loss),
            Objective("actor", self.actor_loss, self.settings.actor_every),
        )

    def critic_loss(self, networks: Networks, context: Context) -> tuple[Array, Metrics]:
        return td_loss(networks.critic, lambda arrival: networks.actor(arrival.inputs), context)

    def actor_loss(self, networks: Networks, context: Context) -> tuple[Array, Metrics]:
        _, inputs, action = context.batch.decision
        policy, q = networks.actor(inputs), networks.critic(inputs)
        draws = self.settings.baseline_draws
        if self.settings.filter == "binary_max":
            # The best of a few draws: nothing would beat the best of all discrete actions.
            baseline = q(policy.sample(context.key, draws)).value().max(0)
        else:
            candidates = policy.candidates(context.key, draws)
            baseline = jnp.sum(candidates.weights * q(candidates.actions).value(), 0)
        weights = self.weights(jax.lax.stop_gradient(q(action).value() - baseline))
        return weighted_likelihood(policy, action, weights), {}

    def weights(self, advantage: Array) -> Array:
        if self.settings.filter != "exp":
            # A tie counts. Otherwise a policy that has settled on the best action would
            # no longer be trained on it, and would drift.
            return (advantage >= -1e-6).astype(jnp.float32)
        temperature = self.temperature
        if temperature is None:
            temperature = self.softness * advantage.std() + 1e-6
        return jnp.exp(jnp.minimum(advantage / temperature, math.log(WEIGHT_CAP)))


def plan(settings: CRR, discrete: bool, value_scale: float, horizon: float) -> Plan:
    temperature = parameter(settings.temperature / value_scale) if settings.temperature else None
    # A discrete policy changes only once a better action outweighs the usual one. Any tilt moves
    # a continuous one, and over a long horizon the moves add up and leave the data.
    softness = 0.5 if discrete else float(np.interp(math.log(horizon), [0, 4], [0.4, 1.1]))
    return Plan(
        FilteredRegression(settings, temperature, softness),
        Architecture(*settings.widths, settings.components, settings.critics, settings.atoms),
        settings.n_step or (1 if discrete else 5),
    )
