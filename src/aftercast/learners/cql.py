"""Conservative Q-learning (Kumar et al., 2020).

The critic minimises ½·(Q − target)² + penalty·(V − Q(s, a)), with TD under the policy. V is
temperature·log mean exp(Q / temperature) over all actions, or E_π Q in Equation 2 of Eysenbach
et al. The actor maximises Q + temperature·entropy, which for discrete actions is a softmax of Q.

The mean and the entropy are relative to a prior: uniform, or a clone of the logging policy. With
the clone, Q is an offset from its log-density, which the critic then need not learn.
"""

from dataclasses import replace
from typing import cast

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import Array

from aftercast.errors import InputError
from aftercast.learners.bc import cloning_loss
from aftercast.learners.groundwork import advantage_spread, groundwork
from aftercast.learners.losses import expected_score, td_loss
from aftercast.learners.recipe import Context, Metrics, Objective, Phase, Plan, Recipe, Task
from aftercast.learners.settings import CQL
from aftercast.models.actors import IndifferentActor
from aftercast.models.critics import QFunction
from aftercast.models.distributions import Candidates, Distribution
from aftercast.models.inputs import Inputs
from aftercast.models.networks import UNSET, Networks

# Unless it is set. The lower it is, the more the penalty alone decides the policy.
TEMPERATURE_PER_PENALTY = 0.5
# Of many draws, so many pass a gradient.
GRADIENT_DRAWS = 3


class Conservative(Recipe):
    # The first three are in the critic's units.
    penalty: Array | None
    temperature: Array | None
    threshold: Array | None
    softness: float  # the penalty, if there is none, in deviations of the advantages
    logsumexp: bool = eqx.field(static=True)
    draws: int = eqx.field(static=True)
    actions: int | None = eqx.field(static=True)  # how many, if they can be listed
    from_clone: bool = eqx.field(static=True)  # the prior
    pace: float = eqx.field(static=True)  # of the actor
    cloning: bool = eqx.field(static=True, default=False)  # whether the actor still imitates

    def begin(self, networks: Networks, context: Context) -> Networks:
        if networks.log_penalty is not UNSET:
            return networks
        penalty, temperature = self.penalty, self.temperature
        if penalty is None:
            penalty = self.softness * advantage_spread(networks, context)
        return networks._replace(
            actor=IndifferentActor(self.actions) if self.actions else networks.actor,
            temperature=TEMPERATURE_PER_PENALTY * penalty if temperature is None else temperature,
            log_penalty=jnp.log(penalty),
            behavior=networks.actor if self.from_clone else networks.behavior,
        )

    def objectives(self) -> tuple[Objective, ...]:
        objectives = [Objective("critic", self.critic_loss)]
        if self.cloning:
            objectives.append(Objective("actor", cloning_loss))
        elif not self.actions:
            objectives.append(Objective("actor", self.actor_loss, pace=self.pace))
        if self.threshold is not None:
            objectives.append(Objective("log_penalty", self.lagrange_loss, pace=5))
        return tuple(objectives)

    def critic_loss(self, networks: Networks, context: Context) -> tuple[Array, Metrics]:
        loss, metrics = td_loss(
            networks.critic,
            lambda hop, key: _policy(networks, hop.arrival.inputs).candidates(key, 1),
            context,
        )
        gap = self.gap(networks, context)
        return loss / 2 + jnp.exp(networks.log_penalty) * gap, metrics | {"gap": gap}

    def gap(self, networks: Networks, context: Context) -> Array:
        """How much more the critics expect of other actions than of the logged one."""
        _, inputs, action = context.batch.decision
        q, temperature = networks.critic(inputs), networks.temperature
        if self.logsumexp:
            actions, weights = self.over_all_actions(networks, context)
            if self.actions or len(actions) <= 2 * GRADIENT_DRAWS:
                others = _soft_maximum(q(actions).each_value(), weights, temperature)
            else:
                others = thinned_soft_maximum(
                    q, Candidates(actions, weights), temperature, context.key
                )
        else:
            actions, weights = _policy(networks, inputs).candidates(context.key, self.draws)
            others = jnp.sum(weights * q(actions).each_value(), 1)
        return jnp.mean(others - q(action).each_value())

    def over_all_actions(self, networks: Networks, context: Context) -> Candidates:
        """Draws from the uniform, π(s) and π(s′), weighted so that each stands for the uniform."""
        batch, keys = context.batch, jax.random.split(context.key, 3)
        if self.from_clone:
            return networks.behavior(batch.decision.inputs).candidates(context.key, self.draws)
        policy = _policy(networks, batch.decision.inputs)
        pooled, log_uniform = policy.uniform(keys[0], self.draws)
        if self.actions:
            return pooled
        for i, proposal in enumerate((policy, _policy(networks, batch.hops[0].arrival.inputs)), 1):
            actions, weights = proposal.candidates(keys[i], self.draws)
            weights *= jnp.exp(jnp.minimum(log_uniform - proposal.log_prob(actions), 20))
            pooled = Candidates(actions, weights).blend(pooled, 1 / (1 + i))
        return pooled

    def actor_loss(self, networks: Networks, context: Context) -> tuple[Array, Metrics]:
        _, inputs, action = context.batch.decision
        policy, q = networks.actor(inputs), networks.critic(inputs)

        def score(action: Array, log_prob: Array) -> Array:
            log_prior = networks.behavior(inputs).log_prob(action) if self.from_clone else 0
            # Without a clone, the critic alone holds the policy to the logs.
            boldness = context.batch.boldness if self.from_clone else 1
            return boldness * q(action).value() / networks.temperature + log_prior - log_prob

        error = jnp.square(policy.mode() - action).mean()
        return -expected_score(policy, score, context.key), {"action error": error}

    def lagrange_loss(self, networks: Networks, context: Context) -> tuple[Array, Metrics]:
        """Raises the penalty while the gap is above the threshold, within what stays finite."""
        assert self.threshold is not None
        log_penalty = networks.log_penalty
        excess = jax.lax.stop_gradient(self.gap(networks, context) - self.threshold)
        loss = -excess * log_penalty.clip(-12, 8)
        return loss, {"penalty": jnp.exp(log_penalty)}


