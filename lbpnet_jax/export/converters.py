"""Converters from JAX primitives to ONNX nodes.

A converter takes the graph, the operands, and the keywords `input_shapes`, `output_shape` and the primitive's
parameters. It covers only the uses that the networks make of its primitive: export verifies every graph.
"""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
from jax.extend.core import Jaxpr, Literal
from onnx import helper

from lbpnet_jax.errors import UserError
from lbpnet_jax.export.graph_builder import GraphBuilder, Value

Converter = Callable[..., Value]

_NHWC_TO_NCHW = (0, 3, 1, 2)
_NCHW_TO_NHWC = (0, 2, 3, 1)
_HWIO_TO_OIHW = (3, 2, 0, 1)

# The JAX primitives that each map to a single ONNX operator without attributes.
_ELEMENTWISE_OPERATORS = {
    "sub": "Sub", "mul": "Mul", "div": "Div", "pow": "Pow", "sqrt": "Sqrt", "exp": "Exp", "log": "Log",
    "logistic": "Sigmoid", "erf": "Erf", "tanh": "Tanh", "neg": "Neg", "abs": "Abs", "min": "Min",
    "lt": "Less", "le": "LessOrEqual", "gt": "Greater", "ge": "GreaterOrEqual",
    "copy": "Identity", "stop_gradient": "Identity",
}  # fmt: skip


def _convert_elementwise(operator: str, graph: GraphBuilder, *operands: Value, **_: Any) -> str:
    return graph.add_node(operator, *operands)


def _convert_add(
    graph: GraphBuilder, x: Value, y: Value, input_shapes: Any, output_shape: Any, **_: Any
) -> str:
    """Emit Add, flattening a constant bias. OpenCV requires rank 1 to fuse a bias with a preceding MatMul."""
    is_vector = isinstance(y, np.ndarray) and y.shape[-1:] == (y.size,)
    is_bias = is_vector and len(input_shapes[0]) == len(output_shape)
    return graph.add_node("Add", x, np.ravel(y) if is_bias else y)


def _convert_max(graph: GraphBuilder, x: Value, y: Value, **_: Any) -> str:
    is_relu = isinstance(y, np.ndarray) and not y.any()
    return graph.add_node("Relu", x) if is_relu else graph.add_node("Max", x, y)


def _convert_reduce_sum(graph: GraphBuilder, x: Value, axes: Any, output_shape: Any, **_: Any) -> str:
    return graph.add_reshape(graph.add_node("ReduceSum", x, axes), output_shape)


def _convert_reduce_max(graph: GraphBuilder, x: Value, axes: Any, output_shape: Any, **_: Any) -> str:
    return graph.add_reshape(graph.add_node("ReduceMax", x, axes=axes), output_shape)


def _convert_reshape(graph: GraphBuilder, x: Value, output_shape: Any, **_: Any) -> str:
    return graph.add_reshape(x, output_shape)


def _convert_cast(graph: GraphBuilder, x: Value, new_dtype: Any, **_: Any) -> str:
    return graph.add_node("Cast", x, to=helper.np_dtype_to_tensor_dtype(new_dtype))


def _convert_broadcast(
    graph: GraphBuilder, x: Value, shape: Any, broadcast_dimensions: Any, input_shapes: Any, **_: Any
) -> str:
    input_sizes = dict(zip(broadcast_dimensions, input_shapes[0], strict=True))
    expanded_shape = tuple(input_sizes.get(axis, 1) for axis in range(len(shape)))
    example_shape = (1, *shape[1:])
    if not isinstance(x, str):
        example = np.broadcast_to(x.reshape(expanded_shape), example_shape)
        return graph.add_node("Add", graph.add_batch_zeros(len(shape)), example)
    expanded = graph.add_reshape(x, expanded_shape)
    if expanded_shape == tuple(shape):
        return expanded
    return graph.add_node("Add", expanded, np.zeros(example_shape, np.float32))


