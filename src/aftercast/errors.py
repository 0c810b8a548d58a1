"""The errors that users are meant to read."""

import os
from importlib import import_module
from pathlib import Path
from typing import Any


class InputError(ValueError):
    """The logs, rows or settings cannot be used. The message gives the place and the remedy."""


class DivergenceError(RuntimeError):
    """Training produced numbers that are not finite, so there is no policy."""


def path_of(name: str, value: object) -> Path:
    if not isinstance(value, str | os.PathLike):
        raise InputError(f"{name} must be a path, not {value!r}.")
    return Path(value).expanduser()


def import_extra(module: str, extra: str) -> Any:
    try:
        return import_module(module)
    except ImportError:
        raise InputError(
            f'This needs the extra `{extra}`: pip install ".[{extra}]" in a clone.'
        ) from None
