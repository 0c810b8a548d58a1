"""Rows put in order and cut into episodes."""

from dataclasses import dataclass
from hashlib import blake2b

import numpy as np
import polars as pl
from numpy.typing import NDArray

from aftercast.errors import InputError
from aftercast.logs.columns import Column
from aftercast.logs.dates import read_time
from aftercast.logs.roles import Roles
from aftercast.logs.spelling import MISSING
from aftercast.logs.table import Table
from aftercast.logs.wording import listed, option, quoted

# By default one long run is cut where a step is this many times the median.
GAP = 10


@dataclass(frozen=True)
class Episodes:
    table: Table
    """Sorted by episode, then time."""
    first: NDArray[np.bool_]
    """Rows with no predecessor. One-step decisions that share an id or a clock do have one."""
    starts: NDArray[np.int64]
    terminal: NDArray[np.bool_]
    keys: NDArray[np.uint64]
    group_keys: NDArray[np.uint64]
    time: NDArray[np.float64] | None
    calendar: bool


def arrange(table: Table, roles: Roles) -> Episodes:
    # Without an id of their own, episodes still never run from one group into another.
    id_columns = roles.episode or ((roles.group,) if roles.group else ())
    ids = id_keys(table, id_columns)
    time, calendar = (
        read_time(Column.of(table, roles.time), roles.day_first) if roles.time else (None, False)
    )
    if (order := _order(ids, time)) is not None:
        table, ids, time = table.reordered(order), ids[order], None if time is None else time[order]
        if time is None and roles.episode and not roles.one_step:
            table.notes.append(
                "Rows of an episode lie apart, and were joined in file order. If that is not their "
                f"order, add {option('time')}; if ids are reused, name more columns as the episode."
            )
    last = np.append(ids[1:] != ids[:-1], True)
    terminal, timeout = (
        Column.of(table, name).flags() if name else np.zeros(table.height, bool)
        for name in (roles.terminal, roles.timeout)
    )
    if roles.one_step:
        first, terminal, last = np.roll(last, 1), np.ones_like(last), np.ones_like(last)
    else:
        if roles.episode and roles.terminal:
            Column.of(table, roles.terminal).refuse(
                terminal & ~last,
                "ends the process, yet its episode has later rows. Remove those; or, if one id "
                f"covers several episodes, name it as {option('group', roles.episode[0])} instead.",
            )
        gaps = np.zeros_like(last)
        if time is not None:
            steps = np.where(last, np.nan, np.diff(time, append=0))
            _refuse_duplicates(table, roles, steps)
            gaps = _gaps(table, roles, np.where(terminal | timeout, np.nan, steps))
        if roles.ends == "terminal":
            terminal = terminal | last & ~timeout
        last = last | terminal | timeout | gaps
        first = np.roll(last, 1)
    starts = np.append(0, np.flatnonzero(last) + 1)
    if roles.time_limit and not roles.one_step:
        terminal = _apply_limit(table, starts, terminal, roles.time_limit)
    keys = ids[starts[:-1]] if roles.episode else mixed(np.arange(len(starts) - 1, dtype=np.uint64))
    groups = _group_keys(table, roles.group, roles, starts) if roles.group else keys
    return Episodes(table, first, starts, terminal, keys, groups, time, calendar)


def _order(ids: NDArray[np.uint64], time: NDArray[np.float64] | None) -> NDArray[np.uint32] | None:
    """Episodes as they first appear, each in time order; None if the rows already are so."""
    new = np.append(True, ids[1:] != ids[:-1])
    together = pl.Series(ids[new]).n_unique() == new.sum()
    if together and (time is None or (new[1:] | (time[1:] >= time[:-1])).all()):
        return None
    rows = pl.DataFrame({"id": ids, "time": ids if time is None else time}).with_row_index()
    order = pl.arg_sort_by(pl.col("index").min().over("id"), "time", maintain_order=True)
    return rows.select(order).to_series().to_numpy()


def _refuse_duplicates(table: Table, roles: Roles, steps: NDArray[np.float64]) -> None:
    if (steps == 0).any():
        row = int((steps == 0).argmax())
        remedy = (
            "Remove the duplicate, or name more columns as the episode if ids are reused"
            if roles.episode
            else f"Remove the duplicate, or add {option('episode')} or {option('one_step', True)}"
        )
        raise InputError(
            f"{table.place(row + 1)}, column {quoted(roles.time)}: its episode already has the "
            f"time {quoted(table.cells(str(roles.time))[row])}, at {table.place(row)}. {remedy}."
        )


