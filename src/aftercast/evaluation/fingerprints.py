"""Recognises the episodes that trained a policy, so that they never count as evidence for it.

Ids alone will not do, since next month's file may number its episodes from 0 again. Nor will id
and content, episode by episode, since short discrete episodes coincide by chance. So the question
is put to the file as a whole: do the episodes that share an id *nearly all* repeat what was done?
"""

import math
import zlib
from collections.abc import Sequence
from enum import IntEnum

import numpy as np
from numpy.typing import NDArray

from aftercast.logs import Logs
from aftercast.logs.episodes import mixed

Hashes = NDArray[np.uint64]
Mask = NDArray[np.bool_]

NEARLY_ALL = 0.95
# Numbers are hashed to about three digits, so that an export may round them.
DROPPED_BITS = 15


class Part(IntEnum):
    """The columns of an array of fingerprints. Runs store these, so the recipe must not change."""

    ID = 0
    FIRST_OBSERVATION = 1
    LAST_DECISION = 2
    ACTIONS = 3
    CONTENT = 4
    TRAINED = 5  # HELD_OUT, WHOLE or SAMPLED


# Trained episodes are all listed, or else are a random sample of a store's.
HELD_OUT, WHOLE, SAMPLED = 0, 1, 2
MOST_SAMPLED_ROWS, MOST_SAMPLED_EPISODES = 3_000_000, 500_000


def fingerprints(training: Sequence[Logs], held_out: Logs | None = None) -> Hashes:
    # In one long run, each row has a fingerprint.
    counts = [(len(s), len(s) if s.one_run else len(s.episode_keys)) for s in training]
    rows, episodes = np.sum(counts, 0)
    excess = max(rows / MOST_SAMPLED_ROWS, episodes / MOST_SAMPLED_EPISODES)
    stride, parts = math.ceil(excess) if len(training) > 1 else 1, []
    for shard in training:
        parts.append(_hashes(shard if stride == 1 else _every(stride, shard))[0])
        parts[-1][:, Part.TRAINED] = WHOLE if stride == 1 else SAMPLED
    if held_out is not None:
        parts.append(_hashes(held_out)[0])
        parts[-1][:, Part.TRAINED] = HELD_OUT
    return np.concatenate(parts)


def _every(stride: int, logs: Logs) -> Logs:
    places = np.arange(len(logs)) if logs.one_run else logs.row_episodes()
    return logs.take(places % stride == 0)


def trained_rows(logs: Logs, stored: Hashes) -> Mask:
    """The rows of `logs` whose episodes are among the trained ones of `stored`.

    Where only a sample of those is known and it turns up, all but the held-out ones are suspect.
    """
    ours, decisions, episode = _hashes(logs)
    status = stored[:, Part.TRAINED]
    trained, held, sampled = (
        stored[status != HELD_OUT],
        stored[status == HELD_OUT],
        SAMPLED in status,
    )
    ids, known = ours[:, Part.ID], np.isin(trained[:, Part.ID], ours[:, Part.ID])
    shared = trained[known]
    # The last decision finds episodes that have grown since, or lost their first rows.
    if len(shared) and (
        _repeated(shared, Part.CONTENT, ids, ours[:, Part.CONTENT])
        or _repeated(shared, Part.ACTIONS, ids, ours[:, Part.ACTIONS])
        or _repeated(shared, Part.LAST_DECISION, ids[episode], decisions)
    ):
        seen = ~np.isin(ids, held[:, Part.ID]) if sampled else np.isin(ids, shared[:, Part.ID])
        return np.asarray(seen[episode])
    if _same_contents(ours, stored) or _renumbered(ours, trained):
        if sampled:
            return ~_copies(ours[:, Part.CONTENT], held[:, Part.CONTENT])[episode]
        return _copies(ours[:, Part.CONTENT], trained[:, Part.CONTENT])[episode]
    return np.zeros(len(logs), bool)


