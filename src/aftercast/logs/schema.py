"""What a policy must remember of its logs, to read new rows and to name its actions."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from aftercast.errors import InputError
from aftercast.logs import limits
from aftercast.logs.actions import Actions, ContinuousActions, DiscreteActions, MixedActions
from aftercast.logs.allowed import leaves_none, read_allowed
from aftercast.logs.columns import Column
from aftercast.logs.formats.memory import from_memory, is_table
from aftercast.logs.images import Image
from aftercast.logs.observations import Feature, Observations, ObservationSchema
from aftercast.logs.table import Table
from aftercast.logs.wording import listed, quoted

_VERSION = 2
_NEVER_MISSING = (
    "is missing, and this column never was in the logs, so the policy has not learned what to do "
    "without it. Fill it in."
)


@dataclass(frozen=True)
class Schema:
    observation: ObservationSchema
    action: Actions
    allowed: tuple[str, ...] = ()
    """The list column of allowed actions, or the yes/no column of each action in turn."""

    def encode(self, rows: Any) -> Observations:
        """Rows to act on, understood as the logs were.

        They are a pandas or Polars frame, a dict of arrays, or an array of numbers in the order of
        `observation.number_names`. If one image is all that is observed, an array holds images.
        """
        if hasattr(rows, "iloc") and rows.ndim == 1 and rows.index.inferred_type == "string":
            # One row of a pandas frame, whose values go by name and not by place.
            rows = {name: [value] for name, value in rows.items()}
        if not is_table(rows):
            return self._encode_array(rows)
        return self.encode_table(from_memory(rows, "rows"))

    def encode_table(self, table: Table) -> Observations:
        observations = self.encode_observed(table)
        if not self.allowed or self.action.kind == "continuous":
            return observations
        allowed = read_allowed(table, self.allowed, self.action)
        options = "each part" if self.action.kind == "mixed" else listed(self.action.labels)
        Column.of(table, table.require(self.allowed[0], "")).refuse(
            leaves_none(allowed, self.action), f"leaves no action allowed. Allow one of {options}."
        )
        return observations._replace(allowed=allowed)

    def encode_observed(self, table: Table) -> Observations:
        values = []
        for feature in self.observation.features:
            column = Column.of(table, table.require(feature.name, "for the policy to observe"))
            values.append(feature.encode(column))
            if feature.image:
                column.refuse(column.cells.is_null(), _NEVER_MISSING)
            elif not feature.may_be_missing:
                column.refuse(feature.missing(values[-1]).any(1), _NEVER_MISSING)
        return self.observation.join(values, table.height)

    @cached_property
    def _may_be_missing(self) -> Any:
        return np.array(self.observation.may_be_missing)

    def _encode_array(self, rows: Any) -> Observations:
        names, (first, *others) = self.observation.number_names, self.observation.features
        if first.image and not others and not self.allowed:
            try:
                images = np.asarray(rows)
            except ValueError as error:
                raise InputError(f"rows: pass images of one shape ({error}).") from None
            return self.encode(
                {first.name: images[None] if first.image.fits(images.shape) else images}
            )
        if needed := self.observation.category_names + self.observation.image_names + self.allowed:
            raise InputError(f"rows: an array cannot hold {listed(needed)}. Pass a DataFrame.")
        try:
            numbers = np.asarray(rows)
            numbers = numbers if numbers.dtype.kind in "fiub" else numbers.astype(np.float64)
        except (TypeError, ValueError) as error:
            raise InputError(f"rows: pass a DataFrame or an array of numbers ({error}).") from None
        shape = numbers.shape
        if numbers.ndim < 2:
            numbers = numbers.reshape((-1, 1) if len(names) == 1 else (1, -1))
        elif numbers.ndim > 2:
            numbers = numbers.reshape(len(numbers), np.prod(shape[1:]))
        if numbers.shape[1] != len(names):
            raise InputError(
                f"rows: the array has the shape {shape}, but each row needs {len(names)} numbers: "
                f"{listed(names)}."
            )
        fine = np.abs(numbers) <= np.float64(limits.MAGNITUDE)
        if not fine.all() and not (fine := fine | np.isnan(numbers) & self._may_be_missing).all():
            row, place = np.argwhere(~fine)[0]
            value = numbers[row, place]
            problem = _NEVER_MISSING if np.isnan(value) else f"is beyond ±{limits.MAGNITUDE:g}."
            cell = f"row {row + 1} (index {row}), column {quoted(names[place])}"
            raise InputError(f"rows, {cell}: {value} {problem}")
        codes = np.empty((len(numbers), 0), np.int32)
        return Observations(numbers.astype(np.float32, copy=False), codes)

    def to_dict(self) -> dict[str, Any]:
        """Strict JSON. Every later release opens it, so its keys are spelled out here."""
        action: dict[str, Any] = {"kind": self.action.kind, "columns": list(self.action.columns)}
        if self.action.kind != "continuous":
            action["labels"] = [list(a) if isinstance(a, tuple) else a for a in self.action.labels]
        if self.action.kind != "discrete":
            action |= {"low": [*self.action.low], "high": [*self.action.high]}
        if self.action.kind == "continuous":
            action["scalar"] = self.action.scalar
        if self.action.kind == "mixed":
            action["continuous"] = [*self.action.continuous]
        return {
            # The earliest that can hold it, so that earlier releases open what they are able to.
            "version": 2 if self.observation.image_names or self.action.kind == "mixed" else 1,
            "observation": [_stored(feature) for feature in self.observation.features],
            "action": action,
            "allowed": list(self.allowed),
        }

    @classmethod
    def from_dict(cls, stored: Mapping[str, Any]) -> "Schema":
        try:
            if stored["version"] > _VERSION:
                raise InputError("This policy was saved by a later Aftercast. Upgrade to open it.")
            features = tuple(map(_feature, stored["observation"]))
            return cls(
                ObservationSchema(features), _action(stored["action"]), tuple(stored["allowed"])
            )
        except (KeyError, TypeError) as error:
            raise InputError(f"The saved schema is damaged ({error!r}). Fit again.") from None


def _stored(feature: Feature) -> dict[str, Any]:
    stored = {"name": feature.name, "kind": "number", "may_be_missing": feature.may_be_missing}
    if image := feature.image:
        layout = {"shape": list(image.logged), "channels_first": image.channels_first}
        return stored | {"kind": "image"} | layout
    if feature.categories is not None:
        return stored | {"kind": "category", "categories": list(feature.categories)}
    return stored | ({"kind": "list", "width": feature.width} if feature.width else {})


def _feature(stored: Mapping[str, Any]) -> Feature:
    if (kind := stored["kind"]) == "image":
        return Feature(
            stored["name"], image=Image(tuple(stored["shape"]), stored["channels_first"])
        )
    if kind not in ("number", "list", "category"):
        raise KeyError(kind)
    width = stored["width"] if kind == "list" else None
    categories = tuple(stored["categories"]) if kind == "category" else None
    return Feature(stored["name"], width, categories, stored["may_be_missing"])


def _action(stored: Mapping[str, Any]) -> Actions:
    columns = tuple(stored["columns"])
    if stored["kind"] == "discrete":
        labels = (tuple(label) if isinstance(label, list) else label for label in stored["labels"])
        return DiscreteActions(columns, tuple(labels))
    low, high = tuple(stored["low"]), tuple(stored["high"])
    if stored["kind"] == "mixed":
        parts = tuple(map(tuple, stored["labels"]))
        return MixedActions(columns, tuple(stored["continuous"]), low, high, parts)
    return ContinuousActions(columns, low, high, stored["scalar"])
