"""JAX's primitives as ONNX nodes. Axis 0 of every tensor is the rows, which JAX never sees."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from aftercast.policy.export.graph import Graph, Operand, Shape, Value, significant


class Call(NamedTuple):
    graph: Graph
    equation: Any
    params: dict[str, Any]
    shape: Shape  # of the first result, like the next
    dtype: np.dtype[Any]

    def result(self, name: str, stored: Sequence[int]) -> Value:
        return Value(name, tuple(stored), self.shape, self.dtype)


def evaluated(equation: Any, *arrays: Any) -> list[NDArray[Any]]:
    results = equation.primitive.bind(*arrays, **equation.params)
    return [*map(np.asarray, results if equation.primitive.multiple_results else [results])]


def rearranged(graph: Graph, x: Operand, move: Callable[[NDArray[Any]], Any]) -> Operand:
    """Any fixed selection of elements. Moving their positions instead shows which they are."""
    if not isinstance(x, Value):
        return np.asarray(move(x))
    size = math.prod(x.shape)
    places = np.asarray(move(np.arange(size, dtype=np.int32).reshape(x.shape)))
    flat, stored = places.ravel(), _compact(places.shape)
    if len(flat) == size and (flat == np.arange(size)).all():
        return x.reshape(places.shape)
    name = graph.node("Gather", graph.tensor(x, [size]), places.reshape(stored), axis=1)
    return Value(name, stored, places.shape, x.dtype)


def joined(graph: Graph, parts: Sequence[Operand], axis: int) -> Operand:
    parts = [part for part in parts if part.shape[axis]]
    if not any(isinstance(part, Value) for part in parts):
        return np.concatenate(parts, axis)  # type: ignore[arg-type]
    if len(parts) == 1:
        return parts[0]
    shape, dtype = [*parts[0].shape], next(x.dtype for x in parts if isinstance(x, Value))
    shape[axis] = sum(part.shape[axis] for part in parts)
    axes = significant(tuple(shape))
    names = [graph.tensor(graph.cast(x, dtype), [x.shape[i] for i in axes]) for x in parts]
    name = graph.node("Concat", *names, axis=1 + axes.index(axis))
    return Value(name, tuple(shape[i] for i in axes), tuple(shape), dtype)


def _compact(shape: Shape) -> Shape:
    return tuple(size for size in shape if size != 1) or (1,)


def _transposed(graph: Graph, x: Operand, order: Sequence[int]) -> Operand:
    if not isinstance(x, Value):
        return x.transpose(order)
    axes, shape = significant(x.shape), tuple(x.shape[i] for i in order)
    moved = [1 + axes.index(i) for i in order if i in axes]
    if moved == sorted(moved):
        return x.reshape(shape)
    name = graph.node("Transpose", graph.tensor(x, _compact(x.shape)), perm=[0, *moved])
    return Value(name, _compact(shape), shape, x.dtype)


def _slice(call: Call, x: Value) -> Value:
    if call.shape == x.shape:
        return x
    axes, strides = significant(x.shape), call.params["strides"] or [1] * len(x.shape)
    spans = call.params["start_indices"], call.params["limit_indices"], strides
    starts, ends, strides = (np.array(each)[axes] for each in spans)
    source = call.graph.tensor(x, _compact(x.shape))
    name = call.graph.node("Slice", source, starts, ends, 1 + np.arange(len(axes)), strides)
    return call.result(name, [call.shape[i] for i in axes])


def _split(call: Call, x: Value) -> list[Value]:
    source, axis, stored = along(call.graph, x, call.params["axis"])
    sizes = [*map(int, call.params.get("sizes") or [1] * stored[axis - 1])]
    first = call.graph.node("Split", source, np.array(sizes), axis=axis, outputs=len(sizes))
    return [
        Value(
            f"{first}+{i}" if i else first,
            (*stored[: axis - 1], sizes[i], *stored[axis:]),
            result.aval.shape,
            x.dtype,
        )
        for i, result in enumerate(call.equation.outvars)
    ]


def _stack(call: Call, *parts: Operand) -> Operand:
    axis = call.params["axis"]
    shape = (*call.shape[:axis], 1, *call.shape[axis + 1 :])
    return joined(call.graph, [part.reshape(shape) for part in parts], axis)


def _broadcast(call: Call, x: Value) -> Value:
    sizes = dict(zip(call.params["broadcast_dimensions"], x.shape, strict=True))
    if math.prod(x.shape) == math.prod(call.shape):
        return x.reshape(call.shape)
    source = call.graph.tensor(x, [sizes.get(i, 1) for i in significant(call.shape)])
    stored = _compact(call.shape)
    return call.result(call.graph.node("Expand", source, np.array([1, *stored])), stored)


def _reshape(call: Call, x: Operand) -> Operand:
    if call.equation.primitive.name == "reshape" and call.params["dimensions"]:
        x = _transposed(call.graph, x, call.params["dimensions"])
    return x.reshape(call.shape)


def _moved(call: Call, x: Operand, *indices: Any) -> Operand:
    if any(isinstance(each, Value) for each in indices):
        raise NotImplementedError
    indices = tuple(each.astype(np.int32) for each in indices)
    return rearranged(call.graph, x, lambda places: evaluated(call.equation, places, *indices)[0])


def _pad(call: Call, x: Operand, fill: Operand) -> Operand:
    size = math.prod(x.shape)
    both = joined(call.graph, [x.reshape((size,)), fill.reshape((1,))], 0)
    return rearranged(
        call.graph, both, lambda at: evaluated(call.equation, at[:-1].reshape(x.shape), at[-1])[0]
    )


def _gather(call: Call, x: Operand, indices: Operand) -> Operand:
    """Each place is what index 0 would select, plus the indices times their strides."""
    graph, numbers, size = call.graph, call.params["dimension_numbers"], math.prod(x.shape)

    def selected(places: NDArray[Any], at: Any) -> NDArray[Any]:
        clipped = call.params | {"mode": type(call.params["mode"]).CLIP, "fill_value": None}
        return evaluated(call.equation.replace(params=clipped), places, at.astype(np.int32))[0]

    if not isinstance(indices, Value):
        return rearranged(graph, x, partial(selected, at=indices))
    axes, lead = [*numbers.start_index_map], (1,) * (len(indices.shape) - 1)
    last = (np.array(x.shape) - call.params["slice_sizes"])[axes].reshape(*lead, -1)
    strides = np.array([math.prod(x.shape[i + 1 :]) for i in axes]).reshape(*lead, -1)
    offsets = graph.each("Mul", graph.each("Min", graph.each("Max", indices, 0), last), strides)
    offsets = reduced(graph, "ReduceSum", offsets, [len(lead)])
    spread = [1 if i in numbers.offset_dims else n for i, n in enumerate(call.shape)]
    first = selected(np.arange(size, dtype=np.int32).reshape(x.shape), np.zeros(indices.shape))
    places = graph.each("Add", offsets.reshape(spread), first.astype(np.int64))
    if not isinstance(x, Value):
        return call.result(graph.node("Gather", x.ravel(), places.name), places.stored)
    count = [math.prod(call.shape)]
    flat = graph.tensor(x, [size]), graph.tensor(places, count)
    return call.result(graph.node("GatherElements", *flat, axis=1), count)


def reduced(graph: Graph, kind: str, x: Value, axes: Sequence[int]) -> Value:
    shape = tuple(size for i, size in enumerate(x.shape) if i not in axes)
    if not (axes := [i for i in axes if x.shape[i] > 1]):
        return x.reshape(shape)
    source, places, stored = _laid_out(graph, x)
    gone = [places[i] for i in axes]
    left = tuple(size for i, size in enumerate(stored, 1) if i not in gone)
    name = graph.node(kind, source, np.array(gone), keepdims=int(len(stored) == 1))
    return Value(name, left if len(stored) > 1 else (1,), shape, x.dtype)


def _laid_out(graph: Graph, x: Operand) -> tuple[str, dict[int, int], Shape]:
    """A tensor for `x`, where in it each axis longer than 1 is, and the shape of its rows."""
    stored = _compact(x.shape)
    if isinstance(x, Value) and _compact(x.stored) == stored:
        stored = x.stored
    places = dict(zip(significant(x.shape), significant(stored), strict=True))
    return graph.tensor(x, stored), {axis: 1 + place for axis, place in places.items()}, stored


def _reduce(kind: str, call: Call, x: Value) -> Operand:
    number: Any = call.graph.cast(x, np.int64) if x.dtype == bool else x
    return call.graph.cast(reduced(call.graph, kind, number, call.params["axes"]), call.dtype)


def along(graph: Graph, x: Operand, axis: int) -> tuple[str, int, Shape]:
    """A tensor for `x`, where the axis is in it, and the shape of its rows."""
    if x.shape[axis] == 1:
        return graph.tensor(x), 1 + axis, x.shape
    source, places, stored = _laid_out(graph, x)
    return source, places[axis], stored


def _extreme(kind: str, call: Call, x: Value) -> Value:
    number = call.graph.cast(x, np.int64) if x.dtype == bool else x
    source, axis, stored = along(call.graph, number, *call.params["axes"])
    name = call.graph.node(kind, source, axis=axis, keepdims=int(len(stored) == 1))
    return call.result(name, stored[: axis - 1] + stored[axis:] or (1,))


def _cumsum(call: Call, x: Value) -> Value:
    source, axis, stored = along(call.graph, x, call.params["axis"])
    reverse = int(call.params["reverse"])
    return call.result(call.graph.node("CumSum", source, np.array(axis), reverse=reverse), stored)


def _sort(call: Call, *operands: Operand) -> list[Value]:
    if call.params["num_keys"] > 1:
        raise NotImplementedError
    graph, results = call.graph, []
    keys, axis, stored = along(graph, operands[0], call.params["dimension"])
    count = np.array([stored[axis - 1]])
    order = graph.node("TopK", keys, count, axis=axis, largest=0, outputs=2) + "+1"
    for each in operands:
        name = graph.node("GatherElements", graph.tensor(each, stored), order, axis=axis)
        results.append(Value(name, stored, call.shape, each.dtype))
    return results


def _dot(call: Call, left: Operand, right: Operand) -> Operand:
    graph, (summed, batched) = call.graph, call.params["dimension_numbers"]

    def matrix(side: int, x: Operand, summed_last: bool) -> Operand:
        free = [i for i in range(len(x.shape)) if i not in (*summed[side], *batched[side])]
        groups = [batched[side], *((free, summed[side]) if summed_last else (summed[side], free))]
        shape = [math.prod(x.shape[i] for i in group) for group in groups]
        x = _transposed(graph, graph.cast(x, call.dtype), [i for group in groups for i in group])
        return x.reshape(shape)

    left, right = matrix(0, left, True), matrix(1, right, False)
    (batch, height, inner), width = left.shape, right.shape[2]
    if batch == 1 and isinstance(left, Value) and not isinstance(right, Value):
        lead = [height] * (height > 1)
        name = graph.node("MatMul", graph.tensor(left, [*lead, inner]), right[0])
        return call.result(name, [*lead, width])
    factors = (graph.tensor(x) if isinstance(x, Value) else x for x in (left, right))
    return call.result(graph.node("MatMul", *factors), [batch, height, width])


def _convolve(call: Call, x: Operand, kernel: Operand) -> Operand:
    graph, given = call.graph, call.params
    if isinstance(kernel, Value) or {*given["lhs_dilation"], given["batch_group_count"]} != {1}:
        raise NotImplementedError
    inward, for_kernel, outward = given["dimension_numbers"]
    images = _slid(
        graph,
        "Conv",
        _transposed(graph, x, inward),
        tuple(call.shape[i] for i in outward),
        kernel.transpose(for_kernel),
        strides=given["window_strides"],
        pads=np.ravel(given["padding"], "F").tolist(),
        dilations=given["rhs_dilation"],
        group=given["feature_group_count"],
    )
    return _transposed(graph, images, np.argsort(outward).tolist())


def _pool(kind: str, call: Call, x: Value) -> Operand:
    graph, given = call.graph, call.params
    if {*given["base_dilation"], *given["window_dilation"]} != {1}:
        raise NotImplementedError
    sizes, strides, pads = (
        np.array(given[n]) for n in ("window_dimensions", "window_strides", "padding")
    )
    moving = np.flatnonzero((sizes > 1) | (strides > 1) | pads.any(1)).tolist()
    still = [i for i in range(len(sizes)) if i not in moving]
    channels = math.prod(x.shape[i] for i in still)
    images = _transposed(graph, x, still + moving)
    pooled = _slid(
        graph,
        kind,
        images.reshape((1, channels, *images.shape[len(still) :])),
        (1, channels, *(call.shape[i] for i in moving)),
        kernel_shape=sizes[moving].tolist(),
        strides=strides[moving].tolist(),
        pads=pads[moving].ravel("F").tolist(),
        **({"count_include_pad": 1} if kind == "AveragePool" else {}),
    )
    pooled = graph.each("Mul", pooled, int(sizes.prod())) if kind == "AveragePool" else pooled
    pooled = pooled.reshape([call.shape[i] for i in still + moving])
    return _transposed(graph, pooled, np.argsort(still + moving).tolist())


def _slid(
    graph: Graph, kind: str, x: Operand, shape: Shape, *more: Any, **attributes: Any
) -> Value:
    """A sliding window over (images, channels, ...), with all the rows' images as one batch."""
    images = graph.node("Reshape", graph.tensor(x), np.array([-1, *x.shape[1:]]))
    name = graph.node(kind, images, *more, **attributes)
    return Value(graph.node("Reshape", name, np.array([-1, *shape])), shape, shape, x.dtype)


