"""Learning without rewards, on the classifier's loss (Eysenbach et al., Appendices C and D)."""

import jax
import jax.numpy as jnp
from jax import Array

from aftercast.errors import InputError
from aftercast.learners.classifier import Positives, classifier_plan
from aftercast.learners.recipe import Context, Plan, Task
from aftercast.learners.settings import RCE, CLearning
from aftercast.models.actors import Actor
from aftercast.models.critics import Critic
from aftercast.models.inputs import Inputs


class ReachedGoals(Positives):
    """C-learning: the logged pair, with where it led as its goal."""

    def loss(self, critic: Critic, clone: Actor, context: Context) -> Array:
        (_, inputs, action), reached = context.batch.decision, context.batch.reached
        assert reached is not None
        logits = critic(inputs._replace(goal=reached.goal))(action).outputs[..., 0]
        return jnp.mean(reached.weight * jax.nn.softplus(-logits))


class Successes(Positives):
    """RCE: examples of success, with actions from the clone."""

    examples: Inputs
    weight: float

    def loss(self, critic: Critic, clone: Actor, context: Context) -> Array:
        keys, count = jax.random.split(context.key), len(self.examples.numbers)
        size = len(context.batch.decision.row) // 4 + 1
        inputs = self.examples.at(jax.random.randint(keys[0], (size,), 0, count))
        own = jax.lax.stop_gradient(clone(inputs).candidates(keys[1], 1))
        logits = critic(inputs)(own.actions).outputs[..., 0]
        return self.weight * jnp.sum(own.weights * jax.nn.softplus(-logits), 1).mean()


def plan_goals(settings: CLearning, task: Task) -> Plan:
    return _plan(settings, task, ReachedGoals())


def plan_examples(settings: RCE, task: Task) -> Plan:
    examples = task.scaling.inputs(task.schema.encode(settings.examples))
    if not len(examples.numbers):
        raise InputError("examples has no rows. Give at least one observation of success.")
    return _plan(settings, task, Successes(jax.device_put(examples), 1 - task.discount))


def _plan(settings: CLearning | RCE, task: Task, positives: Positives) -> Plan:
    # The paper's tilt moves a continuous action by so little that the goal takes too long.
    softness = None if task.discrete or not settings.shares[2] else 0.5
    return classifier_plan(settings, task, positives, task.n_step(settings.n_step), softness)
