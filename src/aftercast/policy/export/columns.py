"""The graph's inputs, which are the user's own columns, and the text of their categories."""

import string
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from aftercast.logs import ObservationSchema
from aftercast.logs.observations import Feature
from aftercast.logs.spelling import MISSING, TRUTH, label_key
from aftercast.models.inputs import Inputs
from aftercast.policy.export.graph import Graph, Value

_RESERVED = ("action", "allowed", "goal", "next_state", "state")
_ASCII_LOWER = str.maketrans(string.ascii_uppercase, string.ascii_lowercase)


class Columns(NamedTuple):
    numbers: list[Any]
    codes: list[Any]
    images: list[Any]

    def joined(self) -> Inputs:
        """While tracing, the one row that they make."""

        def side_by_side(parts: list[Array], dtype: Any) -> Array:
            return jnp.hstack([jnp.zeros((1, 0), dtype), *(x.reshape(1, -1) for x in parts)])

        numbers, codes = side_by_side(self.numbers, np.float32), side_by_side(self.codes, np.int32)
        return Inputs(numbers, codes, None, tuple(self.images))


def input_names(schema: ObservationSchema, role: str) -> list[str]:
    """`role` alone if every column is a number, or else a name for each column."""
    if all(feature.is_numeric for feature in schema.features):
        return [role]
    return [
        f"{role}.{f.name}" if role == "goal" or f.name.partition(".")[0] in _RESERVED else f.name
        for f in schema.features
    ]


def declare(graph: Graph, schema: ObservationSchema, role: str) -> Columns:
    if all(feature.is_numeric for feature in schema.features):
        return Columns([graph.input(role, (len(schema.number_names),), np.float32)], [], [])
    columns = Columns([], [], [])
    for name, feature in zip(input_names(schema, role), schema.features, strict=True):
        if feature.image:
            columns.images.append(graph.input(name, feature.image.shape, np.uint8))
        elif feature.is_numeric:
            shape = (feature.width,) if feature.width else ()
            columns.numbers.append(graph.input(name, shape, np.float32))
        else:
            columns.codes.append(_codes(graph, graph.input(name, (), object), feature))
    return columns


def spellings(feature: Feature) -> dict[str, int]:
    """The code of each usual way to write a category. ONNX folds the case of ASCII letters only."""
    texts = [*MISSING, *TRUTH]
    for label in feature.categories or ():
        key = label_key(label) or ""
        texts += [str(label), key, f"{key}.0", *(case(str(label)) for case in _CASES)]
    known = (text for text in dict.fromkeys(texts) if label_key(text) in feature.codes)
    return {text.translate(_ASCII_LOWER): feature.codes[label_key(text)] for text in known}


_CASES = (str.lower, str.upper, str.title, str.capitalize)


def _codes(graph: Graph, text: Value, feature: Feature) -> Value:
    # Splitting no times trims spaces. The extra row keeps the shape when all the others are blank.
    padded = graph.node("Concat", np.array(["-"], object), text.name, axis=0)
    words = graph.node("StringSplit", padded, maxsplit=0, outputs=2)
    trimmed = graph.node("Reshape", words, np.array([-1]))
    # "C" is the one locale that every machine has.
    lower = graph.node("StringNormalizer", trimmed, case_change_action="LOWER", locale="C")
    table = spellings(feature)
    codes = graph.node(
        "LabelEncoder",
        lower,
        domain="ai.onnx.ml",
        keys_strings=[*table],
        values_int64s=[*table.values()],
        default_int64=0,
    )
    own = graph.node("Slice", codes, np.array([1]), np.array([np.iinfo(np.int64).max]))
    return Value(own, (), (), np.dtype(np.int64))
