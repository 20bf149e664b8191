"""Export of a detector to an ONNX model."""

import base64
import dataclasses
import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import onnx
import safetensors.numpy
from onnx import TensorProto, helper

from lbpnet_jax.data.preprocessing import Preprocessing
from lbpnet_jax.data.views import ViewBatch
from lbpnet_jax.export.graph_builder import SYMBOLIC_BATCH_SIZE, GraphBuilder, Value
from lbpnet_jax.export.jaxpr_to_onnx import convert_jaxpr
from lbpnet_jax.export.verification import create_example_inputs, verify_onnx_model
from lbpnet_jax.inference import onnx_file, serialization, verdicts
from lbpnet_jax.inference.backend import InferenceBackend
from lbpnet_jax.inference.detector import Detector
from lbpnet_jax.inference.jax_backend import get_jax_backend, serialize_architecture
from lbpnet_jax.models.outputs import Outputs
from lbpnet_jax.models.params import KEY_SEPARATOR, Params
from lbpnet_jax.ops.platform import plain_definitions
from lbpnet_jax.stored_keys import OUTPUT_TENSOR_KEYS, PREPROCESSING_KEYS, serialize_attributes

# The opset and IR versions are compatible with onnxruntime 1.12.
OPSET_VERSION = 17
IR_VERSION = 8

# These preprocessing keys are also top-level metadata, for consumers that do not parse JSON.
_TOP_LEVEL_PREPROCESSING_KEYS = ("size", "channels", "crop", "resize")


class OnnxExport(NamedTuple):
    """The content of an ONNX file, and its largest logit difference from JAX during verification."""

    content: bytes
    max_logit_error: float


def export_onnx(detector: Detector) -> OnnxExport:
    """Convert `detector` to a verified ONNX file that `lbpnet_jax.load` opens.

    Raises:
        UserError: `detector` is an export, its network cannot be converted, or verification fails.
    """
    model = build_onnx_model(detector)
    max_logit_error = verify_onnx_model(model, detector)
    return OnnxExport(serialize_with_metadata(model, detector), max_logit_error)


def convert_network(backend: InferenceBackend, preprocessing: Preprocessing) -> bytes:
    """Return a verified ONNX model that ends at the network's outputs, for `OnnxBackend`.

    Raises:
        UserError: As in `export_onnx`.
    """
    detector = Detector(backend, preprocessing)
    model = build_onnx_model(detector)
    verify_onnx_model(model, detector)
    return onnx_file.extract_network(model.SerializeToString()).content


