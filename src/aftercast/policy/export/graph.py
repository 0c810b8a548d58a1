"""Builds an ONNX graph over any number of rows, from operations on one row."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from hashlib import sha256
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import helper, numpy_helper

Shape = tuple[int, ...]
OPSET, IR_VERSION = 20, 9


@dataclass(frozen=True)
class Value:
    """A tensor of (rows, *stored) that stands for an array of `shape` in each row.

    Each node costs time, so a reshape is put off until something needs it, and most never are.
    """

    name: str
    stored: Shape
    shape: Shape
    dtype: np.dtype[Any]

    def reshape(self, shape: Sequence[int]) -> "Value":
        return replace(self, shape=tuple(shape))


Operand = Value | NDArray[Any]


def carrier(dtype: Any) -> np.dtype[Any]:
    """The type that holds it in the graph. Runtimes implement few others for every operation."""
    kinds: dict[str, Any] = {"b": np.bool_, "i": np.int64, "u": np.int64}
    held: np.dtype[Any] = np.dtype(kinds.get(np.dtype(dtype).kind, np.float32))
    return held


class Graph:
    def __init__(self) -> None:
        self._inputs: list[onnx.ValueInfoProto] = []
        self._outputs: list[onnx.ValueInfoProto] = []
        self._nodes: dict[str, onnx.NodeProto] = {}
        self._constants: dict[str, onnx.TensorProto] = {}
        self._made: dict[str, str] = {}
        self._required: set[str] = set()

    def input(self, name: str, shape: Shape, dtype: Any) -> Value:
        self._inputs.append(_described(name, shape, dtype))
        return Value(name, shape, shape, np.dtype(dtype))

    def output(self, name: str, value: Operand) -> None:
        source = self.tensor(value, value.shape)
        self._nodes[name] = helper.make_node("Identity", [source], [name])
        self._outputs.append(_described(name, value.shape, value.dtype))

    def require(self, name: str) -> None:
        """Keep a node that no output needs."""
        self._required.add(name)

    def node(
        self, kind: str, *inputs: Any, outputs: int = 1, name: str | None = None, **attributes: Any
    ) -> str:
        """The name of its first output, to which others add "+1", "+2" and so on.

        Inputs are names or constants.
        """
        names = [each if isinstance(each, str) else self._constant(each) for each in inputs]
        key = repr((kind, names, attributes))
        if key not in self._made:
            made = self._made[key] = f"%{len(self._made)}"
            results = [made, *(f"{made}+{i}" for i in range(1, outputs))]
            self._nodes[made] = helper.make_node(kind, names, results, name, **attributes)
        return self._made[key]

    def tensor(self, value: Operand, shape: Sequence[int] | None = None) -> str:
        """The name of a tensor of (rows, *shape). A constant is repeated for each row."""
        shape = value.shape if shape is None else tuple(shape)
        if not isinstance(value, Value):
            rows = self.node("Shape", self._inputs[0].name, end=1)
            whole = self.node("Concat", rows, np.ones(len(shape), np.int64), axis=0)
            return self.node("Expand", value.reshape(1, *shape), whole)
        if shape == value.stored:
            return value.name
        return self.node("Reshape", value.name, np.array([0, *shape]))

    def cast(self, value: Operand, dtype: Any) -> Operand:
        if not isinstance(value, Value):
            return value.astype(dtype)
        if value.dtype == dtype:
            return value
        name = self.node("Cast", value.name, to=helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))
        return replace(value, name=name, dtype=np.dtype(dtype))

    def each(self, kind: str, *operands: Any, dtype: Any = None, **attributes: Any) -> Value:
        """An operation on each element. Operands are scalars, or of one rank and broadcast."""
        last = next(each for each in reversed(operands) if hasattr(each, "dtype"))
        given = [x if hasattr(x, "dtype") else np.array(x, last.dtype) for x in operands]
        shape = np.broadcast_shapes(*(each.shape for each in given))
        varying = [each for each in given if isinstance(each, Value)]
        spanned = np.broadcast_shapes(*(each.shape for each in varying)) == shape
        axes = significant(shape)
        # One that is stored with other axes of size 1 can stay so, if nothing is broadcast.
        alike = all(each.shape == shape or math.prod(each.shape) == 1 for each in given)
        full = [each.stored for each in varying if each.shape == shape]
        stored = full[0] if alike and full else tuple(shape[i] for i in axes) or (1,)
        names = []
        for each in given:
            own = tuple(each.shape[i] for i in axes) if each.shape else ()
            own = stored if each.shape == shape else own if not alike else ()
            own = own or (1,) * len(stored)
            if isinstance(each, Value):
                names.append(self.tensor(each, own))
            elif (spanned or each.size == 1) and (each == each.flat[0]).all():
                names.append(self._constant(np.asarray(each.flat[0])))
            else:
                names.append(self._constant(each.reshape(own)))
        name = self.node(kind, *names, **attributes)
        return Value(name, stored, shape, np.dtype(dtype or last.dtype))

    def model(self, metadata: dict[str, str]) -> onnx.ModelProto:
        needed, nodes = {each.name for each in self._outputs} | self._required, []
        for node in reversed(self._nodes.values()):
            if needed.intersection(node.output):
                needed.update(node.input)
                nodes.append(node)
        constants = [each for name, each in self._constants.items() if name in needed]
        graph = helper.make_graph(nodes[::-1], "policy", self._inputs, self._outputs, constants)
        opsets = [helper.make_opsetid("", OPSET)]
        if any(node.domain for node in nodes):
            opsets.append(helper.make_opsetid("ai.onnx.ml", 2))
        model = helper.make_model(
            graph, opset_imports=opsets, ir_version=IR_VERSION, producer_name="aftercast"
        )
        helper.set_model_props(model, metadata)
        return model

    def _constant(self, values: Any) -> str:
        tensor = numpy_helper.from_array(np.asarray(values))
        tensor.name = "%" + sha256(tensor.SerializeToString()).hexdigest()[:16]
        return self._constants.setdefault(tensor.name, tensor).name


def significant(shape: Shape) -> list[int]:
    """The axes that are not of size 1."""
    return [axis for axis, size in enumerate(shape) if size != 1]


def _described(name: str, shape: Shape, dtype: Any) -> onnx.ValueInfoProto:
    kind = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
    return helper.make_tensor_value_info(name, kind, ["rows", *shape])
