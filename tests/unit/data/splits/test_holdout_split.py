"""Generated test splits that hold out a session or a source."""

import pytest

from lbpnet_jax.data.records import Dataset, Record
from lbpnet_jax.data.splits.protocols import split_dataset
from tests.helpers.record_grids import collect_values, create_record_grid

pytestmark = pytest.mark.unit

SESSION_DATASET = Dataset(
    "folder",
    [record for week in (1, 2, 10) for record in create_record_grid(range(12), session=f"week{week}")],
)
SOURCE_RECORDS = [*create_record_grid(range(6), source="a"), *create_record_grid(range(6, 12), source="b")]


@pytest.fixture(scope="module")
def session_splits():
    return split_dataset(SESSION_DATASET, hold_out="source,session")


def test_last_session_in_natural_order_is_held_out(session_splits):
    assert collect_values(session_splits.test, "session") == {"week10"}
    assert collect_values(session_splits.train, "session") == {"week1", "week2"}


def test_session_holdout_is_subject_disjoint(session_splits):
    assert not collect_values(session_splits.train, "subject") & collect_values(
        session_splits.test, "subject"
    )


def test_unused_records_have_skip_reasons(session_splits):
    used_count = len(session_splits.train) + len(session_splits.test)
    assert used_count + len(session_splits.skip_reasons) == len(SESSION_DATASET.records)


def test_disabled_holdout_uses_every_record():
    assert not split_dataset(SESSION_DATASET, hold_out="none").skip_reasons


def test_disabled_holdout_warns_of_shared_sessions():
    assert (
        "Every test session is also in training"
        in split_dataset(SESSION_DATASET, hold_out="none").warnings[0]
    )


def test_source_with_distinct_subjects_is_held_out_entirely():
    splits = split_dataset(Dataset("folder", SOURCE_RECORDS), hold_out="source,session")
    assert [record.source for record in splits.test] == ["b"] * 12
    assert len(splits.train) == 12


def test_source_with_unique_attack_type_is_assigned_to_training_split():
    records = [*SOURCE_RECORDS, Record("mask", False, subject="7", source="b", attack_type="mask")]
    splits = split_dataset(Dataset("folder", records), hold_out="source")
    assert collect_values(splits.test, "source") == {"a"}
