"""Critic Regularized Regression (Wang et al., 2020).

The critic is TD under the policy. The policy maximises f(A)·log π(a|s) on logged pairs,
where A is the advantage of the logged action over the policy's own.
"""

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import Array

from aftercast.learners.groundwork import Tempered
from aftercast.learners.losses import (
    advantage,
    exponential_weights,
    td_loss,
    under,
    weighted_likelihood,
)
from aftercast.learners.recipe import Context, Metrics, Objective, Phase, Plan, Recipe, Task
from aftercast.learners.settings import CRR, Filter
from aftercast.models.networks import Networks

WEIGHT_CAP = 20.0
MEMBERS = 3


class FilteredRegression(Recipe):
    temperature: Array | None  # in the critic's units
    softness: float = 1.0  # if there is none, in deviations of the advantages
    filter: Filter = eqx.field(static=True, default="exp")
    draws: int = eqx.field(static=True, default=2)
    actor_every: int = eqx.field(static=True, default=1)

    def objectives(self) -> tuple[Objective, ...]:
        return (
            Objective("critic", self.critic_loss),
            Objective("actor", self.actor_loss, self.actor_every),
        )

    def critic_loss(self, networks: Networks, context: Context) -> tuple[Array, Metrics]:
        return td_loss(networks.critic, under(networks.actor), context)

    def actor_loss(self, networks: Networks, context: Context) -> tuple[Array, Metrics]:
        _, inputs, action = context.batch.decision
        policy, q = networks.actor(inputs), networks.critic(inputs)
        if self.filter == "binary_max":
            # The best of a few draws: nothing would beat the best of all discrete actions.
            best = q(policy.sample(context.key, self.draws)).value().max(0)
            advantages = jax.lax.stop_gradient(q(action).value() - best)
        else:
            advantages = advantage(q, action, policy.candidates(context.key, self.draws))
        return weighted_likelihood(
            policy, action, self.weights(advantages, context.batch.boldness)
        ), {}

    def weights(self, advantages: Array, boldness: Array | float = 1.0) -> Array:
        if self.filter == "exp":
            return exponential_weights(
                advantages, self.temperature, self.softness / boldness, WEIGHT_CAP
            )
        # A tie counts. Otherwise a policy that has settled on the best action would
        # no longer be trained on it, and would drift.
        return (advantages >= -1e-6).astype(jnp.float32)


def _convenes(settings: CRR, task: Task) -> bool:
    """Only small networks are cheap enough to train several times unasked."""
    small = task.deepens(settings) and settings.encoder is None
    # A chooser would have too few draws from each of so many components.
    return small and task.selects(settings) and not settings.critic_weighted


def plan(settings: CRR, task: Task) -> Plan:
    temperature, n_step = task.in_critic_units(settings.temperature), task.n_step(settings.n_step)
    wary, bold = (
        settings.caution * task.softness(discrete=0.5, at_once=0.4, far=far) for far in (1.25, 0.6)
    )
    # Bold only where the risky rows are held back, which a chooser cannot do.
    softness = bold if task.selects(settings) else wary
    recipe = FilteredRegression(
        temperature, softness, settings.filter, settings.baseline_draws, settings.actor_every
    )
    length = 0.4 if task.steering else 0.8 if task.far_sighted else 1
    members = settings.members or (MEMBERS if _convenes(settings, task) else 1)
    # Members need less precision, as their errors cancel.
    training = Phase(recipe, length if members == 1 else 0.75 * length, n_step)
    if not settings.critic_weighted:
        return Plan(task.architecture(settings), (training,), members=members)
    return Plan(
        task.architecture(settings, chooser="softmax", draws=settings.draws),
        (training, Phase(Tempered(temperature, wary), 0, n_step)),
        members=members,
    )