def _select(call: Call, which: Operand, *cases: Operand) -> Operand:
    graph, chosen = call.graph, cases[0]
    if not isinstance(which, Value) and (which == which.flat[0]).all():
        return cases[int(which.flat[0])]
    for index, case in enumerate(cases[1:], 1):
        here = which if which.dtype == bool else graph.each("Equal", which, index, dtype=bool)
        numbers = (graph.cast(x, np.int64) if x.dtype == bool else x for x in (case, chosen))
        chosen = graph.each("Where", here, *numbers)
    return graph.cast(chosen, call.dtype)


def _arithmetic(kind: str, neutral: float, call: Call, left: Operand, right: Operand) -> Operand:
    for x, other in [(left, right), (right, left)][: 1 if kind in ("Sub", "Div") else 2]:
        if not isinstance(other, Value) and x.shape == call.shape and (other == neutral).all():
            return x
    return call.graph.each(kind, left, right)


def _power(call: Call, x: Value, exponent: int | None = None) -> Value:
    exponent = exponent or call.params["y"]
    return call.graph.each(*(("Mul", x, x) if exponent == 2 else ("Pow", x, exponent)))


def _plain(kind: str, call: Call, *operands: Operand) -> Value:
    return call.graph.each(kind, *operands, dtype=call.dtype)


