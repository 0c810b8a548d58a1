"""Runs an exported graph beside `act`, on made-up rows that resemble the logs."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
import onnxruntime
import polars as pl
from numpy.typing import NDArray

from aftercast.errors import InputError
from aftercast.logs import DiscreteActions, Observations, ObservationSchema
from aftercast.logs.formats.memory import series
from aftercast.models.inputs import Inputs
from aftercast.models.scaling import KNEE
from aftercast.policy.exploring import option_counts
from aftercast.policy.export.columns import input_names
from aftercast.policy.pasts import advance, blank_past
from aftercast.policy.program import unscaled

if TYPE_CHECKING:
    from aftercast.policy.acting import Policy

ROWS = 256
# Of a continuous action's spread in the logs.
TOLERANCE = 1e-3
# Rounding may settle a near tie between two actions either way.
TIES = 0.01


def check(policy: "Policy", model: bytes) -> None:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])
    rng, steps = np.random.default_rng(0), policy.architecture.encoding.steps
    # Long enough for the first step to leave the window.
    length = 1 if steps == 1 else steps + 1
    count, past, state, agreed = max(ROWS // length, 2), None, {}, []
    if steps > 1:
        state["state"] = np.zeros((count, session.get_inputs()[-1].shape[1]), np.float32)
    for _ in range(length):
        rows, feed = _made_up(policy, count, rng)
        outputs = session.run(None, feed | state)
        if steps > 1:
            state["state"] = outputs.pop()
            rows, past = advance(past or blank_past(rows, steps), rows)
        agreed.append(_agree(policy, policy._act(rows), outputs))
    if (share := 1 - np.mean(agreed)) > TIES:
        raise InputError(
            f"In onnxruntime the graph differs from act on {share:.0%} of the rows tried, so "
            "nothing was written. An encoder of your own must treat each row alone; otherwise, "
            "report this as a fault, and serve the policy with policy.act."
        )


def _agree(policy: "Policy", expected: NDArray[Any], outputs: list[Any]) -> NDArray[np.bool_]:
    action, scaling = policy.schema.action, policy.scaling
    columns = [column for each in outputs for column in each.reshape(len(each), -1).T]
    found = action.encode(dict(zip(action.columns, columns, strict=True)))
    wanted = action.encode(expected)
    if isinstance(action, DiscreteActions):
        return np.asarray(found == wanted)
    return np.asarray(np.isclose(found, wanted, 1e-6, TOLERANCE * scaling.action_scale).all(1))


def _made_up(
    policy: "Policy", count: int, rng: np.random.Generator
) -> tuple[Inputs, dict[str, NDArray[Any]]]:
    """Rows as `act` reads them from a frame, and the same as the graph's inputs."""
    schema, goal = policy.schema, None
    observations = _observations(policy, count, rng)
    frame, feed = _both(schema.observation, observations, "observation")
    rows = replace(schema, allowed=()).encode(frame)
    if policy.goals is not None:
        stated, whole = policy.goals.schema.observation, schema.observation
        numbers, codes, *_ = _observations(policy, count, rng)
        numbers = numbers[:, [*map(whole.number_names.index, stated.number_names)]]
        codes = codes[:, [*map(whole.category_names.index, stated.category_names)]]
        frame, more = _both(stated, Observations(numbers, codes), "goal")
        goal, feed = policy.goals.encode(frame), feed | more
    if schema.allowed:
        feed["allowed"] = np.asarray(observations.allowed)
    return unscaled(rows._replace(allowed=observations.allowed), goal), feed


def _observations(policy: "Policy", count: int, rng: np.random.Generator) -> Observations:
    schema, scaling, table = policy.schema.observation, policy.scaling, policy.networks.table
    scores = 1.5 * rng.normal(size=(count, len(schema.number_names)))
    scores[(rng.random(scores.shape) < 0.1) & scaling.may_be_missing] = np.nan
    codes = rng.integers(schema.category_sizes, size=(count, len(schema.category_sizes)))
    allowed = None
    if policy.schema.allowed:
        lots = [rng.random((count, options)) for options in option_counts(policy.schema.action)]
        allowed = np.hstack([lot >= lot.max(1, keepdims=True) / 2 for lot in lots])
    if table is not None:
        # Half are observations that were solved exactly, which chance would never hit.
        keys = rng.choice(np.asarray(table.keys), count // 2)
        ends = [scores.shape[1], scaling.width, scaling.width + codes.shape[1]]
        numbers, flags, codes[: len(keys)], masks = np.hsplit(keys, ends)
        if allowed is not None:
            allowed[: len(keys)] = masks
        numbers = KNEE * np.sinh(numbers / KNEE)
        numbers[:, scaling.may_be_missing] += np.where(flags, np.nan, 0)
        scores[: len(keys)] = numbers
    numbers = (scaling.number_center + scaling.number_scale * scores).clip(-1e14, 1e14)
    images = tuple(rng.integers(256, size=(count, *s), dtype=np.uint8) for s in schema.image_shapes)
    return Observations(numbers.astype(np.float32), codes.astype(np.int32), allowed, images)


def _both(
    schema: ObservationSchema, observations: Observations, role: str
) -> tuple[pl.DataFrame, dict[str, NDArray[Any]]]:
    columns, tensors = [], []
    for feature, values in zip(schema.features, schema.split(observations), strict=True):
        if feature.categories is not None:
            values = np.array(["\N{SNOWMAN} new", *map(str, feature.categories), ""], object)[
                values
            ]
        values = values if feature.width or feature.image else values[:, 0]
        tensors.append(values)
        name = feature.name
        columns.append(feature.decode(values) if feature.image else series(name, values))
    if all(feature.is_numeric for feature in schema.features):
        tensors = [observations.numbers]
    return pl.DataFrame(columns), dict(zip(input_names(schema, role), tensors, strict=True))
