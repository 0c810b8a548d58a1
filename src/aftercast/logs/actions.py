"""The decisions: discrete with any labels, continuous in any units, or both."""

from collections.abc import Sequence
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
from aftercast.logs.spelling import Label, label_key, name_key
from aftercast.logs.wording import listed, quoted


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

    @cached_property
    def _parts(self) -> list[tuple[list[Label], NDArray[np.int32]]]:
        return [*map(required_labels, _given_parts(self._frame, self.columns))]

    @cached_property
    def choices(self) -> tuple["DiscreteActions", ...]:
        """Each part as an action of its own."""
        if len(self.columns) == 1:
            return (self,)
        pairs = zip(self.columns, self._parts, strict=True)
        return tuple(DiscreteActions((name,), tuple(labels)) for name, (labels, _) in pairs)

    def options(self, array: NDArray[Any]) -> NDArray[np.int32]:
        """(rows, parts): each part's index among the labels of its choice."""
        if len(self.columns) == 1:
            return array[:, None]
        return np.asarray(np.stack([codes for _, codes in self._parts], 1)[array])

    @property
    def is_switch(self) -> bool:
        """Whether the labels are yes and no, in any spelling."""
        return self.codes.keys() <= {("0",), ("1",)}

    def widened(self, labels: Sequence[Any]) -> "DiscreteActions":
        """With those of the labels that are new, after its own."""
        new = (label for label in labels if action_key(label) not in self.codes)
        return replace(self, labels=(*self.labels, *new))

    def encode(self, values: Any) -> NDArray[np.int32]:
        """The index of each label."""
        return self.encode_parts(_given_parts(values, self.columns))

    def encode_parts(self, parts: list[Column]) -> NDArray[np.int32]:
        labels, which = _logged(parts)
        codes = np.array([self.codes.get(action_key(label), -1) for label in labels], np.int32)
        if (unknown := codes[which] < 0).any():
            row = int(unknown.argmax())
            raise InputError(
                f"{parts[0].table.place(row)}: {quoted(labels[which[row]])} is not one of the "
                f"actions in {listed(self.columns)}, which are {listed(self.labels)}."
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


@dataclass(frozen=True)
class MixedActions:
    """Discrete parts that are chosen one by one, with or without continuous ones.

    In an array, an action is its continuous parts and then each discrete part one-hot.
    """

    columns: tuple[str, ...]
    """Every part, in the user's order."""
    continuous: tuple[str, ...]
    low: tuple[float, ...]
    high: tuple[float, ...]
    labels: tuple[tuple[Label, ...], ...]
    """Of each discrete part."""
    kind: ClassVar[Literal["mixed"]] = "mixed"

    @cached_property
    def sizes(self) -> tuple[int, ...]:
        return tuple(map(len, self.labels))

    @cached_property
    def offsets(self) -> NDArray[np.intp]:
        """Where each discrete part begins among the one-hot places."""
        return np.cumsum([0, *self.sizes[:-1]])

    @cached_property
    def choices(self) -> tuple[DiscreteActions, ...]:
        """Each discrete part as an action of its own."""
        names = (name for name in self.columns if name not in self.continuous)
        return tuple(DiscreteActions((n,), own) for n, own in zip(names, self.labels, strict=True))

    def options(self, array: NDArray[Any]) -> NDArray[np.int32]:
        """(rows, discrete parts): each part's index among its labels."""
        parts = np.split(array[:, len(self.low) :], self.offsets[1:], 1)
        return np.stack([part.argmax(1) for part in parts], 1, dtype=np.int32)

    def vector(self, amounts: Any, options: Any) -> NDArray[np.float32]:
        """From a column for each continuous part, and one of indices for each discrete part."""
        count, rows = len(self.low), np.arange(len(options[0]))
        vector = np.zeros((len(rows), count + sum(self.sizes)), np.float32)
        for place, column in enumerate(amounts):
            vector[:, place] = column
        for offset, column in zip(self.offsets, options, strict=True):
            vector[rows, count + offset + column] = 1
        return vector

    def encode(self, values: Any) -> NDArray[np.float32]:
        parts = dict(zip(self.columns, _given_parts(values, self.columns), strict=True))
        return self.vector(
            [parts[name].required_numbers("action") for name in self.continuous],
            [choice.encode_parts([parts[choice.columns[0]]]) for choice in self.choices],
        )

    def decode(self, array: ArrayLike) -> NDArray[Any]:
        """(rows, parts), of objects unless all parts have one type."""
        frame = self.frame(array)
        dtype = object if len(set(frame.dtypes)) > 1 else None
        return np.stack([np.array(cells.to_list(), dtype) for cells in frame], 1)

    def frame(self, array: ArrayLike) -> pl.DataFrame:
        array = np.asarray(array).reshape(-1, len(self.low) + sum(self.sizes))
        amounts = array[:, : len(self.low)].astype(np.float64).clip(self.low, self.high)
        columns = dict(zip(self.continuous, map(pl.Series, amounts.T), strict=True))
        for choice, options in zip(self.choices, self.options(array).T, strict=True):
            columns[choice.columns[0]] = choice.frame(options).to_series()
        return pl.DataFrame({name: columns[name] for name in self.columns})


Actions = DiscreteActions | ContinuousActions | MixedActions


def action_key(label: Any) -> tuple[str | None, ...]:
    return tuple(map(label_key, label if isinstance(label, tuple) else (label,)))


def conformed(
    ours: Actions, actions: NDArray[Any], theirs: Actions
) -> tuple[Actions, NDArray[Any]] | None:
    """`theirs` with any labels that it lacks, and the actions in its terms; None if they differ."""
    names, wanted = [*map(name_key, ours.columns)], [*map(name_key, theirs.columns)]
    order = [*map(names.index, wanted)] if set(names) == set(wanted) else [*range(len(names))]
    if [_are_amounts(ours)[part] for part in order] != _are_amounts(theirs):
        return None
    if theirs.kind == "continuous":
        return theirs, actions if order == sorted(order) else actions[:, order]
    frame = ours.frame(actions)[:, order]
    frame.columns = list(theirs.columns)
    parts = _given_parts(frame, theirs.columns)
    if theirs.kind == "discrete":
        theirs = theirs.widened(_logged(parts)[0])
    else:
        logged = (part.labels()[0] for part in parts if part.cells.name not in theirs.continuous)
        choices = map(DiscreteActions.widened, theirs.choices, logged)
        theirs = replace(theirs, labels=tuple(choice.labels for choice in choices))
    return theirs, theirs.encode(frame)


def _are_amounts(action: Actions) -> list[bool]:
    if action.kind == "mixed":
        return [name in action.continuous for name in action.columns]
    return [action.kind == "continuous"] * len(action.columns)


def parts_of(column: Column) -> list[Column]:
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
    if (
        isinstance(values, np.ndarray)
        and values.dtype == object
        and values.shape[1:] == (len(names),)
    ):
        values = dict(zip(names, values.T, strict=True))
    if not is_table(values):
        listlike = hasattr(values, "__len__") and not isinstance(values, str)
        values = {"action": values if listlike else [values]}
    table = from_memory(values, "actions")
    if all(map(table.find, names)):
        return [Column.of(table, table.require(name, "for the action")) for name in names]
    name = table.names[0] if len(table.names) == 1 else names[0].removesuffix("[0]")
    parts = parts_of(Column.of(table, table.require(name, "for the action")))
    if len(parts) != len(names):
        raise table.error(f"each needs {len(names)} values ({listed(names)}), not {len(parts)}.")
    return parts


def required_labels(part: Column) -> tuple[list[Label], NDArray[np.int32]]:
    labels, codes = part.labels()
    part.refuse_missing(codes < 0, "action")
    return labels, codes


def combinations(
    labels: Sequence[list[Label]], codes: Sequence[NDArray[np.int32]], most: int
) -> tuple[list[Any], NDArray[np.int32]] | None:
    """The sorted combinations that occur, and each row's index among them; None if over `most`."""
    if len(labels) == 1:
        return labels[0], codes[0]
    found: list[tuple[Label, ...]] = [()]
    which = np.zeros(len(codes[0]), np.int64)
    for own, options in zip(labels, codes, strict=True):
        seen, which = np.unique(which * len(own) + options, return_inverse=True)
        if len(seen) > most:
            return None
        found = [(*found[n // len(own)], own[n % len(own)]) for n in seen]
    return found, which.astype(np.int32)


def _logged(parts: list[Column]) -> tuple[list[Any], NDArray[np.int32]]:
    labels, codes = zip(*map(required_labels, parts), strict=True)
    if (joint := combinations(labels, codes, limits.ACTIONS)) is None:
        raise parts[0].table.error(
            f"they combine their parts in over {limits.ACTIONS:,} ways, too many for a policy "
            "that lists its combinations. Fit it again on these logs."
        )
    return joint
