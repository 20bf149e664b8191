"""Verification that onnxruntime reproduces JAX's results for a converted detector."""

import copy

import numpy as np
import onnx

from lbpnet_jax.data.views import ViewBatch
from lbpnet_jax.errors import Unassessable, UserError
from lbpnet_jax.inference import verdicts
from lbpnet_jax.inference.detector import Detector
from lbpnet_jax.inference.jax_backend import get_jax_backend
from lbpnet_jax.inference.onnx_backend import MAX_THREAD_COUNT
from lbpnet_jax.system.onnx_sessions import Session
from lbpnet_jax.system.threads import get_thread_count

TOLERANCE = 1e-3  # The absolute and relative tolerance for logits, and the absolute tolerance for scores.
# Low noise amplitudes produce equal adjacent pixels, which test LBP's tie-breaking.
_NOISE_AMPLITUDES = (2, 8, 32, 127)


def verify_onnx_model(model: onnx.ModelProto, detector: Detector) -> float:
    """Compare `model` in onnxruntime with `detector` in JAX, at two batch sizes.

    Logits are compared as well as scores, because saturated scores would agree regardless.

    Returns:
        The largest absolute difference in a logit.

    Raises:
        UserError: A difference exceeds `TOLERANCE`.
    """
    onnx.checker.check_model(model)
    model_with_logits = copy.deepcopy(model)
    model_with_logits.graph.output.extend(info for info in model.graph.value_info if info.name == "logit")
    session = Session(model_with_logits.SerializeToString(), min(get_thread_count(), MAX_THREAD_COUNT))
    inputs = create_example_inputs(detector)
    expected_logits, expected_scores = _compute_jax_results(detector, inputs)

    max_error = 0.0
    for batch_size in (1, len(expected_logits)):
        batch = {name: views[:batch_size] for name, views in inputs.items()}
        scores, logits = session.run(["score", "logit"], batch)
        logits_match = np.allclose(logits, expected_logits[:batch_size], rtol=TOLERANCE, atol=TOLERANCE)
        scores_match = np.allclose(scores, expected_scores[:batch_size], atol=TOLERANCE)
        if not (logits_match and scores_match):
            raise UserError(
                f"onnxruntime does not reproduce this detector's scores within {TOLERANCE}, "
                "so its ONNX graph was neither written nor used."
            )
        max_error = max(max_error, float(np.abs(logits - expected_logits[:batch_size]).max()))
    return max_error


def create_example_inputs(detector: Detector) -> ViewBatch:
    """Return a batch of noise images for each input of `detector`'s ONNX graph."""
    inputs = {name: _generate_noise_images(shape) for name, shape in detector.view_shapes.items()}
    if detector.needs_reference:
        inputs["reference"] = inputs["image"][::-1]
    return inputs


def _generate_noise_images(shape: tuple[int, ...]) -> np.ndarray:
    noise = np.random.default_rng(0).uniform(-1, 1, (len(_NOISE_AMPLITUDES), *shape))
    return (128 + noise * np.reshape(_NOISE_AMPLITUDES, (-1, 1, 1, 1))).astype(np.uint8)


def _compute_jax_results(detector: Detector, inputs: ViewBatch) -> tuple[np.ndarray, list[float]]:
    """Return the logits and the scores. An unassessed image has score 0."""
    batch = {name: inputs[name] for name in detector.backend.view_names}
    (outputs,) = get_jax_backend(detector.backend).run([batch])
    logits = []
    scores = []
    for index in range(len(outputs.values)):
        # The example references are the example images in reverse order.
        references = outputs.values[[-1 - index]] if detector.needs_reference else detector.references
        row = outputs.slice_rows(index, index + 1)
        logits.extend(verdicts.compute_logits(row.values, references))
        try:
            scores.append(verdicts.score_regions(row, references, detector.ood_detector).score)
        except Unassessable:
            scores.append(0.0)
    return np.array(logits), scores
