"""A store on disk: `store.json`, and for each shard a folder of NumPy arrays."""

import json
import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, overload

import numpy as np
import polars as pl
from numpy.typing import NDArray

from aftercast.errors import InputError, path_of
from aftercast.logs import Logs, Observations, ObservationSchema, Roles, Schema, printable
from aftercast.logs.formats import STORE_MANIFEST

FORMAT = 1
_COLUMNS = (
    *("actions", "rewards", "following", "terminal", "time", "propensity"),
    *("starts", "episode_keys", "group_keys"),
)
_TABLES = ("unused", "availability")


class Store:
    """Logs that `convert` wrote. `fit` and `evaluate` take it in place of `read_logs`' result.

    Each shard is a random share of whole episodes, or of whole groups.
    """

    def __init__(self, folder: str | os.PathLike[str]):
        self.folder = path_of("folder", folder)
        name = printable(self.folder)
        if not is_store(self.folder):
            raise InputError(f"{name} has no {STORE_MANIFEST}. Give the folder that convert wrote.")
        try:
            self._manifest = stored = json.loads((self.folder / STORE_MANIFEST).read_bytes())
            if stored["format"] > FORMAT:
                raise InputError(
                    f"{name} has format {stored['format']}, and this Aftercast reads up to "
                    f"{FORMAT}. Upgrade Aftercast to open it."
                )
            schema = Schema.from_dict(stored["schema"])
            kinds = zip(schema.observation.features, stored["logged_as"], strict=True)
            features = tuple(replace(feature, logged_as=kind) for feature, kind in kinds)
            self.schema = replace(schema, observation=ObservationSchema(features))
            self.roles, self.source = Roles.from_dict(stored["roles"]), str(stored["source"])
            self.digest: str = stored["digest"]
            for index, files in enumerate(stored["shards"]):
                for file, size in files.items():
                    if (self.folder / str(index) / file).stat().st_size != size:
                        raise ValueError(f"{index}/{file} has the wrong size")
        except InputError:
            raise
        except (OSError, ValueError, KeyError, TypeError, AttributeError) as error:
            raise _damaged(self.folder, error) from None
        self.shards = Shards(self, range(len(stored["shards"])))

    def __len__(self) -> int:
        return int(self._manifest["summary"]["rows"])

    def __repr__(self) -> str:
        return f"<Store of {self.source}: {len(self):,} rows, {len(self.shards):,} shards>"

    def summary(self) -> dict[str, Any]:
        """As `Logs.summary`, of all the shards."""
        return dict(self._manifest["summary"])

    def concerns(self) -> list[str]:
        """As `Logs.concerns`, of the sample."""
        return self.sample.concerns()

    @cached_property
    def sample(self) -> Logs:
        """The first shard, on which units are measured and `Auto` chooses."""
        return self._shard(0)

    def _shard(self, index: int) -> Logs:
        stored = self._manifest
        facts = {"calendar": stored["calendar"], "one_run": stored["one_run"]}
        try:
            shard = read_shard(self.folder / str(index), self.schema, self.roles, **facts)
        except (OSError, ValueError, KeyError, pl.exceptions.PolarsError) as error:
            raise _damaged(self.folder, error) from None
        return replace(shard, source=self.source, notes=tuple(stored["notes"]))


@dataclass(frozen=True)
class Shards(Sequence[Logs]):
    """Each is mapped when it is asked for, and gives its pages back when it is dropped."""

    store: Store
    indices: range

    def __len__(self) -> int:
        return len(self.indices)

    @overload
    def __getitem__(self, index: int) -> Logs: ...
    @overload
    def __getitem__(self, index: slice) -> "Shards": ...
    def __getitem__(self, index: int | slice) -> "Logs | Shards":
        if isinstance(index, slice):
            return Shards(self.store, self.indices[index])
        return self.store._shard(self.indices[index])


def is_store(folder: str | os.PathLike[str]) -> bool:
    return (Path(folder).expanduser() / STORE_MANIFEST).is_file()


def arrays_of(logs: Logs) -> dict[str, NDArray[Any]]:
    numbers, codes, allowed, images = logs.observations
    arrays: dict[str, Any] = {"numbers": numbers, "codes": codes, "allowed": allowed}
    arrays |= {f"image-{index}": image for index, image in enumerate(images)}
    arrays |= {name: getattr(logs, name) for name in _COLUMNS}
    return {name: array for name, array in arrays.items() if array is not None}


def write_shard(folder: Path, logs: Logs) -> None:
    folder.mkdir()
    for name, array in arrays_of(logs).items():
        np.save(folder / f"{name}.npy", array, allow_pickle=False)
    for name in _TABLES:
        if (table := getattr(logs, name)) is not None and table.width:
            with (folder / f"{name}.parquet").open("wb") as file:
                table.write_parquet(file)


def drop_tables(folder: Path) -> None:
    """Training needs only the arrays."""
    for name in _TABLES:
        (folder / f"{name}.parquet").unlink(missing_ok=True)


def read_shard(folder: Path, schema: Schema, roles: Roles, calendar: bool, one_run: bool) -> Logs:
    arrays = {
        path.stem: np.asarray(np.load(path, mmap_mode="r", allow_pickle=False))
        for path in folder.glob("*.npy")
    }
    tables = {path.stem: pl.read_parquet(path.read_bytes()) for path in folder.glob("*.parquet")}
    images = tuple(arrays[f"image-{i}"] for i in range(len(schema.observation.image_names)))
    columns: dict[str, Any] = {name: arrays.get(name) for name in _COLUMNS}
    return Logs(
        source=printable(folder),
        roles=roles,
        schema=schema,
        observations=Observations(
            arrays["numbers"], arrays["codes"], arrays.get("allowed"), images
        ),
        sign=-1.0 if roles.cost else 1.0,
        calendar=calendar,
        one_run=one_run,
        unused=tables.get("unused", pl.DataFrame(height=len(arrays["actions"]))),
        availability=tables.get("availability"),
        **columns,
    )


def write_manifest(
    folder: Path, like: Logs, shards: int, summary: dict[str, Any], digest: str
) -> None:
    manifest = {
        "format": FORMAT,
        "source": like.source,
        "digest": digest,
        "roles": like.roles.to_dict(),
        "schema": like.schema.to_dict(),
        "logged_as": [feature.logged_as for feature in like.schema.observation.features],
        "calendar": like.calendar,
        "one_run": like.one_run,
        "notes": like.notes,
        "summary": summary,
        "shards": [
            {path.name: path.stat().st_size for path in sorted((folder / str(index)).iterdir())}
            for index in range(shards)
        ],
    }
    (folder / STORE_MANIFEST).write_text(json.dumps(manifest), encoding="utf-8")


def _damaged(folder: Path, error: Exception) -> InputError:
    return InputError(f"{printable(folder)} is damaged ({error!r}). Convert the logs again.")