def _logical(kind: str, call: Call, *operands: Operand) -> Value:
    if call.dtype != bool:
        raise NotImplementedError
    return call.graph.each(kind, *operands)


def _then(outer: str, inner: str, call: Call, *operands: Operand) -> Value:
    return call.graph.each(outer, _plain(inner, call, *operands))


def _unequal(call: Call, left: Operand, right: Operand) -> Value:
    itself = isinstance(left, Value) and isinstance(right, Value) and left == right
    if itself and left.dtype.kind == "f":
        return _plain("IsNaN", call, left)
    return _then("Not", "Equal", call, left, right)


_NAMED_ALIKE = "abs acos asin asinh atan atanh ceil cos cosh erf exp floor log neg pow sign sin"
_PLAIN = {
    **{name: name.capitalize() for name in f"{_NAMED_ALIKE} sinh sqrt tan tanh".split()},
    "logistic": "Sigmoid",
    "eq": "Equal",
    "lt": "Less",
    "le": "LessOrEqual",
    "gt": "Greater",
    "ge": "GreaterOrEqual",
}
_REDUCTIONS = {"sum": "Sum", "prod": "Prod", "max": "Max", "or": "Max", "min": "Min", "and": "Min"}

RULES: dict[str, Callable[..., Any]] = {
    **{name: partial(_plain, kind) for name, kind in _PLAIN.items()},
    **{name: partial(_logical, name.capitalize()) for name in ("and", "or", "xor", "not")},
    **{f"reduce_{name}": partial(_reduce, f"Reduce{kind}") for name, kind in _REDUCTIONS.items()},
    **dict.fromkeys(("reshape", "squeeze", "copy", "stop_gradient", "name"), _reshape),
    **dict.fromkeys(("rev", "dynamic_slice", "tile"), _moved),
    **dict.fromkeys(("split", "unstack"), _split),
    "add": partial(_arithmetic, "Add", 0),
    "sub": partial(_arithmetic, "Sub", 0),
    "mul": partial(_arithmetic, "Mul", 1),
    "div": partial(_arithmetic, "Div", 1),
    "max": partial(_arithmetic, "Max", -np.inf),
    "min": partial(_arithmetic, "Min", np.inf),
    "rem": lambda call, x, y: call.graph.each("Mod", x, y, fmod=1),
    "ne": _unequal,
    "rsqrt": partial(_then, "Reciprocal", "Sqrt"),
    "log1p": lambda call, x: call.graph.each("Log", call.graph.each("Add", x, 1)),
    "expm1": lambda call, x: call.graph.each("Sub", call.graph.each("Exp", x), 1),
    "erfc": lambda call, x: call.graph.each("Sub", 1, call.graph.each("Erf", x)),
    "is_finite": lambda call, x: call.graph.each(
        "Less", call.graph.each("Abs", x), np.inf, dtype=bool
    ),
    "clamp": lambda call, low, x, high: _plain("Min", call, _plain("Max", call, x, low), high),
    "integer_pow": _power,
    "square": partial(_power, exponent=2),
    "convert_element_type": lambda call, x: call.graph.cast(x, call.dtype),
    "select_n": _select,
    "broadcast_in_dim": _broadcast,
    "transpose": lambda call, x: _transposed(call.graph, x, call.params["permutation"]),
    "slice": _slice,
    "concatenate": lambda call, *parts: joined(call.graph, parts, call.params["dimension"]),
    "stack": _stack,
    "pad": _pad,
    "gather": _gather,
    "argmax": partial(_extreme, "ArgMax"),
    "argmin": partial(_extreme, "ArgMin"),
    "cumsum": _cumsum,
    "sort": _sort,
    "dot_general": _dot,
    "conv_general_dilated": _convolve,
    "reduce_window_max": partial(_pool, "MaxPool"),
    "reduce_window_sum": partial(_pool, "AveragePool"),
}