def _convert_slice(
    graph: GraphBuilder,
    x: Value,
    start_indices: Any,
    limit_indices: Any,
    strides: Any,
    input_shapes: Any,
    **_: Any,
) -> str:
    slices = []
    for axis, size in enumerate(input_shapes[0]):
        stride = strides[axis] if strides else 1
        if (start_indices[axis], limit_indices[axis], stride) != (0, size, 1):
            slices.append((start_indices[axis], limit_indices[axis], axis, stride))
    if not slices:
        return graph.add_node("Identity", x)
    starts, ends, axes, steps = zip(*slices, strict=True)
    return graph.add_node("Slice", x, starts, ends, axes, steps)


def _convert_reverse(graph: GraphBuilder, x: Value, dimensions: Any, output_shape: Any, **_: Any) -> Value:
    for axis in dimensions:
        x = graph.add_node("Gather", x, np.arange(output_shape[axis])[::-1], axis=axis)
    return x


def _convert_pad(graph: GraphBuilder, x: Value, padding_value: Value, padding_config: Any, **_: Any) -> str:
    low, high, _interior = zip(*padding_config, strict=True)
    return graph.add_node("Pad", x, low + high, padding_value)


def _add_nchw_node(
    graph: GraphBuilder, operator: str, x: Value, *other_inputs: Value, padding: Any, **attributes: Any
) -> str:
    """Apply an NCHW operator to NHWC `x`. onnxruntime cancels the transposes between adjacent layers."""
    (top, bottom), (left, right) = padding[:2]
    x = graph.add_node("Transpose", x, perm=_NHWC_TO_NCHW)
    y = graph.add_node(operator, x, *other_inputs, pads=(top, left, bottom, right), **attributes)
    return graph.add_node("Transpose", y, perm=_NCHW_TO_NHWC)


def _convert_convolution(graph: GraphBuilder, x: Value, kernel: Value, **params: Any) -> str:
    is_constant = isinstance(kernel, np.ndarray) or kernel in graph.placeholders
    if tuple(params["lhs_dilation"]) != (1, 1) or not is_constant:
        raise UserError(
            "This network cannot be exported: convolutions must be 2-D, have a constant kernel, "
            "and not be transposed."
        )
    return _add_nchw_node(
        graph,
        "Conv",
        x,
        graph.transpose_weights(kernel, _HWIO_TO_OIHW),
        padding=params["padding"],
        dilations=params["rhs_dilation"],
        kernel_shape=params["input_shapes"][1][:2],
        strides=params["window_strides"],
        group=params["feature_group_count"],
    )


def _add_pool_node(graph: GraphBuilder, operator: str, x: Value, params: Any, **attributes: Any) -> str:
    return _add_nchw_node(
        graph,
        operator,
        x,
        padding=params["padding"][1:],
        kernel_shape=params["window_dimensions"][1:3],
        strides=params["window_strides"][1:3],
        **attributes,
    )


def _convert_sum_pool(graph: GraphBuilder, x: Value, **params: Any) -> str:
    means = _add_pool_node(graph, "AveragePool", x, params, count_include_pad=1)
    return graph.add_node("Mul", means, np.float32(np.prod(params["window_dimensions"])))


def _convert_dot_general(
    graph: GraphBuilder, x: Value, y: Value, dimension_numbers: Any, input_shapes: Any, **_: Any
) -> str:
    """Emit MatMul if the contracted and batch axes are in MatMul's order, and Einsum otherwise."""
    (x_contracting, y_contracting), (x_batch, y_batch) = dimension_numbers
    x_labels = list("abcdefgh"[: len(input_shapes[0])])
    y_labels = list("nopqrstu"[: len(input_shapes[1])])
    for x_axis, y_axis in zip((*x_contracting, *x_batch), (*y_contracting, *y_batch), strict=True):
        y_labels[y_axis] = x_labels[x_axis]
    all_labels = x_labels + y_labels
    free_labels = [label for label in all_labels if all_labels.count(label) == 1]
    output_labels = [x_labels[axis] for axis in x_batch] + free_labels
    contracted_labels = [x_labels[axis] for axis in x_contracting]

    is_x_in_order = contracted_labels == x_labels[-1:] and output_labels[: len(x_labels) - 1] == x_labels[:-1]
    is_y_unbatched = contracted_labels in (y_labels, y_labels[:-1])
    is_y_batched = y_labels[:-1] == x_labels[:-2] + contracted_labels
    if is_x_in_order and (is_y_unbatched or is_y_batched):
        return graph.add_node("MatMul", x, y)
    equation = f"{''.join(x_labels)},{''.join(y_labels)}->{''.join(output_labels)}"
    return graph.add_node("Einsum", x, y, equation=equation)


