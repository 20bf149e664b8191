"""Hugging Face's imagefolder format."""

import pytest

from lbpnet_jax.data.datasets.registry import open_labeled_dataset
from lbpnet_jax.errors import UserError
from tests.helpers.public_datasets import (
    write_files,
)
from tests.helpers.trees import (
    SUBJECTS,
    assert_noise_pixels,
    get_fields_by_path,
    write_images,
    write_subject_tree,
)

pytestmark = pytest.mark.unit


def write_imagefolder(root, table_name, text):
    for split in ("train", "validation", "test"):
        write_images(root, [f"{split}/a.png", f"{split}/more/b.png"])
        write_files(root, {f"{split}/{table_name}": text})
    return root


@pytest.mark.parametrize(
    ("table_name", "text"),
    [
        ("metadata.csv", "file_name,label,subject\na.png,live,ann\nmore/B.png,spoof,bo\n"),
        (
            "metadata.jsonl",
            '{"file_name": "a.png", "is_live": true, "subject": "ann"}\n'
            '{"file_name": "more/b.png", "is_live": false, "subject": "bo"}\n',
        ),
    ],
)
def test_table_is_relative_to_its_split_directory(tmp_path, table_name, text):
    dataset = open_labeled_dataset(write_imagefolder(tmp_path, table_name, text))
    fields = get_fields_by_path(dataset, "live", "split", "subject")
    assert len(fields) == 6
    assert fields["train/a.png"] == (True, "train", "ann")
    assert fields["validation/more/b.png"] == (False, "validation", "bo")
    assert_noise_pixels(dataset.records)


def test_table_at_root_infers_splits_from_paths(tmp_path):
    write_images(tmp_path, ["train/a.png", "test/b.png"])
    write_files(tmp_path, {"metadata.csv": "file_name,label\ntrain/a.png,live\ntest/b.png,spoof\n"})
    assert [record.split for record in open_labeled_dataset(tmp_path).records] == ["test", "train"]


@pytest.mark.parametrize(
    ("table_name", "text", "message"),
    [
        ("metadata.csv", "file_name,label\na.png,0\nmore/b.png,1\n", "live_label"),
        ("metadata.csv", "file_name,text\na.png,A face\n", "no label column"),
        ("metadata.parquet", "PAR1", "metadata.csv"),
    ],
)
def test_invalid_table_error_includes_remediation(tmp_path, table_name, text, message):
    with pytest.raises(UserError, match=message):
        open_labeled_dataset(write_imagefolder(tmp_path, table_name, text))


def test_table_without_labels_falls_back_to_class_directories(tmp_path):
    write_images(tmp_path, ["live/a.png", "spoof/b.png"])
    write_files(tmp_path, {"metadata.csv": "file_name,text\nlive/a.png,A face\nspoof/b.png,A print\n"})
    assert [record.live for record in open_labeled_dataset(tmp_path).records] == [True, False]


def test_table_without_subjects_preserves_subjects_from_class_directories(tmp_path):
    write_subject_tree(tmp_path, "live/{subject}")
    rows = [f"{path.relative_to(tmp_path)},{path.parts[-3]}" for path in tmp_path.rglob("*.png")]
    write_files(tmp_path, {"metadata.csv": "\n".join(["file_name,label", *rows])})
    dataset = open_labeled_dataset(tmp_path)
    assert dataset.name == "imagefolder"
    assert [record.subject for record in dataset.records] == SUBJECTS * 2
