"""Runs and prepared data under gs://, against an in-memory fake."""

import logging
import shutil
from pathlib import Path
from typing import NamedTuple
from unittest import mock

import fsspec
import gcsfs.retry
import pytest

import lbpnet_jax
from lbpnet_jax.data.datasets.registry import load_dataset
from lbpnet_jax.errors import UserError
from lbpnet_jax.experiments import run_directory
from lbpnet_jax.reporting.plots import save_figure
from lbpnet_jax.system import gcs
from lbpnet_jax.workflows.study import run_study
from tests.helpers.object_store import install_object_store
from tests.helpers.small_runs import create_small_config, create_small_flags
from tests.helpers.studies import create_two_run_study, install_fake_train
from tests.helpers.trees import write_nuaa

pytestmark = pytest.mark.integration

RUN_OVERRIDES = {"model.network": "tiny", "train.steps": 4, "train.checkpoint_seconds": 0}
SERVICE_ERROR = {"code": 503, "message": "Unavailable"}


class ResumedRun(NamedTuple):
    objects: dict[str, bytes]
    log_messages: list[str]
    local_workdir: Path


@pytest.fixture(autouse=True)
def store(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    yield install_object_store(monkeypatch)
    assert not list(Path().glob("*:")), "A URL was used as a local path."


@pytest.fixture(scope="module")
@mock.patch("lbpnet_jax.reporting.plots.save_figure", save_figure)  # Overrides the stub in conftest.py.
def resumed_run(captures, tmp_path_factory):
    """A run in gs://b/run that crashed twice, and an uninterrupted local run of the same config."""
    config = create_small_config(captures, RUN_OVERRIDES)
    local_workdir = tmp_path_factory.mktemp("local")
    logger = logging.getLogger("lbpnet_jax")
    handler = mock.Mock(level=logging.INFO)
    with pytest.MonkeyPatch.context() as monkeypatch:
        store = install_object_store(monkeypatch)
        # The first injected crash produces a checkpoint that is complete except for its checksum file.
        for name_part in ("/crc32", "checkpoints/4/"):
            with store.expect_crash(name_part):
                lbpnet_jax.train(config, "gs://b/run")
        lbpnet_jax.train(config, local_workdir)
        monkeypatch.setattr(logger, "handlers", [handler])
        logger.setLevel(logging.INFO)
        lbpnet_jax.train(config, "gs://b/run")
        logger.setLevel(logging.NOTSET)
    messages = [call.args[0].getMessage() for call in handler.handle.call_args_list]
    return ResumedRun(store.objects, messages, local_workdir)


@pytest.fixture
def stored_run(resumed_run, store):
    store.objects.update(resumed_run.objects)
    return "gs://b/run"


def test_crashed_run_resumes_from_its_last_complete_checkpoint(resumed_run):
    assert "Resuming from step 3." in resumed_run.log_messages
    assert not any("damaged" in message or "corrupt" in message for message in resumed_run.log_messages)


@pytest.mark.parametrize("name", ["scores-eval.csv", "metrics.json", "report.html", "roc.pdf"])
def test_resumed_run_equals_a_local_run(resumed_run, name):
    assert resumed_run.objects[f"b/run/{name}"] == (resumed_run.local_workdir / name).read_bytes()


def test_two_checkpoints_are_retained(resumed_run):
    assert {name.split("/")[3] for name in resumed_run.objects if "/checkpoints/" in name} == {"3", "4"}


def test_tensorboard_events_are_uploaded(resumed_run):
    assert any("/tensorboard/events" in name for name in resumed_run.objects)


def test_workdir_lease_is_released(resumed_run):
    assert "b/run/.lock.lease" not in resumed_run.objects


def test_predict_reads_a_detector_from_gcs(lbpnet, stored_run, resumed_run, captures):
    image_path = captures.parent / "test/live/4-0.png"
    expected = lbpnet("predict", resumed_run.local_workdir / "detector.safetensors", image_path)
    assert lbpnet("predict", f"{stored_run}/detector.safetensors", image_path) == expected


def test_compare_writes_to_gcs(lbpnet, store, stored_run, resumed_run):
    lbpnet("compare", stored_run, resumed_run.local_workdir, "--workdir=gs://b/compared")
    assert "b/compared/table.md" in store.objects


def test_evaluate_writes_to_gcs(lbpnet, store, stored_run):
    lbpnet("evaluate", f"{stored_run}/scores-eval.csv", "--workdir=gs://b/evaluated")
    assert "b/evaluated/report.html" in store.objects


def test_stored_config_selects_its_gcs_workdir(lbpnet, stored_run):
    assert "Report: gs://b/run/report.html" in lbpnet(f"--config={stored_run}/config.json")


def test_mismatched_config_is_rejected(lbpnet, stored_run, captures):
    assert "another config" in lbpnet("train", *create_small_flags(captures, stored_run), status=1)


def test_tensorboard_upload_error_does_not_stop_training(captures, lbpnet, store):
    def fail_tensorboard_write(name):
        if "tensorboard" in name:
            raise gcsfs.retry.HttpError(SERVICE_ERROR)

    store.before_write = fail_tensorboard_write
    assert "Report:" in lbpnet("train", *create_small_flags(captures, "gs://b/run", RUN_OVERRIDES))


def test_service_error_is_reported_in_one_line(captures, lbpnet, monkeypatch):
    read_metadata = mock.Mock(side_effect=gcsfs.retry.HttpError(SERVICE_ERROR))
    monkeypatch.setattr(run_directory, "_read_run_metadata", read_metadata)
    assert "Unavailable" in lbpnet("train", *create_small_flags(captures, "gs://b/run"), status=1)


def test_listing_cache_is_disabled():
    gcs.resolve_path("gs://b/run")
    assert fsspec.config.conf["gcs"]["use_listings_cache"] is False


def test_study_shards_share_a_gcs_workdir(monkeypatch):
    install_fake_train(monkeypatch)
    study = create_two_run_study()
    assert "INCOMPLETE" in run_study(study, "gs://b/study", shard=(1, 2))
    assert run_study(study, "gs://b/study", shard=(0, 2)) == run_study(study, "study")


def load_images(source=""):
    return {record.path: record.load() for record in load_dataset("nuaa/normalized", source).records}


@pytest.fixture(scope="module")
def nuaa_source(tmp_path_factory):
    return write_nuaa(tmp_path_factory.mktemp("nuaa") / "NormalizedFace")


@pytest.fixture(scope="module")
def expected_images(nuaa_source):
    return load_images(nuaa_source)


@pytest.fixture
def gcs_data_directory(expected_images, monkeypatch, tmp_path):
    monkeypatch.setenv("TFDS_DATA_DIR", "gs://b/tfds")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))


