"""Which actions were available in each row."""

import re
from collections.abc import Sequence
from functools import reduce
from operator import and_

import numpy as np
import polars as pl
from numpy.typing import NDArray

from aftercast.logs.actions import DiscreteActions, MixedActions
from aftercast.logs.columns import Column
from aftercast.logs.spelling import folded
from aftercast.logs.table import Table
from aftercast.logs.wording import listed, quoted

Chosen = DiscreteActions | MixedActions


def match_allowed(table: Table, names: Sequence[str], actions: Chosen) -> tuple[str, ...]:
    """The columns that bear on the logged actions, in the order of the parts and their labels."""
    if len(actions.columns) == 1:
        return _match(table, names, actions.choices[0])
    return tuple(name for own in _by_part(table, names, actions) for name in own)


def read_allowed(table: Table, names: Sequence[str], actions: Chosen) -> NDArray[np.bool_]:
    """(rows, actions), or (rows, one-hot places), from the columns that `match_allowed` chose."""
    if len(actions.columns) == 1:
        return _read(table, names, actions.choices[0])
    masks = [
        _read_part(table, own, choice)
        for own, choice in zip(_by_part(table, names, actions), actions.choices, strict=True)
    ]
    if actions.kind == "mixed":
        return np.hstack(masks)
    options = actions.options(np.arange(len(actions.labels)))
    return np.asarray(reduce(and_, (m[:, own] for m, own in zip(masks, options.T, strict=True))))


def leaves_none(allowed: NDArray[np.bool_], actions: Chosen) -> NDArray[np.bool_]:
    """The rows in which no action can be taken."""
    starts = actions.offsets if actions.kind == "mixed" else [0]
    return np.asarray(~np.logical_or.reduceat(allowed, starts, 1).all(1))


def _by_part(table: Table, names: Sequence[str], actions: Chosen) -> list[tuple[str, ...]]:
    """Each part's columns: those that name it, or else a label that only it has."""
    choices = actions.choices
    titles = [_words(choice.columns[0]) for choice in choices]
    owned: list[list[str]] = [[] for _ in choices]
    for name in names:
        words = _words(name)
        longest = max((title for title in titles if title in words), key=len, default=None)
        owners = [part for part, title in enumerate(titles) if title == longest] or [
            part
            for part, choice in enumerate(choices)
            if len(choices) == 1 or any(_words(str(label)) in words for label in choice.labels)
        ]
        if len(owners) != 1:
            parts = [choice.columns[0] for choice in choices]
            raise table.error(
                f"the name {quoted(name)} does not say which of {listed(parts)} it allows. Name "
                f"it like {quoted(f'allowed_{parts[0]}')}."
            )
        owned[owners[0]].append(name)
    return [
        _match(table, own, choice, title) if own else ()
        for own, choice, title in zip(owned, choices, titles, strict=True)
    ]


def _read_part(table: Table, names: Sequence[str], choice: DiscreteActions) -> NDArray[np.bool_]:
    allowed = np.ones((table.height, len(choice.labels)), bool)
    if len(names) == 1 and choice.is_switch:
        column = Column.of(table, table.require(names[0], "for the allowed actions"))
        if column.kind != "text":
            # One flag for a switch says whether it may be on. It can always stay off.
            on = [key == ("1",) for key in choice.codes]
            allowed[:, on] = column.flags()[:, None]
            return allowed
    return _read(table, names, choice) if names else allowed


def _match(
    table: Table, names: Sequence[str], actions: DiscreteActions, title: str = " "
) -> tuple[str, ...]:
    """The one list column, or the yes/no column of each action in turn."""
    if len(names) == 1:
        return tuple(names)
    words = {name: _words(name).replace(title, " ", 1) for name in names}
    matched: list[str] = []
    for label in actions.labels:
        wanted = _words(str(label))
        lengths = {name: len(words[name]) for name in names if wanted in words[name]}
        # The shortest, so that "email" takes can_email and leaves can_no_email.
        found = [name for name, length in lengths.items() if length == min(lengths.values())]
        if len(found) != 1 or found[0] in matched:
            raise table.error(
                f"no one column of {listed(names)} says whether {quoted(label)} is allowed. Give "
                f"each action a yes/no column named after it, like {quoted(f'allowed_{label}')}."
            )
        matched += found
    return tuple(matched)


def _read(table: Table, names: Sequence[str], actions: DiscreteActions) -> NDArray[np.bool_]:
    columns = [Column.of(table, table.require(name, "for the allowed actions")) for name in names]
    if len(columns) > 1 or (len(actions.labels) == 1 and columns[0].kind == "boolean"):
        return np.stack([column.flags() for column in columns], axis=1)
    column = columns[0]
    lists = column.lists()
    lists = lists.arr.to_list() if isinstance(lists.dtype, pl.Array) else lists
    lengths = lists.list.len().fill_null(0).to_numpy().astype(np.int64)
    items = Column(table, lists.filter(lengths > 0).explode())
    rows = np.repeat(np.arange(table.height), lengths)
    if all(type(label) is int for label in actions.labels) and _is_mask(items, lengths):
        places = np.arange(len(rows)) - np.repeat(lengths.cumsum() - lengths, lengths)
        marked = items.flags()
        items, rows = Column(table, pl.Series(places[marked])), rows[marked]
    # An action that the logs never took cannot be chosen, so it is passed over.
    codes = items.lookup({key: code for (key,), code in actions.codes.items()}, default=-1)
    allowed = np.zeros((table.height, len(actions.labels)), bool)
    allowed[rows[codes >= 0], codes[codes >= 0]] = True
    column.refuse(
        allowed.sum(1) < np.bincount(rows[codes >= 0], minlength=table.height),
        "names an action twice. List each allowed label once; store a mask as true and false.",
    )
    return allowed


def _is_mask(items: Column, lengths: NDArray[np.int64]) -> bool:
    """Whether place i of a list says yes or no to the label i. [1, 0] may be two labels instead."""
    if items.kind == "boolean":
        return True
    return bool((lengths > 2).all() and (items.lookup({"0": 0, "1": 1}, default=-1) >= 0).all())


def _words(text: str) -> str:
    """The words and numbers of a name, each between spaces. A dash after a word is no minus."""
    words = re.findall(r"(?:(?<![^\W_])-)?\d+(?:\.\d+)?|[^\W\d_]+", folded(text))
    return f" {' '.join(words)} "
