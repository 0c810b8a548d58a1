"""Minari datasets, through Minari's own reader."""

import json
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from aftercast.errors import InputError
from aftercast.logs.formats.arrays import with_action_kind
from aftercast.logs.formats.memory import from_memory
from aftercast.logs.table import Table


def find_dataset(name: Path) -> Path | None:
    """The data folder of a dataset given by its folder or by its id."""
    # Minari's own look-up would need it installed, and creates this folder as it goes.
    root = Path(os.environ.get("MINARI_DATASETS_PATH", "~/.minari/datasets")).expanduser()
    for folder in (name / "data", name) if name.exists() else (root / name / "data",):
        if (folder / "metadata.json").is_file() and (
            (folder / "main_data.hdf5").is_file() or (folder / "0").is_dir()
        ):
            return folder
    return None


def read_minari(folder: Path, source: str) -> Table:
    metadata = json.loads((folder / "metadata.json").read_bytes())
    # Without the spaces, Minari would import and run whatever environment the file names.
    if not {"observation_space", "action_space"} <= metadata.keys():
        raise InputError(f"{source}: its metadata.json lacks the observation or action space.")
    try:
        from minari.dataset.minari_storage import MinariStorage  # type: ignore[import-untyped]

        storage = MinariStorage.read(folder)
    except ImportError as error:
        raise InputError(
            f'{source} is a Minari dataset. It needs the extra `minari`: pip install ".[minari]" '
            "in a clone."
        ) from error
    episodes = [dict(_columns(e)) for e in storage.get_episodes(range(storage.total_episodes))]
    columns = {name: np.concatenate([e[name] for e in episodes]) for name in episodes[0]}
    floats = {v.dtype.kind == "f" for name, v in columns.items() if name.startswith("actions")}
    if len(floats) > 1:
        return from_memory(columns, source)
    return with_action_kind(columns, source, discrete=not floats.pop())


def _columns(episode: dict[str, Any]) -> Iterator[tuple[str, Any]]:
    yield "episode_id", np.full(len(episode["rewards"]), episode["id"])
    # An episode of n steps has n + 1 observations.
    for name, values in _leaves("observations", episode["observations"]):
        yield name, values[:-1]
        yield f"next_{name}", values[1:]
    for name in "actions", "rewards", "terminations", "truncations":
        yield from _leaves(name, episode[name])


def _leaves(name: str, values: Any) -> Iterator[tuple[str, Any]]:
    if isinstance(values, dict | tuple):
        for key, part in values.items() if isinstance(values, dict) else enumerate(values):
            yield from _leaves(f"{name}.{key}", part)
    else:
        yield name, np.asarray(values)
