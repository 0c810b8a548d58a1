"""Observations as networks take them: one at a time, or each with those that led up to it."""

from typing import Any, NamedTuple, Self

import equinox as eqx
import jax
import numpy as np
from jax import Array


class Inputs(NamedTuple):
    """With `history` or `frames`, an axis of steps follows the batch's, oldest first."""

    numbers: Array  # (batch, numbers), scaled
    codes: Array  # (batch, categorical columns)
    allowed: Array | None  # (batch, actions), of the latest step alone
    images: tuple[Array, ...] = ()  # each (batch, height, width, channels), uint8
    present: Array | None = None  # (batch, steps): False where the first step stands in as padding
    goal: "Inputs | None" = None  # an observation, of which only the goal's columns are read

    def at(self, rows: Any) -> Self:
        chosen: Self = jax.tree.map(lambda table: table[rows], self)
        return chosen


class Timeline(eqx.Module):
    """Every observation, stored once. Windows are gathered by index, in NumPy or on the device."""

    inputs: Inputs
    before: Array | None  # the preceding observation, whose own past lies just before it
    depth: Array | None  # how many observations of the same episode came earlier
    steps: int = eqx.field(static=True)

    def at(self, rows: Any) -> Inputs:
        if self.before is None or self.depth is None:
            return self.inputs.at(rows)
        ages, depth = np.arange(self.steps)[::-1], self.depth[rows][:, None]
        back = depth.clip(max=ages)
        window = rows[:, None] + (back > 0) * (self.before[rows] + 1 - rows)[:, None] - back
        allowed = self.inputs.allowed
        return (
            self.inputs._replace(allowed=None)
            .at(window)
            ._replace(allowed=None if allowed is None else allowed[rows], present=depth >= ages)
        )