def build_onnx_model(detector: Detector, *, omit_weights: bool = False) -> onnx.ModelProto:
    """Return an unverified model that maps uint8 views to float64 scores.

    If `detector.needs_reference`, it has a `reference` input with one image for each probe.

    Args:
        detector: The detector.
        omit_weights: Whether each parameter is an initializer without data, named as in a detector file.

    Raises:
        UserError: `detector` is an export, or its network cannot be converted.
    """
    params = get_jax_backend(detector.backend).params
    input_shapes = {name: views.shape[1:] for name, views in create_example_inputs(detector).items()}
    batch = {
        name: jax.ShapeDtypeStruct((SYMBOLIC_BATCH_SIZE, *shape), np.float32)
        for name, shape in input_shapes.items()
    }
    with plain_definitions():
        traced = jax.make_jaxpr(functools.partial(_compute_graph_outputs, detector))(params, batch)
    graph = GraphBuilder(sorted(batch))  # JAX flattens a dict in sorted key order.
    weights = _add_placeholders(graph, params) if omit_weights else map(np.asarray, jax.tree.leaves(params))
    masked_logits, *intermediates = convert_jaxpr(
        graph, traced.jaxpr, traced.consts, [*weights, *graph.float_inputs]
    )

    # `extract_network` and `verify_onnx_model` find these intermediate tensors by name.
    intermediate_infos = []
    names = ("logit", *OUTPUT_TENSOR_KEYS)
    for name, value, aval in zip(names, intermediates, traced.out_avals[1:], strict=False):
        graph.add_node("Reshape", value, [-1, *aval.shape[1:]], name=name)
        intermediate_infos.append(_create_batch_info(name, TensorProto.FLOAT, aval.shape[1:]))

    # Compute the sigmoid in float64, so that large logits do not round to the same score.
    double_logits = graph.add_node("Cast", masked_logits, to=TensorProto.DOUBLE)
    spoof_odds = graph.add_node("Exp", graph.add_node("Neg", double_logits))
    scores = graph.add_node("Div", 1.0, graph.add_node("Add", 1.0, spoof_odds))
    graph.add_node("Reshape", scores, [-1], name="score")

    onnx_graph = helper.make_graph(
        graph.nodes,
        detector.backend.title,
        inputs=[_create_batch_info(name, TensorProto.UINT8, shape) for name, shape in input_shapes.items()],
        outputs=[_create_batch_info("score", TensorProto.DOUBLE, ())],
        initializer=graph.initializers,
        value_info=intermediate_infos,
    )
    return helper.make_model(
        onnx_graph,
        opset_imports=[helper.make_opsetid("", OPSET_VERSION)],
        ir_version=IR_VERSION,
        producer_name="lbpnet-jax",
        doc_string="Takes gray or RGB pixels, 0 to 255. An image is live if score >= threshold.",
    )


def serialize_with_metadata(model: onnx.ModelProto, detector: Detector) -> bytes:
    """Add to `model` the metadata that `lbpnet_jax.load` needs to restore `detector`, and serialize it."""
    # Omit the training image hashes, because an exported file is distributed to third parties.
    detector = dataclasses.replace(
        detector, preprocessing=detector.preprocessing.embed_resources(), exact_hashes=None
    )
    preprocessing = serialize_attributes(detector.preprocessing, PREPROCESSING_KEYS)
    array_content = safetensors.numpy.save(serialization.serialize_arrays(detector))
    metadata = {"architecture": serialize_architecture(detector.backend)}
    metadata |= serialization.serialize_metadata(detector)
    metadata |= {key: str(preprocessing[key]) for key in _TOP_LEVEL_PREPROCESSING_KEYS}
    metadata["arrays"] = base64.b64encode(array_content).decode()
    metadata["checksum"] = onnx_file.compute_checksum(model.graph.SerializeToString(), metadata)
    helper.set_model_props(model, metadata)
    return model.SerializeToString()


def _add_placeholders(graph: GraphBuilder, params: Params) -> list[Value]:
    return [
        graph.add_placeholder(jax.tree_util.keystr(path, simple=True, separator=KEY_SEPARATOR), leaf.shape)
        for path, leaf in jax.tree.leaves_with_path(params)
    ]


def _compute_graph_outputs(
    detector: Detector, params: Params, inputs: ViewBatch
) -> tuple[jax.Array, jax.Array, Outputs]:
    """Return the logits with -inf for out-of-distribution images, the raw logits, and the network outputs."""
    model = get_jax_backend(detector.backend).model
    outputs = model.compute_outputs(params, {name: inputs[name] for name in model.view_names})
    if detector.needs_reference:
        references = model.compute_outputs(params, {"image": inputs["reference"]}).values[:, None]
    else:
        references = None if detector.references is None else detector.references[None]
    logits = verdicts.compute_logits(outputs.values, references)
    if detector.ood_detector is None:
        return logits, logits, outputs
    is_outlier = detector.ood_detector.is_out_of_distribution(outputs.features)
    return jnp.where(is_outlier, -jnp.inf, logits), logits, outputs


def _create_batch_info(name: str, element_type: int, example_shape: tuple[int, ...]) -> onnx.ValueInfoProto:
    return helper.make_tensor_value_info(name, element_type, ("batch", *example_shape))
