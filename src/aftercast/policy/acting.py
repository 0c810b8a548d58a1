"""A trained policy, which speaks the logs' own labels and units."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import jax
import numpy as np
from jax import Array
from numpy.typing import NDArray

from aftercast.errors import InputError
from aftercast.learners.settings import require_seed
from aftercast.logs import DiscreteActions, Observations, Roles, Schema
from aftercast.models.encoders import Inputs
from aftercast.models.inference import in_batches, probabilities
from aftercast.models.networks import Actor, Architecture, Critic, Networks
from aftercast.models.scaling import Scaling


@dataclass(frozen=True, eq=False, repr=False)
class Policy:
    """`rows` is a pandas or Polars frame of the observed columns, or an array of numbers."""

    schema: Schema
    roles: Roles
    discount: float
    scaling: Scaling
    architecture: Architecture
    networks: Networks
    fingerprints: NDArray[np.uint64]
    """Hashes of the logs' episodes, so that those that trained it never count as evidence."""

    def __repr__(self) -> str:
        return f"<Policy choosing {', '.join(self.schema.action.columns)}>"

    @property
    def actions(self) -> list[Any]:
        """The labels of a discrete action, in the order of `probabilities`' columns."""
        if not isinstance(self.schema.action, DiscreteActions):
            raise InputError(
                "This policy's action is continuous, so it has no list of actions. "
                "Use act(rows), or q_values(rows, actions)."
            )
        return list(self.schema.action.labels)

    def act(self, rows: Any, *, sample: bool = False, seed: int | None = None) -> NDArray[Any]:
        """One action a row: the policy's favourite, or a random draw if `sample`."""
        observations = self.schema.encode(rows)
        if not sample:
            return self.schema.action.decode(self.choose(observations))
        if seed is not None:
            require_seed(seed)
        seeds = np.random.default_rng(seed).integers(1 << 31, size=len(observations.numbers))
        drawn = self._run(_draw, self.networks.actor, observations, seeds)
        return self.schema.action.decode(self.scaling.logged_actions(drawn))

    def choose(self, observations: Observations) -> NDArray[Any]:
        """What `act` does, for observations and actions as `Logs` holds them."""
        return self.scaling.logged_actions(self._run(_mode, self.networks.actor, observations))

    def probabilities(self, rows: Any) -> NDArray[np.float64]:
        """(rows, actions): the chances with which `act(sample=True)` takes each action."""
        count = len(self.actions)
        chances = self._run(probabilities, self.networks.actor, self.schema.encode(rows))
        chances = chances.astype(np.float64).reshape(-1, count)
        return np.asarray(chances / chances.sum(1, keepdims=True))

    def q_values(self, rows: Any, actions: Any = None) -> NDArray[Any]:
        """The critic's discounted return, in the logs' units: of each row's given action, or
        (rows, actions) of every discrete action. It is what trained the policy, not a judge of it.
        """
        if not self.architecture.critics:
            raise InputError("This policy was cloned without a critic. Fit CRR to get values.")
        observations, critic = self.schema.encode(rows), self.networks.critic
        if actions is None:
            everything = np.arange(len(self.actions))[:, None]
            values = self._run(_all_values, (critic, everything), observations)
        else:
            encoded, count = self.schema.action.encode(actions), len(observations.numbers)
            if len(encoded) != count:
                raise InputError(f"There are {count} rows but {len(encoded)} actions.")
            values = self._run(_values, critic, observations, self.scaling.actions(encoded))
        return (-1 if self.roles.cost else 1) * self.scaling.logged_values(values)

    def start(self) -> "Episode":
        """Begin an episode, to be acted out a row at a time."""
        return Episode(self)

    def _run(
        self, function: Callable[..., Array], network: Any, rows: Observations, *more: Any
    ) -> NDArray[Any]:
        return in_batches(function, network, self.scaling.inputs(rows), *more)


@dataclass(frozen=True)
class Episode:
    policy: Policy

    def act(self, row: Any, *, sample: bool = False, seed: int | None = None) -> NDArray[Any]:
        return self.policy.act(row, sample=sample, seed=seed)


@jax.jit
def _mode(actor: Actor, inputs: Inputs) -> Array:
    return actor(inputs).mode()


@jax.jit
def _draw(actor: Actor, inputs: Inputs, seeds: Array) -> Array:
    return actor(inputs).sample(jax.random.key(seeds[0]), 1)[0]


@jax.jit
def _values(critic: Critic, inputs: Inputs, actions: Array) -> Array:
    return critic(inputs)(actions).value()


@jax.jit
def _all_values(critic_and_actions: tuple[Critic, Array], inputs: Inputs) -> Array:
    critic, actions = critic_and_actions
    return critic(inputs)(actions).value().T