def _gaps(table: Table, roles: Roles, steps: NDArray[np.float64]) -> NDArray[np.bool_]:
    """The rows after which the recording pauses. A step is NaN where it ends anyway."""
    if roles.max_gap:
        # Steps of 0.1 differ in their last digits.
        return steps > roles.max_gap * (1 + 1e-5)
    far = np.inf if np.isnan(steps).all() else GAP * float(np.nanmedian(steps))
    if not (roles.episode or roles.group):
        return steps > far
    if count := (steps > far).sum():
        table.notes.append(
            f"{count:,} steps within episodes last over {GAP} times the usual one, and count as "
            f"one step all the same. To cut episodes there, add {option('max_gap', far)}."
        )
    return np.zeros(len(steps), bool)


def _apply_limit(
    table: Table, starts: NDArray[np.int64], terminal: NDArray[np.bool_], limit: int
) -> NDArray[np.bool_]:
    lengths = np.diff(starts)
    if lengths.max() > limit:
        raise InputError(
            f"{table.place(starts[lengths.argmax()])}: the episode that starts here has "
            f"{lengths.max():,} steps, more than the time_limit of {limit:,}. Correct the limit."
        )
    terminal = terminal.copy()
    terminal[starts[1:][lengths == limit] - 1] = False
    return terminal


def _group_keys(
    table: Table, group: str, roles: Roles, starts: NDArray[np.int64]
) -> NDArray[np.uint64]:
    keys = id_keys(table, (group,))
    Column.of(table, group).refuse(
        keys != np.repeat(keys[starts[:-1]], np.diff(starts)),
        "is not the group in which this episode began. If episode ids restart in each group, use "
        f"{option('episode', [group, *roles.episode])}.",
    )
    return keys[starts[:-1]]


def id_keys(table: Table, names: tuple[str, ...]) -> NDArray[np.uint64]:
    """A hash of each row's id. Saved runs remember these, so the recipe must never change."""
    keys = np.zeros(table.height, np.uint64)
    for name in names:
        keys = mixed(keys ^ _id_bits(Column.of(table, name)))
    return keys


def _id_bits(column: Column) -> NDArray[np.uint64]:
    """An integer is itself, however it is stored; any other id is the hash of its exact text."""
    cells = column.cells
    if cells.dtype.is_integer() and not (whole := cells.cast(pl.Int64, strict=False)).has_nulls():
        return whole.to_numpy().view(np.uint64)
    if cells.dtype.is_float():
        exact = 2.0 ** (24 if cells.dtype == pl.Float32 else 53)
        column.refuse(
            cells.fill_nan(None).abs() > exact,
            "is too long an id for a float, which merges such ids. Store it as text.",
        )
    spellings, which = column.distinct()
    text = pl.Series(spellings, dtype=pl.String).str.normalize("NFC").str.strip_chars()
    text = text.str.replace(r"^(-?\d+)\.0+$", "${1}").fill_null("")
    column.refuse_missing(text.str.to_lowercase().is_in(MISSING).to_numpy()[which], "id")
    # Unlike labels, ids that differ in case often are different, as in Base64.
    distinct = text.unique().sort()
    if len(alike := distinct.filter(distinct.str.to_lowercase().is_duplicated())):
        column.table.notes.append(
            f"Ids in {quoted(cells.name)} that differ only in letter case were kept apart: "
            f"{listed(alike.to_list(), 4)}. If they are the same, spell them alike."
        )
    whole = text.cast(pl.Int64, strict=False)
    hashed = (whole.cast(pl.String) != text).fill_null(True)
    bits = whole.fill_null(0).to_numpy(writable=True).view(np.uint64)
    digests = b"".join(blake2b(t.encode(), digest_size=8).digest() for t in text.filter(hashed))
    bits[hashed.to_numpy()] = np.frombuffer(digests, "<u8")
    return bits[which]


def mixed(bits: NDArray[np.uint64]) -> NDArray[np.uint64]:
    """SplitMix64's output function: one to one, and even over any range of inputs."""
    bits = bits + np.uint64(0x9E3779B97F4A7C15)
    for shift, factor in (30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB):
        bits ^= bits >> np.uint64(shift)
        bits *= np.uint64(factor)
    return bits ^ bits >> np.uint64(31)
