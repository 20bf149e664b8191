"""A jaxpr interpreter that emits ONNX nodes, so that each network is defined only in JAX."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from jax.extend.core import Jaxpr, Literal

from lbpnet_jax.errors import UserError
from lbpnet_jax.export.converters import FUNCTION_CONVERTERS, PRIMITIVE_CONVERTERS
from lbpnet_jax.export.graph_builder import SYMBOLIC_BATCH_SIZE, GraphBuilder, Value


def convert_jaxpr(
    graph: GraphBuilder, jaxpr: Jaxpr, constants: Sequence[Any], inputs: Sequence[Value]
) -> list[Value]:
    """Add the nodes for each equation of `jaxpr`, and fold those that have only constant operands.

    Args:
        graph: The graph to add to.
        jaxpr: A function traced with `SYMBOLIC_BATCH_SIZE`.
        constants: The values of `jaxpr.constvars`.
        inputs: The values of `jaxpr.invars`.

    Returns:
        The values of `jaxpr.outvars`.

    Raises:
        UserError: A primitive has no converter, or is used in an unsupported way.
    """
    values: dict[Any, Value] = dict(zip(jaxpr.constvars, map(np.asarray, constants), strict=True))
    values.update(zip(jaxpr.invars, inputs, strict=True))

    def read_value(atom: Any) -> Value:
        if isinstance(atom, Literal):
            return np.asarray(atom.val, atom.aval.dtype)  # type: ignore[attr-defined]
        return values[atom]

    for equation in jaxpr.eqns:
        operands = [read_value(atom) for atom in equation.invars]
        values.update(zip(equation.outvars, _convert_equation(graph, equation, operands), strict=True))
    return [read_value(atom) for atom in jaxpr.outvars]


def _convert_equation(graph: GraphBuilder, equation: Any, operands: list[Value]) -> list[Value]:
    primitive = equation.primitive
    params = equation.params
    callee = params.get("jaxpr") or params.get("call_jaxpr")
    if callee:
        convert_function = FUNCTION_CONVERTERS.get((params.get("name"), len(operands)))
        if convert_function:
            return [convert_function(graph, *operands, jaxpr=callee.jaxpr)]
        return convert_jaxpr(graph, callee.jaxpr, callee.consts, operands)

    output_shape = equation.outvars[0].aval.shape
    if SYMBOLIC_BATCH_SIZE not in output_shape and not any(isinstance(operand, str) for operand in operands):
        result = primitive.bind(*operands, **params)
        return list(map(np.asarray, result if primitive.multiple_results else [result]))
    if primitive.name not in PRIMITIVE_CONVERTERS:
        raise UserError(
            f"This network cannot be exported, because it uses JAX's {primitive.name}, "
            "which has no entry in PRIMITIVE_CONVERTERS."
        )
    input_shapes = [atom.aval.shape for atom in equation.invars]
    convert_primitive = PRIMITIVE_CONVERTERS[primitive.name]
    return [
        convert_primitive(graph, *operands, input_shapes=input_shapes, output_shape=output_shape, **params)
    ]
