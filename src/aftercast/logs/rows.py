"""Rows to act on, whole or a batch at a time."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from aftercast.errors import InputError
from aftercast.logs.columns import Column
from aftercast.logs.episodes import arrange
from aftercast.logs.formats import open_batches, open_table, place_in
from aftercast.logs.reading import LAGGED
from aftercast.logs.roles import Roles
from aftercast.logs.schema import Schema
from aftercast.logs.table import Table
from aftercast.logs.wording import quoted


def read_rows(path: Any, roles: Roles) -> pl.DataFrame:
    """Rows to act on, in file order, ready for `Schema.encode`. `roles` are those of the logs."""
    table = open_table(path, roles)
    return _ready(table, roles, [_previous(table, roles, name) for name in _unlagged(table, roles)])


def read_batches(
    source: Any, roles: Roles, rows: int = 100_000, schema: Schema | None = None
) -> Iterator[pl.DataFrame]:
    """The frame of `read_rows` in parts of at most `rows` rows; one empty part if it has none.

    Given a policy's `schema`, each part is also checked as `encode` would, so that the error names
    the row in the file and not in the part.
    """
    if rows < 1:
        raise InputError(f"A batch needs at least one row, not {rows}.")
    done, previous = 0, None
    for table in open_batches(source, roles, rows):
        if previous is None:
            previous = _all_previous(source, roles, rows, table)
        frame = _ready(table, roles, [cells.slice(done, table.height) for cells in previous])
        if schema:
            schema.encode_table(replace(table, frame=frame, order=None, locate=table.place))
        yield frame
        done += table.height


def _ready(table: Table, roles: Roles, previous: list[pl.Series]) -> pl.DataFrame:
    frame = table.select(table.names).with_columns(previous)
    # Only here is it known how the file writes its numbers, and on which line each one stands.
    table = replace(table, frame=frame, order=None, locate=table.place)
    for i, source in enumerate(roles.observe + roles.lag):
        name = source if i < len(roles.observe) else LAGGED.format(source)
        column = Column.of(table, table.require(name, "for the policy to observe"))
        text = column.cells.dtype == pl.String and source not in roles.categorical
        if text and column.items().width is None:
            numbers = pl.Series(column.cells.name, column.numbers(), nan_to_null=True)
            frame = frame.with_columns(numbers)
    return frame


def _unlagged(table: Table, roles: Roles) -> list[str]:
    return [name for name in roles.lag if not table.find(LAGGED.format(name))]


def _all_previous(source: Any, roles: Roles, rows: int, first: Table) -> list[pl.Series]:
    """A row's predecessor may be anywhere, so the few columns that find it are held whole."""
    if not (names := _unlagged(first, roles)):
        return []
    wanted = (*names, *roles.episode, roles.group, roles.time, roles.terminal, roles.timeout)
    kept = list(dict.fromkeys(found for name in wanted if name and (found := first.find(name))))
    frames = [batch.select(kept) for batch in open_batches(source, roles, rows)]
    frame = pl.concat(frames, how="vertical_relaxed")
    table = replace(first, frame=frame, order=None, locate=place_in(source, roles))
    return [_previous(table, roles, name) for name in names]


def _previous(table: Table, roles: Roles, name: str) -> pl.Series:
    """A lagged column for rows in file order, from the rows before them in their episodes."""
    purpose = f"from which to make {quoted(LAGGED.format(name))}, nor that column itself"
    cuts: dict[str, Any] = {
        r: (n := getattr(roles, r)) and table.find(n) for r in ("terminal", "timeout", "group")
    }
    episode = tuple(table.require(n, purpose) for n in roles.episode)
    if roles.group and not episode:
        cuts["group"] = table.require(roles.group, purpose)
    time = roles.time and table.require(roles.time, purpose)
    episodes = arrange(table, replace(roles, episode=episode, time=time, time_limit=None, **cuts))
    cells = Column.of(episodes.table, table.require(name, purpose)).previous(episodes.first).cells
    order = episodes.table.order
    return (cells if order is None else cells.gather(np.argsort(order))).alias(LAGGED.format(name))
