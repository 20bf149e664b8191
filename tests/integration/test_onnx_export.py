"""Every architecture's export, in onnxruntime, in OpenCV and through `load`."""

import dataclasses
import json
from pathlib import Path
from typing import NamedTuple

import numpy as np
import onnx
import onnxruntime
import pytest

import lbpnet_jax
from lbpnet_jax.data.preprocessing import Preprocessing
from lbpnet_jax.errors import UserError
from lbpnet_jax.export.converters import PRIMITIVE_CONVERTERS
from lbpnet_jax.export.onnx_export import export_onnx
from lbpnet_jax.models.model import NETWORKS
from lbpnet_jax.models.spec import ModelSpec
from tests.helpers.opencv_dnn import run_opencv_inference
from tests.helpers.small_runs import TEST_NETWORKS, generate_texture
from tests.helpers.untrained_detectors import create_random_detector, create_tiny_detector, get_scores

pytestmark = pytest.mark.integration

# Each case is a tuple of (model spec, image size, channel count).
CASES = [
    (ModelSpec("lbpnet", {"circular": True, "ties": True, "centred": True}), 34, 1),
    (ModelSpec("nlbpnet_pixelwise", mirror_average=True), 34, 3),
    (ModelSpec("caffenet", embedding=25), 230, 3),
    (ModelSpec("googlenet"), 224, 1),
    (ModelSpec("resnet", mirror_average=True), 48, 3),
    (ModelSpec("ridges", mirror_average=True), 48, 1),
    (ModelSpec("dinov2", {"blocks": 2}, mirror_average=True), 42, 3),
    (ModelSpec("nlbpnet", embedding=4), 40, 1),
]


class ExportCase(NamedTuple):
    path: Path
    preprocessing: Preprocessing
    session: onnxruntime.InferenceSession
    inputs: dict[str, np.ndarray]
    reference: np.ndarray | None
    expected_scores: list[float]


@pytest.fixture(scope="module", params=CASES, ids=[model.title for model, _, _ in CASES])
def case(request, tmp_path_factory):
    model, size, channels = request.param
    references = None
    if model.embedding == 25:
        # The Siamese case with `embedding=25` stores `references`. The other has a reference image input.
        references = np.random.default_rng(0).normal(0, 0.1, (3, 25)).astype(np.float32)
    detector = create_random_detector(model, size, channels, threshold=0.25, references=references)
    path = tmp_path_factory.mktemp("export") / "detector.onnx"
    path.write_bytes(export_onnx(detector).content)

    images = np.stack([generate_image(seed, size, channels) for seed in range(3)])
    inputs = {"image": images}
    reference = None
    if detector.needs_reference:
        reference = images[0]
        inputs["reference"] = images[[0, 0, 0]]
    expected_scores = get_scores(detector.predict(images, reference))
    assert len(set(expected_scores)) == 3
    session = onnxruntime.InferenceSession(path)
    yield ExportCase(path, detector.preprocessing, session, inputs, reference, expected_scores)
    path.unlink()


@pytest.fixture(scope="module")
def export_content():
    return export_onnx(create_tiny_detector()).content


def generate_image(seed, size, channels):
    return np.dstack([generate_texture([seed, channel], seed % 2, size) for channel in range(channels)])


def truncate_content(content):
    return content[: len(content) // 2]


def corrupt_weights(content):
    weights = max(
        (tensor.raw_data for tensor in onnx.load_model_from_string(content).graph.initializer), key=len
    )
    return content.replace(weights, b"x" * 8 + weights[8:])


def remove_metadata(content):
    model = onnx.load_model_from_string(content)
    del model.metadata_props[:]
    return model.SerializeToString()


def test_every_architecture_has_an_export_case():
    """The face tests export the face networks, with their pretrained weights."""
    expected = (
        NETWORKS.keys() - TEST_NETWORKS.keys() - {"face", "face_ensemble", "face_fusion", "silent_face"}
    )
    assert {model.network for model, _, _ in CASES} == expected


def test_onnxruntime_scores_match_jax(case):
    (scores,) = case.session.run(None, case.inputs)
    np.testing.assert_allclose(scores, case.expected_scores, rtol=2e-3)


def test_opencv_scores_match_jax(case):
    np.testing.assert_allclose(run_opencv_inference(case.path, case.inputs), case.expected_scores, rtol=2e-3)


def test_loaded_export_scores_match_jax(case):
    predictions = lbpnet_jax.load(case.path).predict(case.inputs["image"], case.reference)
    np.testing.assert_allclose(get_scores(predictions), case.expected_scores, rtol=2e-3)


def test_uint8_inputs_are_consumed_only_by_cast_nodes(case):
    """TensorRT accepts a uint8 input only as the operand of a Cast node."""
    nodes = onnx.load(case.path).graph.node
    assert {node.op_type for node in nodes if case.inputs.keys() & set(node.input)} == {"Cast"}


def test_metadata_describes_the_detector(case):
    metadata = case.session.get_modelmeta().custom_metadata_map
    assert float(metadata["threshold"]) == 0.25
    assert int(metadata["size"]) == case.preprocessing.size
    assert metadata["crop"] == "none"
    assert json.loads(metadata["preprocessing"]) == dataclasses.asdict(case.preprocessing)


def test_incorrect_converter_fails_verification(monkeypatch):
    monkeypatch.setitem(PRIMITIVE_CONVERTERS, "gt", PRIMITIVE_CONVERTERS["ge"])
    with pytest.raises(UserError, match="does not reproduce"):
        export_onnx(create_random_detector(ModelSpec("nlbpnet"), 34, 1))


@pytest.mark.parametrize(
    ("damage_content", "message"),
    [
        (truncate_content, "damaged, or is not"),
        (corrupt_weights, "checksum"),
        (remove_metadata, "has no detector metadata"),
    ],
)
def test_corrupt_export_is_rejected(damage_content, message, export_content, tmp_path):
    path = tmp_path / "detector.onnx"
    path.write_bytes(damage_content(export_content))
    with pytest.raises(UserError, match=message):
        lbpnet_jax.load(path)
