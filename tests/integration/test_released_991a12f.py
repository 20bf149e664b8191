"""Files stored by commit 991a12f give the same results. fixtures/released/make_991a12f.py wrote them."""

import json
import shutil
import zipfile
from pathlib import Path

import numpy as np
import pytest

import lbpnet_jax
from lbpnet_jax.baselines.experiment import fit_baseline
from lbpnet_jax.data.datasets.registry import load_dataset
from lbpnet_jax.detector_io import detector_file
from lbpnet_jax.experiments import run_directory
from lbpnet_jax.workflows.study import run_study
from tests.fixtures.released import seeded
from tests.helpers.paths import FIXTURES_DIRECTORY
from tests.helpers.small_runs import read_csv_rows, read_test_scores
from tests.helpers.studies import create_two_run_study, install_fake_train
from tests.helpers.trees import generate_noise_pixels, load_record_pixels

pytestmark = pytest.mark.integration

ARCHIVE_PATH = FIXTURES_DIRECTORY / "released/991a12f.zip"
with zipfile.ZipFile(ARCHIVE_PATH) as archive:
    EXPECTED = json.loads(archive.read("expected.json"))


@pytest.fixture(autouse=True)
def extracted_archive(tmp_path, monkeypatch):
    shutil.unpack_archive(ARCHIVE_PATH, tmp_path)
    monkeypatch.chdir(tmp_path)


def assert_predictions_match(detector, expected, tolerance=2e-5):
    paths = sorted(Path("images").iterdir())
    predictions = detector.predict(paths, paths[0] if detector.needs_reference else None)
    assert [prediction.verdict for prediction in predictions] == [row["verdict"] for row in expected]
    expected_scores = [row["score"] for row in expected]
    assert [prediction.score for prediction in predictions] == pytest.approx(expected_scores, abs=tolerance)


def load_stored_detector(kind):
    with np.load(f"detectors/{kind}.npz") as stored:
        return lbpnet_jax.load(seeded.rebuild_detector_file(stored, Path("stored.safetensors")))


def write_captures_with_metadata():
    """Write the runs' images, with a table of subjects that 991a12f ignored and `imagefolder` reads."""
    directory = Path("captures")
    seeded.write_captures(directory)
    paths = [path.relative_to(directory) for path in directory.rglob("*.png")]
    rows = [f"{path},{path.parent.name},{path.stem}" for path in paths]
    (directory / "metadata.csv").write_text("\n".join(["file_name,label,subject", *rows]))


@pytest.mark.parametrize("kind", EXPECTED["detectors"])
def test_detector_file_reproduces_released_predictions(kind):
    assert_predictions_match(load_stored_detector(kind), EXPECTED["detectors"][kind])


@pytest.mark.parametrize("kind", ["lbpnet", "siamese", "face_crops", "fingerprint"])
def test_rewritten_detector_file_reproduces_released_predictions(kind):
    detector_file.write_detector(load_stored_detector(kind), Path("new.safetensors"))
    assert_predictions_match(lbpnet_jax.load("new.safetensors"), EXPECTED["detectors"][kind])


@pytest.mark.parametrize("name", EXPECTED["exports"])
def test_onnx_export_reproduces_released_predictions(name):
    # The rounding error of onnxruntime's int8 kernels depends on the CPU, so scores vary.
    tolerance = 1e-3 if "int8" in name else 2e-5
    assert_predictions_match(lbpnet_jax.load(f"detectors/{name}"), EXPECTED["exports"][name], tolerance)


# The "custom" config is excluded, because its code hash has changed since 991a12f.
@pytest.mark.parametrize("name", sorted(EXPECTED["workdirs"].keys() - {"custom"}))
def test_default_workdir_is_unchanged(name):
    config = lbpnet_jax.load_config(f"{name}.py")
    assert run_directory.get_default_workdir(name, config).as_posix() == EXPECTED["workdirs"][name]


@pytest.mark.parametrize(
    ("name", "config_path"),
    [
        ("sgd", "sgd.py"),
        ("adamw", "adamw/config.json"),
        ("ridge", "ridge/config.json"),
        ("custom", "custom.py"),
    ],
)
def test_interrupted_run_resumes_to_the_same_scores(name, config_path, caplog):
    write_captures_with_metadata()
    with caplog.at_level("INFO", "lbpnet_jax"):
        lbpnet_jax.train(config_path, name)
    lbpnet_jax.train(config_path, name)  # The rewritten config.json must select the same reader.
    assert "Resuming from step" in caplog.text
    expected = {row["test_label"]: float(row["score"]) for row in read_csv_rows(Path(f"{name}-scores.csv"))}
    assert read_test_scores(Path(name)) == pytest.approx(expected, rel=1e-3)


def test_finished_run_returns_its_stored_metrics():
    write_captures_with_metadata()
    expected = json.loads(Path("finished/metrics.json").read_bytes())
    assert lbpnet_jax.train("finished/config.json", "finished") == expected


def test_finished_baseline_returns_its_stored_metrics():
    write_captures_with_metadata()
    config = lbpnet_jax.load_config("finished/config.json")
    run_directory.disable_dataset_readers(Path("new"))
    expected = fit_baseline("lbp_svm_untuned", config, Path("new"))
    assert expected["data"]["name"] == "folder"
    del expected["job"]["dataset_readers"]  # Commit 991a12f did not write `dataset_readers`.
    Path("old").mkdir()
    Path("old/metrics.json").write_text(json.dumps(expected))
    assert fit_baseline("lbp_svm_untuned", config, Path("old")) == json.loads(json.dumps(expected))


@pytest.mark.parametrize("has_released_trial", [False, True])
def test_new_trial_uses_the_reader_of_stored_trials(has_released_trial, monkeypatch):
    install_fake_train(monkeypatch)
    if has_released_trial:
        shutil.copytree("finished", "study/runs/a/seed-0")
    run_study(create_two_run_study(), "study")
    assert run_directory.uses_dataset_readers(Path("study/runs/b/seed-0")) != has_released_trial


def test_prepared_dataset_has_the_same_records(tmp_path, monkeypatch):
    monkeypatch.setenv("TFDS_DATA_DIR", str(tmp_path / "prepared"))
    dataset = load_dataset("nuaa/normalized")
    assert dataset.compute_content_hash() == EXPECTED["prepared"]
    for record in dataset.records:
        np.testing.assert_array_equal(load_record_pixels(record), generate_noise_pixels(record.path))
