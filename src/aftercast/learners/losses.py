"""The losses that recipes share. None asks what kind of action or value it was given."""

import math
from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import Array

from aftercast.learners.recipe import Context, Hop, Metrics
from aftercast.models.actors import Actor
from aftercast.models.critics import Critic, QFunction
from aftercast.models.distributions import Candidates, Distribution

# Who acts where a hop arrives.
NextActions = Callable[[Hop, Array], Candidates]


def under(actor: Actor) -> NextActions:
    return lambda hop, key: actor(hop.arrival.inputs).candidates(key, 1)


def as_logged(clone: Actor) -> NextActions:
    """SARSA's next action: the logged one, or the clone's where the recording stopped first."""
    return lambda hop, key: Candidates.only(hop.arrival.action).blend(
        under(clone)(hop, key), hop.continues
    )


def td_target(next_actions: NextActions, context: Context) -> Array:
    """r + γ·E Q(s′, ·), as a belief.

    Over several hops this is the tree backup (Precup, Sutton and Singh, 2000): the logs are
    followed only with the probability that π would have acted as they did.
    """
    critic, target = context.target_critic, None
    for hop in reversed(context.batch.hops):
        candidates = next_actions(hop, context.key)
        beliefs = critic(hop.arrival.inputs)(candidates.actions).belief()
        if target is not None:
            followed = hop.continues & (candidates.actions == hop.arrival.action)
            beliefs = jnp.where(followed[..., None], target, beliefs)
        belief = jnp.sum(candidates.weights[..., None] * beliefs, 0)
        target = critic.head.backup(belief, hop.reward, hop.discount)
    assert target is not None
    return jax.lax.stop_gradient(target)


def regression(critic: Critic, target: Array, context: Context) -> tuple[Array, Metrics]:
    logged = context.batch.decision
    prediction = critic(logged.inputs)(logged.action)
    return prediction.loss(target), {"value": prediction.value().mean()}


def td_loss(critic: Critic, next_actions: NextActions, context: Context) -> tuple[Array, Metrics]:
    return regression(critic, td_target(next_actions, context), context)


def advantage(q: QFunction, action: Array, baseline: Candidates) -> Array:
    return jax.lax.stop_gradient(q(action).value() - baseline.mean(q(baseline.actions).value()))


def exponential_weights(
    advantages: Array, temperature: Array | None, softness: float | Array, cap: float
) -> Array:
    """min(exp(A / temperature), cap). Unset, the temperature is `softness` deviations of A."""
    if temperature is None:
        temperature = softness * advantages.std() + 1e-6
    return jnp.exp(jnp.minimum(advantages / temperature, math.log(cap)))


def weighted_likelihood(distribution: Distribution, action: Array, weights: Array) -> Array:
    """−Σ w·log π(a|s) / Σ w. Dividing by the weights' sum keeps the step size steady."""
    log_prob = distribution.log_prob(action)
    # A (batch, 1) weight would broadcast into plain cloning without any error.
    assert weights.shape == log_prob.shape, (weights.shape, log_prob.shape)
    return -jnp.sum(weights * log_prob) / jnp.maximum(weights.sum(), 1e-6)


def expected_score(
    policy: Distribution, score: Callable[[Array, Array], Array], key: Array, draws: int = 2
) -> Array:
    """E_π score(a, log π(a)), to be maximised.

    log π passes a gradient only through the action: the rest has mean zero, and is pure noise.
    """
    candidates = policy.candidates(key, draws)
    log_prob = jax.lax.stop_gradient(policy).log_prob(candidates.actions)
    return candidates.mean(score(candidates.actions, log_prob)).mean()
