"""What users choose. Nothing here imports JAX, so flags and mistakes are answered at once."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any, ClassVar, Literal, get_args

from aftercast.errors import InputError

Filter = Literal["exp", "binary", "binary_max"]


def require_count(name: str, value: object, least: int = 1) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise InputError(f"{name} must be a whole number of {least} or more, not {value!r}.")
    return int(value)


def require_positive(name: str, value: object) -> float:
    if not isinstance(value, Real) or not 0 < float(value) < math.inf:
        raise InputError(f"{name} must be a number above 0, not {value!r}.")
    return float(value)


def _require_widths(name: str, widths: object) -> tuple[int, ...]:
    if not isinstance(widths, tuple | list) or not widths:
        raise InputError(f"{name} must list widths, such as (64, 64), not {widths!r}.")
    return tuple(require_count(f"Each width in {name}", width) for width in widths)


def require_seed(seed: int) -> None:
    require_count("seed", seed, least=0)
    if seed >= 1 << 31:
        raise InputError(f"seed must be below {1 << 31:,}, not {seed:,}.")


@dataclass(frozen=True, kw_only=True)
class Learner:
    name: ClassVar[str]

    hidden: tuple[int, ...] | None = None
    """Widths of the hidden layers. Unset: 128 128 for the policy, and 64 64 for critics."""
    batch_size: int = 256
    """Rows in each update."""
    learning_rate: float = 2e-3
    """Adam's first step size, which decays to zero."""
    components: int = 3
    """Gaussians in the policy, for continuous actions."""

    def __post_init__(self) -> None:
        if self.hidden is not None:
            self._check(_require_widths, "hidden")
        self._check(require_count, "batch_size", "components")
        self._check(require_positive, "learning_rate")

    @property
    def widths(self) -> tuple[tuple[int, ...], tuple[int, ...]]:
        """Of the actor and of a critic."""
        return self.hidden or (128, 128), self.hidden or (64, 64)

    def _check(self, require: Callable[[str, Any], object], *names: str) -> None:
        """Also turns NumPy's numbers into Python's, which can be stored as JSON."""
        for name in names:
            object.__setattr__(self, name, require(name, getattr(self, name)))


@dataclass(frozen=True, kw_only=True)
class BC(Learner):
    """Behaviour cloning: imitate the logged actions, whatever came of them."""

    name: ClassVar[str] = "bc"

    # Where the logs have no clear modes, the heaviest component is an arbitrary one.
    components: int = 1


@dataclass(frozen=True, kw_only=True)
class CRR(Learner):
    """Critic Regularized Regression: imitate the logged actions that a critic favours."""

    name: ClassVar[str] = "crr"

    filter: Filter = "exp"
    """How an action's advantage becomes its weight."""
    temperature: float | None = None
    """Of the exp filter, in reward units. Higher stays nearer the logs. Unset, it adapts."""
    n_step: int | None = None
    """Logged rewards in each critic target. Unset: 1 for discrete actions, 5 for continuous."""
    critics: int = 1
    """Critics, of which the lowest is believed."""
    atoms: int = 1
    """Atoms of a distributional critic; 1 is a scalar critic."""
    baseline_draws: int = 2
    """Actions drawn from the policy to compare the logged one with."""
    actor_every: int = 1
    """Critic updates for each update of the policy."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.filter not in get_args(Filter):
            raise InputError(f"filter must be one of {get_args(Filter)}, not {self.filter!r}.")
        self._check(require_count, "critics", "atoms", "baseline_draws", "actor_every")
        if self.n_step is not None:
            self._check(require_count, "n_step")
        if self.temperature is not None:
            self._check(require_positive, "temperature")
            if self.filter != "exp":
                raise InputError(f"The {self.filter} filter has no temperature. Leave it unset.")


LEARNERS: dict[str, type[Learner]] = {learner.name: learner for learner in (BC, CRR)}
