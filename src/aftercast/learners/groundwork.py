"""What several learners start from: a clone of the logging policy β, and its values Q^β."""

from jax import Array

from aftercast.learners.bc import cloning_loss
from aftercast.learners.losses import advantage, as_logged, td_loss
from aftercast.learners.recipe import Context, Metrics, Objective, Recipe
from aftercast.models.networks import Networks


class Groundwork(Recipe):
    def objectives(self) -> tuple[Objective, ...]:
        return Objective("critic", self.critic_loss), Objective("actor", cloning_loss)

    def critic_loss(self, networks: Networks, context: Context) -> tuple[Array, Metrics]:
        return td_loss(networks.critic, as_logged(networks.actor), context)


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
