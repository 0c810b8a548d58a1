"""Which observations the logs covered, in a few statistics that outlive the logs."""

from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from aftercast.logs import Logs, Observations, ObservationSchema
from aftercast.logs.wording import quoted
from aftercast.models.scaling import Floats, Squash

MOST_ROWS, MOST_VALUES = 100_000, 1 << 22
# The share of the logs' own rows that each of the four limits may leave out.
TAIL = 0.002
# Rows of an episode resemble each other, so it counts as one draw for every so many rows.
ROWS_A_DRAW = 200
# Correlations are measured only with this many draws, and up to this many columns.
FEWEST_DRAWS, MOST_COLUMNS = 200, 256
COMBINATION = "the combination of numbers"


class Coverage(NamedTuple):
    """A row is covered if its categories were seen, its numbers are of the usual range and
    magnitude, and they go together as they did. Changed units break one of the last three.
    """

    low: Floats  # of each number, then of each image's brightness
    high: Floats
    smallest: Floats  # magnitude, other than zero
    mean: Floats  # of the scaled numbers
    whitening: Floats  # (numbers, directions): takes covered rows into the unit ball

    @classmethod
    def of(cls, logs: Logs, squash: Squash) -> Self:
        whole = logs.observations
        width = whole.numbers.shape[1] + sum(image[0].size for image in whole.images) // 16
        count = min(len(logs), MOST_ROWS, max(MOST_VALUES // max(width, 1), 1000))
        rows = np.sort(np.random.default_rng(0).choice(len(logs), count, replace=False))
        images = tuple(image[rows] for image in whole.images)
        sample = Observations(np.asarray(whole.numbers[rows]), whole.codes[:0], None, images)
        draw = np.searchsorted(logs.starts, rows, side="right") + rows // ROWS_A_DRAW
        draw = np.unique(draw, return_inverse=True)[1]
        columns = _measures(sample).T
        limits = [_limits(column, TAIL / len(columns), draw[-1] + 1) for column in columns]
        low, high, smallest = np.reshape(limits, (-1, 3)).T
        return cls(low, high, smallest, *_ellipsoid(squash(sample.numbers), draw))

    def breaches(
        self, rows: Observations, schema: ObservationSchema, squash: Squash
    ) -> tuple[list[str], NDArray[np.bool_]]:
        """The names of what is checked, and (rows, checks): whether each lies outside."""
        values = _measures(rows)
        outside = (values < self.low) | (values > self.high)
        outside |= (values != 0) & (np.abs(values) < self.smallest)
        unusual = _distances(squash(rows.numbers), self.mean, self.whitening) > 1
        names = [
            *map(quoted, (*schema.number_names, *schema.image_names, *schema.category_names)),
            COMBINATION,
        ]
        return names, np.column_stack([outside, rows.codes == 0, unusual & ~outside.any(1)])


def _measures(rows: Observations) -> Floats:
    brightness = [image.mean((1, 2, 3), np.float32) for image in rows.images]
    return np.column_stack([rows.numbers, *brightness])


def _limits(column: Floats, tail: float, draws: int) -> tuple[float, float, float]:
    values = np.sort(column[~np.isnan(column)]).astype(np.float64)
    if not values.size:
        return np.inf, -np.inf, 0
    magnitudes = np.sort(np.log(np.abs(values[values != 0])))
    # The slack forgives a value that another program rounded differently.
    slack = 1e-6 * np.abs(values[[0, -1]])
    smallest = 0.999 * np.exp(_edge(magnitudes, tail, draws)) if magnitudes.size else 0
    return (
        _edge(values, tail, draws) - slack[0],
        _edge(values[::-1], tail, draws) + slack[1],
        smallest,
    )


def _edge(ordered: Floats, tail: float, draws: int) -> float:
    """The value that a share `tail` of new ones will pass, at the start of `ordered`.

    The farthest quantile that the draws can vouch for is extended as an exponential tail would
    be, so a sharp limit stays sharp and a long tail gets room.
    """
    share = np.clip(1 / min(draws, len(ordered)), tail, 0.09)
    outer, inner = ordered[(np.array([share / 2, 10 * share]) * (len(ordered) - 1)).astype(int)]
    return float(outer + (outer - inner) * np.log10(share / tail))


def _ellipsoid(numbers: Floats, draw: NDArray[Any]) -> tuple[Floats, Floats]:
    """Its shape comes from half of the draws, and its size from the other half."""
    width = numbers.shape[1]
    if draw[-1] < FEWEST_DRAWS or not 1 < width <= MOST_COLUMNS:
        return np.zeros(width, np.float32), np.zeros((width, 0), np.float32)
    shaping, sizing = numbers[draw % 2 == 0], numbers[draw % 2 == 1]
    variances, directions = np.linalg.eigh(np.cov(shaping.T))
    mean, whitening = shaping.mean(0), directions / np.sqrt(variances.clip(0) + 0.01)
    distances = np.sort(_distances(sizing, mean, whitening))[::-1]
    radius = 1.1 * max(_edge(distances, TAIL, draw[-1] // 2), 1)
    return mean, (whitening / radius).astype(np.float32)


def _distances(numbers: Floats, mean: Floats, whitening: Floats) -> Floats:
    return np.asarray(np.linalg.norm((numbers - mean) @ whitening, axis=1))
