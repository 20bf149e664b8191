"""Generated validation splits, test splits and folds."""

import random
from typing import NamedTuple

import pytest

from lbpnet_jax.data.datasets.registry import load_dataset
from lbpnet_jax.data.records import Dataset, Record
from lbpnet_jax.data.splits.protocols import split_dataset
from tests.helpers.record_grids import collect_values, create_record_grid

pytestmark = pytest.mark.unit


class SplitCase(NamedTuple):
    records: list[Record]
    group_field: str
    seed: int
    records_by_split: dict[str, list[Record]]


def generate_imbalanced_groups(rng, group_field):
    """Return groups of 1 to 30 records per class. At least five groups have each class."""
    extra_classes = rng.choices([[True], [False], [True, False]], k=rng.randrange(10))
    return [
        Record(f"{group}/{live}/{index}", live, **{group_field: str(group)})
        for group, classes in enumerate([[True], [False]] * 5 + extra_classes)
        for live in classes
        for index in range(rng.randint(1, 30))
    ]


def split_records(records, seed):
    splits = split_dataset(Dataset("folder", records), validation=0.2, seed=seed)
    return {"train": splits.train, "validation": splits.validation, "test": splits.test}


@pytest.fixture(scope="module", params=["subject", "finger", "clip", "digest"])
def split_cases(request):
    rng = random.Random(0)
    cases = []
    for seed in range(15):
        records = generate_imbalanced_groups(rng, request.param)
        cases.append(SplitCase(records, request.param, seed, split_records(records, seed)))
    return cases


@pytest.fixture(scope="module")
def faces():
    return load_dataset("synthetic/faces")


@pytest.fixture(scope="module")
def fold_splits(faces):
    return [split_dataset(faces, folds=5, fold=fold, validation=0.2, seed=fold) for fold in range(5)]


def test_every_record_is_in_one_split(split_cases):
    for case in split_cases:
        actual = [record.path for records in case.records_by_split.values() for record in records]
        assert sorted(actual) == sorted(collect_values(case.records, "path"))


def test_every_group_is_in_one_split(split_cases):
    for case in split_cases:
        counts = [
            len(collect_values(records, case.group_field)) for records in case.records_by_split.values()
        ]
        assert sum(counts) == len(collect_values(case.records, case.group_field))


def test_every_split_has_both_classes(split_cases):
    for case in split_cases:
        for records in case.records_by_split.values():
            assert collect_values(records, "live") == {True, False}


def test_split_field_matches_assigned_split(split_cases):
    for case in split_cases:
        for split, records in case.records_by_split.items():
            assert collect_values(records, "split") == {split}


def test_splits_are_independent_of_record_order(split_cases):
    for case in split_cases:
        shuffled = random.Random(case.seed).sample(case.records, len(case.records))
        assert split_records(shuffled, case.seed) == case.records_by_split


def test_seed_changes_only_validation_selection():
    dataset = Dataset("folder", create_record_grid(range(80)))
    first = split_dataset(dataset, validation=0.1, seed=0)
    second = split_dataset(dataset, validation=0.1, seed=1)
    assert first.test == second.test
    assert first.validation != second.validation


def test_split_sizes_match_fractions():
    splits = split_dataset(Dataset("folder", create_record_grid(range(80))), validation=0.1)
    assert [len(splits.train), len(splits.validation), len(splits.test)] == [108, 12, 40]


def test_folds_test_each_training_record_once(faces, fold_splits):
    actual = sorted(record.path for splits in fold_splits for record in splits.test)
    assert actual == sorted(record.path for record in faces.records if record.split == "train")


def test_folds_have_equal_subject_counts(fold_splits):
    assert [len(collect_values(splits.test, "subject")) for splits in fold_splits] == [2] * 5


def test_folds_are_subject_disjoint(fold_splits):
    for splits in fold_splits:
        subjects = [
            collect_values(records, "subject") for records in (splits.train, splits.validation, splits.test)
        ]
        assert sum(map(len, subjects)) == len(set.union(*subjects))


def test_test_fold_is_independent_of_seed(faces, fold_splits):
    for fold, splits in enumerate(fold_splits):
        assert splits.test == split_dataset(faces, folds=5, fold=fold, seed=99).test
