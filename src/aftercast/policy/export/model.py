"""The whole of `act` as a graph: columns in, and actions in the logs' labels and units out."""

import json
import math
from functools import partial
from operator import itemgetter
from typing import TYPE_CHECKING, Any

import jax
import jax.numpy as jnp
import numpy as np
import onnx
from jax import Array
from numpy.typing import NDArray

from aftercast.logs import Actions, DiscreteActions, ObservationSchema
from aftercast.models.inference import modes
from aftercast.models.inputs import Inputs
from aftercast.policy.exploring import option_counts
from aftercast.policy.export.columns import Columns, declare
from aftercast.policy.export.graph import Graph, Operand, Value
from aftercast.policy.export.primitives import joined, rearranged
from aftercast.policy.export.tracing import trace
from aftercast.policy.pasts import advance, blank_past
from aftercast.policy.program import scaled

if TYPE_CHECKING:
    from aftercast.policy.acting import Policy

# A graph cannot raise an error, but a runtime names the node that reads outside its table.
_REFUSAL = "A row lacks a value that the logs never lacked, or allows no action"


def model_of(policy: "Policy") -> onnx.ModelProto:
    graph, schema, action = Graph(), policy.schema, policy.schema.action
    observed, allowed, goal, state = declare(graph, schema.observation, "observation"), *[None] * 3
    if schema.allowed:
        allowed = graph.input("allowed", (sum(option_counts(action)),), bool)
    if policy.goals is not None:
        goal = declare(graph, policy.goals.schema.observation, "goal")
    if policy.architecture.encoding.steps > 1:
        size = sum(array.size for array in jax.tree.leaves(_blank_past(policy)))
        state = graph.input("state", (size,), np.float32)

    amounts, choices, unusable, following = trace(
        graph, partial(_decide, policy), observed, allowed, goal, state
    )
    for name, value in _actions(graph, action, amounts, choices).items():
        graph.output(name, value)
    if following is not None:
        graph.output("next_state", following)
    graph.require(graph.node("Gather", np.zeros(1), unusable.name, name=_REFUSAL))
    return graph.model(_metadata(policy))


def _decide(
    policy: "Policy",
    observed: Columns,
    allowed: Array | None,
    goal: Columns | None,
    state: Array | None,
) -> tuple[Array | None, list[Array], Array, Array | None]:
    """The continuous parts, the index of each discrete one, whether to refuse, and the state."""
    raw, action, following = observed.joined()._replace(allowed=allowed), policy.schema.action, None
    unusable = _lacking(raw, policy.schema.observation)
    if goal is not None and policy.goals is not None:
        stated = goal.joined()
        unusable += _lacking(stated, policy.goals.schema.observation)
        raw = raw._replace(goal=policy.goals.widened(stated.numbers, stated.codes))
    inputs = scaled(policy.scaling.squash, raw)
    if state is not None:
        inputs, past = advance(_unpacked(state, _blank_past(policy)), inputs)
        following = jnp.hstack([x.reshape(1, -1) for x in jax.tree.leaves(past)], dtype=np.float32)
    chosen, amounts = modes(policy.networks, inputs), None
    edges = np.cumsum([0, *option_counts(action)])
    if allowed is not None:
        unusable += [~mask.any(1) for mask in jnp.split(allowed, edges, 1)[1:-1]]
    if isinstance(action, DiscreteActions):
        choices = [chosen]
    else:
        parts = len(action.low)
        choices = [each.argmax(1) for each in jnp.split(chosen, parts + edges, 1)[1:-1]]
        if parts:
            scale, center = policy.scaling.action_scale, policy.scaling.action_center
            amounts = chosen[:, :parts] * scale[:parts] + center[:parts]
            amounts = jnp.clip(amounts, *_within(np.array(action.low), np.array(action.high)))
    return amounts, choices, sum(unusable, jnp.zeros(1, int)), following


def _lacking(raw: Inputs, schema: ObservationSchema) -> list[Array]:
    required = np.flatnonzero(np.logical_not(schema.may_be_missing))
    categories = enumerate(f for f in schema.features if f.categories is not None)
    return [
        jnp.isnan(raw.numbers[:, required].sum(1)),
        *(raw.codes[:, i] == f.codes[None] for i, f in categories if not f.may_be_missing),
    ]


def _blank_past(policy: "Policy") -> Inputs:
    observation = policy.schema.observation
    latest: Any = (
        np.zeros((1, policy.scaling.width), np.float32),
        np.zeros((1, len(observation.category_names)), np.int32),
        None,
        tuple(np.zeros((1, *shape), np.uint8) for shape in observation.image_shapes),
    )
    return blank_past(Inputs(*latest), policy.architecture.encoding.steps)


def _unpacked(state: Array, like: Inputs) -> Inputs:
    blanks, structure = jax.tree.flatten(like)
    parts = jnp.split(state, np.cumsum([math.prod(x.shape) for x in blanks])[:-1], 1)
    shaped = (part.reshape(x.shape).astype(x.dtype) for part, x in zip(parts, blanks, strict=True))
    past: Inputs = jax.tree.unflatten(structure, shaped)
    return past


def _within(low: NDArray[Any], high: NDArray[Any]) -> tuple[NDArray[Any], NDArray[Any]]:
    """The bounds in float32, where 0.1 would otherwise round to just outside itself."""
    least, most = low.astype(np.float32), high.astype(np.float32)
    inner = np.where(least < low, np.nextafter(least, most), least)
    return inner, np.where(most > high, np.nextafter(most, inner), most)


def _actions(
    graph: Graph, action: Actions, amounts: Value, choices: list[Value]
) -> dict[str, Operand]:
    """One output shaped as `act`'s array; or one a column, if they are of different types."""
    if action.kind == "continuous":
        return {"action": amounts.reshape(()) if action.scalar else amounts}
    parts: dict[str, Operand] = {}
    for i, name in enumerate(action.continuous if action.kind == "mixed" else ()):
        parts[name] = rearranged(graph, amounts, itemgetter(i))
    choosers = action.choices if action.kind == "mixed" else [action]
    for index, choice in zip(choices, choosers, strict=True):
        for column in choice.frame(np.arange(len(choice.labels))):
            labels = column.to_numpy()
            name = graph.node("Gather", labels, index.name)
            parts[column.name] = Value(name, index.stored, (), labels.dtype)
    if len({part.dtype for part in parts.values()}) > 1:
        return {f"action.{name}": parts[name] for name in action.columns}
    row = joined(graph, [parts[name].reshape((1,)) for name in action.columns], 0)
    return {"action": row if len(parts) > 1 else row.reshape(())}


def _metadata(policy: "Policy") -> dict[str, str]:
    """What a server must know to lay out its arrays."""
    action = policy.schema.action
    facts: dict[str, Any] = {
        "observation": policy.schema.observation.number_names,
        "action": action.columns,
    }
    if policy.goals is not None:
        facts["goal"] = policy.goals.schema.observation.number_names
    if action.kind != "continuous":
        facts["labels"] = action.labels
    return {name: json.dumps(value) for name, value in facts.items()}
