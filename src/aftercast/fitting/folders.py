"""A run's files change all at once, wherever the process is killed."""

import os
import shutil
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

METRICS, EVENTS = "metrics.jsonl", "events.out.tfevents.aftercast"
MANIFEST, TRAINING = "policy.json", "training.json"
# In the order in which they are moved in. Every run has the first, and the last makes it a run.
RUN_FILES = (
    TRAINING,
    "evaluation.json",
    "report.html",
    METRICS,
    EVENTS,
    "policy.safetensors",
    MANIFEST,
)
WORK = ".unfinished"


def holds_run(folder: Path) -> bool:
    return (folder / MANIFEST).is_file()


def write_atomically(path: Path, content: bytes) -> None:
    partial = path.with_name(f"{path.name}.partial")
    try:
        with partial.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def publish(folder: Path, files: Mapping[str, bytes]) -> None:
    """Make `files` the folder's run. The user's own files are never touched."""
    staged = folder / WORK / "staged"
    try:
        staged.mkdir()
        for name, content in files.items():
            write_atomically(staged / name, content)
        staged.rename(folder / WORK / "new")
    finally:
        shutil.rmtree(staged, ignore_errors=True)
    if holds_run(folder):
        # Without links, a kill during the moves leaves a mixture until the next fit mends it.
        with suppress(OSError):
            _switch_by_links(folder)
    settle(folder)


def settle(folder: Path) -> None:
    """Move in a new run that is whole, and clear what publishing left. Safe to repeat."""
    work = folder / WORK
    new = work / "new"
    if (new / TRAINING).exists():
        for name in RUN_FILES:
            if not (new / name).exists():
                (folder / name).unlink(missing_ok=True)
    for name in RUN_FILES:
        if (new / name).exists():
            (new / name).replace(folder / name)
    for name in "link", "current":
        (work / name).unlink(missing_ok=True)
    for name in "staged", "old", "new":
        shutil.rmtree(work / name, ignore_errors=True)


def _switch_by_links(folder: Path) -> None:
    """Lead every file through one link, and turn that from the old run to the new."""
    work = folder / WORK

    def link(path: Path, target: Path) -> None:
        (work / "link").symlink_to(target)
        (work / "link").replace(path)

    (work / "old").mkdir()
    link(work / "current", Path("old"))
    for name in RUN_FILES:
        if (folder / name).exists():
            (work / "old" / name).hardlink_to(folder / name)
        link(folder / name, Path(WORK, "current", name))
    link(work / "current", Path("new"))
