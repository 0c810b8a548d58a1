"""Checkpoints. A fit is a deterministic series of calls to the loop, and each call has an entry:
its state while it runs, then its result. To resume is to fit again, with those calls cut short.
"""

import json
import re
import time
from collections import Counter
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol, Self, TypeVar

import jax
import numpy as np
import safetensors.numpy
from numpy.typing import NDArray

from aftercast.digests import digest
from aftercast.errors import InputError
from aftercast.logs import option

CHECKPOINT_SECONDS = 2.0
# Of the time. Larger networks or slower disks get fewer checkpoints.
MOST_SHARE = 0.05

Tree = TypeVar("Tree")


class Entry(NamedTuple):
    step: int
    points: list[dict[str, Any]]
    arrays: list[NDArray[Any]]

    @classmethod
    def of(cls, step: int, points: list[dict[str, Any]], tree: Any) -> Self:
        return cls(step, points, [np.asarray(leaf, order="C") for leaf in jax.tree.leaves(tree)])

    def fits(self, like: Any) -> bool:
        return len(self.arrays) == len(jax.tree.leaves(like))

    def restored(self, like: Tree) -> Tree:
        tree: Tree = jax.tree.unflatten(jax.tree.structure(like), self.arrays)
        return tree

    def to_bytes(self) -> bytes:
        notes = json.dumps([self.step, self.points, self._checksum()]).encode()
        arrays = {str(index): array for index, array in enumerate(self.arrays)}
        return safetensors.numpy.save(arrays | {"json": np.frombuffer(notes, np.uint8)})

    @classmethod
    def from_bytes(cls, stored: bytes) -> Self:
        arrays = safetensors.numpy.load(stored)
        step, points, checksum = json.loads(arrays.pop("json").tobytes())
        entry = cls(step, points, [arrays[str(index)] for index in range(len(arrays))])
        if entry._checksum() != checksum:
            raise ValueError("it does not match its checksum")
        return entry

    def _checksum(self) -> str:
        return digest(self.step, self.points, *self.arrays)


class Shelf(Protocol):
    """Where entries are kept: a folder, or a dict."""

    def get(self, name: str, /) -> bytes | None: ...
    def __setitem__(self, name: str, content: bytes, /) -> None: ...
    def items(self) -> Any: ...


@dataclass
class Journal:
    shelf: Shelf
    calls: Counter[str] = field(default_factory=Counter)

    def call(self, *arguments: Any) -> "Call":
        """Named by its arguments and not its place, so that a worker's entries serve here too."""
        leaves, structure = jax.tree.flatten(arguments)
        shape = re.sub(r" at 0x\w+", "", str(structure))
        name = digest(shape, *map(np.asarray, leaves))[:24]
        self.calls[name] += 1
        return Call(self.shelf, f"{name}-{self.calls[name]}.safetensors")


class Call:
    def __init__(self, shelf: Shelf, name: str):
        self.shelf, self.name = shelf, name
        self.next_at = time.monotonic() + CHECKPOINT_SECONDS

    def load(self) -> Entry | None:
        if (stored := self.shelf.get(self.name)) is None:
            return None
        try:
            return Entry.from_bytes(stored)
        except (safetensors.SafetensorError, ValueError, KeyError, TypeError) as error:
            raise InputError(
                f"The checkpoint {self.name} is damaged ({error}). Delete it from the run's "
                f".unfinished folder to repeat only its part, or start again with "
                f"{option('overwrite', True)} and without resuming."
            ) from None

    def due(self) -> bool:
        return time.monotonic() >= self.next_at

    def save(self, entry: Entry) -> None:
        began = time.monotonic()
        self.shelf[self.name] = entry.to_bytes()
        self.next_at = began + max(CHECKPOINT_SECONDS, (time.monotonic() - began) / MOST_SHARE)
