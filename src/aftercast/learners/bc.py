"""Behaviour cloning: the likelihood of the logged actions, each with weight 1."""

import equinox as eqx
import jax.numpy as jnp
from jax import Array

from aftercast.learners.losses import weighted_likelihood
from aftercast.learners.recipe import Context, Metrics, Objective, Plan
from aftercast.learners.settings import BC
from aftercast.models.networks import Architecture, Networks


class Cloning(eqx.Module):
    def objectives(self) -> tuple[Objective, ...]:
        return (Objective("actor", self.actor_loss),)

    def actor_loss(self, networks: Networks, context: Context) -> tuple[Array, Metrics]:
        _, inputs, action = context.batch.decision
        return weighted_likelihood(networks.actor(inputs), action, jnp.ones(len(action))), {}


def plan(settings: BC) -> Plan:
    return Plan(Cloning(), Architecture(*settings.widths, settings.components), n_step=0)
