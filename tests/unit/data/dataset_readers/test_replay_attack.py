"""Replay-Attack's directories and file names."""

import shutil

import pytest

from lbpnet_jax.data.datasets.registry import open_labeled_dataset
from tests.helpers.public_datasets import (
    write_files,
    write_replay_attack,
)

pytestmark = pytest.mark.unit


@pytest.fixture
def root(tmp_path):
    return write_replay_attack(tmp_path / "replay")


def test_metadata_is_parsed_from_video_path(root):
    records = [record for record in open_labeled_dataset(root).records if record.split == "validation"]
    assert [(record.subject, record.live, record.attack_type) for record in records] == [
        ("replay-003", False, "print"),
        ("replay-003", False, "highdef_photo"),
        ("replay-003", False, "mobile_video"),
        ("replay-003", True, ""),
    ]


def test_lighting_and_support_are_metadata_columns(root):
    records = open_labeled_dataset(root / "test").records
    assert records[0].cells == {"lighting": "controlled", "support": "fixed"}
    assert records[-1].cells == {"lighting": "adverse", "support": ""}


def test_enrollment_videos_are_skipped(root):
    assert [path.split("/")[0] for path in open_labeled_dataset(root).skip_reasons] == ["enroll"] * 3


def test_single_split_directory_is_loaded(root):
    records = open_labeled_dataset(root / "test").records
    assert [(record.split, record.subject) for record in records] == [("test", "replay-009")] * 4


def test_tree_with_other_attacks_falls_back_to_directory_reader(root):
    shutil.rmtree(root / "enroll")
    write_files(root, {"train/attack/mask/1.mov": ""})
    assert len(open_labeled_dataset(root).records) == 13