def _convert_prelu(graph: GraphBuilder, x: Value, slope: Value, **_: Any) -> str:
    """Emit relu(x) * (1 - slope) + x * slope. onnxruntime's PRelu would triple Silent-Face's run time."""
    x = graph.add_node("Transpose", x, perm=_NHWC_TO_NCHW)
    complement: Value
    if isinstance(slope, str):
        slope = graph.add_node("Reshape", slope, [-1, 1, 1])
        complement = graph.add_node("Sub", np.float32(1), slope)
    else:
        slope = slope.reshape(-1, 1, 1)
        complement = 1 - slope
    rectified_term = graph.add_node("Mul", graph.add_node("Relu", x), complement)
    linear_term = graph.add_node("Mul", x, slope)
    y = graph.add_node("Add", rectified_term, linear_term)
    return graph.add_node("Transpose", y, perm=_NCHW_TO_NHWC)


def _convert_layer_norm(graph: GraphBuilder, x: Value, scale: np.ndarray, jaxpr: Jaxpr) -> str:
    """Emit LayerNormalization, with epsilon set to the literal that `jaxpr` adds to the variance."""
    addends = (
        atom for equation in jaxpr.eqns if equation.primitive.name == "add" for atom in equation.invars
    )
    epsilon = next((float(atom.val) for atom in addends if isinstance(atom, Literal)), 0.0)
    return graph.add_node("LayerNormalization", x, scale, 0 * scale, axis=-1, epsilon=epsilon)


PRIMITIVE_CONVERTERS: dict[str, Converter] = {
    **{
        name: functools.partial(_convert_elementwise, operator)
        for name, operator in _ELEMENTWISE_OPERATORS.items()
    },
    "add": _convert_add,
    "max": _convert_max,
    "erfc": lambda graph, x, **_: graph.add_node("Sub", np.float32(1), graph.add_node("Erf", x)),
    "expm1": lambda graph, x, **_: graph.add_node("Sub", graph.add_node("Exp", x), np.float32(1)),
    "square": lambda graph, x, **_: graph.add_node("Mul", x, x),
    "rsqrt": lambda graph, x, **_: graph.add_node("Reciprocal", graph.add_node("Sqrt", x)),
    "integer_pow": lambda graph, x, y, **_: graph.add_node("Pow", x, np.float32(y)),
    "select_n": lambda graph, mask, on_false, on_true, **_: graph.add_node("Where", mask, on_true, on_false),
    "transpose": lambda graph, x, permutation, **_: graph.add_node("Transpose", x, perm=permutation),
    "concatenate": lambda graph, *operands, dimension, **_: graph.add_node(
        "Concat", *operands, axis=dimension
    ),
    "convert_element_type": _convert_cast,
    "reduce_sum": _convert_reduce_sum,
    "reduce_max": _convert_reduce_max,
    "reshape": _convert_reshape,
    "squeeze": _convert_reshape,
    "broadcast_in_dim": _convert_broadcast,
    "slice": _convert_slice,
    "rev": _convert_reverse,
    "pad": _convert_pad,
    "dot_general": _convert_dot_general,
    "conv_general_dilated": _convert_convolution,
    "reduce_window_max": lambda graph, x, **params: _add_pool_node(graph, "MaxPool", x, params),
    "reduce_window_sum": _convert_sum_pool,
}

# Maps (jitted function name, operand count) to a converter that emits a faster ONNX operator. Each
# converter's arguments are the graph, the operands and the keyword argument `jaxpr`.
FUNCTION_CONVERTERS: dict[tuple[str, int], Converter] = {
    ("channel_prelu", 2): _convert_prelu,
    ("hard_sigmoid", 1): lambda graph, x, **_: graph.add_node("HardSigmoid", x, alpha=1 / 6, beta=0.5),
    ("layer_norm", 2): _convert_layer_norm,
    ("row_softmax", 1): lambda graph, x, **_: graph.add_node("Softmax", x, axis=-1),
}
