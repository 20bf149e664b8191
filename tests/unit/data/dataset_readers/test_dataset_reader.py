"""The selection of a data set reader for a source."""

import pytest

from lbpnet_jax.data.datasets.registry import open_labeled_dataset
from lbpnet_jax.errors import UserError
from tests.helpers.public_datasets import (
    write_casia_fasd,
    write_celeba_spoof,
    write_files,
    write_msu_mfsd,
    write_oulu_npu,
    write_replay_attack,
)
from tests.helpers.trees import zip_directory

pytestmark = pytest.mark.unit


WRITERS = (write_oulu_npu, write_replay_attack, write_casia_fasd, write_msu_mfsd, write_celeba_spoof)


def list_contents(source):
    return [
        (record.live, record.split, record.subject, record.load())
        for record in open_labeled_dataset(source).records
    ]


@pytest.mark.parametrize("write_tree", WRITERS)
def test_zip_and_parent_directory_match_root_directory(tmp_path, write_tree):
    root = write_tree(tmp_path / "release")
    expected = list_contents(root)
    assert list_contents(tmp_path) == expected
    assert list_contents(zip_directory(root)) == expected


def test_directory_of_two_datasets_is_rejected(tmp_path):
    write_oulu_npu(tmp_path / "a")
    write_casia_fasd(tmp_path / "b")
    with pytest.raises(UserError, match="several data sets: OULU-NPU, CASIA-FASD"):
        open_labeled_dataset(tmp_path)


def test_subject_numbers_do_not_collide_across_datasets(tmp_path):
    sources = f"{write_replay_attack(tmp_path / 'a')},{write_msu_mfsd(tmp_path / 'b')}"
    assert len({record.subject for record in open_labeled_dataset(sources).records}) == 5


def test_extracted_frames_are_reported_as_unused(tmp_path):
    frame_paths = {f"frames/{index}.png" for index in range(30)}
    write_files(write_casia_fasd(tmp_path), dict.fromkeys(frame_paths, ""))
    assert open_labeled_dataset(tmp_path).skip_reasons.keys() == frame_paths


def test_tree_with_minority_of_recognized_files_uses_directory_reader(tmp_path):
    paths = ["real/real_client001_laptop_SD_scene01.mov", "real/a.mov", "attack/b.mov"]
    assert len(open_labeled_dataset(write_files(tmp_path, dict.fromkeys(paths, ""))).records) == 3


@pytest.mark.parametrize("source", [".", "Train_files.tar"])
def test_unextracted_archive_is_reported(tmp_path, source):
    write_files(tmp_path, {"Train_files.tar": bytes(512)})
    with pytest.raises(UserError, match=r"Extract Train_files\.tar,"):
        open_labeled_dataset(tmp_path / source)
