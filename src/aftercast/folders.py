"""Run folders appear whole or not at all, and never replace anything unasked."""

import os
import secrets
import shutil
from collections.abc import Mapping
from pathlib import Path

from aftercast.errors import InputError
from aftercast.logs import option

RUN_FILES = ("policy.json", "policy.safetensors", "training.json", "evaluation.json", "report.html")


def check_destination(folder: Path, overwrite: bool) -> None:
    """Refuse now what would otherwise fail, or destroy something, after all the training."""
    if (folder / RUN_FILES[0]).is_file():
        if not overwrite:
            raise InputError(
                f"{folder} already holds a run. Choose another folder, or replace the run with "
                f"{option('overwrite', True)}."
            )
    elif folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise InputError(f"{folder} exists and is not a run. Choose a new or empty folder.")
    if folder.resolve() == Path.cwd() or folder.is_mount():
        raise InputError(f"{folder} is in use as a folder. Name one inside it: {folder / 'run'}.")
    parent = next(path for path in folder.resolve().parents if path.exists())
    if not parent.is_dir() or not os.access(parent, os.W_OK):
        raise InputError(f"Cannot write {folder}: {parent} is not a folder that you may write in.")


def write_folder(folder: Path, files: Mapping[str, bytes], overwrite: bool) -> None:
    """Write beside the destination, then rename. The user's own files in an old run are kept."""
    folder = folder.resolve()
    new, old = (folder.with_name(f".{folder.name}.{secrets.token_hex(4)}") for _ in range(2))
    new.mkdir(parents=True)
    try:
        for name, content in files.items():
            with (new / name).open("wb") as file:
                file.write(content)
                file.flush()
                os.fsync(file.fileno())
        check_destination(folder, overwrite)  # another run may have landed meanwhile
    except BaseException:
        shutil.rmtree(new)
        raise
    if not folder.exists():
        new.rename(folder)
        return
    folder.rename(old)
    new.rename(folder)
    for path in old.iterdir():
        if path.name not in RUN_FILES:
            path.rename(folder / path.name)
    shutil.rmtree(old)
