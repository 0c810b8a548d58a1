"""What several learners start from: a clone of the logging policy β, and its values Q^β."""

import equinox as eqx
import jax.numpy as jnp
from jax import Array

from aftercast.learners.bc import cloning_loss
from aftercast.learners.losses import advantage, as_logged, td_loss
from aftercast.learners.recipe import Context, Hop, Metrics, Objective, Phase, Recipe, Task
from aftercast.models.distributions import Candidates
from aftercast.models.networks import Networks

SELDOM = 0.01


class Groundwork(Recipe):
    # If next actions are seldom missing, the clone's pass would be a quarter of the time wasted.
    seldom_cut: bool = eqx.field(static=True, default=False, kw_only=True)

    def objectives(self) -> tuple[Objective, ...]:
        return Objective("critic", self.critic_loss), Objective("actor", cloning_loss)

    def critic_loss(self, networks: Networks, context: Context) -> tuple[Array, Metrics]:
        def logged_or_repeated(hop: Hop, key: Array) -> Candidates:
            repeated = context.batch.decision.action
            return Candidates.only(jnp.where(hop.continues[:, None], hop.arrival.action, repeated))

        next_actions = logged_or_repeated if self.seldom_cut else as_logged(networks.actor)
        return td_loss(networks.critic, next_actions, context)


def groundwork(task: Task, n_step: int | None, length: float | None = None) -> Phase:
    n_step = task.n_step(n_step)
    seldom_cut = task.schema.action.kind == "continuous" and n_step * task.cut_share < SELDOM
    return Phase(
        Groundwork(seldom_cut=seldom_cut), length or (0.35 if task.far_sighted else 1), n_step
    )


def advantage_spread(networks: Networks, context: Context) -> Array:
    """How much the logged actions differ in value from the actor's: the unit of a temperature."""
    _, inputs, action = context.batch.decision
    baseline = networks.actor(inputs).candidates(context.key, 4)
    return advantage(networks.critic(inputs), action, baseline).std() + 1e-6


class Tempered(Recipe):
    """Settles `networks.temperature`. Alone, it is all that a policy with a chooser needs."""

    temperature: Array | None  # in the critic's units
    softness: float  # if there is none, in deviations of the advantages

    def begin(self, networks: Networks, context: Context) -> Networks:
        if self.temperature is not None:
            return networks._replace(temperature=self.temperature)
        return networks._replace(temperature=self.softness * advantage_spread(networks, context))
