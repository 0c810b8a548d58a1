"""Goals as users state them, with only the goal's columns, and as networks take them."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from aftercast.errors import InputError
from aftercast.logs import ObservationSchema, Schema
from aftercast.logs.columns import Column
from aftercast.logs.formats.memory import from_memory, is_table
from aftercast.logs.observations import Feature, part_names
from aftercast.logs.wording import listed
from aftercast.models.inputs import Inputs
from aftercast.models.scaling import Squash


class Goals:
    def __init__(self, schema: Schema, names: Sequence[str], squash: Squash):
        self._whole, self._center = schema.observation, squash.center
        features = dict.fromkeys(_feature(self._whole, name) for name in names)
        self.schema = Schema(ObservationSchema(tuple(features)), schema.action)
        """Of the goal's columns alone, in the order in which the learner named them."""

    def encode(self, goal: Any) -> Inputs:
        try:
            stated = self.schema.encode(self._with_items(goal))
        except InputError as error:
            names = [feature.name for feature in self.schema.observation.features]
            cause = str(error).removeprefix("rows")
            raise InputError(f"goal{cause} A goal states {listed(names)}.") from None
        return self.widened(stated.numbers, stated.codes)

    def widened(self, numbers: Any, codes: Any) -> Inputs:
        """A whole observation, whose other columns are average or unknown. In NumPy or JAX."""
        stated, whole = self.schema.observation, self._whole
        unknown = np.zeros(len(whole.category_names), np.int32)
        return Inputs(
            _spread(numbers, stated.number_names, whole.number_names, self._center),
            _spread(codes, stated.category_names, whole.category_names, unknown),
            None,
        )

    def _with_items(self, goal: Any) -> Any:
        """A goal may name items of a list, and be given the whole list."""
        if not is_table(goal):
            return goal
        table = from_memory(goal, "rows")
        frame, wanted = table.select(table.names), self.schema.observation.number_names
        for feature in self._whole.features:
            if feature.width and feature not in self.schema.observation.features:
                parts = part_names(feature.name, feature.width)
                absent = [name for name in parts if name in wanted and not table.find(name)]
                if absent and (found := table.find(feature.name)):
                    items = feature.encode(Column.of(table, found))
                    frame = frame.with_columns(**{n: items[:, parts.index(n)] for n in absent})
        return frame


def _feature(schema: ObservationSchema, name: str) -> Feature:
    """The observed column of this name, or one item of a list as a column of its own."""
    numbers, codes = schema.places([name])
    names = [schema.number_names[i] for i in numbers] + [schema.category_names[i] for i in codes]
    feature = next(f for f in schema.features if names[0] in part_names(f.name, f.width))
    whole = len(names) == (feature.width or 1)
    return feature if whole else replace(feature, name=names[0], width=None)


def _spread(values: Any, names: Sequence[str], among: Sequence[str], fill: Any) -> Any:
    xp = values.__array_namespace__()
    both = xp.concatenate([values, xp.broadcast_to(fill, (len(values), len(fill)))], 1)
    places = {name: i for i, name in enumerate(names)}
    return both[:, np.array([places.get(n, len(names) + i) for i, n in enumerate(among)], int)]
