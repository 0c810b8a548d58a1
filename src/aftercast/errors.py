"""The errors that users are meant to read."""

from importlib import import_module
from typing import Any


class InputError(ValueError):
    """The logs, rows or settings cannot be used. The message gives the place and the remedy."""


class DivergenceError(RuntimeError):
    """Training produced numbers that are not finite, so there is no policy."""


def import_extra(module: str, extra: str) -> Any:
    try:
        return import_module(module)
    except ImportError:
        raise InputError(
            f'This needs the extra `{extra}`: pip install ".[{extra}]" in a clone.'
        ) from None
