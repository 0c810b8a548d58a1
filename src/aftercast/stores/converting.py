"""From files of any size to a store: deal the rows, read each pile, and give all one schema."""

import os
import shutil
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from aftercast.digests import digest
from aftercast.errors import InputError
from aftercast.logs import Logs, ObservationSchema, Roles, Schema, limits, option, printable
from aftercast.logs.actions import conformed
from aftercast.logs.observations import Feature
from aftercast.logs.wording import quoted
from aftercast.logs.writing import whole_or_not_at_all
from aftercast.stores.dealing import deal
from aftercast.stores.store import (
    Store,
    arrays_of,
    drop_tables,
    read_shard,
    write_manifest,
    write_shard,
)

_COUNTS = ("rows", "episodes", "groups", "transitions", "terminals", "timeouts", "action_counts")


def convert(source: Any, out: str | os.PathLike[str], **options: Any) -> Store:
    """Check logs that are too large for `read_logs`, and write them as a store in a new folder.

    The options are those of `read_logs`. The folder appears whole or not at all.
    """
    roles, out = Roles.from_dict(options), Path(out).expanduser()
    if out.exists() and (not out.is_dir() or any(out.iterdir())):
        raise InputError(f"{printable(out)} exists. Choose a new or empty folder.")
    with whole_or_not_at_all(out) as folder:
        (piles := folder.with_name("piles")).mkdir()
        folder.mkdir()
        schemas = list[Schema]()
        for index, logs in enumerate(deal(source, roles, piles)):
            if not schemas:
                first = logs
            first = replace(first, schema=_widened(first.schema, logs))
            write_shard(folder / str(index), logs)
            schemas.append(logs.schema)
        summary, content = dict[str, Any](), ""
        for shard in _conformed_shards(folder, schemas, first):
            summary = _added(summary, shard.summary()) if summary else shard.summary()
            content = digest(content, *(a for _, a in sorted(arrays_of(shard).items())))
        # Conforming finds the columns that allow any labels which the first shard lacked.
        first = replace(first, schema=replace(first.schema, allowed=shard.schema.allowed))
        write_manifest(folder, first, len(schemas), summary, content)
    return Store(out)


def _conformed_shards(folder: Path, schemas: list[Schema], like: Logs) -> Iterator[Logs]:
    """Rewrites those that lacked some of the others' labels."""
    for index, own in enumerate(schemas):
        place = folder / str(index)
        stored = read_shard(place, own, like.roles, like.calendar, like.one_run)
        shard, before = replace(stored, source=like.source).conform(like.schema), arrays_of(stored)
        if any(array is not before.get(name) for name, array in arrays_of(shard).items()):
            write_shard(folder / "new", shard)
            shutil.rmtree(place)
            (folder / "new").rename(place)
        # The first is inspected, and the last is held out.
        if 0 < index < len(schemas) - 1:
            drop_tables(place)
        yield shard


def _widened(schema: Schema, logs: Logs) -> Schema:
    """The schema, with the labels, gaps and extremes of some more logs."""
    if (converted := conformed(logs.schema.action, logs.actions, schema.action)) is None:
        raise InputError(
            f"{logs.source}: the action's kind differs between rows. Add {option('action_kind')}."
        )
    action, theirs = converted[0], logs.schema.action
    if action.kind != "discrete" and theirs.kind != "discrete":
        low, high = (
            tuple(map(min, action.low, theirs.low)),
            tuple(map(max, action.high, theirs.high)),
        )
        action = replace(action, low=low, high=high)
    if action.kind == "discrete" and len(action.labels) > limits.ACTIONS:
        raise InputError(
            f"{logs.source}: it has over {limits.ACTIONS:,} different actions, which is the limit. "
            "If that is an id, name another column as the action."
        )
    pairs = zip(schema.observation.features, logs.schema.observation.features, strict=True)
    observation = ObservationSchema(tuple(_merged(*pair, logs.source) for pair in pairs))
    return Schema(observation, action, schema.allowed)


def _merged(ours: Feature, theirs: Feature, source: str) -> Feature:
    name = ours.name
    if (ours.width, ours.image, ours.is_numeric) != (theirs.width, theirs.image, theirs.is_numeric):
        raise InputError(
            f"{source}: column {quoted(name)} holds different kinds of value in different rows. "
            f"Make them alike; if they are labels, add {option('categorical', name)}."
        )
    if theirs.categories is not None:
        ours = ours.widened(theirs.categories)
    if len(ours.categories or ()) > limits.CATEGORIES:
        raise InputError(
            f"{source}: column {quoted(name)} has over {limits.CATEGORIES:,} categories, which is "
            f"the limit. If it is an id, leave it out with {option('ignore', name)}."
        )
    return replace(
        ours,
        may_be_missing=ours.may_be_missing or theirs.may_be_missing,
        logged_as=ours.logged_as if ours.logged_as == theirs.logged_as else "float",
    )


def _added(total: dict[str, Any], more: dict[str, Any]) -> dict[str, Any]:
    """Two summaries of logs with one schema, as one."""
    sums = {name: np.add(total[name], more[name]).tolist() for name in _COUNTS if name in total}
    if total.get("mean_return") is not None:
        weighted = sum(each["mean_return"] * each["episodes"] for each in (total, more))
        sums["mean_return"] = weighted / sums["episodes"]
    if parts := total.get("action_parts"):
        sums["action_parts"] = {n: _added(own, more["action_parts"][n]) for n, own in parts.items()}
    return total | sums
