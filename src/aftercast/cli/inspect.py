"""`aftercast inspect`: what was understood of the logs, and what will hurt."""

import json
from typing import Any

import numpy as np
from rich.console import Console
from rich.table import Table

from aftercast.cli.flags import JsonFlag, RoleFlags, open_logs
from aftercast.logs import Logs, printable
from aftercast.logs.observations import Feature
from aftercast.logs.wording import listed
from aftercast.stores import Store

_SHOWN_ROWS = 30


def inspect(logs: str, /, *, roles: RoleFlags = None, as_json: JsonFlag = False) -> None:
    """Check logs, and say what was understood and what will hurt.

    Parameters
    ----------
    logs
        A file, a folder, a glob, a Minari id or a store.
    """
    whole = open_logs(logs, roles)
    read = whole.sample if isinstance(whole, Store) else whole
    description = whole.summary() | _describe(read)
    if as_json:
        print(json.dumps(description, indent=2, allow_nan=False))
    else:
        _show(read, description)


def _describe(logs: Logs) -> dict[str, Any]:
    returns = logs.returns()
    return {
        "source": logs.source,
        "roles": logs.roles.to_dict(),
        "observation": logs.schema.to_dict()["observation"],
        "unused": logs.unused.columns,
        "episode_length": _spread(np.diff(logs.starts)),
        "return": None if returns is None else _spread(returns),
        "concerns": logs.concerns(),
    }


def _spread(values: Any) -> dict[str, float]:
    return dict(
        zip(("min", "median", "max"), np.quantile(values, [0, 0.5, 1]).tolist(), strict=True)
    )


def _show(logs: Logs, found: dict[str, Any]) -> None:
    # Text from the logs must not be taken for markup or emoji codes.
    console = Console(markup=False, emoji=False, highlight=False)

    def section(title: str, rows: list[tuple[object, ...]]) -> None:
        grid = Table.grid(padding=(0, 0, 0, 2), pad_edge=True)
        for _ in rows[0]:
            grid.add_column(overflow="fold")
        for row in rows[:_SHOWN_ROWS]:
            grid.add_row(*map(printable, row))
        if len(rows) > _SHOWN_ROWS:
            grid.add_row(f"and {len(rows) - _SHOWN_ROWS:,} more")
        console.print(title, style="bold")
        console.print(grid, "")

    spread = "from {min:,.6g} to {max:,.6g}, median {median:,.6g}"
    counts: list[tuple[object, ...]] = [
        ("rows", "{rows:,}, of which {transitions:,} are usable transitions".format(**found)),
        (
            "episodes",
            "{episodes:,}: {terminals:,} terminals, {timeouts:,} timeouts".format(**found),
        ),
        ("length", spread.format(**found["episode_length"])),
    ]
    if found["return"]:
        total = f"mean {found['mean_return']:,.6g}, {spread.format(**found['return'])}"
        counts.append(("total cost" if logs.sign < 0 else "return", total))
    section(logs.source, counts)
    roles = found["roles"] | ({"no role": found["unused"]} if found["unused"] else {})
    section(
        "Roles", [(role, listed(v if isinstance(v, list) else [v])) for role, v in roles.items()]
    )
    types: dict[str, list[str]] = {}
    for feature in logs.schema.observation.features:
        types.setdefault(_type(feature), []).append(feature.name)
    section("Observed", [(listed(names, 4), kind) for kind, names in types.items()])
    section(f"Actions ({found['action_kind']})", _coverage(logs, found))
    console.print("Concerns" if found["concerns"] else "No concerns.", style="bold")
    for concern in found["concerns"]:
        # Unwrapped, so that an option can be copied whole.
        console.print(f"  - {concern}", soft_wrap=True)


def _type(feature: Feature) -> str:
    if feature.image:
        return "image, {} high and {} wide, channels: {}".format(*feature.image.shape)
    if feature.categories is not None:
        kind = f"categories: {listed(feature.categories, 6)}"
    else:
        kind = f"list of {feature.width} numbers" if feature.width else "number"
    return kind + (", sometimes missing" if feature.may_be_missing else "")


def _coverage(logs: Logs, found: dict[str, Any]) -> list[tuple[object, ...]]:
    action = logs.schema.action
    rows: list[tuple[object, ...]] = []
    if action.kind != "discrete":
        names = action.continuous if action.kind == "mixed" else action.columns
        middle = (np.quantile(part, [0.05, 0.95]) for part in logs.actions.T[: len(names)])
        rows = [
            (name, f"from {low:.6g} to {high:.6g}", f"90% within {most[0]:.4g} to {most[1]:.4g}")
            for name, low, high, most in zip(names, action.low, action.high, middle, strict=True)
        ]
    parts = {"": found} if action.kind == "discrete" else found.get("action_parts", {})
    for name, part in parts.items():
        pairs = zip(part["actions"], part["action_counts"], strict=True)
        for label, count in sorted(pairs, key=lambda pair: -pair[1]):
            label = tuple(label) if isinstance(label, list) else label
            share = f"{count / found['rows']:.1%}"
            rows.append((f"{name}: {label}" if name else label, f"{count:,} rows", share))
    return rows
