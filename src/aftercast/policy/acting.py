"""A trained policy, which speaks the logs' own labels and units."""

import os
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, fields
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from aftercast.errors import InputError
from aftercast.logs import DiscreteActions, Logs, Observations, Roles, Schema, option
from aftercast.logs.formats.memory import from_memory, is_table
from aftercast.logs.wording import listed, quoted
from aftercast.models.architecture import Architecture
from aftercast.models.inference import modes, q_values
from aftercast.models.inputs import Inputs, Timeline
from aftercast.models.networks import Networks
from aftercast.models.scaling import Scaling
from aftercast.policy.coverage import Coverage
from aftercast.policy.exploring import Chance, chances
from aftercast.policy.goals import Goals
from aftercast.policy.pasts import Pasts, advance, blank_past
from aftercast.policy.program import Program, Situations, count_of, unscaled
from aftercast.training.returns import pasts

if TYPE_CHECKING:
    from aftercast.training.trainer import Trained

Names = str | Sequence[str]


@dataclass(frozen=True, eq=False, repr=False)
class Policy:
    """`rows` is a pandas or Polars frame of the observed columns, or an array of numbers.

    A policy with a past needs the rows' episodes too, or `start`. One that reaches goals needs
    `goal`: rows of the goal's columns, one for all or one each.
    """

    schema: Schema
    roles: Roles
    discount: float
    scaling: Scaling
    architecture: Architecture
    networks: Networks
    fingerprints: NDArray[np.uint64]
    """Hashes of the logs' episodes, so that those that trained it never count as evidence."""
    coverage: Coverage | None = None

    def __repr__(self) -> str:
        return f"<Policy choosing {', '.join(self.schema.action.columns)}>"

    def __getstate__(self) -> dict[str, Any]:
        """Compiled functions cannot be copied to another process."""
        return {field.name: getattr(self, field.name) for field in fields(self)}

    @property
    def actions(self) -> list[Any]:
        """The labels of a discrete action, in the order of `probabilities`' columns."""
        return list(self._listable().labels)

    def act(
        self,
        rows: Any,
        *,
        goal: Any = None,
        sample: bool = False,
        explore: float = 0.0,
        seed: int | None = None,
    ) -> NDArray[Any]:
        """One action a row: the policy's favourite, or a random draw if `sample`.

        With probability `explore` it is instead any allowed action, all alike.
        """
        return self._act(self._situations(rows, goal), sample, explore, seed)

    def decide(
        self,
        rows: Any,
        *,
        goal: Any = None,
        sample: bool = False,
        explore: float = 0.0,
        seed: int | None = None,
        keep: Names = (),
    ) -> pl.DataFrame:
        """`act`, as rows for the next logs: the columns to `keep`, the action, its `propensity`
        if it is discrete, and whether the row is `supported`.
        """
        stream = Stream(self, goal, Chance(sample, explore, seed), keep)
        decisions = stream.decide(rows)
        stream.finish()
        return decisions

    def choose(self, logs: Logs) -> NDArray[Any]:
        """The action at each of the logs' observations, given its past, as `Logs` holds actions."""
        if self.goals is not None:
            raise InputError(
                "A policy that reaches goals has no one action at a logged row, so logs cannot "
                f"judge it. Fit it with {option('evaluate', False)}."
            )
        steps, inputs = self.architecture.encoding.steps, unscaled(logs.observations)
        before, depth = pasts(logs) if steps > 1 else (None, None)
        timeline = Timeline(inputs, before, depth, steps)  # type: ignore[arg-type]
        situations = Situations(timeline, np.arange(len(inputs.numbers)))
        return self.scaling.logged_actions(self._program.ask(modes, situations))

    def probabilities(self, rows: Any, *, goal: Any = None) -> NDArray[np.float64]:
        """(rows, actions): the chances with which `act(sample=True)` takes each action."""
        self._listable()
        return chances(self._program, self._situations(rows, goal))

    def q_values(self, rows: Any, actions: Any = None, *, goal: Any = None) -> NDArray[Any]:
        """The critic's discounted return, in the logs' units: of each row's given action, or
        (rows, actions) of every discrete action. It is what trained the policy, not a judge of it.
        """
        if not self.architecture.critics:
            raise InputError("This policy was cloned without a critic. Fit CRR to get values.")
        situations = self._situations(rows, goal)
        if actions is None:
            self._listable()
            values = self._program.ask(q_values, situations)
        else:
            encoded, count = self.schema.action.encode(actions), count_of(situations)
            if len(encoded) != count:
                raise InputError(f"There are {count} rows but {len(encoded)} actions.")
            values = self._program.ask(q_values, situations, self.scaling.actions(encoded))
        return (-1 if self.roles.cost else 1) * self.scaling.logged_values(values)

    def supported(self, rows: Any) -> NDArray[np.bool_]:
        """Whether each row lies within what the logs covered. Elsewhere the action is a guess."""
        return np.asarray(~self._breaches(self.schema.encode(rows))[1].any(1))

    def start(self, *, goal: Any = None) -> "Episode":
        """Begin an episode, to be acted out a row at a time."""
        return Episode(self, goal)

    def export(self, path: str | os.PathLike[str]) -> None:
        """Write `act` as one ONNX file, after checking with onnxruntime that the two agree."""
        from aftercast.policy.export import export

        export(self, path)

    @cached_property
    def goals(self) -> Goals | None:
        names = self.architecture.encoding.goal
        return Goals(self.schema, names, self.scaling.squash) if names else None

    @cached_property
    def _program(self) -> Program:
        return Program(self.scaling.squash, self.networks)

    def _listable(self) -> DiscreteActions:
        if not isinstance(self.schema.action, DiscreteActions):
            raise InputError(
                f"This policy's action is {self.schema.action.kind}, so it has no list of actions. "
                "Use act(rows), or q_values(rows, actions)."
            )
        return self.schema.action

    def _act(
        self,
        situations: Inputs | Situations,
        sample: bool = False,
        explore: float = 0,
        seed: int | None = None,
        step: int = 0,
    ) -> NDArray[Any]:
        action = self.schema.action
        if not sample and explore == 0:
            return action.decode(self.scaling.logged_actions(self._program.ask(modes, situations)))
        chance = Chance(sample, explore, seed, step)
        return action.decode(chance.take(self._program, situations, action, self.scaling).actions)

    def _situations(self, rows: Any, goal: Any) -> Inputs | Situations:
        observations = self.schema.encode(rows)
        inputs = unscaled(observations, _for_each(self._goal(goal), len(observations.numbers)))
        steps = self.architecture.encoding.steps
        return inputs if steps == 1 else Pasts(self.roles, steps).place(rows, inputs)

    def _goal(self, goal: Any) -> Inputs | None:
        if self.goals is not None and goal is not None:
            return self.goals.encode(goal)
        if self.goals is not None:
            raise InputError(
                f"This policy needs a goal, which states {listed(self.architecture.encoding.goal)}."
                " Pass goal=rows (--goal FILE), with one row for all or one for each."
            )
        if goal is not None:
            raise InputError("This policy was not fitted to reach goals. Leave goal unset.")
        return None

    def _breaches(self, observations: Observations) -> tuple[list[str], NDArray[np.bool_]]:
        if self.coverage is None:
            raise InputError(
                "This run was saved before runs recorded what their logs covered. Fit it again."
            )
        return self.coverage.breaches(observations, self.schema.observation, self.scaling.squash)

    def _decisions(
        self,
        rows: Any,
        observations: Observations,
        situations: Inputs | Situations,
        chance: Chance,
        keep: Names,
    ) -> tuple[pl.DataFrame, Counter[str]]:
        """The frame of `decide`, and how many rows each column put outside the logs."""
        actions, record = chance.take(self._program, situations, self.schema.action, self.scaling)
        supported, causes = pl.Series([None] * len(actions), dtype=pl.Boolean), Counter[str]()
        if self.coverage is not None:
            names, breaches = self._breaches(observations)
            supported = pl.Series(np.asarray(~breaches.any(1)))
            causes.update(dict(zip(names, breaches.sum(0).tolist(), strict=True)))
        frame = self.schema.action.frame(actions)
        for name, values in (record | {"supported": supported}).items():
            frame = frame.with_columns(pl.Series(name + "_" * (name in frame.columns), values))
        return pl.DataFrame([*_kept(rows, keep, frame.columns), *frame]), causes