@pytest.mark.usefixtures("gcs_data_directory")
def test_partially_uploaded_dataset_is_rebuilt(store, nuaa_source, expected_images):
    with store.expect_crash("index.json"):
        load_images(nuaa_source)
    with pytest.raises(UserError, match="in gs://b/tfds"):
        load_images()
    assert load_images(nuaa_source) == expected_images


@pytest.mark.usefixtures("gcs_data_directory")
def test_second_host_reuses_uploaded_dataset(store, nuaa_source, expected_images, tmp_path, monkeypatch):
    load_images(nuaa_source)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "second-cache"))
    store.before_write = lambda name: True
    source_copy = shutil.copytree(nuaa_source, tmp_path / "copy/NormalizedFace")
    assert load_images(source_copy) == load_images() == expected_images
    # Delete a cached shard, which forces `load_images` to download the data set again.
    next(tmp_path.glob("second-cache/**/*array_record*")).unlink()
    assert load_images(nuaa_source) == expected_images


@pytest.mark.usefixtures("gcs_data_directory")
def test_changed_source_rebuilds_the_dataset(nuaa_source, expected_images, tmp_path):
    source = shutil.copytree(nuaa_source, tmp_path / "NormalizedFace")
    load_images(source)
    first_path, second_path = sorted(source.rglob("*.bmp"))[:2]
    first_path.write_bytes(second_path.read_bytes())
    assert load_images(source) == load_images() != expected_images


@pytest.mark.parametrize(
    "argv",
    [
        ["--config=demo", "--workdir=s3://b/run"],
        ["--config=demo", "--workdir=gs://"],
        ["--config=demo", "--workdir=gs://b/run[1]"],
        ["--config=googlenet", "--config.model.weights=s3://b/net.caffemodel"],
        ["study", "--config=face_table1", "--workdir=az://b/run"],
        ["--config=nlbpnet", "--config.data.source=gs://b/nuaa.zip"],
        ["predict", "face", "a.png", "--heatmaps=gs://b/maps"],
        ["export", "https://b/detector.safetensors", "--out=a.onnx"],
    ],
)
def test_unsupported_url_scheme_is_rejected(lbpnet, argv):
    assert "local path" in lbpnet(*argv, status=1)


def test_unsupported_data_directory_url_is_rejected(monkeypatch):
    monkeypatch.setenv("TFDS_DATA_DIR", "s3://b/tfds")
    with pytest.raises(UserError, match="not supported"):
        load_dataset("nuaa/normalized")
