"""The validated logs, as columns."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from aftercast.errors import InputError
from aftercast.logs.actions import DiscreteActions, conformed
from aftercast.logs.allowed import match_allowed, read_allowed
from aftercast.logs.observations import Observations
from aftercast.logs.roles import Roles
from aftercast.logs.schema import Schema
from aftercast.logs.table import Table
from aftercast.logs.wording import listed, option


@dataclass(frozen=True, eq=False, repr=False)
class Logs:
    """N decisions in E episodes, sorted by episode and then time."""

    source: str
    roles: Roles
    """With exact names and nothing left to inference, so that they read another file alike."""
    schema: Schema
    observations: Observations
    """Row i is decision i's. After those come next observations that are no decision's."""
    actions: NDArray[Any]
    """(N,) int32 codes, or (N, parts) float32 in the logs' units; see `MixedActions` for those."""
    rewards: NDArray[np.float64] | None
    """Always to be maximised: a cost is negated, and the action's price is subtracted."""
    sign: float
    """-1 for a cost: multiply by it to report a value as the user wrote it."""
    following: NDArray[np.int32]
    """Where in `observations` each next observation is; -1 if terminal or unknown."""
    terminal: NDArray[np.bool_]
    starts: NDArray[np.int64]
    """(E + 1,) offsets of the episodes."""
    episode_keys: NDArray[np.uint64]
    """A stable hash of each episode's id, or of its position. Pieces of one id share its key."""
    group_keys: NDArray[np.uint64]
    time: NDArray[np.float64] | None
    """Seconds since 1970 if `calendar`."""
    calendar: bool
    one_run: bool
    propensity: NDArray[np.float64] | None
    unused: pl.DataFrame
    """The columns that have no role and are not ignored, as the file has them."""
    availability: pl.DataFrame | None = None
    """The cells behind `observations.allowed`, which may name actions that were never taken."""
    notes: tuple[str, ...] = ()
    """What was assumed while reading."""

    def __len__(self) -> int:
        return len(self.actions)

    def __repr__(self) -> str:
        return f"<Logs from {self.source}: {len(self):,} rows, {len(self.starts) - 1:,} episodes>"

    def row_episodes(self) -> NDArray[np.int64]:
        """Each row's episode, counted from 0."""
        return np.repeat(np.arange(len(self.starts) - 1), np.diff(self.starts))

    def row_steps(self) -> NDArray[np.int64]:
        """Each row's place in its episode, counted from 0."""
        return np.arange(len(self)) - self.starts[self.row_episodes()]

    def returns(self) -> NDArray[np.float64] | None:
        """Each episode's undiscounted total, in the sign in which it was logged."""
        if self.rewards is None:
            return None
        return self.sign * np.add.reduceat(self.rewards, self.starts[:-1]) + 0.0

    def summary(self) -> dict[str, Any]:
        """Counts and means, as JSON values."""
        episodes, terminals, returns = (
            len(self.starts) - 1,
            int(self.terminal.sum()),
            self.returns(),
        )
        action = self.schema.action
        summary: dict[str, Any] = {
            "rows": len(self),
            "episodes": episodes,
            "groups": len(np.unique(self.group_keys)) if self.roles.group else episodes,
            "transitions": terminals + int((self.following >= 0).sum()),
            "terminals": terminals,
            "timeouts": episodes - terminals,
            "mean_return": None if returns is None else float(returns.mean()),
            "action_kind": action.kind,
            "action_columns": list(action.columns),
        }
        if action.kind != "discrete":
            summary |= {"action_low": list(action.low), "action_high": list(action.high)}
        if action.kind == "mixed":
            summary["action_continuous"] = list(action.continuous)
            summary["action_parts"] = {
                choice.columns[0]: {
                    "actions": list(choice.labels),
                    "action_counts": counts.tolist(),
                }
                for choice, counts in self.choice_counts()
            }
        if action.kind == "discrete":
            summary["actions"] = self.schema.to_dict()["action"]["labels"]
            summary["action_counts"] = self.choice_counts()[0][1].tolist()
        return summary

    def choice_counts(self) -> list[tuple[DiscreteActions, NDArray[np.intp]]]:
        """How often each label was taken: of a discrete action, or of each part of a mixed one."""
        action = self.schema.action
        if action.kind == "continuous":
            return []
        if action.kind == "discrete":
            return [(action, np.bincount(self.actions, minlength=len(action.labels)))]
        counts = np.count_nonzero(self.actions[:, len(action.low) :], 0)
        return list(zip(action.choices, np.split(counts, action.offsets[1:]), strict=True))

    def concerns(self) -> list[str]:
        """What is likely to hurt a policy learned from these logs, as sentences."""
        return list(self._concerns)

    @cached_property
    def _concerns(self) -> list[str]:
        from aftercast.logs.concerns import concerns

        return concerns(self)

    def take(self, rows: NDArray[np.bool_]) -> "Logs":
        """The rows of a mask. A cut episode becomes pieces, whose timeouts keep what came next."""
        rows = np.asarray(rows)
        if rows.dtype != bool or rows.shape != (len(self),):
            raise ValueError(f"take needs a boolean mask of {len(self)} rows")
        kept = np.flatnonzero(rows)
        episode = np.searchsorted(self.starts, kept, side="right") - 1
        first = np.flatnonzero((np.diff(kept, prepend=-2) > 1) | (kept == self.starts[episode]))
        following = self.following[kept]
        continues = (following == kept + 1) & (following == np.append(kept[1:], -1))
        extra = (following >= 0) & ~continues
        stored = np.concatenate([kept, following[extra]])
        following = np.where(continues, np.arange(1, len(kept) + 1), -1).astype(np.int32)
        following[extra] = np.arange(len(kept), len(stored))
        return replace(
            self,
            observations=self.observations.at(stored),
            actions=self.actions[kept],
            rewards=_at(self.rewards, kept),
            following=following,
            terminal=self.terminal[kept],
            starts=np.append(first, len(kept)),
            episode_keys=self.episode_keys[episode[first]],
            group_keys=self.group_keys[episode[first]],
            time=_at(self.time, kept),
            propensity=_at(self.propensity, kept),
            unused=self.unused[kept] if self.unused.width else pl.DataFrame(height=len(kept)),
            availability=_at(self.availability, stored),
        )

    def conform(self, schema: Schema) -> "Logs":
        """The same logs in a saved policy's codes. Actions new to it come after its own."""
        if schema == self.schema:
            return self
        ours, theirs = self.schema.action, schema.action
        if (converted := conformed(ours, self.actions, theirs)) is None:
            raise InputError(
                f"{self.source}: the action is {ours.kind} ({listed(ours.columns)}), but the "
                f"policy's is {theirs.kind} ({listed(theirs.columns)}). Their parts must match, "
                "and the same ones must be continuous."
            )
        action, actions = converted
        observations = self.observations
        if schema.observation != self.schema.observation:
            table = Table(self.source, self.schema.observation.decode(observations), self._place)
            observations = schema.encode_observed(table)
        columns: tuple[str, ...] = ()
        if self.availability is not None and action.kind != "continuous":
            table = Table(self.source, self.availability, self._place)
            columns = match_allowed(table, table.names, action)
            observations = observations._replace(allowed=read_allowed(table, columns, action))
        elif schema.allowed:
            raise InputError(
                f"{self.source}: the policy needs to know which actions were allowed. Add "
                f"{option('allowed', schema.allowed)}."
            )
        schema = Schema(schema.observation, action, columns)
        return replace(self, schema=schema, observations=observations, actions=actions)

    def _place(self, observation: int) -> str:
        after = observation >= len(self)
        row = int((self.following == observation).argmax()) if after else observation
        episode = int(np.searchsorted(self.starts, row, side="right"))
        step = row - self.starts[episode - 1] + 1
        return f"{self.source}, {'after ' if after else ''}row {step} of episode {episode}"


def _at(values: Any, rows: NDArray[np.integer]) -> Any:
    return None if values is None else values[rows]
