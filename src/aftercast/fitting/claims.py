"""A fit's hold on its folder: who may write there, what may be replaced, and what is resumed."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any

from aftercast.errors import DivergenceError, InputError
from aftercast.fitting import folders
from aftercast.fitting.folders import EVENTS, METRICS, TRAINING, WORK, holds_run, write_atomically
from aftercast.logs import option, printable

FORMAT = 1
RECORD = "fit.json"
RESUME, OVERWRITE = option("resume", True), option("overwrite", True)
_AFRESH = f"choose another folder, or discard it with {OVERWRITE} and without resuming"
# All that decides a fit's result, as JSON values.
Identity = dict[str, Any]


@dataclass(frozen=True)
class Checkpoints:
    """The journal's entries, a file each."""

    work: Path

    def get(self, name: str) -> bytes | None:
        return (self.work / name).read_bytes() if (self.work / name).exists() else None

    def __setitem__(self, name: str, content: bytes) -> None:
        write_atomically(self.work / name, content)

    def items(self) -> Iterator[tuple[str, bytes]]:
        return ((path.name, path.read_bytes()) for path in self.paths())

    def paths(self) -> list[Path]:
        return list(self.work.glob("*.safetensors"))


@dataclass(frozen=True)
class Claim:
    folder: Path
    finished: bool
    """Whether the folder already holds this very fit's run."""

    @property
    def checkpoints(self) -> Checkpoints:
        return Checkpoints(self.folder / WORK)

    @property
    def live(self) -> Path:
        """Where metrics are written. Those of a run that is being replaced stay until it goes."""
        return self.folder / WORK if holds_run(self.folder) else self.folder


@contextmanager
def claim(folder: Path, identity: Identity, resume: bool, overwrite: bool) -> Iterator[Claim]:
    """Refuses now what would otherwise fail, or destroy something, after all the training."""
    _check_destination(folder)
    identity, record = json.loads(json.dumps(identity)), folder / WORK / RECORD
    with _locked(folder):
        folders.settle(folder)
        held = Claim(folder, finished=False)
        if record.exists() and resume:
            _require_same_fit(folder, identity)
        elif record.exists() and not overwrite:
            raise InputError(
                f"{folder} holds an unfinished fit. Carry it on with {RESUME}, start again with "
                f"{OVERWRITE}, or choose another folder."
            )
        elif holds_run(folder) and _is_finished(folder, identity, resume, overwrite):
            held = Claim(folder, finished=True)
        else:
            for path in held.checkpoints.paths():
                path.unlink()
            stamp = {"format": FORMAT, "version": version("aftercast"), "fit": identity}
            write_atomically(record, json.dumps(stamp, indent=1).encode())
        try:
            yield held
        except BaseException as error:
            folders.settle(folder)
            # To resume would only diverge again.
            if isinstance(error, DivergenceError) or not held.checkpoints.paths():
                for name in METRICS, EVENTS:
                    (held.live / name).unlink(missing_ok=True)
                record.unlink(missing_ok=True)
            raise
        record.unlink(missing_ok=True)


def _check_destination(folder: Path) -> None:
    ours = holds_run(folder) or (folder / WORK / RECORD).exists()
    empty = folder.is_dir() and all(path.name == WORK for path in folder.iterdir())
    if folder.exists() and not ours and not empty:
        raise InputError(f"{folder} exists and is not a run. Choose a new or empty folder.")
    nearest = next(path for path in (folder.resolve(), *folder.resolve().parents) if path.exists())
    if not nearest.is_dir() or not os.access(nearest, os.W_OK):
        raise InputError(f"Cannot write {folder}: {nearest} is not a folder that you may write in.")


@contextmanager
def _locked(folder: Path) -> Iterator[None]:
    """The lock dies with the process. Unless a fit is left unfinished, no trace of it stays."""
    import filelock

    work, existed = folder / WORK, folder.exists()
    work.mkdir(parents=True, exist_ok=True)
    try:
        lock = filelock.FileLock(work / "lock").acquire(blocking=False)
    except filelock.Timeout:
        raise InputError(
            f"Another fit is running in {folder}. Wait for it, stop it, or choose another folder."
        ) from None
    try:
        with lock:
            try:
                yield
            finally:
                if not (work / RECORD).exists() and not (work / "new").exists():
                    # The lock goes last, as it lets the next fit in.
                    for path in sorted(work.iterdir(), key=lambda path: path.name == "lock"):
                        with suppress(OSError):
                            path.unlink()
    finally:
        with suppress(OSError):  # if not empty
            work.rmdir()
            if not existed:
                folder.rmdir()


def _require_same_fit(folder: Path, identity: Identity) -> None:
    try:
        stamp = json.loads((folder / WORK / RECORD).read_bytes())
        if stamp["format"] != FORMAT or stamp["version"] != version("aftercast"):
            raise InputError(
                f"The fit in {folder} was begun by Aftercast {printable(stamp['version'])} "
                f"(checkpoint format {stamp['format']}), and this is {version('aftercast')} "
                f"(format {FORMAT}). Resume it with that version, {_AFRESH}."
            )
        differences = _differences(stamp["fit"], identity)
    except InputError:
        raise
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise InputError(
            f"The unfinished fit in {folder} is damaged ({error!r}). Restore it, {_AFRESH}."
        ) from None
    if differences:
        raise InputError(
            f"Cannot resume the fit in {folder}: {differences}. Give it what it began with, "
            f"{_AFRESH}."
        )


def _is_finished(folder: Path, identity: Identity, resume: bool, overwrite: bool) -> bool:
    """Whether the folder's run is the fit to resume. Any other is refused, unless it may go."""
    why = ""
    if resume:
        try:
            training = json.loads((folder / TRAINING).read_bytes())
            then = training["fit"]
            if "version" not in training:
                then["learner"] = _upgraded(then["learner"], identity["learner"])
            why = _differences(then, identity)
        except (OSError, ValueError, KeyError, TypeError, AttributeError):
            why = f"its {TRAINING} is damaged, or does not say how it was fitted"
        if not why:
            return True
    if not overwrite:
        raise InputError(
            f"{folder} already holds a run{why and f', which is not this fit: {why}'}. Choose "
            f"another folder, or replace the run with {OVERWRITE}."
        )
    return False


def _upgraded(then: Identity, now: Identity) -> Identity:
    """A learner stored by 0.1, which had no `selective` and wrote out an unset learning rate."""
    then = then | {name: now[name] for name in now.keys() & {"selective"}}
    if (then["learning_rate"], now["learning_rate"]) == (0.002, None):
        then["learning_rate"] = None
    if len(then.get("candidates", ())) == len(now.get("candidates", ())) > 0:
        then["candidates"] = list(map(_upgraded, then["candidates"], now["candidates"]))
    return then


def _alike(then: list[Identity], now: list[Identity]) -> bool:
    """An option that an older version lacked is the same as one left unset."""
    return len(then) == len(now) and not any(map(_differences, then, now))


def _differences(then: Identity, now: Identity) -> str:
    found = []
    for name in then | now:
        old, new = then.get(name), now.get(name)
        if old == new:
            continue
        if isinstance(old, dict) and isinstance(new, dict) and old.get("name") == new.get("name"):
            found.append(_differences(old, new))
        elif name == "candidates" and _alike(then[name], now[name]):
            continue
        elif name in ("logs", "examples", "candidates"):
            found.append(f"the {name} are different")
        else:
            old, new = (each.get("name") if isinstance(each, dict) else each for each in (old, new))
            found.append(printable(f"{name} was {old}, and is now {new}"))
    return "; ".join(filter(None, found))
