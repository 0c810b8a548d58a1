"""From files of any size to a store: deal the rows, read each pile, and give all one schema."""

import os
import shutil
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from aftercast.digests import digest
from aftercast.errors import InputError, path_of
from aftercast.logs import Logs, ObservationSchema, Roles, Schema, limits, option, printable
from aftercast.logs.actions import conformed
from aftercast.logs.observations import Feature
from aftercast.logs.prices import prices
from aftercast.logs.spelling import own_labels
from aftercast.logs.wording import quoted
from aftercast.logs.writing import whole_or_not_at_all
from aftercast.stores.dealing import Numbering, deal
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
    roles, out = Roles.from_dict(options), path_of("out", out).resolve()
    if out.exists() and (not out.is_dir() or out.is_mount() or any(out.iterdir())):
        raise InputError(f"{printable(out)} exists. Name a new folder.")
    with whole_or_not_at_all(out) as folder:
        (piles := folder.with_name("piles")).mkdir()
        folder.mkdir()
        schemas, numbering = list[Schema](), Numbering()
        for index, logs in enumerate(deal(source, roles, piles)):
            if not schemas:
                like = replace(logs, roles=replace(logs.roles, action_cost=roles.action_cost))
            like = replace(like, schema=_widened(like.schema, logs, roles))
            write_shard(folder / str(index), logs)
            schemas.append(logs.schema)
            numbering.add(logs)
        summary, content = dict[str, Any](), ""
        for index, own in enumerate(schemas):
            shard = _finished(folder / str(index), own, like, numbering)
            # The first is inspected, and the last is held out.
            if 0 < index < len(schemas) - 1:
                drop_tables(folder / str(index))
            summary = _added(summary, shard.summary()) if summary else shard.summary()
            content = digest(content, *(a for _, a in sorted(arrays_of(shard).items())))
        # Conforming finds the columns that allow any labels which the first shard lacked.
        like = replace(like, schema=replace(like.schema, allowed=shard.schema.allowed))
        write_manifest(folder, like, len(schemas), summary, content)
    return Store(out)


def _finished(place: Path, own: Schema, like: Logs, numbering: Numbering) -> Logs:
    """A shard with all that needed the other shards: their labels, its prices and its keys."""
    stored = read_shard(place, own, like.roles, like.calendar, like.one_run)
    shard = numbering.finished(replace(stored, source=like.source).conform(like.schema))
    if like.roles.action_cost and shard.rewards is not None:
        costs = prices(like.schema.action, like.roles.action_cost, shard.actions)
        shard = replace(shard, rewards=shard.rewards - costs)
    before = arrays_of(stored)
    if any(array is not before.get(name) for name, array in arrays_of(shard).items()):
        write_shard(new := place.with_name("new"), shard)
        shutil.rmtree(place)
        new.rename(place)
    return shard


def _widened(schema: Schema, logs: Logs, given: Roles) -> Schema:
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
    if action.kind == "continuous" and given.action_cost:
        raise InputError(f"{logs.source}: action_cost needs discrete actions, and these are not.")
    if action.kind == "mixed":
        action = replace(action, labels=tuple(_in_order(own, given) for own in action.labels))
    if action.kind == "discrete":
        action = replace(action, labels=_in_order(action.labels, given))
    if action.kind == "discrete" and len(action.labels) > limits.ACTIONS:
        raise InputError(
            f"{logs.source}: it has over {limits.ACTIONS:,} different actions, which is the limit. "
            "If that is an id, name another column as the action."
        )
    pairs = zip(schema.observation.features, logs.schema.observation.features, strict=True)
    observation = ObservationSchema(tuple(_merged(*pair, logs.source) for pair in pairs))
    return Schema(observation, action, schema.allowed)


def _in_order(labels: tuple[Any, ...], given: Roles) -> tuple[Any, ...]:
    """An action's labels or combinations, typed and sorted as if they had been read together."""
    several = isinstance(labels[0], tuple)
    parts = [
        own_labels([*map(str, p)]) for p in (zip(*labels, strict=True) if several else [labels])
    ]
    if not (given.action_kind or given.continuous) and any(type(p[0]) is float for p in parts):
        raise InputError(
            "Most of the logged actions are whole numbers, and a few are not. Add "
            f"{option('action_kind', 'discrete')} or {option('action_kind', 'continuous')}."
        )
    return tuple(sorted(zip(*parts, strict=True) if several else parts[0]))


def _merged(ours: Feature, theirs: Feature, source: str) -> Feature:
    name = ours.name
    if (ours.width, ours.image, ours.is_numeric) != (theirs.width, theirs.image, theirs.is_numeric):
        raise InputError(
            f"{source}: column {quoted(name)} holds different kinds of value in different rows. "
            f"Make them alike; if they are labels, add {option('categorical', name)}."
        )
    if theirs.categories is not None:
        ours = replace(
            ours, categories=tuple(sorted(ours.widened(theirs.categories).categories or ()))
        )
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
