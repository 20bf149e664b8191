"""MSU-MFSD's file names and subject lists."""

import pytest

from lbpnet_jax.data.datasets.registry import open_labeled_dataset
from lbpnet_jax.errors import UserError
from tests.helpers.public_datasets import (
    write_files,
    write_msu_mfsd,
)
from tests.helpers.trees import get_fields_by_path

pytestmark = pytest.mark.unit


@pytest.fixture
def root(tmp_path):
    return write_msu_mfsd(tmp_path / "msu")


def test_metadata_is_parsed_from_video_name_and_list_files(root):
    fields = get_fields_by_path(
        open_labeled_dataset(root), "live", "split", "subject", "sensor", "attack_type"
    )
    live_path = "scene01/real/real_client001_android_SD_scene01.mp4"
    attack_path = "scene01/attack/attack_client002_laptop_SD_ipad_video_scene01.mov"
    assert len(fields) == 16
    assert fields[live_path] == (True, "test", "msu-001", "android", "")
    assert fields[attack_path] == (False, "train", "msu-002", "laptop", "ipad_video")


def test_source_without_lists_emits_warning_and_has_no_splits(root):
    dataset = open_labeled_dataset(root / "scene01")
    assert {record.split for record in dataset.records} == {""}
    assert "train_sub_list.txt" in dataset.notes[0]


@pytest.mark.parametrize(
    ("content", "message"), [("03\n", "01 .* in no list"), ("01\n02\n", "both splits"), ("one", "has 'one'")]
)
def test_invalid_subject_list_is_rejected(root, content, message):
    write_files(root, {"test_sub_list.txt": content})
    with pytest.raises(UserError, match=message):
        open_labeled_dataset(root)
