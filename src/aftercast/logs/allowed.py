"""Which actions were available in each row."""

import re
from collections.abc import Sequence
from dataclasses import replace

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
        # The shortest, so that "email" takes can_email and leaves can_no_email.
        found = sorted(
            (n for n in names if _words(str(label)) in words[n]), key=lambda n: len(words[n])
        )
        if (
            not found
            or found[0] in matched
            or [len(words[n]) for n in found[1:2]] == [len(words[found[0]])]
        ):
            raise table.error(
                f"no one column of {listed(names)} says whether {quoted(label)} is allowed. Give "
                f"each action a yes/no column named after it, like {quoted(f'allowed_{label}')}."
            )
        matched.append(found[0])
    return tuple(matched)


def read_allowed(table: Table, names: Sequence[str], actions: DiscreteActions) -> NDArray[np.bool_]:
    """(rows, actions), from the columns that `match_allowed` chose. Other labels are passed over."""
    columns = [Column.of(table, table.require(name, "for the allowed actions")) for name in names]
    if len(columns) > 1 or (len(actions.labels) == 1 and columns[0].kind == "boolean"):
        return np.stack([column.flags() for column in columns], axis=1)
    column = columns[0]
    lists = column.lists()
    lists = lists.arr.to_list() if isinstance(lists.dtype, pl.Array) else lists
    lengths = lists.list.len().fill_null(0).to_numpy()
    items = Column(table, lists.filter(lengths > 0).explode())
    rows = np.repeat(np.arange(table.height), lengths)
    if items.cells.dtype == pl.Boolean and not isinstance(actions.labels[0], bool):
        # A mask, whose places are the labels 0, 1, 2, ...
        places = np.arange(len(rows)) - np.repeat(lengths.cumsum() - lengths, lengths)
        items, rows = replace(items, cells=pl.Series(places[items.flags()])), rows[items.flags()]
    codes = items.lookup({key: code for (key,), code in actions.codes.items()}, default=-1)
    allowed = np.zeros((table.height, len(actions.labels)), bool)
    allowed[rows[codes >= 0], codes[codes >= 0]] = True
    column.refuse(
        allowed.sum(1) < np.bincount(rows[codes >= 0], minlength=table.height),
        "names an action twice. List each allowed label once; a mask must be stored as booleans.",
    )
    return allowed


def _words(text: str) -> str:
    return (
        " " + " ".join(re.findall(r"(?:(?<![^\W_])-)?\d+(?:\.\d+)?|[^\W\d_]+", folded(text))) + " "
    )
