"""Checks of settings. Each returns a plain Python value, which can be stored as JSON."""

import math
from collections.abc import Callable
from numbers import Integral, Real
from typing import Any, get_args

from aftercast.errors import InputError

Check = Callable[[str, Any], object]


def require_count(name: str, value: object, least: int = 1) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise InputError(f"{name} must be a whole number of {least} or more, not {value!r}.")
    return int(value)


def require_seed(seed: int) -> None:
    require_count("seed", seed, least=0)
    if seed >= 1 << 31:
        raise InputError(f"seed must be below {1 << 31:,}, not {seed:,}.")


def require_number(name: str, value: object) -> float:
    if isinstance(value, bool) or not isinstance(value, Real) or not math.isfinite(value):
        raise InputError(f"{name} must be a number, not {value!r}.")
    return float(value)


def require_positive(name: str, value: object) -> float:
    if not isinstance(value, Real) or not 0 < float(value) < math.inf:
        raise InputError(f"{name} must be a number above 0, not {value!r}.")
    return float(value)


def require_share(name: str, value: object) -> float:
    if not isinstance(value, Real) or not 0 <= float(value) <= 1:
        raise InputError(f"{name} must be from 0 to 1, not {value!r}.")
    return float(value)


def require_flag(name: str, value: object) -> bool:
    if value not in (True, False):
        raise InputError(f"{name} must be True or False, not {value!r}.")
    return bool(value)


def one_of(literal: Any) -> Check:
    def require(name: str, value: object) -> object:
        if value not in get_args(literal):
            raise InputError(f"{name} must be one of {get_args(literal)}, not {value!r}.")
        return value

    return require


def each(check: Check, example: tuple[object, ...], exact: bool = False) -> Check:
    """A list whose items pass `check`; if `exact`, as many as the example has."""

    def require(name: str, values: object) -> tuple[object, ...]:
        if (
            not isinstance(values, tuple | list)
            or not values
            or (exact and len(values) != len(example))
        ):
            raise InputError(f"{name} must be a list such as {example}, not {values!r}.")
        return tuple(check(f"Each item of {name}", value) for value in values)

    return require
