"""Splits from directory names."""

import pytest

from lbpnet_jax.data.datasets.registry import load_dataset, open_labeled_dataset
from lbpnet_jax.data.splits.protocols import split_dataset
from lbpnet_jax.errors import UserError
from tests.helpers.trees import (
    MINIMAL_TREE,
    SUBJECTS,
    get_file_name_subjects,
    write_images,
    write_subject_tree,
)

pytestmark = pytest.mark.unit


@pytest.mark.parametrize(
    "template", ["{group}/live", "live/{group}", "all/{group}/{subject}/live", "{group}_live"]
)
@pytest.mark.parametrize(
    "split_names",
    [
        ("SET_training", "SET_development", "SET_evaluation"),
        ("01-Train", "valSet", "test data"),
        ("train", "eval", "test"),
        ("trainset", "valdata", "holdout"),
    ],
)
def test_split_directories_define_splits(tmp_path, template, split_names):
    expected = [set(SUBJECTS[:4]), set(SUBJECTS[4:6]), set(SUBJECTS[6:])]
    for split_name, subjects in zip(split_names, expected, strict=True):
        write_subject_tree(tmp_path, template, subjects=subjects, groups=[split_name])
    splits = split_dataset(load_dataset("folder", tmp_path), hold_out="session")
    assert list(map(get_file_name_subjects, (splits.train, splits.validation, splits.test))) == expected


@pytest.mark.parametrize("template", ["{group}/{subject}/live", "{group}/live/{subject}"])
def test_split_alias_can_be_subject_id(tmp_path, template):
    write_subject_tree(tmp_path, template, subjects=["ann", "Dev", "Test"], groups=["train"])
    write_subject_tree(tmp_path, template, subjects=["bo", "Val"], groups=["test"])
    splits = split_dataset(load_dataset("folder", tmp_path))
    assert {record.subject for record in splits.train} == {"ann", "Dev", "Test"}
    assert splits.validation == []


def test_partial_split_is_rejected(tmp_path):
    write_subject_tree(tmp_path, "{group}/live/{subject}", groups=("train", "extra"))
    with pytest.raises(UserError, match="name a split, but not those of extra/"):
        open_labeled_dataset(tmp_path)


def test_eval_directory_is_rejected_if_ambiguous(tmp_path):
    write_subject_tree(tmp_path, "{group}/live", groups=("train", "val", "eval", "test"))
    with pytest.raises(UserError, match="eval is ambiguous"):
        open_labeled_dataset(tmp_path)


def test_validation_directory_replaces_missing_test_split(tmp_path):
    write_subject_tree(tmp_path, "train/live", subjects=SUBJECTS[:6])
    write_subject_tree(tmp_path, "val/live", subjects=SUBJECTS[6:])
    splits = split_dataset(load_dataset("folder", tmp_path))
    assert get_file_name_subjects(splits.train) == set(SUBJECTS[:6])
    assert get_file_name_subjects(splits.test) == set(SUBJECTS[6:])


def test_single_class_split_is_rejected(tmp_path):
    dataset = load_dataset("folder", write_images(tmp_path, MINIMAL_TREE[:3]))
    with pytest.raises(UserError, match=f"test split has no spoof images, only {MINIMAL_TREE[2]}"):
        split_dataset(dataset)
