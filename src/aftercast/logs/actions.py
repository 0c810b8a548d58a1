"""The decisions: discrete with any labels, or continuous in any units."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar, Literal

import numpy as np
import polars as pl
from numpy.typing import ArrayLike, NDArray

from aftercast.errors import InputError
from aftercast.logs import limits
from aftercast.logs.columns import Column
from aftercast.logs.formats.memory import from_memory, is_table, series
from aftercast.logs.observations import part_names
from aftercast.logs.roles import Roles
from aftercast.logs.spelling import Label, label_key
from aftercast.logs.table import Table
from aftercast.logs.wording import listed, option, quoted

# Between these counts of different values, a numeric column's type says what kind of action it is.
_HANDFUL, _VERY_MANY = 20, 100


@dataclass(frozen=True)
class DiscreteActions:
    columns: tuple[str, ...]
    """One name a part; the items of a list column are `name[0]`, `name[1]`, ..."""
    labels: tuple[Any, ...]
    """For several parts, the logged combinations as tuples."""
    kind: ClassVar[Literal["discrete"]] = "discrete"

    @cached_property
    def codes(self) -> dict[tuple[str | None, ...], int]:
        return {action_key(label): code for code, label in enumerate(self.labels)}

    @cached_property
    def _frame(self) -> pl.DataFrame:
        parts = zip(*(p if isinstance(p, tuple) else (p,) for p in self.labels), strict=True)
        return pl.DataFrame([series(n, list(p)) for n, p in zip(self.columns, parts, strict=True)])

    @cached_property
    def _array(self) -> NDArray[Any]:
        if len(set(self._frame.dtypes)) > 1:
            return np.array(self.labels, object)
        return np.array(self.labels)

    def encode(self, values: Any) -> NDArray[np.int32]:
        """The index of each label."""
        parts = _given_parts(values, self.columns)
        labels, which = _combinations(parts)
        codes = np.array([self.codes.get(action_key(label), -1) for label in labels], np.int32)
        if (unknown := codes[which] < 0).any():
            row = int(unknown.argmax())
            raise InputError(
                f"{parts[0].table.place(row)}: {quoted(labels[which[row]])} is not one of the "
                f"actions, which are {listed(self.labels)}."
            )
        return codes[which]

    def decode(self, array: ArrayLike) -> NDArray[Any]:
        return self._array[np.asarray(array, np.intp)]

    def frame(self, array: ArrayLike) -> pl.DataFrame:
        return self._frame[np.asarray(array, np.intp)]


@dataclass(frozen=True)
class ContinuousActions:
    columns: tuple[str, ...]
    """One name a dimension; the items of a list column are `name[0]`, `name[1]`, ..."""
    low: tuple[float, ...]
    high: tuple[float, ...]
    scalar: bool = False
    """Whether an action is a bare number, and not a list of one or more."""
    kind: ClassVar[Literal["continuous"]] = "continuous"
    sizes: ClassVar[tuple[int, ...]] = ()
    """The options of each discrete part, of which these have none."""

    def encode(self, values: Any) -> NDArray[np.float32]:
        parts = _given_parts(values, self.columns)
        return np.stack([p.required_numbers("action") for p in parts], axis=1, dtype=np.float32)

    def decode(self, array: ArrayLike) -> NDArray[np.float64]:
        # In float32 a bound such as 0.1 would round to just outside itself.
        actions = np.asarray(array, np.float64).reshape(-1, len(self.columns))
        actions = actions.clip(self.low, self.high)
        return actions[:, 0] if self.scalar else actions

    def frame(self, array: ArrayLike) -> pl.DataFrame:
        actions = self.decode(array).reshape(-1, len(self.columns))
        return pl.DataFrame(dict(zip(self.columns, actions.T, strict=True)))


Actions = DiscreteActions | ContinuousActions


def action_key(label: Any) -> tuple[str | None, ...]:
    return tuple(map(label_key, label if isinstance(label, tuple) else (label,)))


def read_actions(table: Table, roles: Roles) -> tuple[Actions, NDArray[Any]]:
    """The description of the logged actions, and their codes or values."""
    parts = [part for name in roles.action for part in _parts(Column.of(table, name))]
    names = tuple(part.cells.name for part in parts)
    if (roles.action_kind or _kind(parts, roles)) == "continuous":
        if roles.allowed or roles.action_cost:
            raise table.error(
                "allowed and action_cost need discrete actions, and these are continuous. If the "
                f"numbers are choices, add {option('action_kind', 'discrete')}."
            )
        numbers = [part.required_numbers("action") for part in parts]
        low, high = _bounds(parts, numbers, roles.action_bounds)
        schema = ContinuousActions(names, low, high, len(names) == 1 and names == roles.action)
        return schema, np.stack(numbers, axis=1, dtype=np.float32)
    if roles.action_bounds:
        raise table.error("action_bounds needs continuous actions, and these are discrete.")
    for part in parts:
        _check_count(table, names, part.cells.n_unique(), stated=bool(roles.action_kind))
        if not roles.action_kind and part.kind != "text":
            remedy = f", or add {option('action_kind', 'discrete')} if it is a label"
            part.refuse_missing(np.isnan(part.numbers(remedy, largest=1e30)), "action")
    labels, codes = _combinations(parts)
    _check_count(table, names, len(labels), stated=bool(roles.action_kind))
    return DiscreteActions(names, tuple(labels)), codes


def _parts(column: Column) -> list[Column]:
    """A list column as one column a place."""
    items = column.items()
    if items.width is None:
        return [column]
    names = part_names(column.cells.name, items.width)
    return [
        replace(column, cells=items.cells.gather_every(items.width, i).alias(name))
        for i, name in enumerate(names)
    ]


def _given_parts(values: Any, names: tuple[str, ...]) -> list[Column]:
    """Actions that a caller passes: a table with the action's columns, or just the values."""
    if not is_table(values):
        listlike = hasattr(values, "__len__") and not isinstance(values, str)
        values = {"action": values if listlike else [values]}
    table = from_memory(values, "actions")
    if all(map(table.find, names)):
        return [Column.of(table, table.require(name, "for the action")) for name in names]
    name = table.names[0] if len(table.names) == 1 else names[0].removesuffix("[0]")
    parts = _parts(Column.of(table, table.require(name, "for the action")))
    if len(parts) != len(names):
        raise table.error(f"each needs {len(names)} values ({listed(names)}), not {len(parts)}.")
    return parts


