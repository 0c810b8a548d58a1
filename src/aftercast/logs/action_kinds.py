"""Which parts of the logged action are choices and which are amounts, and how they are held."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from aftercast.errors import InputError
from aftercast.logs import limits
from aftercast.logs.actions import (
    Actions,
    ContinuousActions,
    DiscreteActions,
    MixedActions,
    combinations,
    parts_of,
    required_labels,
)
from aftercast.logs.columns import Column
from aftercast.logs.roles import Roles
from aftercast.logs.spelling import name_key
from aftercast.logs.table import Table
from aftercast.logs.wording import listed, option, quoted

# Between these counts of different values, a numeric column's type says what kind of action it is.
_HANDFUL, _VERY_MANY = 20, 100
# Combinations of parts are listed if they are this few, or if they have this many rows each.
_FEW_COMBINATIONS, _ROWS_A_COMBINATION, _MOST_COMBINATIONS = 32, 30, 1000


def read_actions(table: Table, roles: Roles) -> tuple[Actions, NDArray[Any]]:
    """The description of the logged actions, and their codes or values."""
    parts = [part for name in roles.action for part in parts_of(Column.of(table, name))]
    names, continuous = _names(parts), _names(_amounts(parts, roles))
    amounts = [part for part in parts if part.cells.name in continuous]
    choices = [part for part in parts if part.cells.name not in continuous]
    if roles.action_bounds and not amounts:
        raise table.error("action_bounds needs continuous actions, and these are discrete.")
    numbers = [part.required_numbers("action") for part in amounts]
    low, high = _bounds(amounts, numbers, roles.action_bounds)
    if not choices:
        if roles.allowed or roles.action_cost:
            raise table.error(
                "allowed and action_cost need discrete actions, and these are continuous. If the "
                f"numbers are choices, add {option('action_kind', 'discrete')}."
            )
        schema = ContinuousActions(names, low, high, len(names) == 1 and names == roles.action)
        return schema, np.stack(numbers, axis=1, dtype=np.float32)
    stated = bool(roles.action_kind or roles.continuous)
    for part in choices:
        _check_count(table, _names([part]), part.cells.n_unique(), stated)
        if not stated and part.kind != "text":
            remedy = f", or add {option('action_kind', 'discrete')} if it is a label"
            part.refuse_missing(np.isnan(part.numbers(remedy, largest=1e30)), "action")
    labels, codes = zip(*map(required_labels, choices), strict=True)
    mixed = MixedActions(names, continuous, low, high, tuple(map(tuple, labels)))
    if not amounts and (roles.action_kind != "mixed" or len(parts) == 1):
        joint = combinations(labels, codes, limits.ACTIONS)
        # Combinations that are listed need no limit on their parts.
        if joint and (len(parts) == 1 or _too_large(mixed) or well_seen(np.bincount(joint[1]))):
            _check_count(table, names, len(joint[0]), stated)
            return DiscreteActions(names, tuple(joint[0])), joint[1]
    check_size(mixed, table.source)
    return mixed, mixed.vector(numbers, codes)


def stated_kind(roles: Roles, action: Actions) -> Roles:
    """The roles that give another file's action the same choices and amounts."""
    if action.kind == "mixed" and not action.continuous and roles.action_kind != "mixed":
        return replace(roles, action_kind="discrete")
    continuous = action.continuous if action.kind == "mixed" else ()
    return replace(roles, action_kind=action.kind, continuous=continuous)


def well_seen(counts: NDArray[np.integer]) -> bool:
    """Whether combinations that were logged this often can each be learned by itself."""
    most = np.clip(counts.sum() / _ROWS_A_COMBINATION, _FEW_COMBINATIONS, _MOST_COMBINATIONS)
    return bool(len(counts) <= most)


def check_size(action: MixedActions, source: str) -> None:
    if _too_large(action):
        largest = action.choices[int(np.argmax(action.sizes))]
        raise InputError(
            f"{source}: the action has {len(action.sizes):,} discrete parts with "
            f"{sum(action.sizes):,} options in all; the limits are {limits.PARTS:,} and "
            f"{limits.OPTIONS:,}. Name fewer parts, or merge some of the {len(largest.labels):,} "
            f"options of {listed(largest.columns)}."
        )


def _too_large(action: MixedActions) -> bool:
    return len(action.sizes) > limits.PARTS or sum(action.sizes) > limits.OPTIONS


def _names(parts: list[Column]) -> tuple[str, ...]:
    return tuple(part.cells.name for part in parts)


def _amounts(parts: list[Column], roles: Roles) -> list[Column]:
    """The continuous parts."""
    if roles.continuous:
        return _named(parts, roles.continuous)
    if roles.action_kind in ("discrete", "continuous"):
        return parts if roles.action_kind == "continuous" else []
    floats = [part for part in parts if part.kind == "float"]
    if roles.action_kind == "mixed":
        return floats
    integers = [part for part in parts if part.kind == "integer"]
    choose = f"{option('action_kind', 'discrete')} or {option('action_kind', 'continuous')}"
    if roles.action_bounds:
        if floats and (few := [p for p in integers if 1 < p.cells.n_unique() <= _HANDFUL]):
            parts[0].table.notes.append(
                f"With action_bounds, the integers in {listed(_names(few))} count as amounts. If "
                f"they are choices, add {option('continuous', _names(floats))}."
            )
        return [part for part in parts if part.kind in ("float", "integer")] or parts
    # A continuous part that never varies is often written as an integer.
    fixed = [p for p in parts if p.kind not in ("float", "text") and p.cells.n_unique() == 1]
    if floats and len(floats) + len(fixed) == len(parts) > 1:
        return parts
    if len(parts) > 1:
        choose += ", or name the parts that are amounts, like {}"
    for part in floats:
        values = np.unique(part.required_numbers("action"))
        if len(values) <= _HANDFUL and (values == values.round()).all():
            raise part.error(
                f"holds only the whole numbers {listed(values.tolist())}, written as floats: they "
                f"may be choices or amounts. Add {choose.format(_as_amount(part, floats))}."
            )
    for part in integers:
        if (count := part.cells.n_unique()) > _VERY_MANY:
            raise part.error(
                f"holds {count:,} different integers: they may be choices or amounts, or the "
                f"column may be an id. If it is the action, add "
                f"{choose.format(_as_amount(part, floats))}."
            )
    return floats


def _as_amount(part: Column, floats: list[Column]) -> str:
    return option("continuous", [*dict.fromkeys(_names([*floats, part]))])


def _named(parts: list[Column], names: tuple[str, ...]) -> list[Column]:
    """The parts of these names. A list column's name stands for all of its items."""
    found = []
    for name in names:
        spellings = ((p, p.cells.name, p.cells.name.partition("[")[0]) for p in parts)
        matches = [part for part, *own in spellings if name_key(name) in map(name_key, own)]
        if not matches:
            raise parts[0].table.error(
                f"continuous names {quoted(name)}, which is not among the parts of the action: "
                f"{listed(_names(parts))}."
            )
        found += matches
    return [part for part in parts if part.cells.name in _names(found)]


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
            f"continuous parts in turn, like {option('action_bounds', [0, 100])}."
        )
    for part, values, low, high in zip(parts, numbers, lows, highs, strict=True):
        rounded = values.astype(np.float32)
        part.refuse(
            (rounded < np.float32(low)) | (rounded > np.float32(high)),
            f"is not from {low:g} to {high:g}. Correct it, or widen action_bounds.",
        )
    return lows, highs
