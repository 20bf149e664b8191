"""Commands in a process that can import only the slim install's dependencies."""

import csv
import dataclasses
import re
import sys

import numpy as np
import pytest
from PIL import Image

import lbpnet_jax
from lbpnet_jax.export.onnx_export import build_onnx_model, serialize_with_metadata
from lbpnet_jax.face.crop_check import CASCADE_CHECK
from lbpnet_jax.fingerprint.quality import DEFAULT_LIMITS
from lbpnet_jax.models.pretrained.sources import WEIGHTS
from tests.helpers.distributions import (
    find_provided_modules,
    find_slim_distributions,
    get_distributions_by_module,
)
from tests.helpers.drawings import draw_face, draw_portrait
from tests.helpers.faces import write_frames
from tests.helpers.small_runs import start_process, wait_for_exit

pytestmark = pytest.mark.integration


@pytest.fixture(scope="module")
def slim_cli(tmp_path_factory):
    """A function that runs a command with all other packages blocked, and returns its stdout and stderr."""
    blocked_modules = get_distributions_by_module().keys() - find_provided_modules(find_slim_distributions())
    blocked_modules -= {"lbpnet_jax", *sys.stdlib_module_names}
    assert {"jax", "flax", "tensorflow_datasets", "scipy", "skimage", "av"} <= blocked_modules
    program = (
        f"import runpy, sys; sys.modules.update(dict.fromkeys({blocked_modules})); "
        "runpy.run_module('lbpnet_jax.main', run_name='__main__')"
    )
    environment = {"XDG_CACHE_HOME": str(tmp_path_factory.mktemp("cache"))}

    def run_command(*argv, status=0, **variables):
        process = start_process(*argv, program=("-c", program), environment=environment | variables)
        return wait_for_exit(process, status)

    return run_command


@pytest.fixture(scope="module")
def trained_detector(finished_run):
    return lbpnet_jax.load(finished_run / "detector.safetensors")


@pytest.fixture(scope="module")
def onnx_model(trained_detector):
    return build_onnx_model(trained_detector)


@pytest.fixture(scope="module")
def image_paths(captures, tmp_path_factory):
    """A face, a fingerprint, a texture and a missing file."""
    directory = tmp_path_factory.mktemp("images")
    draw_face(100).save(directory / "face.png")
    ridges = 127 + 100 * np.sin(np.hypot(*np.indices((240, 240)) - 120) / 1.5)
    noisy_ridges = ridges + np.random.default_rng(0).normal(0, 40, ridges.shape)
    Image.fromarray(noisy_ridges.clip(0, 255).astype(np.uint8)).save(directory / "fingerprint.png")
    return [
        directory / "face.png",
        directory / "fingerprint.png",
        captures.parent / "test/live/4-0.png",
        "missing.png",
    ]


@pytest.mark.parametrize(
    "overrides",
    [
        {},
        {"face_check": CASCADE_CHECK, "max_side": 64},
        {"crop": "face"},
        {"crop": "ridges", "print_limits": DEFAULT_LIMITS},
    ],
)
def test_export_verdicts_match_full_install(
    overrides, slim_cli, trained_detector, onnx_model, image_paths, tmp_path
):
    preprocessing = dataclasses.replace(trained_detector.preprocessing, **overrides)
    detector = dataclasses.replace(trained_detector, preprocessing=preprocessing)
    (tmp_path / "detector.onnx").write_bytes(serialize_with_metadata(onnx_model, detector))
    stdout, _ = slim_cli("predict", tmp_path / "detector.onnx", *image_paths, status=3)
    rows = stdout.splitlines()[1:]
    expected = detector.predict(image_paths)
    expected_verdicts = [prediction.verdict for prediction in expected]
    assert set(expected_verdicts) != {"unassessed"}
    assert [row.split(",")[2] for row in rows] == expected_verdicts
    assert all(prediction.reason in row for prediction, row in zip(expected, rows, strict=True))


def test_pretrained_detector_reaches_weight_verification(slim_cli, tmp_path):
    (tmp_path / WEIGHTS["yunet"].name).write_bytes(b"damaged")
    _, stderr = slim_cli("predict", "face", "a.png", status=1, LBPNET_WEIGHTS=str(tmp_path))
    assert "does not have the expected checksum" in stderr


@pytest.mark.pretrained
@pytest.mark.parametrize("name", ["face", "silent_face"])
def test_pretrained_score_matches_full_install(name, slim_cli, pretrained_weights, tmp_path):
    draw_portrait().save(tmp_path / "photo.png")
    stdout, _ = slim_cli("predict", name, tmp_path / "photo.png")
    (row,) = csv.DictReader(stdout.splitlines())
    assert float(row["score"]) == pytest.approx(lbpnet_jax.load(name).predict(draw_portrait())[0].score)


@pytest.mark.pretrained
def test_calibrated_pretrained_detector_returns_verdicts(slim_cli, pretrained_weights, tmp_path):
    directory = write_frames(tmp_path / "frames", 20, ["live"])
    detector_path = tmp_path / "calibrated.safetensors"
    slim_cli("calibrate", "silent_face", f"--source={directory}", f"--out={detector_path}")
    stdout, _ = slim_cli("predict", detector_path, directory / "live/0.png")
    (row,) = csv.DictReader(stdout.splitlines())
    assert row["verdict"] in ("live", "spoof")


@pytest.mark.parametrize("command", ["train --config=demo", "export face --out=/dev/null"])
def test_missing_dependency_is_reported_in_one_line(slim_cli, command):
    _, stderr = slim_cli(*command.split(), status=1)
    assert re.fullmatch(r"lbpnet: This needs \w+.*install the full package.*\n", stderr)
