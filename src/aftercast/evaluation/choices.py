"""What a policy, a user's rule or a constant does at each logged observation, as one table.

A row holds each discrete action's probability, or the continuous or mixed action itself.
"""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from aftercast.errors import InputError
from aftercast.evaluation.evidence import Floats
from aftercast.logs import DiscreteActions, Logs, MixedActions
from aftercast.logs.allowed import leaves_none
from aftercast.logs.wording import listed, quoted
from aftercast.policy.acting import Policy

Rule = Callable[[pl.DataFrame], Any]


def choices_of(policy: Policy | Rule, logs: Logs) -> Floats:
    choices = _of_policy(policy, logs) if isinstance(policy, Policy) else _of_rule(policy, logs)
    allowed = logs.observations.allowed
    if (
        allowed is not None
        and (forbidden := (choices[:, -allowed.shape[1] :] > 0) & ~allowed).any()
    ):
        first = logs.observations.at([forbidden.any(1).argmax()])
        situation = logs.schema.observation.decode(first).row(0, named=True)
        raise InputError(
            f"{logs.source}: the policy takes an action that was not allowed, at "
            f"{quoted(situation)}. Fit it with allowed, or mend the rule."
        )
    return choices


def _of_policy(policy: Policy, logs: Logs) -> Floats:
    conformed, action = logs.conform(policy.schema), policy.schema.action
    observations = conformed.observations
    allowed = observations.allowed if policy.schema.allowed else None
    if allowed is not None and action.kind != "continuous":
        # Labels that are new to the policy come after its own, within each part.
        widened = conformed.schema.action
        if isinstance(widened, MixedActions) and isinstance(action, MixedActions):
            starts = zip(widened.offsets, action.sizes, strict=True)
            allowed = np.hstack([allowed[:, start : start + size] for start, size in starts])
        else:
            allowed = allowed[:, : len(action.labels)]
        if leaves_none(allowed, action).any():
            raise InputError(f"{logs.source}: some rows allow none of {listed(action.labels)}.")
    chosen = policy.choose(replace(conformed, observations=observations._replace(allowed=allowed)))
    # Through the user's labels, since the logs may order actions and their parts otherwise.
    return certain(logs, logs.schema.action.encode(action.frame(chosen)))


def certain(logs: Logs, actions: NDArray[Any]) -> Floats:
    if not isinstance(logs.schema.action, DiscreteActions):
        return actions
    return np.asarray(actions[:, None] == np.arange(len(logs.schema.action.labels)), np.float32)


def _of_rule(rule: Rule, logs: Logs) -> Floats:
    action, rows = logs.schema.action, logs.schema.observation.decode(logs.observations)
    answer = rule(rows)
    if isinstance(action, DiscreteActions) and isinstance(answer, Mapping):
        choices = _of_probabilities(answer, action, len(rows))
    else:
        try:
            choices = certain(logs, action.encode(answer))
        except InputError as error:
            raise InputError(f"The rule's answer cannot be used: {error}") from None
    if len(choices) != len(rows):
        raise InputError(f"The rule was given {len(rows)} rows and answered {len(choices)}.")
    return choices


def _of_probabilities(answer: Mapping[Any, Any], action: DiscreteActions, rows: int) -> Floats:
    choices = np.zeros((rows, len(action.labels)))
    for label, chances in answer.items():
        try:
            chances = np.broadcast_to(np.asarray(chances, float), rows)
        except (TypeError, ValueError):
            raise InputError(
                f"The rule must give {quoted(label)} one probability for each of the {rows} rows."
            ) from None
        if not chances.any():
            continue
        try:
            choices[:, action.encode([label])[0]] += chances
        except InputError:
            raise InputError(
                f"The rule takes {quoted(label)}, which the logs never do, so they cannot judge "
                f"it. The logged actions are {listed(action.labels)}."
            ) from None
    valid = (choices >= 0).all(1) & (np.abs(choices.sum(1) - 1) < 1e-4)
    if not valid.all():
        row = int(valid.argmin())
        raise InputError(
            f"The rule's probabilities must not be negative and must sum to 1, but for row {row} "
            f"they are {listed(choices[row].tolist())}."
        )
    return np.asarray(choices / choices.sum(1, keepdims=True))
