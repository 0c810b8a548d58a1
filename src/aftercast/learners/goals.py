"""Learning without rewards, on the classifier's loss (Eysenbach et al., Appendices C and D)."""

import equinox as eqx
import jax
from jax import Array

from aftercast.errors import InputError
from aftercast.learners.classifier import Classification, classifier_plan
from aftercast.learners.losses import NextActions, under
from aftercast.learners.recipe import Context, Plan, Task
from aftercast.learners.settings import RCE, CLearning
from aftercast.models.actors import Actor
from aftercast.models.critics import Critic
from aftercast.models.inputs import Inputs

# The paper's tilt moves a continuous action by so little that the goal takes too long.
SOFTNESS = 0.5


class Rewardless(Classification):
    least_odds: float = 0.01  # far from a goal, all the odds are small

    def behavior(self, clone: Actor) -> NextActions:
        """The logged next action would carry the noise of one draw into odds that are tiny."""
        return under(clone)


class ReachedGoals(Rewardless):
    """C-learning: the logged pair, with where it led as its goal."""

    def more_positives(self, critic: Critic, clone: Actor, context: Context) -> Array:
        (_, inputs, action), reached = context.batch.decision, context.batch.reached
        assert reached is not None
        prediction = critic(inputs._replace(goal=reached.goal))(action)
        return self.cross_entropy(prediction, reached.weight, 0)


class Successes(Rewardless):
    """RCE: examples of success, with actions from the clone."""

    examples: Inputs = eqx.field(kw_only=True)
    weight: float = eqx.field(kw_only=True)

    def more_positives(self, critic: Critic, clone: Actor, context: Context) -> Array:
        keys, count = jax.random.split(context.key), len(self.examples.numbers)
        size = len(context.batch.decision.row) // 4 + 1
        inputs = self.examples.at(jax.random.randint(keys[0], (size,), 0, count))
        own = jax.lax.stop_gradient(clone(inputs).candidates(keys[1], 1))
        return self.cross_entropy(critic(inputs)(own.actions), self.weight * own.weights, 0)


def plan_goals(settings: CLearning, task: Task) -> Plan:
    return _plan(settings, task, ReachedGoals())


def plan_examples(settings: RCE, task: Task) -> Plan:
    examples = task.scaling.inputs(task.schema.encode(settings.examples))
    if not len(examples.numbers):
        raise InputError("examples has no rows. Give at least one observation of success.")
    return _plan(
        settings, task, Successes(examples=jax.device_put(examples), weight=1 - task.discount)
    )


def _plan(settings: CLearning | RCE, task: Task, positives: Classification) -> Plan:
    return classifier_plan(settings, task, positives, None if task.discrete else SOFTNESS)
