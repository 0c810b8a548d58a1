"""What the training loop gives a learner, and what it asks of one."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import equinox as eqx
import numpy as np
from jax import Array

from aftercast.learners.settings import RCE, CLearning, Learner, WithCritic
from aftercast.logs import DiscreteActions, Schema
from aftercast.models.architecture import Architecture
from aftercast.models.critics import Critic
from aftercast.models.inputs import Inputs
from aftercast.models.layers import parameter
from aftercast.models.networks import Networks
from aftercast.models.scaling import Scaling


class Decision(NamedTuple):
    row: Array  # (batch,): index among the logs' observations
    inputs: Inputs
    action: Array


class Hop(NamedTuple):
    """The way from one logged decision to a later one of the same episode."""

    reward: Array  # (batch,): discounted sum along the way
    discount: Array  # (batch,): of what follows; 0 after a terminal
    arrival: Decision
    continues: Array  # (batch,): whether the arrival's action and the next hop were logged


class Reached(NamedTuple):
    """A goal that each decision did lead to, during its first hop."""

    goal: Inputs
    weight: Array  # (batch,): the share of the discounted future that the hop covers


class Batch(NamedTuple):
    decision: Decision
    hops: tuple[Hop, ...]
    reached: Reached | None = None
    boldness: Array | float = 1.0  # (batch,): the share of its usual tilt that each row is given


class Context(NamedTuple):
    """All that a loss may read."""

    batch: Batch
    target_critic: Critic
    key: Array


Metrics = dict[str, Array]


class Objective(NamedTuple):
    network: str  # the field of `Networks` that is trained; the others get no gradient
    loss: Callable[[Networks, Context], tuple[Array, Metrics]]
    every: int = 1
    pace: float = 1.0  # its share of the learning rate


class Recipe(eqx.Module):
    """A pytree: its arrays are passed to the compiled loop, so they never force a recompile."""

    def begin(self, networks: Networks, context: Context) -> Networks:
        """Run once before the updates, on a large batch."""
        return networks

    def objectives(self) -> tuple[Objective, ...]:
        return ()


class Phase(NamedTuple):
    recipe: Recipe
    length: float  # in units of the data's usual number of steps
    n_step: int  # 0 if rewards are not used


class Plan(NamedTuple):
    """Phases that hand the same networks on."""

    architecture: Architecture
    phases: tuple[Phase, ...]
    state_value: bool = False  # whether `Networks.value` is needed
    members: int = 1  # times that it is followed, from other seeds, for a `Committee`


class Task(NamedTuple):
    """What a plan may adapt to."""

    schema: Schema
    scaling: Scaling
    discount: float
    horizon: float
    cut_share: float  # of rows after which the recording stopped, though the process went on
    episodic: bool  # one long run starts anywhere, and so does the way to a goal

    @property
    def discrete(self) -> bool:
        return isinstance(self.schema.action, DiscreteActions)

    @property
    def far_sighted(self) -> bool:
        """The usual steps grow with the horizon, and here are more than most learners need."""
        return self.horizon > 20

    @property
    def steering(self) -> bool:
        """Continuous actions over a long horizon, where small slips add up."""
        return self.far_sighted and self.schema.action.kind == "continuous"

    @property
    def stresses_starts(self) -> bool:
        return self.far_sighted and self.episodic and self.discount < 1

    def selects(self, learner: Learner) -> bool:
        """Whether it follows the better controllers, and tilts less where that is risky."""
        selective = isinstance(learner, WithCritic) and learner.is_selective
        return selective and self.steering and self.stresses_starts

    def deepens(self, learner: Learner) -> bool:
        """Steering needs a precise policy, which depth gives for less than width does."""
        wide = self.schema.observation.image_shapes or isinstance(learner, CLearning | RCE)
        return self.steering and not (learner.hidden or wide)

    def architecture(self, learner: Learner, **more: Any) -> Architecture:
        architecture, width = learner.architecture(**more), 64 if self.scaling.width <= 32 else 128
        return replace(architecture, actor=(width,) * 3) if self.deepens(learner) else architecture

    def usual_rate(self, learner: Learner) -> float:
        return 6e-3 if self.deepens(learner) else 2e-3

    def n_step(self, chosen: int | None) -> int:
        return chosen or (1 if self.discrete else 5)

    def in_critic_units(self, amount: float | None) -> Array | None:
        return None if amount is None else parameter(amount / self.scaling.value_scale)

    def softness(self, discrete: float, at_once: float, far: float) -> float:
        """An adaptive temperature, in standard deviations of the advantages.

        A discrete policy changes only once a better action outweighs the usual one. Any tilt moves
        a continuous one, and over a long horizon the moves add up and leave the data.
        """
        if self.discrete:
            return discrete
        return float(np.interp(math.log(self.horizon), [0, 4], [at_once, far]))
