"""Classifier actor-critic (Eysenbach et al., Equations 3–6, 11 and 12), C-learning and RCE.

The critic is a classifier whose odds are Q. Logged pairs are its positive examples, weighted by
the TD target, and pairs from a mixture of π and β are its negative ones. The actor maximises log Q.
C-learning and RCE have no rewards, and add positive examples instead.
"""

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import Array

from aftercast.learners.groundwork import Groundwork
from aftercast.learners.losses import as_logged, expected_score, td_loss, under
from aftercast.learners.recipe import Context, Hop, Metrics, Objective, Phase, Plan, Recipe, Task
from aftercast.learners.settings import ClassifierAC
from aftercast.models.actors import Actor
from aftercast.models.critics import Critic, QFunction
from aftercast.models.distributions import Candidates
from aftercast.models.networks import Networks


class Positives(eqx.Module):
    """Positive examples besides the logged pairs. With rewards there are none."""

    def loss(self, critic: Critic, clone: Actor, context: Context) -> Array:
        return jnp.zeros(())


class ClassifierGroundwork(Groundwork):
    positives: Positives

    def critic_loss(self, networks: Networks, context: Context) -> tuple[Array, Metrics]:
        loss, metrics = super().critic_loss(networks, context)
        return loss + self.positives.loss(networks.critic, networks.actor, context), metrics


class ClassifierGame(Recipe):
    """Each share is π's in a mixture with β: of the negatives, the next actions, and the KL."""

    positives: Positives
    caution: float  # divides log Q
    softness: float | None  # scales log Q, in its deviations between actions; the paper does not
    negative_share: float = eqx.field(static=True)
    next_share: float = eqx.field(static=True)
    kl_share: float = eqx.field(static=True)

    def begin(self, networks: Networks, context: Context) -> Networks:
        temperature = jnp.asarray(self.caution)
        if self.softness is not None:
            inputs = context.batch.decision.inputs
            draws = networks.actor(inputs).sample(context.key, 8)
            spread = _log_q(networks.critic(inputs), draws).std(0)
            temperature *= jnp.minimum(self.softness * jnp.median(spread) + 1e-6, 1)
        return networks._replace(behavior=networks.actor, temperature=temperature)

    def objectives(self) -> tuple[Objective, ...]:
        if not (self.negative_share or self.next_share):
            return (Objective("actor", self.actor_loss),)  # the groundwork's critic is final
        # An actor as quick as the critic would circle the equilibrium and never reach it.
        return Objective("critic", self.critic_loss), Objective("actor", self.actor_loss, pace=0.1)

    def critic_loss(self, networks: Networks, context: Context) -> tuple[Array, Metrics]:
        def next_actions(hop: Hop, key: Array) -> Candidates:
            own = under(networks.actor)(hop, key)
            if self.next_share == 1:
                return own
            return own.blend(as_logged(networks.behavior)(hop, key), self.next_share)

        loss, metrics = td_loss(networks.critic, next_actions, context)
        loss += self.positives.loss(networks.critic, networks.behavior, context)
        if not self.negative_share:
            return loss, metrics
        # The TD loss took the logged action as its negative. Swap in π's, as CQL's penalty does.
        _, inputs, action = context.batch.decision
        q, own = networks.critic(inputs), networks.actor(inputs).candidates(context.key, 2)
        swap = jnp.sum(own.weights * jax.nn.softplus(q(own.actions).outputs[..., 0]), 1)
        swap -= jax.nn.softplus(q(action).outputs[..., 0])
        return loss + self.negative_share * swap.mean(), metrics

    def actor_loss(self, networks: Networks, context: Context) -> tuple[Array, Metrics]:
        inputs = context.batch.decision.inputs
        q, behavior = networks.critic(inputs), networks.behavior(inputs)

        def score(action: Array, log_prob: Array) -> Array:
            tilt = _log_q(q, action) / networks.temperature
            if not self.kl_share:
                return tilt
            log_ratio = log_prob - behavior.log_prob(action)
            if self.kl_share == 1:
                return tilt - log_ratio
            shares = jnp.log(self.kl_share), jnp.log1p(-self.kl_share)
            return tilt - jnp.logaddexp(shares[0] + log_ratio, shares[1])

        return -expected_score(networks.actor(inputs), score, context.key), {}


def _log_q(q: QFunction, action: Array) -> Array:
    return q(action).outputs[..., 0].min(0)


def plan(settings: ClassifierAC, task: Task) -> Plan:
    n_step = task.n_step(settings.n_step)
    return classifier_plan(settings, task, Positives(), n_step, None)


def classifier_plan(
    settings: ClassifierAC, task: Task, positives: Positives, n_step: int, softness: float | None
) -> Plan:
    game = ClassifierGame(positives, settings.caution, softness, *settings.shares)
    length, playing = 0.6 if task.horizon > 20 else 1, any(settings.shares[:2])
    phases = (
        Phase(ClassifierGroundwork(positives), length, n_step),
        Phase(game, length * (2 if playing else 0.6), n_step),
    )
    return Plan(settings.architecture(odds=True), phases)
