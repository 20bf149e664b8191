"""A data set's counts, and warnings about properties that bias its metrics."""

import dataclasses
from collections.abc import Sequence

from lbpnet_jax.data.audit.shortcuts import find_shortcuts
from lbpnet_jax.data.audit.split_leakage import RecordsBySplit, describe_leakage, find_shared_values
from lbpnet_jax.data.messages import format_skip_reasons
from lbpnet_jax.data.records import Dataset, Record, Splits, get_distinct_values


@dataclasses.dataclass(frozen=True)
class SplitCounts:
    """The record, subject and clip counts of one split.

    Attributes:
        split: "train", "validation", "test", or "all" for records without a split.
        live: The number of live records.
        spoof: The number of spoof records.
        subjects: The number of known subjects.
        clips: The number of known clips.
    """

    split: str
    live: int
    spoof: int
    subjects: int
    clips: int


@dataclasses.dataclass(frozen=True)
class DuplicateCounts:
    """The numbers of exact duplicates.

    Attributes:
        within_splits: Copies of an image after the first one in the same split.
        across_splits: Splits that contain an image, after the first one, summed over the images.
    """

    within_splits: int
    across_splits: int


@dataclasses.dataclass(frozen=True)
class DatasetAudit:
    """The findings of `audit_dataset`.

    Attributes:
        name: The data set's name.
        is_synthetic: Whether the images are generated.
        counts: The size of each non-empty split.
        duplicates: The numbers of exact duplicates.
        shared_subjects: The subjects that are in more than one split.
        disjointness_note: A statement that the splits are subject-disjoint, or "" unless that is known.
        skip_reasons: The reason for excluding each unused file, by path.
        notes: How the protocol split the records.
        warnings: Sentences that qualify the metrics.
    """

    name: str
    is_synthetic: bool
    counts: list[SplitCounts]
    duplicates: DuplicateCounts
    shared_subjects: list[str]
    disjointness_note: str
    skip_reasons: dict[str, str]
    notes: list[str]
    warnings: list[str]


def audit_dataset(dataset: Dataset, splits: Splits | None = None) -> DatasetAudit:
    """Count the records, and check them for leakage and shortcuts.

    Args:
        dataset: The data set.
        splits: A protocol's splits. By default, each record's own `split` field is used.

    Returns:
        The findings.
    """
    records_by_split = _group_records_by_split(dataset, splits)
    splits = splits or Splits([], [], [])
    records = [record for split_records in records_by_split.values() for record in split_records]
    skip_reasons = {**dataset.skip_reasons, **splits.skip_reasons}
    shared_subjects = find_shared_values(records_by_split, "subject")
    is_subject_disjoint = (
        len(records_by_split) > 1 and not shared_subjects and all(record.subject for record in records)
    )
    return DatasetAudit(
        name=dataset.name,
        is_synthetic=dataset.is_synthetic,
        counts=[_count_records(split, split_records) for split, split_records in records_by_split.items()],
        duplicates=_count_duplicates(records_by_split, records),
        shared_subjects=shared_subjects,
        disjointness_note=_describe_disjoint_subjects(dataset, records) if is_subject_disjoint else "",
        skip_reasons=skip_reasons,
        notes=list(splits.notes),
        warnings=[
            *dataset.notes,
            *splits.warnings,
            *format_skip_reasons(skip_reasons),
            *_describe_clip_count(records_by_split.get("test") or records),
            *describe_leakage(records_by_split),
            *find_shortcuts(records),
        ],
    )


def format_audit(audit: DatasetAudit) -> str:
    """Return the audit as text for a terminal."""
    from tabulate import tabulate

    duplicates = audit.duplicates
    lines = [
        audit.name + (" (synthetic data)" if audit.is_synthetic else ""),
        tabulate(map(dataclasses.asdict, audit.counts), headers="keys", intfmt=","),
        f"Duplicates: {duplicates.within_splits:,} within splits, {duplicates.across_splits:,} across.",
        *filter(None, [audit.disjointness_note]),
        *audit.notes,
        *audit.warnings,
    ]
    return "\n".join(lines)


def _group_records_by_split(dataset: Dataset, splits: Splits | None) -> RecordsBySplit:
    """Return the records of each non-empty split."""
    if splits:
        groups = {"train": splits.train, "validation": splits.validation, "test": splits.test}
    else:
        groups = {
            split or "all": [record for record in dataset.records if record.split == split]
            for split in ("train", "validation", "test", "")
        }
    return {split: records for split, records in groups.items() if records}


def _count_records(split: str, records: Sequence[Record]) -> SplitCounts:
    live_count = sum(record.live for record in records)
    return SplitCounts(
        split=split,
        live=live_count,
        spoof=len(records) - live_count,
        subjects=len(get_distinct_values(records, "subject")),
        clips=len(get_distinct_values(records, "clip")),
    )


def _count_duplicates(records_by_split: RecordsBySplit, records: Sequence[Record]) -> DuplicateCounts:
    distinct_count = sum(len(get_distinct_values(group, "digest")) for group in records_by_split.values())
    return DuplicateCounts(
        within_splits=sum(bool(record.digest) for record in records) - distinct_count,
        across_splits=distinct_count - len(get_distinct_values(records, "digest")),
    )


def _describe_disjoint_subjects(dataset: Dataset, records: Sequence[Record]) -> str:
    if dataset.has_inferred_subjects:
        return "No directory that was assumed to be a subject is in more than one split."
    if all(record.subject == record.finger.rpartition("/")[2] for record in records):
        return "No finger is in more than one split. The subject of each finger is unknown."
    return "No subject is in more than one split."


def _describe_clip_count(records: Sequence[Record]) -> list[str]:
    clip_count = sum(record.is_clip for record in records)
    if not clip_count:
        return []
    return [f"{clip_count:,} of these {len(records):,} captures are clips. Each counts once."]
