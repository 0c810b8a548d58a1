"""What the training loop gives a learner, and what it asks of one."""

from collections.abc import Callable
from typing import NamedTuple, Protocol

from jax import Array

from aftercast.models.encoders import Inputs
from aftercast.models.networks import Architecture, Critic, Networks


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


class Batch(NamedTuple):
    decision: Decision
    hops: tuple[Hop, ...]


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


class Recipe(Protocol):
    """A pytree: its arrays are passed to the compiled loop, so they never force a recompile."""

    def objectives(self) -> tuple[Objective, ...]: ...


class Plan(NamedTuple):
    """A recipe, with the networks and batches that it needs."""

    recipe: Recipe
    architecture: Architecture
    n_step: int  # 0 if rewards are not used
