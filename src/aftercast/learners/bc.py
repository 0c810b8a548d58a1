"""Behaviour cloning: the likelihood of the logged actions, each with weight 1."""

import jax.numpy as jnp
from jax import Array

from aftercast.learners.losses import weighted_likelihood
from aftercast.learners.recipe import Context, Metrics, Objective, Phase, Plan, Recipe, Task
from aftercast.learners.settings import BC
from aftercast.models.networks import Networks


def cloning_loss(networks: Networks, context: Context) -> tuple[Array, Metrics]:
    _, inputs, action = context.batch.decision
    return weighted_likelihood(networks.actor(inputs), action, jnp.ones(len(action))), {}


class Cloning(Recipe):
    def objectives(self) -> tuple[Objective, ...]:
        return (Objective("actor", cloning_loss),)


def plan(settings: BC, task: Task) -> Plan:
    return Plan(
        task.architecture(settings), (Phase(Cloning(), 0.6 if task.far_sighted else 1, n_step=0),)
    )
