"""Runs of primitives that a runtime does as one. For one row, a node's cost is all overhead."""

import math
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np

from aftercast.policy.export.graph import Graph, Operand, Value, significant
from aftercast.policy.export.primitives import Call, along, reduced


class _NoMatch(Exception):
    pass


class Shortcuts:
    """Remembers what made each value. The nodes that a shortcut passes by are dropped as unused."""

    def __init__(self, graph: Graph):
        self._graph, self._origins = graph, dict[str, tuple[Call, list[Operand]]]()

    def note(self, result: Operand, call: Call, operands: list[Operand]) -> None:
        names = [each.name for each in operands if isinstance(each, Value)]
        if isinstance(result, Value) and result.name not in names:
            self._origins.setdefault(result.name, (call, operands))

    def take(self, call: Call, operands: list[Operand]) -> Value | None:
        ways: dict[str, list[Callable[..., Value]]] = {
            "div": [self._softmax],
            "mul": [self._unit_norm],
            "min": [self._second_clip, self._clip],
            "reduce_sum": [self._sum_of_squares, self._weighted_sum],
        }
        for way in ways.get(call.equation.primitive.name, ()):
            with suppress(_NoMatch):
                return way(call, *operands)
        return None

    def _made(self, x: Operand, primitive: str, shape: Any = None) -> list[Any]:
        """The operands of the primitive that made `x`, in this shape if one is given."""
        _expect(isinstance(x, Value) and x.name in self._origins)
        call, operands = self._origins[x.name]  # type: ignore[union-attr]
        _expect(call.equation.primitive.name == primitive and shape in (None, call.shape))
        return operands

    def _summed(self, total: Any) -> tuple[Value, int]:
        """What `total` adds up, over one axis that it keeps."""
        (x,) = self._made(total, "reduce_sum")
        axis, *others = self._origins[total.name][0].params["axes"]
        _expect(not others and total.shape == (*x.shape[:axis], 1, *x.shape[axis + 1 :]))
        return x, axis

    def _softmax(self, call: Call, weights: Operand, total: Operand) -> Value:
        summed, axis = self._summed(total)
        (shifted,) = self._made(weights, "exp", call.shape)
        x, shift = self._made(shifted, "sub", call.shape)
        _expect(_same(summed, weights) and x.shape == call.shape and shift.shape == total.shape)
        source, axis, stored = along(self._graph, x, axis)
        return call.result(self._graph.node("Softmax", source, axis=axis), stored)

    def _unit_norm(self, call: Call, x: Operand, factor: Operand) -> Value:
        """x / sqrt(mean(x²) + ε), spelled in the way that onnxruntime fuses."""
        (variance,) = self._made(factor, "rsqrt", factor.shape)
        mean, epsilon = self._made(variance, "add", factor.shape)
        total, count = self._made(mean, "div", factor.shape)
        squares, axis = self._summed(total)
        _expect(all(_same(x, each) for each in self._made(squares, "mul", call.shape)))
        _expect(axis == len(x.shape) - 1 and _scalar(count) == x.shape[-1])
        node, (source, _, stored) = self._graph.node, along(self._graph, x, axis)
        mean = node("ReduceMean", node("Pow", source, np.float32(2)), np.array([-1]))
        unit = node("Div", source, node("Sqrt", node("Add", mean, _scalar(epsilon))))
        return call.result(node("Mul", unit, np.ones(stored[-1], np.float32)), stored)

    def _clip(self, call: Call, high: Operand, floored: Operand) -> Value:
        low, x = self._made(floored, "max", call.shape)
        _expect(isinstance(x, Value) and x.shape == call.shape)
        return call.result(self._graph.node("Clip", x.name, _scalar(low), _scalar(high)), x.stored)

    def _second_clip(self, call: Call, high: Any, floored: Operand) -> Value:
        """Bounds before a change of units move into those after it."""
        low, shifted = self._made(floored, "max", call.shape)
        stretched, shift = self._made(shifted, "add", call.shape)
        clipped, scale = self._made(stretched, "mul", call.shape)
        most, floored = self._made(clipped, "min", call.shape)
        least, x = self._made(floored, "max", call.shape)
        fixed = not any(isinstance(each, Value) for each in (low, high, shift, scale, most, least))
        _expect(fixed and (scale > 0).all())
        each = self._graph.each
        low, high = (np.clip(bound * scale + shift, low, high) for bound in (least, most))
        return each("Min", each("Max", each("Add", each("Mul", x, scale), shift), low), high)

    def _weighted_sum(self, call: Call, products: Value) -> Value:
        """Rows of a matrix, each times a weight."""
        factors = self._made(products, "mul", products.shape)
        weights, matrix = sorted(factors, key=lambda factor: math.prod(factor.shape))
        axes = significant(products.shape)
        _expect(len(axes) == 2 and matrix.shape == products.shape and call.dtype.kind == "f")
        _expect([*call.params["axes"]] == significant(weights.shape) == axes[:1])
        height, width = (products.shape[i] for i in axes)
        tensors = map(self._graph.tensor, (weights, matrix), ([1, height], [height, width]))
        return call.result(self._graph.node("MatMul", *tensors), [1, width])

    def _sum_of_squares(self, call: Call, squares: Value) -> Value:
        (x,) = self._made(squares, "integer_pow", squares.shape)
        _expect(self._origins[squares.name][0].params["y"] == 2)
        _expect(math.prod(call.shape) < math.prod(x.shape))
        return reduced(self._graph, "ReduceSumSquare", x, call.params["axes"])


def _expect(holds: object) -> None:
    if not holds:
        raise _NoMatch


def _same(left: Operand, right: Operand) -> bool:
    return isinstance(left, Value) and isinstance(right, Value) and left == right


def _scalar(x: Any) -> Any:
    _expect(not isinstance(x, Value) and (x == x.flat[0]).all())
    return x.flat[0]
