"""OULU-NPU's videos and protocol lists."""

import shutil
from collections import Counter

import pytest

from lbpnet_jax.data.datasets.registry import open_labeled_dataset
from lbpnet_jax.errors import Unassessable, UserError
from tests.helpers.public_datasets import (
    write_files,
    write_oulu_npu,
)
from tests.helpers.trees import get_fields_by_path

pytestmark = pytest.mark.unit


@pytest.fixture
def root(tmp_path):
    return write_oulu_npu(tmp_path / "oulu")


def test_metadata_is_parsed_from_video_name(root):
    fields = get_fields_by_path(
        open_labeled_dataset(root), "live", "split", "subject", "sensor", "attack_type"
    )
    assert len(fields) == 30
    assert fields["Train_files/1_1_01_1.avi"] == (True, "train", "oulu-01", "phone1", "")
    assert fields["Dev_files/2_1_21_3.avi"] == (False, "validation", "oulu-21", "phone2", "print")
    assert fields["Test_files/1_1_36_4.avi"] == (False, "test", "oulu-36", "phone1", "replay")


def test_protocol_directory_selects_listed_videos(root):
    expected = [record for record in open_labeled_dataset(root).records if record.sensor == "phone1"]
    assert open_labeled_dataset(root / "Protocols/Protocol_1").records == expected


def test_protocol_list_selects_one_split_of_one_fold(root):
    records = open_labeled_dataset(root / "Protocols/Protocol_3/Test_2.txt").records
    assert [record.load().decode() for record in records] == [
        f"Test_files/2_1_36_{number}.avi" for number in range(1, 6)
    ]


def test_error_for_multiple_folds_suggests_valid_source(root):
    with pytest.raises(UserError, match="one fold for each phone") as raised:
        open_labeled_dataset(root / "Protocols/Protocol_3")
    records = open_labeled_dataset(str(raised.value).rpartition(" ")[2]).records
    assert Counter(record.split for record in records) == {"train": 5, "validation": 5, "test": 5}


def test_directory_of_all_protocols_is_rejected(root):
    with pytest.raises(UserError, match=r"Pass one, such as .*Protocol_1$"):
        open_labeled_dataset(root / "Protocols")


def test_archives_extracted_into_separate_directories_are_detected(root, tmp_path):
    for name in ("Protocols", "Test_files"):
        shutil.copytree(root / name, tmp_path / "nested" / name / name)
    records = open_labeled_dataset(tmp_path / "nested/Protocols/Protocols/Protocol_1/Test.txt").records
    assert records[0].load() == b"Test_files/1_1_36_1.avi"


def test_missing_video_fails_on_load(root):
    (root / "Test_files/1_1_36_1.avi").unlink()
    record = open_labeled_dataset(root / "Protocols/Protocol_1/Test.txt").records[0]
    assert record.path == "Test_files/1_1_36_1.avi"
    with pytest.raises(Unassessable, match="no such file"):
        record.load()


@pytest.mark.parametrize("line", ["+1,1_1_36_2", "-1,1_1_36_1", "-1,other", "#N/A,1_1_36_2", "1_1_36_2"])
def test_invalid_protocol_list_line_is_reported(root, line):
    write_files(root, {"Protocols/Protocol_1/Test.txt": f"-1,1_1_36_3\n{line}\n"})
    with pytest.raises(UserError, match=r"Test\.txt, line \d is"):
        open_labeled_dataset(root / "Protocols/Protocol_1")


def test_empty_protocol_list_is_rejected(root):
    write_files(root, {"Protocols/Protocol_1/Dev.txt": ""})
    with pytest.raises(UserError, match=r"Dev\.txt is empty"):
        open_labeled_dataset(root / "Protocols/Protocol_1")


def test_protocol_without_videos_is_rejected(root, tmp_path):
    protocol_directory = shutil.copytree(root / "Protocols/Protocol_1", tmp_path / "a/b/c/Protocol_1")
    with pytest.raises(UserError, match="Extract Train_files"):
        open_labeled_dataset(protocol_directory)


def test_manifest_with_protocol_list_name_is_parsed_as_manifest(tmp_path):
    write_files(tmp_path, {"Protocol_1/Train.txt": "a.png live\nb.png spoof\n"})
    assert open_labeled_dataset(tmp_path / "Protocol_1/Train.txt").name == "folder"
