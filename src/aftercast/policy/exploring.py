"""The chance in a decision: draws from the policy, and uniformly random actions mixed in."""

from typing import Any, NamedTuple

import jax
import numpy as np
from jax import Array
from numpy.typing import NDArray

from aftercast.learners.checks import require_seed, require_share
from aftercast.logs import Actions, DiscreteActions
from aftercast.models.inference import modes, probabilities
from aftercast.models.inputs import Inputs
from aftercast.models.networks import Networks
from aftercast.models.scaling import Scaling
from aftercast.policy.program import Program, Situations, allowed_of, count_of


class Taken(NamedTuple):
    actions: NDArray[Any]  # as `Logs` holds them
    record: dict[str, NDArray[Any]]  # what the next logs should say of how they were chosen


class Chance:
    """One stream of random numbers, so that no two batches repeat each other's draws."""

    def __init__(self, sample: bool, explore: float, seed: int | None, step: int = 0):
        if seed is not None:
            require_seed(seed)
        self.sample, self.explore = sample, require_share("explore", explore)
        # A stream of its own, or a simulator with the same seed would draw the same numbers.
        self.rng = np.random.default_rng(np.random.SeedSequence(seed, spawn_key=(0xAC7 + step,)))

    def take(
        self, program: Program, rows: Inputs | Situations, action: Actions, scaling: Scaling
    ) -> Taken:
        count, allowed = count_of(rows), allowed_of(rows)
        mask = np.broadcast_to(
            True if allowed is None else allowed, (count, sum(option_counts(action)))
        )
        if isinstance(action, DiscreteActions):
            return self._listed(program, rows, mask)
        if self.sample:
            own = program.ask(_draw, rows, self.rng.integers(1 << 31, size=count))
        else:
            own = program.ask(modes, rows)
        actions = scaling.logged_actions(own)
        if not self.explore:
            return Taken(actions, {})
        # A point's probability and a density do not add up to a propensity, so none is given.
        explored = self.rng.random(count) < self.explore
        parts = [self.rng.uniform(action.low, action.high, (count, len(action.low)))]
        for part in np.split(mask, np.cumsum(action.sizes, dtype=int), 1)[:-1]:
            parts.append(self._pick(part)[:, None] == np.arange(part.shape[1]))
        return Taken(np.where(explored[:, None], np.hstack(parts), actions), {"explored": explored})

    def _listed(self, program: Program, rows: Inputs | Situations, mask: NDArray[Any]) -> Taken:
        """Actions are drawn from the very probabilities that are reported."""
        if self.sample:
            own = chances(program, rows)
        else:
            favourites = program.ask(modes, rows)
            if not self.explore:
                return Taken(favourites, {"propensity": np.ones(len(favourites))})
            own = favourites[:, None] == np.arange(mask.shape[1])
        mixed = (1 - self.explore) * own + self.explore * mask / mask.sum(1, keepdims=True)
        taken = self._pick(mixed)
        return Taken(taken, {"propensity": mixed[np.arange(len(taken)), taken].clip(max=1)})

    def _pick(self, weights: NDArray[Any]) -> NDArray[Any]:
        """An option from each row, and never one of weight 0."""
        edges = weights.cumsum(1)
        level = (1 - self.rng.random((len(edges), 1))) * edges[:, -1:]
        return np.asarray((edges < level).sum(1))


def option_counts(action: Actions) -> tuple[int, ...]:
    """How a mask of allowed actions divides into separate choices."""
    return (len(action.labels),) if isinstance(action, DiscreteActions) else action.sizes


def chances(program: Program, rows: Inputs | Situations) -> NDArray[Any]:
    table = program.ask(probabilities, rows).astype(np.float64)
    return np.asarray(table / table.sum(1, keepdims=True))


def _draw(networks: Networks, inputs: Inputs, seeds: Array) -> Array:
    return networks.policy(inputs).sample(jax.random.key(seeds[0]), 1)[0]