class Episode:
    """A policy that remembers the steps of one episode. Each call is the next step."""

    def __init__(self, policy: Policy, goal: Any = None):
        self.policy = policy
        self._goal = None if goal is None else policy._goal(goal)
        self._past: Inputs | None = None
        self._steps = 0  # so that one seed draws anew at each

    def act(
        self,
        row: Any,
        *,
        goal: Any = None,
        sample: bool = False,
        explore: float = 0.0,
        seed: int | None = None,
    ) -> NDArray[Any]:
        """As `Policy.act`. A `goal` stands in for the episode's own at this step."""
        window, past = self._step(self.policy.schema.encode(row), goal)
        action = self.policy._act(window, sample, explore, seed, self._steps)
        # Only now, so that a refused step can be tried again.
        self._past, self._steps = past, self._steps + 1
        return action

    def decide(
        self,
        row: Any,
        *,
        goal: Any = None,
        sample: bool = False,
        explore: float = 0.0,
        seed: int | None = None,
        keep: Names = (),
    ) -> pl.DataFrame:
        """As `Policy.decide`, in place of `act`."""
        chance = Chance(sample, explore, seed, self._steps)
        observation = self.policy.schema.encode(row)
        window, past = self._step(observation, goal)
        decision, _ = self.policy._decisions(row, observation, window, chance, keep)
        self._past, self._steps = past, self._steps + 1
        return decision

    def _step(self, row: Observations, goal: Any) -> tuple[Inputs, Inputs | None]:
        steps, count = self.policy.architecture.encoding.steps, len(row.numbers)
        aim = self._goal if goal is None and self._goal is not None else self.policy._goal(goal)
        latest = unscaled(row, _for_each(aim, count))
        if steps == 1:
            return latest, None
        if count != 1:
            raise InputError(
                f"An episode takes one row at a time, not {count}. Give each episode its own "
                "policy.start(), or pass whole episodes to policy.act."
            )
        return advance(self._past or blank_past(latest, steps), latest)


