"""Classifier actor-critic (Eysenbach et al., Equations 3–6, 11 and 12), C-learning and RCE.

The critic is a classifier whose odds are Q. Logged pairs are its positive examples, weighted by
the TD target, and pairs from a mixture of π and β are its negative ones. The actor maximises log Q.
C-learning and RCE have no rewards, and add positive examples instead.
"""

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import Array

from aftercast.learners.bc import Cloning
from aftercast.learners.losses import NextActions, as_logged, expected_score, td_target, under
from aftercast.learners.recipe import Context, Hop, Metrics, Objective, Phase, Plan, Recipe, Task
from aftercast.learners.settings import ClassifierAC
from aftercast.models.actors import Actor
from aftercast.models.critics import Critic, Prediction, QFunction
from aftercast.models.distributions import Candidates
from aftercast.models.networks import Networks

# An actor as quick as the critic would circle the equilibrium and never reach it.
ACTOR_PACE = 0.1
# An unregularised softmax that settles early on the wrong action gets no gradient away from it.
# This much likelihood, as a share of the policy's lead over the logs, keeps every action alive.
BARRIER = 0.02


class Classification(eqx.Module):
    """What the critic learns to tell apart. Learners without rewards add positive examples."""

    least_odds: float = 1.0  # down to which errors count in proportion to the odds

    def cross_entropy(
        self, prediction: Prediction, positive: Array | float, negative: Array | float
    ) -> Array:
        """Of examples (..., batch) with these weights in each class, summed over all but the batch.

        Plain cross-entropy ignores errors in small odds. A factor that depends only on the input
        restores them, and cancels from the optimum, which is positive over negative mass.
        """
        logits, odds = prediction.outputs[..., 0], jax.lax.stop_gradient(prediction.each_value())
        loss = positive * jax.nn.softplus(-logits) + negative * jax.nn.softplus(logits)
        scaled = loss * (1 + odds) / (self.least_odds + odds)
        return scaled.sum() / (len(logits) * logits.shape[-1])

    def more_positives(self, critic: Critic, clone: Actor, context: Context) -> Array:
        return jnp.zeros(())

    def behavior(self, clone: Actor) -> NextActions:
        return as_logged(clone)

    def loss(
        self,
        critic: Critic,
        clone: Actor,
        next_actions: NextActions,
        negative: Array | float,
        context: Context,
    ) -> tuple[Array, Metrics]:
        _, inputs, action = context.batch.decision
        logged, target = critic(inputs)(action), td_target(next_actions, context)[:, 0]
        loss = self.cross_entropy(logged, target, negative)
        return loss + self.more_positives(critic, clone, context), {"value": logged.value().mean()}


class BehaviorValues(Recipe):
    """Q^β, while the actor is still a clone of β."""

    classes: Classification

    def objectives(self) -> tuple[Objective, ...]:
        return (Objective("critic", self.critic_loss),)

    def critic_loss(self, networks: Networks, context: Context) -> tuple[Array, Metrics]:
        clone = networks.actor
        return self.classes.loss(networks.critic, clone, self.classes.behavior(clone), 1, context)


class ClassifierGame(Recipe):
    """Each share is π's in a mixture with β: of the negatives, the next actions, and the KL."""

    classes: Classification
    caution: float
    softness: float | None  # scales the caution, in deviations of log Q between actions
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
        return (
            Objective("critic", self.critic_loss),
            Objective("actor", self.actor_loss, pace=ACTOR_PACE),
        )

    def critic_loss(self, networks: Networks, context: Context) -> tuple[Array, Metrics]:
        # Without a KL to weigh, the temperature is Appendix B's λ, which does the same job.
        scale = networks.temperature if self.negative_share and not self.kl_share else 1

        def next_actions(hop: Hop, key: Array) -> Candidates:
            own = under(networks.actor)(hop, key)
            if self.next_share == 1 and not self.negative_share:
                return own
            usual = self.classes.behavior(networks.behavior)(hop, key)
            return own.blend(usual, scale * self.next_share)

        share, critic = scale * self.negative_share, networks.critic
        loss, metrics = self.classes.loss(
            critic, networks.behavior, next_actions, 1 - share, context
        )
        if self.negative_share:
            inputs = context.batch.decision.inputs
            own = networks.actor(inputs).candidates(context.key, 2)
            loss += self.classes.cross_entropy(critic(inputs)(own.actions), 0, share * own.weights)
        return loss, metrics

    def actor_loss(self, networks: Networks, context: Context) -> tuple[Array, Metrics]:
        _, inputs, logged = context.batch.decision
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

        policy = networks.actor(inputs)
        gain = expected_score(policy, score, context.key)
        if not (self.kl_share or self.negative_share):
            lead = jnp.abs(gain - _log_q(q, logged).mean() / networks.temperature)
            gain += BARRIER * jax.lax.stop_gradient(lead) * policy.log_prob(logged).mean()
        return -gain, {}


def _log_q(q: QFunction, action: Array) -> Array:
    return q(action).outputs[..., 0].min(0)


def plan(settings: ClassifierAC, task: Task) -> Plan:
    return classifier_plan(settings, task, Classification())


def classifier_plan(
    settings: ClassifierAC, task: Task, classes: Classification, softness: float | None = None
) -> Plan:
    game = ClassifierGame(classes, settings.caution, softness, *settings.shares)
    # A discrete choice turns on fine differences between odds, which take the longest to learn.
    length = 1.0
    if task.far_sighted and not task.discrete:
        length = 0.2 if settings.needs_rewards else 0.35
    n_step = task.n_step(settings.n_step)
    phases = (
        Phase(Cloning(), length, n_step),
        Phase(BehaviorValues(classes), 1.5 * length, n_step),
        Phase(game, length * (2.5 if any(settings.shares[:2]) else 0.7), n_step),
    )
    return Plan(task.architecture(settings, odds=True), phases)
