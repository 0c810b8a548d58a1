"""What came before each decision: carried step by step, or found from a table's episodes."""

from dataclasses import replace
from typing import Any

import jax
import numpy as np
import polars as pl
from numpy.typing import NDArray

from aftercast.errors import InputError
from aftercast.logs import Roles
from aftercast.logs.episodes import Episodes, arrange
from aftercast.logs.formats.memory import from_memory, is_table
from aftercast.logs.table import Table
from aftercast.logs.wording import listed
from aftercast.models.inputs import Inputs, Timeline
from aftercast.policy.program import Situations

# Past either of these, episodes that the latest batch did not continue are forgotten.
MOST_HELD_ROWS, MOST_HELD_BYTES = 500_000, 1 << 28


def blank_past(latest: Inputs, steps: int) -> Inputs:
    """The steps before an episode's first, none of them present."""
    past: Inputs = jax.tree.map(
        lambda x: np.zeros((len(x), steps - 1, *x.shape[1:]), x.dtype), _observed(latest)
    )
    return past._replace(present=np.zeros((len(latest.numbers), steps - 1), bool))  # type: ignore[arg-type]


def advance(past: Inputs, latest: Inputs) -> tuple[Inputs, Inputs]:
    """The window that the latest decision sees, and the next one's past. In NumPy or JAX."""
    assert past.present is not None
    xp: Any = past.present.__array_namespace__()
    begun = past.present[:, -1]

    def joined(before: Any, now: Any) -> Any:
        before = xp.where(begun.reshape(-1, *[1] * now.ndim), before, now[:, None])
        return xp.concatenate([before, now[:, None]], 1)

    window = jax.tree.map(joined, _observed(past), _observed(latest))
    window = window._replace(
        present=xp.concatenate([past.present, xp.ones_like(begun)[:, None]], 1)
    )
    following = jax.tree.map(lambda x: x[:, 1:], window)
    return window._replace(allowed=latest.allowed, goal=latest.goal), following


def _observed(inputs: Inputs) -> Inputs:
    return Inputs(inputs.numbers, inputs.codes, None, inputs.images)


class Pasts:
    """Orders tables of rows as the logs were, and holds each episode's end for the next table."""

    def __init__(self, roles: Roles, steps: int):
        self._roles, self._steps, self._count = roles, steps, 0
        self._held: tuple[pl.DataFrame, Inputs, NDArray[np.int64]] | None = None
        self._forgotten = np.empty(0, np.uint64)

    def place(self, rows: Any, inputs: Inputs) -> Situations:
        """The rows, of which `inputs` are the observations, each after those that came before."""
        goal, inputs = inputs.goal, inputs._replace(goal=None)
        frame, roles = self._ordering(rows)
        first, self._count = self._count, self._count + len(inputs.numbers)
        indices = np.arange(first, self._count)
        if not len(indices) or roles.one_step:
            alone = np.zeros(len(indices), int)
            return Situations(Timeline(inputs, alone, alone, self._steps), indices - first, goal)  # type: ignore[arg-type]
        if self._held is not None:
            frame = pl.concat([self._held[0], frame], how="vertical_relaxed")
            inputs, indices = jax.tree.map(
                lambda *parts: np.concatenate(parts), self._held[1:], (inputs, indices)
            )

        def locate(row: int) -> str:
            return f"rows, row {indices[row] + 1} (index {indices[row]})"

        episodes = arrange(Table("rows", frame, locate), roles)
        every, lengths = np.arange(len(indices)), np.diff(episodes.starts)
        order = every if episodes.table.order is None else episodes.table.order
        fresh, ids = indices[order] >= first, np.repeat(_ids(episodes, roles), lengths)
        lost = np.isin(ids, self._forgotten)
        lost[:-1] |= fresh[:-1] & ~fresh[1:] & (ids[:-1] == ids[1:])
        if lost.any():
            raise InputError(
                f"{episodes.table.place(int(lost.argmax()))}: other steps of its episode lie too "
                "far away in the file to be taken in order. Sort the rows by episode and time."
            )
        inputs = inputs.at(order)
        kept = self._worth_holding(ids, fresh, inputs)
        self._held = frame[order[kept]], inputs.at(kept), indices[order[kept]]
        depth = every - np.repeat(episodes.starts[:-1], lengths)
        timeline = Timeline(inputs, every - 1, depth, self._steps)  # type: ignore[arg-type]
        return Situations(timeline, np.argsort(order)[indices >= first], goal)

    def _worth_holding(
        self, ids: NDArray[np.uint64], fresh: NDArray[np.bool_], inputs: Inputs
    ) -> NDArray[np.intp]:
        kept = np.ones(len(ids), bool)
        kept[: 1 - self._steps] = ids[: 1 - self._steps] != ids[self._steps - 1 :]
        size = kept.mean() * sum(array.nbytes for array in jax.tree.leaves(inputs))
        if kept.sum() > MOST_HELD_ROWS or size > MOST_HELD_BYTES:
            stale = ~np.isin(ids, ids[fresh])
            self._forgotten, kept = np.union1d(self._forgotten, ids[stale]), kept & ~stale
        return np.flatnonzero(kept)

    def _ordering(self, rows: Any) -> tuple[pl.DataFrame, Roles]:
        """The columns that cut the rows into episodes, and the roles that name them."""
        roles = self._roles
        table = from_memory(rows if is_table(rows) else {}, "rows")
        cuts = ("timeout",) if roles.episode else ("group", "terminal", "timeout")
        names = {role: name for role in ("time", *cuts) if (name := getattr(roles, role))}
        needed = (
            (*roles.episode, *filter(None, [roles.time])) if roles.episode else [*names.values()]
        )
        if not roles.one_step and not (needed and all(map(table.find, needed))):
            columns = f", or give the rows {listed(needed)} as the logs had" if needed else ""
            raise InputError(
                f"This policy looks at the last {self._steps} steps, and these rows do not say "
                "which came before which. Use episode = policy.start(), then episode.act(row) at "
                f"each step{columns}."
            )
        found: dict[str, Any] = dict.fromkeys(("time", "group", "terminal", "timeout"))
        found |= {role: table.find(name) for role, name in names.items()}
        episode = tuple(filter(None, map(table.find, roles.episode)))
        frame = table.select([*dict.fromkeys(filter(None, (*episode, *found.values())))])
        return frame, replace(roles, episode=episode, time_limit=None, **found)


def _ids(episodes: Episodes, roles: Roles) -> NDArray[np.uint64]:
    """What a later row must share with each episode to continue it."""
    if roles.episode:
        return episodes.keys
    return episodes.group_keys if roles.group else np.zeros_like(episodes.keys)
