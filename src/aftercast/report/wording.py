"""Numbers and labels as a reader wants them."""

import math
from collections.abc import Sequence
from typing import TypeGuard

from aftercast.evaluation.result import Interval

_LONGEST_LABEL = 60


def known(value: float | None) -> TypeGuard[float]:
    return value is not None and math.isfinite(value)


def number(value: float | None, beside: float = 0.0, signed: bool = False) -> str:
    """Three digits, or else as precisely as two digits of the difference `beside`."""
    if not known(value):
        return "unknown"
    if value == 0:
        return "0"
    size = math.floor(math.log10(abs(value)))
    last = max(math.floor(math.log10(beside)) - 1, size - 11) if beside > 0 else size - 2
    plain = -6 < max(size, last) < 9
    style = f"z,.{max(-last, 0)}f" if plain else f".{max(size - last, 1)}e"
    return format(value, "+" * signed + style).replace("-", "−")


def estimate(interval: Interval, signed: bool = False) -> tuple[str, str]:
    """The value, and the range around it."""
    low, high = interval.low, interval.high
    width = high - low if known(low) and known(high) else 0.0
    # A wide interval should not round a small value away.
    beside = min(width, max(abs(interval.value or width), width / 100))
    value, least, most = (number(x, beside, signed) for x in (interval.value, low, high))
    if known(low):
        return value, f"{least} to {most}" if known(high) else f"{least} or more"
    return value, f"{most} or less" if known(high) else "no bounds"


def percent(share: float) -> str:
    """Never rounded to all or none."""
    return "<1%" if 0 < share < 0.01 else ">99%" if 0.99 < share < 1 else f"{share:.0%}"


def label(value: object) -> str:
    if isinstance(value, tuple | list):
        return f"({', '.join(map(label, value))})"
    text = "missing" if value is None else str(value)
    # Long labels often differ only at the end.
    return text if len(text) <= _LONGEST_LABEL else f"{text[:39]}…{text[-20:]}"


def series(values: Sequence[object], word: str = "and", most: int = 8) -> str:
    names = [label(value) for value in values[:most]]
    names += [f"{len(values) - most:,} more"] if len(values) > most else []
    return f"{', '.join(names[:-1])} {word} {names[-1]}" if len(names) > 1 else "".join(names)
