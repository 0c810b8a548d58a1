"""One-step RL (Brandfonbrener et al., 2021): fit the logging policy's values, then improve once.

Equation 1 of Eysenbach et al. maximises E_π Q^β − temperature·KL(π‖β), whose solution is
π ∝ β·exp(Q^β / temperature).
"""

from jax import Array

from aftercast.learners.groundwork import Tempered, groundwork
from aftercast.learners.losses import (
    advantage,
    expected_score,
    exponential_weights,
    weighted_likelihood,
)
from aftercast.learners.recipe import Context, Metrics, Objective, Phase, Plan, Task
from aftercast.learners.settings import OneStep, Tabular
from aftercast.models.networks import Networks

WEIGHT_CAP = 100.0


class ReverseKL(Tempered):
    """The actor starts as the clone, of which a copy stays fixed."""

    def begin(self, networks: Networks, context: Context) -> Networks:
        return super().begin(networks, context)._replace(behavior=networks.actor)

    def objectives(self) -> tuple[Objective, ...]:
        return (Objective("actor", self.actor_loss),)

    def actor_loss(self, networks: Networks, context: Context) -> tuple[Array, Metrics]:
        inputs = context.batch.decision.inputs
        q, temperature = networks.critic(inputs), networks.temperature / context.batch.boldness
        behavior = networks.behavior(inputs)

        def score(action: Array, log_prob: Array) -> Array:
            return q(action).value() / temperature + behavior.log_prob(action) - log_prob

        return -expected_score(networks.actor(inputs), score, context.key), {}


class ExponentialWeights(ReverseKL):
    def actor_loss(self, networks: Networks, context: Context) -> tuple[Array, Metrics]:
        _, inputs, action = context.batch.decision
        baseline = networks.behavior(inputs).candidates(context.key, 2)
        advantages = advantage(networks.critic(inputs), action, baseline)
        temperature = networks.temperature / context.batch.boldness
        weights = exponential_weights(advantages, temperature, 1, WEIGHT_CAP)
        return weighted_likelihood(networks.actor(inputs), action, weights), {}


def plan(settings: OneStep, task: Task) -> Plan:
    first, architecture = groundwork(task, settings.n_step), task.architecture(settings)
    softness = settings.caution * task.softness(discrete=0.5, at_once=0.4, far=0.6)
    tempering, n_step = (task.in_critic_units(settings.temperature), softness), first.n_step
    if settings.improve == "none":
        return Plan(architecture, (first,))
    if settings.improve == "best":
        architecture = task.architecture(settings, chooser="best", draws=settings.draws)
        improvement = Phase(Tempered(*tempering), 0, n_step)
    elif settings.improve == "exp":
        improvement = Phase(ExponentialWeights(*tempering), 0.8 * first.length, n_step)
    elif task.discrete:
        # The solution can be written down, so there is nothing to train.
        architecture = task.architecture(settings, chooser="softmax")
        improvement = Phase(Tempered(*tempering), 0, n_step)
    else:
        improvement = Phase(ReverseKL(*tempering), 0.5 * first.length, n_step)
    return Plan(architecture, (first, improvement))


def plan_fallback(settings: Tabular, task: Task) -> Plan:
    """The networks behind a table, for observations that it lacks."""
    return Plan(task.architecture(settings), (groundwork(task, settings.n_step),))
