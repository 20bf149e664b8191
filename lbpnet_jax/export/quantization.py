"""Export with dynamic int8 quantization, verified by its verdicts on the user's captures."""

import itertools
import tempfile
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

import numpy as np
import onnx

from lbpnet_jax.errors import UserError
from lbpnet_jax.export import duplicates, onnx_export
from lbpnet_jax.inference import onnx_file
from lbpnet_jax.inference.captures import Captures, expand_captures
from lbpnet_jax.inference.detector import Detector
from lbpnet_jax.system.onnx_sessions import import_onnxruntime
from lbpnet_jax.system.streams import tee_iterator

MAX_CHANGED_FRACTION = 0.01
# The minimum sample size at which a verdict change rate of `MAX_CHANGED_FRACTION` is measurable.
MIN_CAPTURE_COUNT = 100
# Layers with fewer than `MIN_QUANTIZED_WEIGHT_COUNT` weights, including the heads, remain float32, because
# the size reduction is negligible.
MIN_QUANTIZED_WEIGHT_COUNT = 2**14


class Int8Export(NamedTuple):
    """An ONNX file's content, with the changed-verdict count and the total count of distinct captures."""

    content: bytes
    changed_count: int
    capture_count: int


class _VerdictComparison(NamedTuple):
    capture_count: int
    changed_count: int
    has_both_verdicts: bool


def export_int8(detector: Detector, images: Captures) -> Int8Export:
    """Convert `detector` to an ONNX file with int8 weights.

    Args:
        detector: A detector loaded from its safetensors file.
        images: Live and spoof captures on which to compare the verdicts before and after quantization.

    Returns:
        The file's content and the result of the comparison.

    Raises:
        UserError: `detector` needs a reference, `images` has too few distinct captures, or at least
            `MAX_CHANGED_FRACTION` of the verdicts change.
    """
    if detector.needs_reference:
        raise UserError(
            "int8 cannot be checked for a detector that needs a reference. Export without --int8."
        )
    model = _quantize_model(onnx_export.build_onnx_model(detector))
    content = onnx_export.serialize_with_metadata(model, detector)
    quantized = onnx_file.parse_onnx_detector(content, "The export")
    comparison = _compare_verdicts(detector, quantized, images)
    capture_count = comparison.capture_count
    if capture_count < MIN_CAPTURE_COUNT or not comparison.has_both_verdicts:
        raise UserError(
            f"Checking int8 needs {MIN_CAPTURE_COUNT} or more distinct captures that get a verdict, both "
            f"live and spoof. These have {capture_count}. Copies and re-encodings count once."
        )
    if comparison.changed_count >= MAX_CHANGED_FRACTION * capture_count:
        raise UserError(
            f"int8 changes {comparison.changed_count} of {capture_count} verdicts, which is not under "
            f"{MAX_CHANGED_FRACTION:.0%}, so nothing was written. Export without --int8."
        )
    return Int8Export(content, comparison.changed_count, capture_count)


def _compare_verdicts(detector: Detector, quantized: Detector, images: Captures) -> _VerdictComparison:
    """Count the distinct captures, and those for which `quantized` changes the verdict of any copy."""
    captures, remaining_captures = tee_iterator(expand_captures(images))
    float_captures, int8_captures = tee_iterator(remaining_captures)
    rows = zip(captures, detector.stream(float_captures), quantized.stream(int8_captures), strict=True)
    # `signatures` is keyed by verdict, because captures with different verdicts are never duplicates.
    signatures = defaultdict(list)
    changes = defaultdict(list)
    for capture, expected, actual in rows:
        if expected.score is not None or actual.score is not None:
            signatures[expected.verdict].append(duplicates.compute_thumbnail_signature(capture))
            changes[expected.verdict].append(actual.verdict != expected.verdict)

    capture_count = 0
    changed_count = 0
    for verdict, verdict_signatures in signatures.items():
        originals = duplicates.find_original_indices(verdict_signatures)
        capture_count += len(set(originals))
        changed_count += len(set(itertools.compress(originals, changes[verdict])))
    return _VerdictComparison(capture_count, changed_count, {"live", "spoof"} <= signatures.keys())


def _quantize_model(model: onnx.ModelProto) -> onnx.ModelProto:
    import_onnxruntime()
    from onnxruntime import quantization

    large_weight_names = {
        tensor.name
        for tensor in model.graph.initializer
        if np.prod(tensor.dims) >= MIN_QUANTIZED_WEIGHT_COUNT
    }
    node_names = [
        node.name
        for node in model.graph.node
        if node.op_type in ("MatMul", "Conv") and node.input[1] in large_weight_names
    ]
    with tempfile.TemporaryDirectory() as directory:
        float_path = Path(directory, "float32.onnx")
        int8_path = Path(directory, "int8.onnx")
        onnx.save(model, float_path)
        quantization.quantize_dynamic(
            float_path,
            int8_path,
            nodes_to_quantize=node_names or ["none"],  # An empty list would select every node.
            per_channel=True,
            # 7-bit weights prevent integer overflow on CPUs without VNNI, so verdicts match across hosts.
            reduce_range=True,
        )
        quantized = onnx.load(int8_path)
    quantized.producer_name = model.producer_name
    return quantized