def _kind(parts: list[Column], roles: Roles) -> str:
    if roles.action_bounds:
        return "continuous"
    choose = f"{option('action_kind', 'discrete')} or {option('action_kind', 'continuous')}"
    floats = [part for part in parts if part.kind == "float"]
    if len(parts) == len(floats) == 1:
        values = np.unique(parts[0].required_numbers("action"))
        if len(values) <= _HANDFUL and (values == values.round()).all():
            raise parts[0].error(
                f"holds only the whole numbers {listed(values.tolist())}, written as floats: they "
                f"may be choices or amounts. Add {choose}."
            )
    others = [p for p in parts if p.kind != "float"]
    if floats and (others := [p for p in others if p.kind == "text" or p.cells.n_unique() > 1]):
        raise others[0].error(
            f"is discrete and {quoted(floats[0].cells.name)} is continuous, and an action cannot "
            f"yet mix the two. To treat every part alike, add {choose}."
        )
    for part in others:
        if part.kind == "integer" and (count := part.cells.n_unique()) > _VERY_MANY:
            raise part.error(
                f"holds {count:,} different integers: they may be choices or amounts, or the "
                f"column may be an id. If it is the action, add {choose}."
            )
    return "continuous" if floats else "discrete"


def _check_count(table: Table, names: tuple[str, ...], count: int, stated: bool) -> None:
    found = f"{listed(names)} makes {count:,} different actions in {table.height:,} rows"
    if count > limits.ACTIONS:
        raise table.error(
            f"{found}; the limit is {limits.ACTIONS:,}. If that is an id, name another column as "
            f"the action; if it is an amount, add {option('action_kind', 'continuous')}."
        )
    if not stated and count > max(_VERY_MANY, table.height / 2):
        raise table.error(
            f"{found}, as an id would. If it is the action, add "
            f"{option('action_kind', 'discrete')}."
        )


def _combinations(parts: list[Column]) -> tuple[list[Any], NDArray[np.int32]]:
    """The sorted labels that occur, and each row's index among them."""
    combinations: list[tuple[Label, ...]] = [()]
    which = np.zeros(len(parts[0].cells), np.int64)
    for part in parts:
        labels, codes = part.labels()
        part.refuse_missing(codes < 0, "action")
        if len(parts) == 1:
            return labels, codes
        seen, which = np.unique(which * len(labels) + codes, return_inverse=True)
        combinations = [(*combinations[n // len(labels)], labels[n % len(labels)]) for n in seen]
    return combinations, which.astype(np.int32)


def _bounds(
    parts: list[Column], numbers: list[NDArray[np.floating]], stated: tuple[float, ...]
) -> tuple[tuple[float, ...], tuple[float, ...]]:
    if not stated:
        return tuple(float(n.min()) for n in numbers), tuple(float(n.max()) for n in numbers)
    pairs = stated * len(parts) if len(stated) == 2 else stated
    lows, highs = pairs[::2], pairs[1::2]
    if len(pairs) != 2 * len(parts) or not all(
        -limits.MAGNITUDE <= low <= high <= limits.MAGNITUDE
        for low, high in zip(lows, highs, strict=True)
    ):
        raise InputError(
            f"action_bounds takes a finite low and high, once or for each of the {len(parts)} "
            f"parts of the action in turn, like {option('action_bounds', [0, 100])}."
        )
    for part, values, low, high in zip(parts, numbers, lows, highs, strict=True):
        rounded = values.astype(np.float32)
        part.refuse(
            (rounded < np.float32(low)) | (rounded > np.float32(high)),
            f"is not from {low:g} to {high:g}. Correct it, or widen action_bounds.",
        )
    return lows, highs


def prices(actions: DiscreteActions, stated: tuple[str, ...]) -> NDArray[np.float64]:
    """The price of each action, from `LABEL=PRICE` pairs. Several parts are joined by commas."""
    result = np.zeros(len(actions.labels))
    for pair in stated:
        label, _, price = pair.rpartition("=")
        several = tuple(part.strip("'\" ") for part in label.strip("()").split(","))
        code = actions.codes.get(action_key(several if len(actions.columns) > 1 else label))
        if code is None:
            raise InputError(
                f"action_cost prices {quoted(label)}, which is not a logged action. The actions "
                f"are {listed(actions.labels)}."
            )
        amount = pl.Series([price.strip()]).cast(pl.Float64, strict=False).item()
        if amount is None or not abs(amount) <= limits.MAGNITUDE:
            raise InputError(f"action_cost: the price in {quoted(pair)} is not a number like 0.25.")
        result[code] = amount
    return result
