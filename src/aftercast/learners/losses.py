"""The losses that recipes share. None asks what kind of action or value it was given."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import Array

from aftercast.learners.recipe import Context, Decision, Metrics
from aftercast.models.distributions import Candidates, Distribution
from aftercast.models.networks import Critic, Prediction


def expected_belief(q: Callable[[Array], Prediction], candidates: Candidates) -> Array:
    return jnp.sum(candidates.weights[..., None] * q(candidates.actions).belief(), 0)


def td_target(policy: Callable[[Decision], Distribution], context: Context) -> Array:
    """r + γ·E_π Q(s′, ·), as a belief.

    Over several hops this is the tree backup (Precup, Sutton and Singh, 2000): the logs are
    followed only with the probability that π would have acted as they did.
    """
    critic, target = context.target_critic, None
    for hop in reversed(context.batch.hops):
        distribution, q = policy(hop.arrival), critic(hop.arrival.inputs)
        belief = expected_belief(q, distribution.candidates(context.key, 1))
        if target is not None:
            follows = hop.continues * jnp.exp(distribution.log_prob(hop.arrival.action))
            belief += follows[:, None] * (target - q(hop.arrival.action).belief())
        target = critic.head.backup(belief, hop.reward, hop.discount)
    assert target is not None
    return jax.lax.stop_gradient(target)


def td_loss(
    critic: Critic, policy: Callable[[Decision], Distribution], context: Context
) -> tuple[Array, Metrics]:
    logged = context.batch.decision
    prediction = critic(logged.inputs)(logged.action)
    return prediction.loss(td_target(policy, context)), {"value": prediction.value().mean()}


def weighted_likelihood(distribution: Distribution, action: Array, weights: Array) -> Array:
    """−Σ w·log π(a|s) / Σ w. Dividing by the weights' sum keeps the step size steady."""
    log_prob = distribution.log_prob(action)
    # A (batch, 1) weight would broadcast into plain cloning without any error.
    assert weights.shape == log_prob.shape, (weights.shape, log_prob.shape)
    return -jnp.sum(weights * log_prob) / jnp.maximum(weights.sum(), 1e-6)