def _soft_maximum(values: Array, weights: Array, temperature: Array) -> Array:
    return temperature * jax.nn.logsumexp(values / temperature + jnp.log(weights), 1)


def thinned_soft_maximum(q: QFunction, draws: Candidates, temperature: Array, key: Array) -> Array:
    """Exact in value. Its gradient is unbiased, and passes only through a few of the draws.

    A draw's gradient costs twice its value, and most have next to no share in the maximum.
    """
    values = jax.lax.stop_gradient(q(draws.actions).each_value())
    shares = jax.nn.softmax(values / temperature + jnp.log(draws.weights), 1)
    pooled = shares.mean(0)  # over the critics, which then share their picks
    offsets = jax.random.uniform(jax.random.fold_in(key, 1), pooled.shape[1:])
    levels = (jnp.arange(GRADIENT_DRAWS)[:, None] + offsets) / GRADIENT_DRAWS
    picks = jnp.sum(levels[:, None] > jnp.cumsum(pooled, 0)[:-1], 1)
    rows = jnp.arange(picks.shape[1])
    ratios = shares[:, picks, rows] / jnp.maximum(pooled[picks, rows], 1e-12)
    estimate = jnp.mean(ratios * q(draws.actions[picks, rows]).each_value(), 1)
    exact = _soft_maximum(values, draws.weights, temperature)
    return exact + estimate - jax.lax.stop_gradient(estimate)


def _policy(networks: Networks, inputs: Inputs) -> Distribution:
    """Over discrete actions, where it has a chooser, the policy is still a categorical."""
    return cast(Distribution, jax.lax.stop_gradient(networks.policy(inputs)))


def plan(settings: CQL, task: Task) -> Plan:
    n_step, warm = task.n_step(settings.n_step), settings.warm_start
    # A critic learns the logs' habits less precisely than a clone, and over time slips add up.
    drifts = task.far_sighted and not task.discrete
    from_clone = settings.prior == "clone" or (settings.prior is None and drifts and warm > 0)
    if from_clone and task.discrete:
        raise InputError("Over discrete actions CQL is exact, and needs no prior. Leave it unset.")
    recipe = Conservative(
        task.in_critic_units(settings.penalty),
        task.in_critic_units(settings.temperature),
        task.in_critic_units(settings.threshold),
        softness=settings.caution * (0.55 if from_clone else task.softness(0.3, 0.5, 1.2)),
        logsumexp=settings.form == "logsumexp",
        draws=settings.draws,
        actions=len(task.schema.action.labels) if task.discrete else None,  # type: ignore[union-attr]
        from_clone=from_clone,
        pace=0.03 if drifts and not from_clone else 0.3,
    )
    length = 0.45 if task.far_sighted else 2
    architecture = task.architecture(settings, chooser="softmax" if task.discrete else None)
    last = Phase(recipe, length * (1 - warm), n_step)
    if not warm:
        return Plan(architecture, (last,))
    if task.discrete or from_clone:
        return Plan(architecture, (groundwork(task, n_step, length * warm), last))
    # An actor let loose before the penalty has shaped the critic would run off at once.
    shaping = Phase(replace(recipe, cloning=True), length * warm / 2, n_step)
    return Plan(architecture, (groundwork(task, n_step, shaping.length), shaping, last))
