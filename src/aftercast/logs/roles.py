"""The options that say what each column means and how the file is written."""

import dataclasses
import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from numbers import Real
from typing import Any, Literal, get_args, get_origin, get_type_hints

import numpy as np

from aftercast.errors import InputError
from aftercast.logs.wording import listed, option, quoted, suggestion


@dataclass(frozen=True, kw_only=True)
class Roles:
    """What the columns of the logs mean. One name may stand wherever several are taken."""

    observe: tuple[str, ...] = ()
    """Names or globs of what was known before the decision. A glob skips columns with another
    role."""
    categorical: tuple[str, ...] = ()
    """Observed columns whose numbers are really codes."""
    lag: tuple[str, ...] = ()
    """Columns known only after the decision. The previous row's value is observed instead, as
    `previous_NAME`."""
    ignore: tuple[str, ...] = ()
    """Columns that no glob or conventional name may pick up."""
    action: tuple[str, ...] = ()
    """The decision: one column, or several for an action of several parts."""
    action_kind: Literal["discrete", "continuous", "mixed"] | None = None
    """By default text, booleans and integers are discrete, and floats continuous. Mixed
    means that each part is chosen by itself."""
    continuous: tuple[str, ...] = ()
    """The parts of the action that are amounts, where their types do not say. The other parts are
    then choices."""
    action_bounds: tuple[float, ...] = ()
    """LOW HIGH of a continuous action: one pair, or a pair for each part. By default, the logged
    range."""
    action_cost: tuple[str, ...] = ()
    """The price of discrete actions in the reward's units, as LABEL=PRICE. Others are free.
    For one of several parts, PART:LABEL=PRICE."""
    allowed: tuple[str, ...] = ()
    """Which actions were available: a list column of labels, or one yes/no column an action,
    named after it. For an action of several parts, each column also names its part."""
    reward: str | None = None
    """What follows the row's action, to be maximised."""
    cost: str | None = None
    """What follows the row's action, to be minimised."""
    episode: tuple[str, ...] = ()
    """The id shared by the rows of an episode: one column, or several that make it together."""
    time: str | None = None
    """Numbers or dates that order the rows. Without an episode, the logs are one long run."""
    max_gap: float | None = None
    """A longer step in time (seconds, for dates) cuts the recording. For one long run the default
    is ten times the usual step."""
    group: str | None = None
    """Episodes that are not independent, such as one customer's."""
    one_step: bool = False
    """Every row is an episode that ends at once."""
    terminal: str | None = None
    """A yes/no column: the process ended after this row."""
    timeout: str | None = None
    """A yes/no column: the recording stopped after this row."""
    time_limit: int | None = None
    """An end at this step is a timeout, whatever its flag says."""
    ends: Literal["terminal", "timeout"] | None = None
    """What an episode's unflagged last row is. Needed if there is no terminal or timeout column."""
    next_observe: tuple[str, ...] = ()
    """The following observation, where it was logged: one column for each observed one."""
    next_allowed: tuple[str, ...] = ()
    """Which actions were available at the following observation."""
    propensity: str | float | None = None
    """The probability with which the logged action was taken: a column, or a number such as 1/3
    for a randomised trial."""
    day_first: bool | None = None
    """Whether 03/04/2026 is the 3rd of April. Needed only if no date in the file settles it."""
    decimal: Literal[".", ","] | None = None
    """The decimal mark in numbers like 1,234. Needed only if no number in the file settles it."""
    encoding: str | None = None
    """The encoding of a text file that is not UTF-8, such as cp1252 or utf-16."""
    sheet: str | None = None
    """The sheet to read, in a workbook with several tables."""

    def __post_init__(self) -> None:
        for name, kind in _KINDS.items():
            try:
                object.__setattr__(self, name, _coerced(getattr(self, name), kind))
            except (TypeError, ValueError) as error:
                value = quoted(getattr(self, name))
                raise InputError(f"{name} cannot be {value}: {error}.") from None
        try:
            "".encode(self.encoding or "utf-8")
        except (LookupError, ValueError):
            raise InputError(f"There is no encoding {quoted(self.encoding)}.") from None
        if self.reward and self.cost:
            raise InputError("Name a reward or a cost, not both. Combine them in one column.")
        if self.continuous and self.action_kind in ("discrete", "continuous"):
            raise InputError(
                f"continuous names some parts as amounts, and action_kind says that all are "
                f"{self.action_kind}. Leave one out, or use {option('action_kind', 'mixed')}."
            )
        if self.action_cost and not all("=" in price for price in self.action_cost):
            raise InputError(f"Give each price a label: {option('action_cost', ['email=0.1'])}.")

    def to_dict(self) -> dict[str, Any]:
        """The options that are set, as JSON values."""
        values = {
            f.name: v for f in dataclasses.fields(self) if (v := getattr(self, f.name)) != f.default
        }
        return {name: list(v) if isinstance(v, tuple) else v for name, v in values.items()}

    @classmethod
    def from_dict(cls, options: Mapping[str, Any]) -> "Roles":
        for name in options.keys() - _KINDS.keys():
            raise InputError(f"There is no option {quoted(name)}.{suggestion(name, [*_KINDS])}")
        return cls(**options)


_KINDS = get_type_hints(Roles)


def _coerced(value: Any, kind: Any) -> Any:
    """`value` in the one form that its field stores."""
    value = value.item() if isinstance(value, np.generic) else value
    choices = get_args(kind)
    if kind == tuple[float, ...]:
        return () if value is None else tuple(np.asarray(value, float).ravel().tolist())
    if kind == tuple[str, ...]:
        if isinstance(value, Mapping):
            return tuple(f"{label}={price}" for label, price in value.items())
        several = isinstance(value, Iterable) and not isinstance(value, str)
        return () if value is None else tuple(map(str, value if several else [value]))
    if value is None:
        return False if kind is bool else None
    if kind is bool or bool in choices:
        if value not in (True, False):
            raise ValueError("it is True or False")
        return bool(value)
    if get_origin(choices[0]) is Literal:
        if value not in get_args(choices[0]):
            raise ValueError(f"it is one of {listed(get_args(choices[0]))}")
        return value
    if str in choices and not (float in choices and isinstance(value, Real)):
        if not isinstance(value, str):
            raise TypeError("it is one name")
        return value
    if not (isinstance(value, Real) and 0 < float(value) < math.inf):
        raise ValueError("it is a positive number")
    if int in choices and not float(value).is_integer():
        raise ValueError("it is a whole number")
    return int(float(value)) if int in choices else float(value)
