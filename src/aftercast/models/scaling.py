"""Between the logs' units and the networks', where everything is of order one."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from aftercast.logs import Observations
from aftercast.models.inputs import Inputs

Floats = NDArray[np.floating[Any]]

# Standard scores are nearly untouched within KNEE, and grow logarithmically beyond it.
KNEE = 5.0
LIMIT = 30.0
BLOCK_ROWS = 1 << 16


@dataclass(frozen=True, eq=False)
class Scaling:
    number_center: Floats
    number_scale: Floats
    may_be_missing: NDArray[np.bool_]
    action_center: Floats  # empty for discrete actions
    action_scale: Floats
    value_center: Floats  # a scalar array, like the next
    value_scale: Floats
    value_bounds: Floats  # scaled: no policy's value lies outside
    return_range: Floats  # scaled: the returns that a histogram covers

    @property
    def width(self) -> int:
        return len(self.number_center) + int(self.may_be_missing.sum())

    def inputs(self, observations: Observations, rows: int | None = None) -> Inputs:
        """Scaled numbers, then a flag for each that may be missing; zero-padded to `rows`."""
        count, columns = observations.numbers.shape
        rows = rows or count
        numbers = np.zeros((rows, self.width), np.float32)
        for start in range(0, count, BLOCK_ROWS):
            raw = observations.numbers[start : start + BLOCK_ROWS]
            block, missing = numbers[start : start + len(raw)], np.isnan(raw)
            squashed = KNEE * np.arcsinh((raw - self.number_center) / (KNEE * self.number_scale))
            block[:, :columns] = np.where(missing, 0, squashed.clip(-LIMIT, LIMIT))
            block[:, columns:] = missing[:, self.may_be_missing]
        allowed = observations.allowed
        allowed = None if allowed is None else padded(allowed, rows, True)
        # Images are too large to pad or copy.
        codes, images = padded(observations.codes, rows), observations.images
        return Inputs(numbers, codes, allowed, images)  # type: ignore[arg-type]

    def actions(self, actions: NDArray[Any]) -> NDArray[Any]:
        if not self.action_scale.size:
            return actions
        return np.asarray((actions - self.action_center) / self.action_scale, np.float32)

    def logged_actions(self, actions: NDArray[Any]) -> NDArray[Any]:
        if not self.action_scale.size:
            return actions
        return np.asarray(actions * self.action_scale + self.action_center)

    def logged_values(self, values: Floats) -> Floats:
        return self.value_center + self.value_scale * values.astype(np.float64)


def padded(array: NDArray[Any], rows: int, fill: Any = 0) -> NDArray[Any]:
    result = np.full((rows, *array.shape[1:]), fill, array.dtype)
    result[: len(array)] = array
    return result
