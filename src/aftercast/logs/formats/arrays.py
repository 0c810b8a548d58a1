"""Files of arrays: NumPy's archives, and HDF5 as D4RL and d3rlpy lay it out."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial
from itertools import count, takewhile
from pathlib import Path
from typing import Any

import numpy as np

from aftercast.errors import InputError
from aftercast.logs.formats.memory import from_memory
from aftercast.logs.roles import Roles
from aftercast.logs.table import Table, batch_rows
from aftercast.logs.wording import printable, quoted


def read_npz(path: Path, roles: Roles) -> Table:
    source, arrays = printable(path), {}
    with path.open("rb") as file, np.lib.npyio.NpzFile(file, allow_pickle=False) as archive:
        for name in archive:
            try:
                arrays[name] = archive[name]
            except ValueError as error:
                if "allow_pickle" not in str(error):
                    raise
                raise InputError(
                    f"{source}: {quoted(name)} is pickled, and is never loaded because it can run "
                    "code. Save it as an array of numbers or strings."
                ) from None
    return from_memory({name: array for name, array in arrays.items() if np.ndim(array)}, source)


def read_hdf5(path: Path, roles: Roles, rows: int | None) -> Iterator[Table]:
    import h5py

    source, nodes = printable(path), {}

    def collect(name: str, node: Any) -> None:
        if isinstance(node, h5py.Dataset) and not name.startswith("metadata/"):
            nodes[name.replace("/", ".")] = node

    def load(names: Iterable[str], part: Any = ()) -> dict[str, Any]:
        text = {name for name in names if h5py.check_string_dtype(nodes[name].dtype)}
        return {n: np.asarray((nodes[n].asstr() if n in text else nodes[n])[part]) for n in names}

    with h5py.File(path, "r") as file:
        if "episode_0" in file:
            raise InputError(f"{source} is part of a Minari dataset. Name the dataset's folder.")
        file.visititems(collect)
        if "num_episodes" in nodes and "columns" in nodes:
            yield _d3rlpy_2(load(nodes), source)
            return
        if "discrete_action" in nodes:
            yield _d3rlpy_1(load(nodes), source)
            return
        lengths = {name: len(node) for name, node in nodes.items() if node.ndim}
        usual = Counter(n for name, n in lengths.items() if "." not in name).most_common(1)
        # Groups such as D4RL's `infos` also hold arrays that are not one entry a step.
        steps = {k: n for k, n in lengths.items() if not k.startswith("infos.") or n == usual[0][0]}
        if rows is None or len(set(steps.values())) != 1 or not (total := max(steps.values())):
            yield from_memory(load(steps), source)
            return
        rows = batch_rows(rows, sum(nodes[name].nbytes for name in steps) / total)
        for start in range(0, total, rows):
            table = from_memory(load(steps, slice(start, start + rows)), source)
            yield replace(table, locate=partial(_place, table, start))


def _place(table: Table, start: int, row: int) -> str:
    return table.place(start + row)


def _d3rlpy_1(arrays: dict[str, Any], source: str) -> Table:
    if "version" not in arrays:
        raise InputError(
            f"{source} is from before d3rlpy 1.0, when each reward stood one row after its action. "
            "Move the rewards up a row, and pass the arrays as a dict."
        )
    # `terminals` can also be set on the row before an end, so it only says what kind an end is.
    terminals = arrays["terminals"].ravel() != 0
    ends = arrays.get("episode_terminals", terminals).ravel() != 0
    columns = {name: arrays[name] for name in ("observations", "actions", "rewards")}
    columns |= {"terminals": ends & terminals, "timeouts": ends & ~terminals}
    return _channels_first(with_action_kind(columns, source, bool(arrays["discrete_action"])))


def _d3rlpy_2(arrays: dict[str, Any], source: str) -> Table:
    episodes = []
    for i in range(int(arrays["num_episodes"])):
        # An observation that is a tuple has one array a part.
        parts = takewhile(arrays.__contains__, (f"observations_{i}_{j}" for j in count()))
        episode = {f"observations_{j}": arrays[name] for j, name in enumerate(parts)}
        episode = episode or {"observations": arrays[f"observations_{i}"]}
        episode |= {name: arrays[f"{name}_{i}"] for name in ("actions", "rewards")}
        steps = np.arange(len(episode["actions"]))
        terminals = (steps == steps[-1]) & bool(arrays[f"terminated_{i}"])
        episodes.append(episode | {"terminals": terminals, "episode_id": np.full(len(steps), i)})
    columns = {name: np.concatenate([e[name] for e in episodes]) for name in episodes[0]}
    # The file does not say which kind its actions are, so their type does, as in any table.
    if columns["actions"].shape[1:] == (1,) and columns["actions"].dtype.kind != "f":
        columns["actions"] = columns["actions"].ravel()
    return _channels_first(from_memory(columns, source))


def _channels_first(table: Table) -> Table:
    return replace(table, implied={**table.implied, "channels_first": True})


def with_action_kind(columns: dict[str, Any], source: str, discrete: bool) -> Table:
    implied = {"action_kind": "discrete" if discrete else "continuous"}
    return replace(from_memory(columns, source), implied=implied)
