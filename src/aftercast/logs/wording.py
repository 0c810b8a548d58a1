"""How messages show options, and text that came from the logs."""

import json
import shlex
from collections.abc import Sequence
from difflib import get_close_matches


def printable(text: object) -> str:
    """`text` with every character that a terminal would obey or hide spelled as an escape."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in str(text))


def quoted(value: object) -> str:
    """A name or a cell, short enough for a message."""
    text = printable(value)
    text = text if len(text) <= 60 else text[:57] + "..."
    return f"'{text}'" if isinstance(value, str) else text


def listed(values: Sequence[object], most: int = 12) -> str:
    """The first few values, and the last: in a wide table the outcomes tend to come last."""
    if len(values) <= most:
        return ", ".join(map(quoted, values))
    first, last = listed(values[: most // 2], most), listed(values[-(most // 2) :], most)
    return f"{first}, ... {last} ({len(values):,} in all)"


def suggestion(name: str, known: Sequence[str]) -> str:
    return "".join(f" Did you mean {quoted(n)}?" for n in get_close_matches(name, known, n=1))


def option(name: str, value: object = "COLUMN") -> str:
    """An option as both kinds of user would paste it: `time_limit=200 (--time-limit 200)`."""
    flag = name.replace("_", "-")
    if isinstance(value, bool):
        return f"{name}={value} (--{'' if value else 'no-'}{flag})"
    words = shlex.join(map(str, value if isinstance(value, list | tuple) else [value]))
    return printable(f"{name}={json.dumps(value, ensure_ascii=False)} (--{flag} {words})")
