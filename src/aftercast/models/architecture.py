"""The shapes of a policy's networks. With a schema, they are enough to rebuild saved ones."""

from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass, replace
from typing import Any, Literal, Self

Body = Literal["normalized", "plain", "residual"]
# From an example of `Inputs` and a random key, to a module that maps `Inputs` to features.
EncoderFactory = Callable[[Any, Any], Callable[[Any], Any]]


@dataclass(frozen=True)
class Encoding:
    """How observations become features."""

    steps: int = 1  # the observations that a decision sees, its own included
    recurrent: bool = False  # or else the steps are stacked
    convolutions: tuple[tuple[int, int, int], ...] = ()  # channels, kernel, stride; or by size
    goal: tuple[str, ...] = ()
    custom: EncoderFactory | None = None


@dataclass(frozen=True)
class Architecture:
    actor: tuple[int, ...]  # empty if the critic alone chooses
    critic: tuple[int, ...] = ()
    components: int = 1
    critics: int = 0
    atoms: int = 1
    odds: bool = False  # whether the critic is a classifier
    body: Body = "normalized"
    encoding: Encoding = Encoding()
    chooser: Literal["softmax", "best"] | None = None  # how the critic weighs in when acting
    draws: int = 0  # that the chooser picks from
    table_rows: int = 0  # observations whose policy was solved exactly
    members: int = 1  # actors that act together

    def to_dict(self) -> dict[str, Any]:
        """JSON values. Of a user's encoder only the name is kept, and it is never imported."""
        custom = self.encoding.custom
        stored = asdict(replace(self, encoding=replace(self.encoding, custom=None)))
        stored["encoding"]["custom"] = name_of(custom)
        return stored

    @classmethod
    def from_dict(cls, stored: Mapping[str, Any], custom: EncoderFactory | None = None) -> Self:
        encoding = Encoding(**_frozen(stored.get("encoding", {})) | {"custom": custom})
        return cls(**_frozen(stored) | {"encoding": encoding})


def name_of(factory: EncoderFactory | None) -> str | None:
    return None if factory is None else getattr(factory, "__name__", "encoder")


def _frozen(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {name: _frozen(item) for name, item in value.items()}
    return tuple(map(_frozen, value)) if isinstance(value, list) else value
