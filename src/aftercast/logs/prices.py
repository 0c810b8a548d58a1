"""What each logged action cost, from the prices in `action_cost`."""

from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from aftercast.errors import InputError
from aftercast.logs import limits
from aftercast.logs.actions import Actions, DiscreteActions, MixedActions, action_key
from aftercast.logs.spelling import name_key
from aftercast.logs.wording import listed, quoted


def prices(action: Actions, stated: tuple[str, ...], actions: NDArray[Any]) -> NDArray[np.float64]:
    """Each row's price: the sum over the `LABEL=PRICE` pairs that apply to it."""
    total = np.zeros(len(actions))
    if not stated or action.kind == "continuous":
        return total
    options, pairs = action.options(actions), (pair.rpartition("=") for pair in stated)
    for label, price in {label: price for label, _, price in pairs}.items():
        amount = pl.Series([price.strip()]).cast(pl.Float64, strict=False).item()
        if amount is None or not abs(amount) <= limits.MAGNITUDE:
            pair = quoted(f"{label}={price}")
            raise InputError(f"action_cost: the price in {pair} is not a number like 0.25.")
        if action.kind == "mixed" and name_key(label) in (
            keys := [*map(name_key, action.continuous)]
        ):
            total += amount * actions[:, keys.index(name_key(label))].astype(np.float64)
        else:
            wanted = _meaning(action, label)
            total += amount * (options[:, [*wanted]] == [*wanted.values()]).all(1)
    return total


def _meaning(action: DiscreteActions | MixedActions, label: str) -> dict[int, int]:
    """The option that each part must have for a price to apply."""
    choices = action.choices

    def code(part: int, text: str) -> int | None:
        return choices[part].codes.get(action_key(text))

    if len(action.columns) == 1:
        if (only := code(0, label)) is not None:
            return {0: only}
        raise InputError(
            f"action_cost prices {quoted(label)}, which is not a logged action. The actions are "
            f"{listed(action.labels)}."
        )
    name, _, own = label.partition(":")
    several = [text.strip("'\" ") for text in label.strip("()").split(",")]
    parts = range(len(choices))
    named = [part for part in parts if name_key(choices[part].columns[0]) == name_key(name)]
    for readings in (
        [{part: code(part, several[part]) for part in parts}] if len(several) == len(parts) else [],
        [{part: code(part, own or "yes")} for part in named if own or choices[part].is_switch],
        [{part: code(part, label)} for part in parts],
    ):
        found = [reading for reading in readings if None not in reading.values()]
        if len(found) == 1:
            return {part: option or 0 for part, option in found[0].items()}
    example = f"{choices[0].columns[0]}:{choices[0].labels[-1]}=0.1"
    raise InputError(
        f"action_cost prices {quoted(label)}, which is no one logged option of the parts "
        f"{listed(action.columns)}. Name the part and its option, like {quoted(example)}."
    )
