"""Files stored by release 0.1.0 give the same results. fixtures/released/make_0_1_0.py wrote them."""

import dataclasses
import json
import shutil
import zipfile
from pathlib import Path
from unittest import mock

import numpy as np
import pytest

import lbpnet_jax
from lbpnet_jax.config import apply_overrides, load_config
from lbpnet_jax.data.datasets.registry import load_dataset
from lbpnet_jax.detector_io.detector_file import write_detector
from lbpnet_jax.experiments.run_directory import get_default_workdir
from lbpnet_jax.models.model import NETWORKS
from tests.fixtures.released import seeded
from tests.helpers.drawings import draw_fingerprint
from tests.helpers.paths import FIXTURES_DIRECTORY
from tests.helpers.small_runs import read_csv_rows, read_test_scores
from tests.helpers.trees import generate_noise_pixels, load_record_pixels
from tests.helpers.untrained_detectors import get_scores

pytestmark = pytest.mark.integration

ARCHIVE_PATH = FIXTURES_DIRECTORY / "released/0.1.0.zip"
with zipfile.ZipFile(ARCHIVE_PATH) as archive:
    EXPECTED = json.loads(archive.read("expected.json"))
FINGERPRINT_KINDS = ["caffenet", "googlenet", "fingerprint"]


@pytest.fixture(autouse=True)
def extracted_archive(tmp_path, monkeypatch):
    shutil.unpack_archive(ARCHIVE_PATH, tmp_path)
    monkeypatch.chdir(tmp_path)
    yield
    for path in tmp_path.glob("*.safetensors"):  # Each CaffeNet detector file exceeds 200 MB.
        path.unlink()


def load_stored_detector(kind):
    with np.load(f"detectors/{kind}.npz") as stored:
        return lbpnet_jax.load(seeded.rebuild_detector_file(stored, Path("stored.safetensors")))


def disable_content_checks(detector):
    """Remove the content checks that the migration adds, because release 0.1.0 had none."""
    return dataclasses.replace(detector, preprocessing=detector.preprocessing.disable_content_checks())


def assert_predictions_match_release(detector, kind):
    images = seeded.generate_captures()
    scores, verdicts, reasons = zip(*EXPECTED["detectors"][kind], strict=True)
    reference = images[0] if detector.needs_reference else None
    predictions = disable_content_checks(detector).predict(images, reference)
    assert tuple(prediction.verdict for prediction in predictions) == verdicts
    assert tuple(prediction.reason for prediction in predictions) == reasons
    assert get_scores(predictions) == pytest.approx(scores, abs=2e-5)
    assert detector.threshold == 0.4
    assert detector.trained_on == "generated"
    assert detector.exact_hashes.tolist() == [0, 1, 2]


def load_gradient_config():
    config_name, overrides = seeded.RUNS["gradient"]
    return apply_overrides(load_config(config_name), overrides)


@pytest.mark.parametrize("kind", EXPECTED["detectors"])
def test_detector_file_reproduces_released_predictions(kind):
    assert_predictions_match_release(load_stored_detector(kind), kind)


@pytest.mark.parametrize("kind", EXPECTED["detectors"])
def test_rewritten_detector_file_reproduces_released_predictions(kind):
    write_detector(load_stored_detector(kind), Path("new.safetensors"))
    assert_predictions_match_release(lbpnet_jax.load("new.safetensors"), kind)


@pytest.mark.parametrize("kind", FINGERPRINT_KINDS)
def test_migrated_fingerprint_detector_scores_only_fingerprints(kind):
    detector = load_stored_detector(kind)
    fingerprints = [draw_fingerprint(0)] * 4
    assert detector.predict(fingerprints) == disable_content_checks(detector).predict(fingerprints)
    other_images = seeded.generate_captures()[:3]
    assert {prediction.verdict for prediction in detector.predict(other_images)} == {"unassessed"}


def test_default_workdir_is_unchanged():
    assert (
        get_default_workdir("nlbpnet", load_gradient_config()).as_posix() == EXPECTED["workdirs"]["gradient"]
    )


@pytest.mark.parametrize("name", seeded.RUNS)
def test_interrupted_run_resumes_to_the_same_scores(name, caplog):
    # The shipped fingerprint config has changed since 0.1.0, so that run resumes from its stored config.
    config = load_gradient_config() if name == "gradient" else load_config(f"{name}/config.json")
    seeded.write_captures(Path("captures"))
    with mock.patch.dict(NETWORKS, seeded.create_test_networks()), caplog.at_level("INFO", "lbpnet_jax"):
        lbpnet_jax.train(config, name)
    assert "Resuming from step 6." in caplog.text
    expected = {row["test_label"]: float(row["score"]) for row in read_csv_rows(Path(f"{name}-scores.csv"))}
    assert read_test_scores(Path(name)) == pytest.approx(expected, rel=1e-3)


def test_prepared_dataset_has_the_same_records(tmp_path, monkeypatch):
    monkeypatch.setenv("TFDS_DATA_DIR", str(tmp_path / "prepared"))
    dataset = load_dataset("nuaa/normalized")
    assert dataset.compute_content_hash() == EXPECTED["prepared"]
    for record in dataset.records:
        np.testing.assert_array_equal(load_record_pixels(record), generate_noise_pixels(record.path))
