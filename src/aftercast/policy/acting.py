"""A trained policy, which speaks the logs' own labels and units."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import jax
import numpy as np
from jax import Array
from numpy.typing import NDArray

from aftercast.errors import InputError
from aftercast.learners.checks import require_seed
from aftercast.logs import DiscreteActions, Logs, Observations, Roles, Schema
from aftercast.models.architecture import Architecture
from aftercast.models.inference import in_batches, modes, probabilities, q_values
from aftercast.models.inputs import Inputs
from aftercast.models.networks import Networks
from aftercast.models.scaling import Scaling
from aftercast.training.sampling import timeline
from aftercast.training.trainer import Trained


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
            return self.schema.action.decode(
                self.scaling.logged_actions(self._run(modes, observations))
            )
        if seed is not None:
            require_seed(seed)
        seeds = np.random.default_rng(seed).integers(1 << 31, size=len(observations.numbers))
        drawn = self._run(_draw, observations, seeds)
        return self.schema.action.decode(self.scaling.logged_actions(drawn))

    def choose(self, logs: Logs) -> NDArray[Any]:
        """The action at each of the logs' observations, given its past, as `Logs` holds actions."""
        table = timeline(logs, self.scaling, self.architecture.encoding.steps)
        rows = np.arange(len(logs.observations.numbers))
        return self.scaling.logged_actions(in_batches(modes, self.networks, table, rows))

    def probabilities(self, rows: Any) -> NDArray[np.float64]:
        """(rows, actions): the chances with which `act(sample=True)` takes each action."""
        count = len(self.actions)
        chances = self._run(probabilities, self.schema.encode(rows))
        chances = chances.astype(np.float64).reshape(-1, count)
        return np.asarray(chances / chances.sum(1, keepdims=True))

    def q_values(self, rows: Any, actions: Any = None) -> NDArray[Any]:
        """The critic's discounted return, in the logs' units: of each row's given action, or
        (rows, actions) of every discrete action. It is what trained the policy, not a judge of it.
        """
        if not self.architecture.critics:
            raise InputError("This policy was cloned without a critic. Fit CRR to get values.")
        observations = self.schema.encode(rows)
        if actions is None:
            count = len(self.actions)
            values = self._run(q_values, observations).reshape(-1, count)
        else:
            encoded, count = self.schema.action.encode(actions), len(observations.numbers)
            if len(encoded) != count:
                raise InputError(f"There are {count} rows but {len(encoded)} actions.")
            values = self._run(q_values, observations, self.scaling.actions(encoded))
        return (-1 if self.roles.cost else 1) * self.scaling.logged_values(values)

    def start(self) -> "Episode":
        """Begin an episode, to be acted out a row at a time."""
        return Episode(self)

    def _run(self, function: Callable[..., Array], rows: Observations, *more: Any) -> NDArray[Any]:
        inputs, every = self.scaling.inputs(rows), np.arange(len(rows.numbers))
        return in_batches(function, self.networks, inputs, every, *more)


@dataclass(frozen=True)
class Episode:
    policy: Policy

    def act(self, row: Any, *, sample: bool = False, seed: int | None = None) -> NDArray[Any]:
        return self.policy.act(row, sample=sample, seed=seed)


def deploy(
    trained: Trained, logs: Logs, discount: float, fingerprints: NDArray[np.uint64]
) -> Policy:
    """The policy that was trained on `logs`."""
    architecture, scaling, networks, *_ = trained
    return Policy(logs.schema, logs.roles, discount, scaling, architecture, networks, fingerprints)


@jax.jit
def _draw(networks: Networks, inputs: Inputs, seeds: Array) -> Array:
    return networks.policy(inputs).sample(jax.random.key(seeds[0]), 1)[0]
