"""Fitted Q evaluation (Le, Voloshin and Yue, 2019): TD under a policy that stays fixed."""

import equinox as eqx
import jax.numpy as jnp
from jax import Array

from aftercast.learners.losses import td_loss
from aftercast.learners.recipe import Context, Decision, Metrics, Objective
from aftercast.models.distributions import Categorical, Distribution, PointMass
from aftercast.models.networks import Networks


class FittedQ(eqx.Module):
    """The policy is a table with a row for each logged observation, so it can be any rule."""

    choices: Array  # each discrete action's probability, or the scaled continuous action
    discrete: bool = eqx.field(static=True)

    def objectives(self) -> tuple[Objective, ...]:
        return (Objective("critic", self.critic_loss),)

    def critic_loss(self, networks: Networks, context: Context) -> tuple[Array, Metrics]:
        return td_loss(networks.critic, self.policy, context)

    def policy(self, decision: Decision) -> Distribution:
        choice = self.choices[decision.row]
        return Categorical(jnp.log(choice)) if self.discrete else PointMass(choice)