class Stream:
    """`Policy.decide` for a table that arrives in parts. Pasts, goals and draws carry on."""

    def __init__(self, policy: Policy, goal: Any, chance: Chance, keep: Names):
        self._policy, self._goal, self._chance, self._keep = (
            policy,
            policy._goal(goal),
            chance,
            keep,
        )
        steps = policy.architecture.encoding.steps
        self._pasts = Pasts(policy.roles, steps) if steps > 1 else None
        self.rows, self.unsupported, self.causes = 0, 0, Counter[str]()

    def decide(self, rows: Any) -> pl.DataFrame:
        observations, goal = self._policy.schema.encode(rows), self._goal
        first, self.rows = self.rows, self.rows + len(observations.numbers)
        if goal is not None and len(goal.numbers) != 1:
            if len(goal.numbers) < self.rows:
                self.finish()
            goal = goal.at(slice(first, self.rows))
        inputs = unscaled(observations, _for_each(goal, self.rows - first))
        situations = inputs if self._pasts is None else self._pasts.place(rows, inputs)
        frame, causes = self._policy._decisions(
            rows, observations, situations, self._chance, self._keep
        )
        self.unsupported += int((~frame.to_series(-1)).sum())
        self.causes += causes
        return frame

    def finish(self) -> None:
        """Refuse goals that did not come out even with the rows."""
        _for_each(self._goal, self.rows)


def deploy(
    trained: "Trained", logs: Logs, discount: float, fingerprints: NDArray[np.uint64]
) -> Policy:
    """The policy that was trained on `logs`."""
    architecture, scaling, networks, *_ = trained
    coverage = Coverage.of(logs, scaling.squash)
    return Policy(
        logs.schema, logs.roles, discount, scaling, architecture, networks, fingerprints, coverage
    )


def _for_each(goal: Inputs | None, rows: int) -> Inputs | None:
    if goal is None or len(goal.numbers) == rows:
        return goal
    if len(goal.numbers) != 1:
        raise InputError(
            f"There are {len(goal.numbers):,} goals for {rows:,} rows. Give one goal for all, or "
            "one for each row."
        )
    numbers, codes = (np.broadcast_to(x, (rows, x.shape[1])) for x in goal[:2])
    return unscaled(Observations(numbers, codes))


def _kept(rows: Any, keep: Names, taken: Sequence[str]) -> list[pl.Series]:
    if not (names := [keep] if isinstance(keep, str) else [*map(str, keep or ())]):
        return []
    if not is_table(rows):
        raise InputError("An array has no columns to keep. Pass a DataFrame.")
    table = from_memory(rows, "rows")
    names = [*dict.fromkeys(table.require(name, "to keep") for name in names)]
    for name in {*names} & {*taken}:
        raise InputError(f"{quoted(name)} cannot be kept, as a new column has its name. Rename it.")
    return [*table.select(names)]
