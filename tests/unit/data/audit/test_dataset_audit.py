"""The audit's counts and its text form."""

import dataclasses
import json

import pytest

from lbpnet_jax.data.audit.dataset_audit import DuplicateCounts, SplitCounts, audit_dataset, format_audit
from lbpnet_jax.data.records import Dataset, Record

pytestmark = pytest.mark.unit


@pytest.fixture(scope="module")
def dataset_audit():
    rows = [("train", "ann", "x")] * 3 + [("train", "bo", "y"), ("test", "ann", "x"), ("test", "", "z")]
    records = [
        Record(str(index), digest == "x", split, subject, digest=digest)
        for index, (split, subject, digest) in enumerate(rows)
    ]
    return audit_dataset(Dataset("folder", records))


def test_records_are_counted_by_split(dataset_audit):
    assert dataset_audit.counts[0] == SplitCounts("train", live=3, spoof=1, subjects=2, clips=0)


def test_exact_duplicates_are_counted(dataset_audit):
    assert dataset_audit.duplicates == DuplicateCounts(within_splits=2, across_splits=1)


def test_shared_subjects_are_listed(dataset_audit):
    assert dataset_audit.shared_subjects == ["ann"]


def test_formatted_audit_includes_unknown_subject_warning(dataset_audit):
    assert "unknown for 1 of 6" in format_audit(dataset_audit)


def test_audit_is_json_serializable(dataset_audit):
    fields = dataclasses.asdict(dataset_audit)
    assert json.loads(json.dumps(fields)) == fields


def test_title_identifies_synthetic_data():
    dataset = Dataset("prints", [Record("a", True)], is_synthetic=True)
    assert "synthetic" in format_audit(audit_dataset(dataset)).splitlines()[0]
