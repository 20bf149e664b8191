"""A builder of ONNX nodes and initializers."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from onnx import NodeProto, TensorProto, helper, numpy_helper

Value = str | np.ndarray  # The name of a tensor in the graph, or a constant.

# The batch size used for tracing. No other axis has length `SYMBOLIC_BATCH_SIZE`, so that length identifies
# the dynamic batch axis.
SYMBOLIC_BATCH_SIZE = 1_000_003


class GraphBuilder:
    """Accumulates an ONNX graph whose only dynamic dimension is the leading batch axis.

    OpenCV requires constant weights and shapes, so no node reads a tensor's shape.

    Attributes:
        nodes: The nodes, in topological order.
        float_inputs: The name of each uint8 input after its cast to float32.
        placeholders: The initializers that have a shape but no data, by name.
    """

    def __init__(self, input_names: Sequence[str]) -> None:
        self.nodes: list[NodeProto] = []
        self.placeholders: dict[str, TensorProto] = {}
        # These caches are keyed by `id(array)`, and hold a reference to each array so that its id is not
        # reused.
        self._constants: dict[int, tuple[np.ndarray, TensorProto]] = {}
        self._transposed_weights: dict[tuple[int, tuple[int, ...]], np.ndarray] = {}
        # TensorRT allows uint8 only for graph inputs.
        self.float_inputs = [self.add_node("Cast", name, to=TensorProto.FLOAT) for name in input_names]

    @property
    def initializers(self) -> list[TensorProto]:
        return [*(tensor for _, tensor in self._constants.values()), *self.placeholders.values()]

    def add_placeholder(self, name: str, shape: Sequence[int]) -> str:
        """Add a float32 initializer without data, for `insert_weights` to fill, and return `name`."""
        self.placeholders[name] = TensorProto(name=name, data_type=TensorProto.FLOAT, dims=shape)
        return name

    def add_node(self, operator: str, *inputs: Any, name: str = "", **attributes: Any) -> str:
        """Append a node with one output.

        Args:
            operator: The ONNX operator type.
            *inputs: Tensor names, or constants to store as initializers.
            name: The output tensor's name. The default is the node's generated name.
            **attributes: The operator's attributes.

        Returns:
            The output tensor's name.
        """
        node_name = f"{operator}_{len(self.nodes)}"
        output_name = name or node_name
        input_names = [self._get_tensor_name(value) for value in inputs]
        self.nodes.append(helper.make_node(operator, input_names, [output_name], node_name, **attributes))
        return output_name

    def add_reshape(self, x: Value, shape: Sequence[int]) -> str:
        """Reshape `x`. (batch,) becomes (batch, 1), since OpenCV 4 repeats a 1-D batch's first value."""
        if tuple(shape) == (SYMBOLIC_BATCH_SIZE,):
            shape = (SYMBOLIC_BATCH_SIZE, 1)
        return self.add_node("Reshape", x, [-1 if size == SYMBOLIC_BATCH_SIZE else size for size in shape])

    def add_batch_zeros(self, rank: int) -> str:
        """Return zeros of shape (batch, 1, ..., 1), which broadcast a constant over the batch."""
        first_pixels = self.add_node(
            "Slice", self.float_inputs[0], [0, 0, 0], [1, 1, 1], [1, 2, 3], [1, 1, 1]
        )
        zeros = self.add_node("Mul", first_pixels, np.float32(0))
        return self.add_reshape(zeros, [SYMBOLIC_BATCH_SIZE] + [1] * (rank - 1))

    def transpose_weights(self, weights: Value, permutation: tuple[int, ...]) -> Value:
        """Transpose a placeholder or a constant. Equal arguments give one array, which is stored once."""
        if isinstance(weights, str):
            return self.add_node("Transpose", weights, perm=permutation)
        return self._transposed_weights.setdefault((id(weights), permutation), weights.transpose(permutation))

    def _get_tensor_name(self, value: Any) -> str:
        if isinstance(value, str):
            return value
        array = np.asarray(value)
        if id(array) not in self._constants:
            tensor = numpy_helper.from_array(array, f"constant_{len(self._constants)}")
            self._constants[id(array)] = (array, tensor)
        _, tensor = self._constants[id(array)]
        return tensor.name