def row_hashes(*tables: NDArray[np.generic], dropped_bits: int = 0) -> Hashes:
    """Equal numbers give equal hashes, whatever their sign of zero or kind of NaN."""
    hashes = np.zeros(len(tables[0]), np.uint64)
    for table in tables:
        for column in table.reshape(len(hashes), -1).T:
            if column.dtype.kind == "f":
                numbers = np.nan_to_num(column.astype(np.float32) + np.float32(0), nan=np.inf)
                column = (numbers.view(np.uint32) + (1 << dropped_bits) // 2) >> dropped_bits
            hashes = mixed(hashes ^ column.astype(np.uint64))
    return hashes


def checksums(images: NDArray[np.uint8]) -> NDArray[np.uint32]:
    return np.fromiter(map(zlib.crc32, np.ascontiguousarray(images)), np.uint32, len(images))


def _hashes(logs: Logs) -> tuple[Hashes, Hashes, NDArray[np.int64]]:
    """Each episode's fingerprint; each row's decision and episode.

    In one long run each row stands alone, with its time as its id.
    """
    count, (numbers, codes, _, images) = len(logs), logs.observations
    episode, first, ids = logs.row_episodes(), logs.starts[:-1], logs.episode_keys
    if logs.one_run and logs.time is not None:
        episode = first = np.arange(count)
        ids = mixed(logs.time.view(np.uint64))
    # A decision on another date is another decision, however alike.
    date = logs.time if logs.calendar and logs.time is not None else np.zeros(count)
    pictures = (checksums(each[:count]) for each in images)
    observation = row_hashes(numbers[:count], codes[:count], *pictures, dropped_bits=DROPPED_BITS)
    action = row_hashes(logs.actions, date.astype(np.int64), dropped_bits=DROPPED_BITS)
    decision = mixed(mixed(observation) ^ action)
    rewards = np.zeros(count) if logs.rewards is None else logs.rewards
    depth = (np.arange(count) - first[episode]).astype(np.uint64)

    def in_order(hashes: Hashes) -> Hashes:
        return np.add.reduceat(mixed(hashes + depth), first)

    content = in_order(row_hashes(decision, rewards, dropped_bits=DROPPED_BITS))
    last = np.append(first[1:], count) - 1
    columns = [ids, observation[first], decision[last], in_order(action), content, ids * 0 + 1]
    return np.stack(columns, 1), decision, episode


def _repeated(shared: Hashes, part: Part, ids: Hashes, hashes: Hashes) -> bool:
    """Whether nearly every shared id has the same hash, and far more often than other ids do."""
    pairs, keys = mixed(ids) ^ hashes, mixed(shared[:, Part.ID])
    misses, by_chance = (
        int(np.sum(~np.isin(keys ^ theirs, pairs)))
        for theirs in (shared[:, part], np.roll(shared[:, part], len(shared) // 2))
    )
    if part == Part.CONTENT and not misses:
        return True
    clear = by_chance - misses > 3 * np.sqrt(by_chance + misses)
    return bool(clear and misses <= (1 - NEARLY_ALL) * len(shared))


def _same_contents(ours: Hashes, stored: Hashes) -> bool:
    """Whether the counts of each content agree more closely than two samples ever would."""
    from scipy.special import chdtr

    contents = np.union1d(ours[:, Part.CONTENT], stored[:, Part.CONTENT])
    now, then = (_occurrences(contents, hashes[:, Part.CONTENT]) for hashes in (ours, stored))
    return bool(chdtr(len(contents), np.sum((now - then) ** 2 / (now + then))) < 1e-4) and bool(
        np.minimum(now, then).sum() >= NEARLY_ALL * min(len(ours), len(stored))
    )


def _renumbered(ours: Hashes, trained: Hashes) -> bool:
    """Whether one-of-a-kind situations recur, with the same action and outcome each time."""
    situations, contents = trained[:, Part.FIRST_OBSERVATION], trained[:, Part.CONTENT]
    unique = _occurrences(situations, situations) == 1
    recurs = unique & np.isin(situations, ours[:, Part.FIRST_OBSERVATION])
    copied = np.isin(contents[recurs], ours[:, Part.CONTENT])
    return bool(len(copied) >= 5 and copied.mean() >= NEARLY_ALL)


def _copies(ours: Hashes, trained: Hashes) -> Mask:
    """Of each content, as many episodes as trained."""
    order = np.argsort(ours, kind="stable")
    earlier = np.empty(len(ours), np.int64)
    earlier[order] = np.arange(len(ours)) - np.searchsorted(ours[order], ours[order])
    return earlier < _occurrences(ours, trained)


def _occurrences(values: Hashes, among: Hashes) -> NDArray[np.int64]:
    among = np.sort(among)
    return np.searchsorted(among, values, "right") - np.searchsorted(among, values, "left")
