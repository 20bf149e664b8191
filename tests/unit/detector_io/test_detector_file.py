import json

import numpy as np
import pytest
import safetensors.numpy

import lbpnet_jax
from lbpnet_jax.detector_io.detector_file import write_detector
from lbpnet_jax.errors import UserError
from lbpnet_jax.models.dinov2 import DINOv2
from lbpnet_jax.models.model import NETWORKS, Architecture
from lbpnet_jax.models.spec import ModelSpec
from tests.helpers.paths import FIXTURES_DIRECTORY
from tests.helpers.small_runs import generate_texture
from tests.helpers.untrained_detectors import SMALL_DINOV2_OPTIONS, create_random_detector, get_scores

pytestmark = pytest.mark.unit

VERSION_1_PATH = FIXTURES_DIRECTORY / "formats" / "detector-1.safetensors"


class CustomDINOv2(DINOv2):
    pass


def replace_metadata(**overrides):
    with safetensors.safe_open(VERSION_1_PATH, "numpy") as file:
        return safetensors.numpy.save(
            safetensors.numpy.load_file(VERSION_1_PATH), file.metadata() | overrides
        )


def test_rewritten_file_records_the_package_version(tmp_path):
    write_detector(lbpnet_jax.load(VERSION_1_PATH), tmp_path / "detector.safetensors")
    with safetensors.safe_open(tmp_path / "detector.safetensors", "numpy") as file:
        assert file.metadata()["package_version"] == lbpnet_jax.__version__


def test_version_1_file_reproduces_stored_scores():
    expected = json.loads(VERSION_1_PATH.with_suffix(".json").read_text())
    detector = lbpnet_jax.load(VERSION_1_PATH)
    images = [generate_texture(seed, live=seed % 2) for seed in range(4)]
    assert detector.threshold == expected["threshold"]
    assert get_scores(detector.predict(images)) == pytest.approx(expected["scores"], abs=1e-5)


@pytest.mark.parametrize(
    ("create_content", "message"),
    [
        (lambda: b"", "damaged, or is not"),
        (lambda: VERSION_1_PATH.read_bytes()[:-100], "damaged, or is not"),
        (lambda: VERSION_1_PATH.read_bytes()[:-100] + b"x" * 100, "checksum"),
        (lambda: replace_metadata(threshold="0.0"), "checksum"),
        (lambda: replace_metadata(format_version="3"), "version 3.*Upgrade"),
        (lambda: safetensors.numpy.save({"a": np.zeros(1)}), "not an lbpnet-jax detector"),
    ],
)
def test_invalid_detector_file_error_reports_the_cause(create_content, message, tmp_path):
    (tmp_path / "invalid").write_bytes(create_content())
    with pytest.raises(UserError, match=message):
        lbpnet_jax.load(tmp_path / "invalid")


def test_subclass_registered_under_a_new_name_scores_after_loading(monkeypatch, tmp_path):
    monkeypatch.setitem(NETWORKS, "custom", Architecture("Custom", CustomDINOv2))
    detector = create_random_detector(ModelSpec("custom", SMALL_DINOV2_OPTIONS), 28, 1)
    write_detector(detector, tmp_path / "detector.safetensors")
    loaded = lbpnet_jax.load(tmp_path / "detector.safetensors")
    image = generate_texture(0, live=True)
    assert loaded.backend.title == "Custom"
    assert loaded.predict(image)[0].score == pytest.approx(detector.predict(image)[0].score, abs=1e-6)
