"""Which actions were available in each row."""

import re
from collections.abc import Sequence

import numpy as np
import polars as pl
from numpy.typing import NDArray

from aftercast.logs.actions import DiscreteActions
from aftercast.logs.columns import Column
from aftercast.logs.spelling import folded
from aftercast.logs.table import Table
from aftercast.logs.wording import listed, quoted


def match_allowed(table: Table, names: Sequence[str], actions: DiscreteActions) -> tuple[str, ...]:
    """The one list column, or the yes/no column of each action in turn."""
    if len(actions.columns) > 1:
        raise table.error("allowed needs an action of one part. Join the parts in one column.")
    if len(names) == 1:
        return tuple(names)
    words = {name: _words(name) for name in names}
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


def read_allowed(table: Table, names: Sequence[str], actions: DiscreteActions) -> NDArray[np.bool_]:
    """(rows, actions), from the columns that `match_allowed` chose."""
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
