"""Follows a JAX function of one row through a graph. What no input affects is worked out now."""

import math
from collections.abc import Callable, Sequence
from operator import itemgetter
from typing import Any

import jax
import numpy as np
from jax.extend.core import Literal

from aftercast.errors import InputError
from aftercast.policy.export.graph import Graph, Operand, Value, carrier
from aftercast.policy.export.primitives import RULES, Call, evaluated, joined, rearranged
from aftercast.policy.export.shortcuts import Shortcuts

# Primitives that only wrap another function, and the parameter that holds it.
_WRAPPERS = {
    **dict.fromkeys(("jit", "pjit", "checkpoint", "remat2"), "jaxpr"),
    **dict.fromkeys(("custom_jvp_call", "custom_vjp_call", "closed_call"), "call_jaxpr"),
}


def trace(graph: Graph, function: Callable[..., Any], *arguments: Any) -> Any:
    """`function` of trees of values, which it sees with a leading axis of one row."""
    values, structure = jax.tree.flatten(arguments)
    narrow = jax.dtypes.canonicalize_dtype
    examples = [jax.ShapeDtypeStruct((1, *each.shape), narrow(each.dtype)) for each in values]
    jaxpr, shapes = jax.make_jaxpr(function, return_shape=True)(
        *jax.tree.unflatten(structure, examples)
    )
    rows = [graph.cast(each, carrier(each.dtype)).reshape((1, *each.shape)) for each in values]
    results = []
    for each in _Tracer(graph).follow(jaxpr, rows):
        if not isinstance(each, Value):
            each = each.astype(carrier(each.dtype))
            each = Value(graph.tensor(each), each.shape, each.shape, each.dtype)
        results.append(each.reshape(each.shape[1:]))
    return jax.tree.unflatten(jax.tree.structure(shapes), results)


class _Tracer:
    def __init__(self, graph: Graph):
        self._graph, self._shortcuts = graph, Shortcuts(graph)

    def follow(self, closed: Any, arguments: Sequence[Operand]) -> list[Operand]:
        jaxpr = getattr(closed, "jaxpr", closed)
        known: dict[Any, Operand] = dict(zip(jaxpr.invars, arguments, strict=True))
        known |= zip(jaxpr.constvars, map(np.asarray, getattr(closed, "consts", ())), strict=True)

        def read(variable: Any) -> Operand:
            if isinstance(variable, Literal):
                return np.asarray(variable.val, variable.aval.dtype)  # type: ignore[attr-defined]
            value = known[variable]
            return value if math.prod(value.shape) else np.zeros(value.shape, variable.aval.dtype)

        for equation in jaxpr.eqns:
            results = self._apply(equation, [*map(read, equation.invars)])
            known |= zip(equation.outvars, results, strict=True)
        return [*map(read, jaxpr.outvars)]

    def _apply(self, equation: Any, operands: list[Operand]) -> Sequence[Operand]:
        name, results = equation.primitive.name, [each.aval for each in equation.outvars]
        if name in _WRAPPERS:
            return self.follow(equation.params[_WRAPPERS[name]], operands)
        if name == "scan":
            return self._unrolled(equation, operands)
        if not any(each.size for each in results):
            return [np.zeros(each.shape, each.dtype) for each in results]
        if not any(isinstance(each, Value) for each in operands):
            types = (each.aval.dtype for each in equation.invars)
            return evaluated(equation, *map(np.asarray, operands, types))
        try:
            if name not in RULES:
                raise NotImplementedError
            call = Call(
                self._graph, equation, equation.params, results[0].shape, carrier(results[0].dtype)
            )
            operands = [self._graph.cast(each, carrier(each.dtype)) for each in operands]
            made = self._shortcuts.take(call, operands) or RULES[name](call, *operands)
        except NotImplementedError:
            raise InputError(
                f"The encoder uses the JAX operation `{name}` in a way that cannot be exported to "
                "ONNX. Write it with other operations, or serve the policy with policy.act."
            ) from None
        if isinstance(made, list):
            return made
        self._shortcuts.note(made, call, operands)
        return [made]

    def _unrolled(self, equation: Any, operands: list[Operand]) -> list[Operand]:
        jaxpr, length, reverse = itemgetter("jaxpr", "length", "reverse")(equation.params)
        # JAX's releases state these counts in different ways, but the shapes always show them.
        carried = _unstacked(equation.outvars, jaxpr.out_avals)
        fixed = _unstacked(equation.invars, jaxpr.in_avals) - carried
        state, steps = operands[fixed : fixed + carried], []
        for step in range(length)[:: -1 if reverse else 1]:
            now = [
                rearranged(self._graph, x, itemgetter(step)) for x in operands[fixed + carried :]
            ]
            results = self.follow(jaxpr, [*operands[:fixed], *state, *now])
            state = results[:carried]
            steps.append([each.reshape((1, *each.shape)) for each in results[carried:]])
        stacks = zip(*steps[:: -1 if reverse else 1], strict=True)
        return [*state, *(joined(self._graph, parts, 0) for parts in stacks)]


def _unstacked(outer: Sequence[Any], inner: Sequence[Any]) -> int:
    """How many of a scan's variables have no axis of steps."""
    return sum(each.aval.ndim == body.ndim for each, body in zip(outer, inner, strict=True))
