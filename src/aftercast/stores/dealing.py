"""Deals a table that does not fit in memory into piles that do, keeping episodes whole."""

import io
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from aftercast.errors import InputError
from aftercast.logs import Logs, Roles, limits, option
from aftercast.logs.columns import Column
from aftercast.logs.dates import read_time
from aftercast.logs.episodes import GAP, id_keys, mixed
from aftercast.logs.formats import open_batches, place_in
from aftercast.logs.reading import logs_of
from aftercast.logs.resolving import is_one_run, resolve
from aftercast.logs.table import Table

BATCH_ROWS = 250_000
# Of a pile. Its rows just fill one of the sizes to which training pads.
PILE_ROWS, PILE_BYTES = 240_000, 128_000_000
# Of one long run, which has no episodes to deal.
BLOCK_ROWS = 5000
_ROW, _UNIT = "\0row", "\0unit"


def deal(source: Any, roles: Roles, scratch: Path) -> Iterator[Logs]:
    """Each pile as logs, with a schema of its own. The first one settles what the roles infer.

    Prices are not yet taken from the rewards, since a pile may lack a priced action.
    """
    rows = size = 0
    for batch in open_batches(source, roles, BATCH_ROWS):
        rows, size = rows + batch.height, size + int(batch.select(batch.names).estimated_size())
    if not rows:
        raise batch.error("it has no rows of data.")
    count = max(-(-rows // PILE_ROWS), -(-size // PILE_BYTES))
    batches = open_batches(source, roles, BATCH_ROWS)
    first = next(batches)
    dealer = _Dealer(replace(resolve(first, roles), action_cost=()), scratch, count)
    for batch in chain([first], batches):
        dealer.add(batch)
    if (largest := max(dealer.rows.values())) > limits.SHARDS_AN_EPISODE * rows / count:
        raise first.error(
            f"one episode or group has about {largest:,} rows, too many for a store. If it is one "
            f"long run, use {option('time')} without an episode."
        )
    locate, roles = place_in(source, roles), dealer.roles
    for pile in sorted(dealer.rows):
        frame = dealer.take(pile)
        table = replace(
            first,
            frame=frame.drop(_ROW),
            locate=lambda row, numbers=frame[_ROW]: locate(numbers[row]),  # type: ignore[misc]
            notes=[*first.notes],
        )
        logs = dealer.read(table, roles, frame[_ROW].to_numpy().astype(np.uint64))
        roles = logs.roles
        yield logs


class Numbering:
    """Episodes in groups, without ids of their own, count from the group that appears first.

    That takes all the piles, and until then each one's key is the first row of its group.
    """

    def __init__(self) -> None:
        self._groups: list[tuple[NDArray[np.uint64], NDArray[np.intp]]] = []

    def add(self, pile: Logs) -> None:
        if pile.roles.group and not pile.roles.episode:
            self._groups.append(np.unique(pile.episode_keys, return_counts=True))

    def finished(self, pile: Logs) -> Logs:
        if not self._groups:
            return pile
        (firsts, earlier), keys = self._in_order, pile.episode_keys
        within = np.arange(len(keys)) - np.searchsorted(keys, keys)
        places = earlier[np.searchsorted(firsts, keys)] + within
        return replace(pile, episode_keys=mixed(places.astype(np.uint64)))

    @cached_property
    def _in_order(self) -> tuple[NDArray[np.uint64], NDArray[np.intp]]:
        firsts, counts = map(np.concatenate, zip(*self._groups, strict=True))
        order = np.argsort(firsts)
        return firsts[order], counts[order].cumsum() - counts[order]


class _Dealer:
    """Where rows have no ids, it makes some: of flagged episodes, single rows, or blocks."""

    def __init__(self, roles: Roles, scratch: Path, piles: int):
        self.roles, self._scratch, self._piles = roles, scratch, piles
        self.rows, self._sizes = defaultdict[int, int](int), defaultdict[int, list[int]](list)
        self._ids = (roles.group,) if roles.group else roles.episode
        # A lag follows one-step decisions along the clock, so they too must stay together.
        self._in_blocks = is_one_run(roles) or bool(roles.one_step and roles.lag)
        self._done, self._ended, self._latest, self._gap = 0, 0, -np.inf, roles.max_gap

    def add(self, batch: Table) -> None:
        numbers = np.arange(self._done, self._done + batch.height, dtype=np.int64)
        self._done += batch.height
        frame = batch.select(batch.names).with_columns(pl.Series(_ROW, numbers))
        if self._ids:
            keys = id_keys(batch, self._ids)
        else:
            units = self._units(batch, numbers)
            frame, keys = frame.with_columns(pl.Series(_UNIT, units)), mixed(units.view(np.uint64))
        # Hashed again, since the order of the keys decides what `Auto` holds out.
        piles = mixed(keys) % np.uint64(self._piles)
        order, counts = np.argsort(piles, kind="stable"), np.bincount(piles.astype(np.intp))
        for pile, part in enumerate(np.split(order, counts.cumsum()[:-1])):
            if len(part):
                frame[part].write_ipc(stored := io.BytesIO(), compression="lz4")
                with (self._scratch / str(pile)).open("ab") as file:
                    self._sizes[pile].append(file.write(stored.getbuffer()))
                self.rows[pile] += len(part)

    def take(self, pile: int) -> pl.DataFrame:
        with (path := self._scratch / str(pile)).open("rb") as file:
            parts = [pl.read_ipc(file.read(size)) for size in self._sizes[pile]]
        path.unlink()
        return pl.concat(parts, how="vertical_relaxed", rechunk=True)

    def read(self, table: Table, roles: Roles, rows: NDArray[np.uint64]) -> Logs:
        """Episodes without ids get the keys that they would if the file were read whole."""
        if self._ids:
            logs = logs_of(table, roles)
            if not roles.episode:
                groups, first = np.unique(id_keys(table, self._ids), return_index=True)
                firsts = rows[first[np.searchsorted(groups, logs.group_keys)]]
                logs = replace(logs, episode_keys=firsts)  # for `Numbering` to finish
            return logs if len(self.rows) == 1 else replace(logs, one_run=False)
        # Where a block ends, only the recording does.
        ends = "timeout" if self._in_blocks and not roles.one_step else roles.ends
        logs = logs_of(table, replace(roles, episode=(_UNIT,), max_gap=self._gap, ends=ends))
        own = replace(logs.roles, episode=(), max_gap=roles.max_gap, ends=roles.ends)
        keys = mixed(rows) if roles.one_step else logs.episode_keys
        return replace(logs, roles=own, one_run=is_one_run(roles), episode_keys=keys)

    def _units(self, batch: Table, numbers: NDArray[np.int64]) -> NDArray[np.int64]:
        roles, ends = self.roles, np.zeros(batch.height, bool)
        if roles.one_step and not self._in_blocks:
            return numbers
        if roles.time:
            self._check_order(batch, roles.time)
        if self._in_blocks:
            return numbers // BLOCK_ROWS
        for name in filter(None, (roles.terminal, roles.timeout)):
            ends |= Column.of(batch, name).flags()
        units = self._ended + ends.cumsum() - ends
        self._ended += int(ends.sum())
        return np.asarray(units, np.int64)

    def _check_order(self, batch: Table, name: str) -> None:
        time, _ = read_time(Column.of(batch, name), self.roles.day_first)
        steps = np.diff(time, prepend=self._latest)
        if (wrong := steps < 0 if self.roles.one_step else steps <= 0).any():
            raise InputError(
                f"{batch.place(int(wrong.argmax()))}: its time is not after the previous row's. "
                f"Sort the rows by time, or add {option('episode')}."
            )
        if self._gap is None and len(time) > 1:
            self._gap = GAP * float(np.median(steps[1:])) or None
        self._latest = time[-1]
