"""Reuse, invalidation and repair of TFDS builds."""

import os
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import tensorflow_datasets as tfds
from PIL import Image

from lbpnet_jax.data.audit.dataset_audit import audit_dataset
from lbpnet_jax.data.datasets.registry import load_dataset
from lbpnet_jax.errors import UserError
from tests.helpers.trees import (
    FIRST_NUAA_PATH,
    LAST_NUAA_PATH,
    assert_noise_pixels,
    generate_noise_pixels,
    load_record_pixels,
)

pytestmark = pytest.mark.unit

DATASET_NAME = "nuaa/normalized"


@pytest.fixture
def dataset(nuaa_source):
    return load_dataset(DATASET_NAME, nuaa_source)


def corrupt_two_images(source):
    os.truncate(source / FIRST_NUAA_PATH, 1100)
    (source / LAST_NUAA_PATH).unlink()


def replace_first_image(source):
    """Change the pixels, but neither the file size nor the modification time."""
    path = source / FIRST_NUAA_PATH
    status = path.stat()
    Image.fromarray(generate_noise_pixels("other")).save(path)
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))


def test_records_load_from_concurrent_threads(dataset):
    with ThreadPoolExecutor(4) as executor:
        list(executor.map(assert_noise_pixels, [dataset.records] * 20))


def test_missing_build_error_includes_download_instructions():
    with pytest.raises(UserError, match=r"parnec\.nuaa\.edu\.cn.*--config\.data\.source=.*--config=demo"):
        load_dataset(DATASET_NAME)


def test_missing_source_is_rejected_despite_existing_build(dataset, nuaa_source):
    with pytest.raises(UserError, match="no file or directory"):
        load_dataset(DATASET_NAME, nuaa_source / "mistyped")


def test_unrelated_file_does_not_invalidate_build(dataset, nuaa_source, data_directory):
    index_path = next(data_directory.rglob("index.json"))
    modification_time = index_path.stat().st_mtime_ns
    (nuaa_source / "notes.md").write_text("unrelated")
    load_dataset(DATASET_NAME, nuaa_source)
    assert index_path.stat().st_mtime_ns == modification_time


def test_modified_image_invalidates_build(dataset, nuaa_source):
    replace_first_image(nuaa_source)
    records = load_dataset(DATASET_NAME, nuaa_source).records
    record = next(record for record in records if record.path == FIRST_NUAA_PATH)
    np.testing.assert_array_equal(load_record_pixels(record), generate_noise_pixels("other"))


def test_rebuild_does_not_affect_open_dataset(dataset, nuaa_source):
    replace_first_image(nuaa_source)
    load_dataset(DATASET_NAME, nuaa_source)
    assert_noise_pixels(dataset.records)


def test_failed_rebuild_preserves_previous_build(dataset, nuaa_source):
    corrupt_two_images(nuaa_source)
    with pytest.raises(UserError, match=f"{FIRST_NUAA_PATH}.*{LAST_NUAA_PATH}.*skip_corrupt"):
        load_dataset(DATASET_NAME, nuaa_source)
    assert load_dataset(DATASET_NAME).compute_content_hash() == dataset.compute_content_hash()


def test_build_stores_skipped_corrupt_files(nuaa_source):
    corrupt_two_images(nuaa_source)
    assert len(load_dataset(DATASET_NAME, nuaa_source, skip_corrupt=True).records) == 22
    warnings = audit_dataset(load_dataset(DATASET_NAME)).warnings
    assert any(FIRST_NUAA_PATH in warning and "damaged" in warning for warning in warnings)
    assert any(LAST_NUAA_PATH in warning and "listed but missing" in warning for warning in warnings)


def test_build_with_skipped_files_still_requires_skip_corrupt(nuaa_source):
    corrupt_two_images(nuaa_source)
    load_dataset(DATASET_NAME, nuaa_source, skip_corrupt=True)
    with pytest.raises(UserError, match=FIRST_NUAA_PATH):
        load_dataset(DATASET_NAME, nuaa_source)


@pytest.mark.parametrize(
    "pattern", ["*-test.array_record*", "dataset_info.json", "features.json", "index.json"]
)
def test_corrupt_build_requires_source_to_rebuild(dataset, nuaa_source, data_directory, pattern):
    os.truncate(next(data_directory.rglob(pattern)), 200)
    with pytest.raises(UserError, match="damaged"):
        load_dataset(DATASET_NAME)
    assert load_dataset(DATASET_NAME, nuaa_source).compute_content_hash() == dataset.compute_content_hash()


def test_images_load_through_tfds_data_source(dataset, monkeypatch):
    first_record = dataset.records[0]
    as_data_source = tfds.core.DatasetBuilder.as_data_source

    def repeat_first_example(builder, split, **options):
        return [as_data_source(builder, first_record.split, **options)[0]] * 16

    monkeypatch.setattr(tfds.core.DatasetBuilder, "as_data_source", repeat_first_example)
    assert {record.load() for record in load_dataset(DATASET_NAME).records} == {first_record.load()}
