"""Fitted Q evaluation (Le, Voloshin and Yue, 2019): TD under a policy that stays fixed."""

import equinox as eqx
import jax.numpy as jnp
from jax import Array

from aftercast.learners.losses import td_loss
from aftercast.learners.recipe import Context, Hop, Metrics, Objective, Recipe
from aftercast.models.distributions import Candidates
from aftercast.models.networks import Networks


class FittedQ(Recipe):
    """The policy is a table with a row for each logged observation, so it can be any rule."""

    choices: Array  # each discrete action's probability, or the scaled continuous action
    discrete: bool = eqx.field(static=True)

    def objectives(self) -> tuple[Objective, ...]:
        return (Objective("critic", self.critic_loss),)

    def critic_loss(self, networks: Networks, context: Context) -> tuple[Array, Metrics]:
        return td_loss(networks.critic, self.next_actions, context)

    def next_actions(self, hop: Hop, key: Array) -> Candidates:
        choice = self.choices[hop.arrival.row]
        if self.discrete:
            return Candidates(jnp.indices(choice.T.shape)[0], choice.T)
        return Candidates.only(choice)
