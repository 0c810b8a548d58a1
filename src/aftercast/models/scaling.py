"""Between the logs' units and the networks', where everything is of order one."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from aftercast.logs import Observations
from aftercast.models.inputs import Inputs

Floats = NDArray[np.floating[Any]]

# Standard scores are nearly untouched within KNEE, and grow logarithmically beyond it.
KNEE = 5.0
LIMIT = 30.0
BLOCK_ROWS = 1 << 16


class Squash(NamedTuple):
    """The scaling of numbers as float32 arithmetic, which NumPy, JAX and ONNX all do alike."""

    center: Floats
    gain: Floats
    remainder: Floats  # what rounding took from the center, scaled
    flagged: NDArray[np.int32]  # the columns that may be missing

    def __call__(self, raw: Any) -> Any:
        """Scaled numbers, then a flag for each that may be missing."""
        xp = raw.__array_namespace__()
        scores = (raw - self.center) * self.gain - self.remainder
        squashed = xp.clip(KNEE * xp.arcsinh(scores), -LIMIT, LIMIT)
        if not len(self.flagged):
            return squashed
        missing = xp.isnan(raw)
        return xp.concatenate([xp.where(missing, 0, squashed), missing[..., self.flagged]], -1)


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

    @cached_property
    def squash(self) -> Squash:
        center = self.number_center.astype(np.float32)
        gain = np.minimum(1 / (KNEE * self.number_scale), np.finfo(np.float32).max)
        remainder = (self.number_center - center) * gain
        remainder[np.abs(remainder) < 1e-7] = 0  # which spares an exported graph the step
        flagged = np.flatnonzero(self.may_be_missing).astype(np.int32)
        return Squash(center, gain.astype(np.float32), remainder.astype(np.float32), flagged)

    def inputs(self, observations: Observations, rows: int | None = None) -> Inputs:
        """The observations as networks take them, zero-padded to `rows`."""
        count = len(observations.numbers)
        rows = rows or count
        numbers = np.zeros((rows, self.width), np.float32)
        for start in range(0, count, BLOCK_ROWS):
            raw = np.asarray(observations.numbers[start : start + BLOCK_ROWS])
            with np.errstate(over="ignore"):
                numbers[start : start + len(raw)] = self.squash(raw)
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
