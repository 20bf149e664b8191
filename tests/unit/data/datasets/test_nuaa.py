"""The records of NUAA, from each packaging of its archives."""

import os
import shutil

import pytest

from lbpnet_jax.data.audit.dataset_audit import audit_dataset
from lbpnet_jax.data.datasets.registry import load_dataset, open_labeled_dataset
from lbpnet_jax.errors import UserError
from tests.helpers.trees import LAST_NUAA_PATH, get_fields_by_path, write_images, write_nuaa, zip_directory

pytestmark = pytest.mark.unit

DATASET_NAME = "nuaa/normalized"


@pytest.fixture(scope="module")
def dataset(tmp_path_factory):
    root = tmp_path_factory.mktemp("nuaa")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TFDS_DATA_DIR", str(root / "tfds"))
        return load_dataset(DATASET_NAME, write_nuaa(root / "NormalizedFace"))


def test_metadata_is_parsed_from_path(dataset):
    fields_by_path = get_fields_by_path(dataset, "live", "split", "subject", "session")
    assert fields_by_path[LAST_NUAA_PATH] == (False, "test", "0002", "03")


def test_split_counts_match_source(dataset):
    assert list(map(vars, audit_dataset(dataset).counts)) == [
        {"split": "train", "live": 8, "spoof": 8, "subjects": 2, "clips": 8},
        {"split": "test", "live": 4, "spoof": 4, "subjects": 2, "clips": 4},
    ]


def test_unexpected_image_count_adds_dataset_note(dataset):
    assert "8 live train images; the published count is 1,743" in dataset.notes[0]


def test_zip_source_has_same_content_hash(dataset, nuaa_source):
    actual = load_dataset(DATASET_NAME, zip_directory(nuaa_source))
    assert actual.compute_content_hash() == dataset.compute_content_hash()


@pytest.mark.parametrize("is_extracted", [False, True])
def test_ancestor_of_zip_has_same_content_hash(dataset, nuaa_source, is_extracted):
    zip_directory(nuaa_source)
    if not is_extracted:
        shutil.rmtree(nuaa_source)
    actual = load_dataset(DATASET_NAME, nuaa_source.parents[1])
    assert actual.compute_content_hash() == dataset.compute_content_hash()


def test_splits_are_derived_from_sessions_without_list_files(dataset, nuaa_source):
    for list_path in nuaa_source.glob("*.txt"):
        list_path.unlink()
    assert load_dataset(DATASET_NAME, nuaa_source).compute_content_hash() == dataset.compute_content_hash()


def test_zip_is_detected_without_dataset_name(nuaa_source):
    dataset = open_labeled_dataset(zip_directory(nuaa_source))
    assert dataset.name == DATASET_NAME
    assert len(dataset.records) == 24


@pytest.mark.parametrize(("config", "suffix"), [("detected", "Face"), ("raw", "Raw")])
def test_color_config_stores_original_jpegs(tmp_path, config, suffix):
    source = write_nuaa(tmp_path / "nuaa", suffix, "jpg", "RGB")
    write_images(source, ["test_images/unrelated.jpg"])
    records = load_dataset(f"nuaa/{config}", source).records
    assert len(records) == 24
    assert all(record.load() == (source / record.path).read_bytes() for record in records)


def test_source_of_other_config_is_rejected(nuaa_source):
    with pytest.raises(UserError, match="no images of nuaa/raw"):
        load_dataset("nuaa/raw", nuaa_source)


def test_unknown_config_is_rejected():
    with pytest.raises(UserError, match=r"data\.name cannot be 'nuaa/big'"):
        load_dataset("nuaa/big")


def test_truncated_zip_is_rejected(nuaa_source):
    archive = zip_directory(nuaa_source)
    os.truncate(archive, 2000)
    with pytest.raises(UserError, match=r"NormalizedFace\.zip as a zip"):
        load_dataset(DATASET_NAME, archive)


def test_two_extracted_copies_are_rejected(nuaa_source):
    shutil.copytree(nuaa_source, nuaa_source.with_name("Copy"))
    with pytest.raises(UserError, match="two copies"):
        load_dataset(DATASET_NAME, nuaa_source.parent)


def test_incomplete_split_lists_are_rejected(nuaa_source):
    (nuaa_source / "client_test_normalized.txt").unlink()
    with pytest.raises(UserError, match=r"lacks NUAA's client_test_normalized\.txt"):
        load_dataset(DATASET_NAME, nuaa_source)
