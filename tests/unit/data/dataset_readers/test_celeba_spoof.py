"""CelebA-Spoof's label files and protocols."""

import json
import shutil
from collections import Counter

import pytest

from lbpnet_jax.data.datasets.registry import load_dataset, open_labeled_dataset
from lbpnet_jax.errors import UserError
from tests.helpers.public_datasets import (
    create_celeba_labels,
    write_celeba_spoof,
    write_files,
)
from tests.helpers.trees import assert_noise_pixels, get_fields_by_path, write_images

pytestmark = pytest.mark.unit


TEST_LABELS = "metas/intra_test/test_label.json"


@pytest.fixture
def root(tmp_path):
    return write_celeba_spoof(tmp_path / "celeba")


def test_metadata_is_parsed_from_label_file(root):
    assert get_fields_by_path(
        open_labeled_dataset(root / TEST_LABELS), "live", "split", "subject", "attack_type"
    ) == {
        "Data/test/3/live/30.png": (True, "test", "celeba-3", ""),
        "Data/test/3/spoof/33.png": (False, "test", "celeba-3", "a4"),
        "Data/test/3/spoof/310.png": (False, "test", "celeba-3", "3d_mask"),
    }


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        (".", {"train": 6, "test": 3}),
        ("Data", {"train": 6, "test": 3}),
        ("Data/test", {"test": 3}),
        ("metas/intra_test", {"train": 6, "test": 3}),
        ("metas/intra_test/train_label.txt", {"train": 6}),
        ("metas/protocol2/test_on_low_quality_device", {"train": 2, "test": 2}),
    ],
)
def test_source_path_selects_dataset_subset(root, source, expected):
    records = open_labeled_dataset(root / source).records
    assert Counter(record.split for record in records) == expected
    assert_noise_pixels(records)


def test_capture_conditions_are_metadata_columns(root):
    record = open_labeled_dataset(root / TEST_LABELS).records[-1]
    assert record.cells == {"illumination": "dark", "environment": "outdoor"}


def test_multi_protocol_directory_error_lists_protocols(root):
    with pytest.raises(UserError, match=r"Pass one of: .*high_quality_device, .*low_quality_device$"):
        open_labeled_dataset(root / "metas/protocol2")


def test_unlisted_image_is_reported_without_box_files(root):
    write_images(root, ["Data/train_2/9/live/1.png"])
    assert list(open_labeled_dataset(root).skip_reasons) == ["Data/train_2/9/live/1.png"]


def test_label_overrides_directory_with_warning(root):
    write_files(root, {TEST_LABELS: json.dumps({"Data/test/3/live/30.png": create_celeba_labels(9)})})
    dataset = open_labeled_dataset(root / TEST_LABELS)
    assert dataset.records[0].attack_type == "phone"
    assert "class directory of 1 images" in dataset.notes[0]


@pytest.mark.parametrize(
    "content",
    [
        "{",
        "[]",
        json.dumps({"Data/test/3/live/30.png": [0] * 43}),
        json.dumps({"Data/test/3/live/30.png": create_celeba_labels(11)}),
        json.dumps({"../30.png": create_celeba_labels(0)}),
    ],
)
def test_invalid_label_file_is_reported(root, content):
    write_files(root, {TEST_LABELS: content})
    with pytest.raises(UserError, match=r"test_label\.json "):
        open_labeled_dataset(root)


def test_duplicate_across_official_splits_does_not_stop_training(root):
    shutil.copy(root / "Data/train/1/live/10.png", root / "Data/test/3/live/30.png")
    assert len(load_dataset("folder", root).records) == 9
