"""Recognises the episodes that trained a policy, so that they never count as evidence for it.

Ids alone will not do, since next month's file may number its episodes from 0 again. Nor will
id and content alone, since short discrete episodes coincide by chance. So matches count only
when there are more of them than chance explains.
"""

import numpy as np
from numpy.typing import NDArray

from aftercast.evaluation.holdout import episode_of
from aftercast.logs import Logs
from aftercast.logs.episodes import mixed

Hashes = NDArray[np.uint64]
Mask = NDArray[np.bool_]


def fingerprints(logs: Logs) -> Hashes:
    """(episodes, 3): hashes of the id, the first decision, and the whole content.

    In one long run each row stands alone, with its time as its id. Runs store these, so the
    recipe must never change.
    """
    count, (numbers, codes, _) = len(logs), logs.observations
    decision = row_hashes(numbers[:count], codes[:count], logs.actions.reshape(count, -1))
    whole = decision if logs.rewards is None else mixed(decision ^ _bits(logs.rewards))
    if logs.one_run and logs.time is not None:
        return np.stack([mixed(logs.time.view(np.uint64)), decision, whole], 1)
    first = logs.starts[:-1]
    depth = (np.arange(count) - first[episode_of(logs)]).astype(np.uint64)
    content = np.add.reduceat(mixed(whole + depth), first)
    return np.stack([logs.episode_keys, decision[first], content], 1)


def row_hashes(*tables: NDArray[np.generic]) -> Hashes:
    hashes = np.zeros(len(tables[0]), np.uint64)
    for table in tables:
        for column in table.T:
            hashes = mixed(hashes ^ _bits(column))
    return hashes


def trained_rows(logs: Logs, trained: Hashes) -> Mask:
    """The rows of `logs` that belong to episodes with the fingerprints `trained`."""
    ours = fingerprints(logs)
    known = np.isin(ours[:, 0], trained[:, 0])
    # The first decision finds episodes that have grown since, or have another reward column.
    seen = _same_id_and(1, ours, trained, known) | _same_id_and(2, ours, trained, known)
    seen |= _renumbered(ours[:, 2], trained[:, 2], seen)
    return seen if logs.one_run else seen[episode_of(logs)]


def _same_id_and(part: int, ours: Hashes, trained: Hashes, known: Mask) -> Mask:
    matches = np.isin(mixed(ours[:, 0]) ^ ours[:, part], mixed(trained[:, 0]) ^ trained[:, part])
    # How often another episode, drawn at random, would have had this content.
    chance = (_occurrences(ours[:, part], trained[:, part]) - matches)[known] / len(trained)
    beyond_chance = matches.sum() > chance.sum() + 5 * np.sqrt(np.sum(chance * (1 - chance)))
    repeats_all = part == 2 and matches[known].all()
    return np.asarray(matches & (beyond_chance or repeats_all))


def _renumbered(ours: Hashes, trained: Hashes, seen: Mask) -> Mask:
    """Training episodes under other ids, as in a file without ids that was sorted anew."""
    contents, counts = np.unique(trained, return_counts=True)
    left = _occurrences(ours, trained) - _occurrences(ours, ours[seen])
    rare = ~seen & (left > 0) & np.isin(ours, contents[counts == 1])
    # Good and Turing's estimate of how often a fresh episode repeats one that was seen once.
    chance = (~seen).sum() * 2 * ((counts == 2).sum() + 1) / len(trained)
    if rare.sum() <= chance + 5 * np.sqrt(chance):
        return np.zeros_like(seen)
    order = np.lexsort((seen, ours))
    earlier_copies = np.empty(len(ours), np.int64)
    earlier_copies[order] = np.arange(len(ours)) - np.searchsorted(ours[order], ours[order])
    return ~seen & (earlier_copies < left)


def _occurrences(values: Hashes, among: Hashes) -> NDArray[np.int64]:
    among = np.sort(among)
    return np.searchsorted(among, values, "right") - np.searchsorted(among, values, "left")


def _bits(column: NDArray[np.generic]) -> Hashes:
    """Equal numbers give equal bits, whatever their type, sign of zero or kind of NaN."""
    numbers = np.nan_to_num(column.astype(np.float32) + np.float32(0), nan=np.inf)
    return np.asarray(numbers.view(np.uint32), np.uint64)
