"""Decodes a user's data set before training, to find corrupt files, duplicates and near-duplicates."""

import dataclasses
from typing import NamedTuple

from lbpnet_jax.data import near_duplicates
from lbpnet_jax.data.images import read_evenly_spaced_frames
from lbpnet_jax.data.messages import format_truncated_list
from lbpnet_jax.data.readers import decoding, readability
from lbpnet_jax.data.records import Dataset, find_duplicate_groups
from lbpnet_jax.errors import UserError

# Maps each `Record` attribute that must be equal among exact duplicates to its error message text.
_DUPLICATE_CONFLICTS = {"label": "under two labels", "source": "in two sources", "split": "in two splits"}


class AnnotatedDataset(NamedTuple):
    """The result of `annotate_images` and `annotate_near_duplicates`.

    Attributes:
        dataset: Every input record. The undecodable ones are unchanged.
        corrupt_files: The error message of each undecodable record, by path.
    """

    dataset: Dataset
    corrupt_files: dict[str, str]


class _ImageSummary(NamedTuple):
    digest: str
    thumbnail: bytes
    is_clip: bool


def verify_dataset(dataset: Dataset, *, skip_corrupt: bool) -> Dataset:
    """Apply `annotate_near_duplicates`, and reject corrupt files and conflicting exact duplicates.

    Args:
        dataset: The user's data set, as its source lists it.
        skip_corrupt: Whether to move undecodable files to `skip_reasons` instead of raising.

    Returns:
        The data set with its decodable records, annotated.

    Raises:
        UserError: If a file is undecodable and `skip_corrupt` is false, or if exact duplicates differ in
            label, source or split. A benchmark's own labels and splits are left to the audit.
    """
    dataset, corrupt_files = annotate_near_duplicates(dataset)
    # `annotate_near_duplicates` decodes only one frame of each clip, so decode more frames to detect
    # corruption.
    corrupt_files |= readability.find_unreadable_files(
        [record for record in dataset.records if record.is_clip]
    )
    dataset = dataset.exclude_files(decoding.check_corrupt_files(corrupt_files, skip_corrupt=skip_corrupt))
    duplicate_groups = find_duplicate_groups(dataset.records)
    for field, description in _DUPLICATE_CONFLICTS.items():
        if dataset.is_benchmark and field != "source":
            continue
        conflicts = [
            " = ".join(record.path for record in group[:3])
            for group in duplicate_groups
            if len({getattr(record, field) for record in group}) > 1
        ]
        if conflicts:
            raise UserError(
                f"The same image is {description}: {format_truncated_list(conflicts)}. Keep one of each."
            )
    return dataset


def annotate_near_duplicates(dataset: Dataset) -> AnnotatedDataset:
    """Apply `annotate_images`, and set `near_duplicate_group` on every decodable record."""
    dataset, corrupt_files = annotate_images(dataset)
    decodable_records = [record for record in dataset.records if record.path not in corrupt_files]
    group_ids, is_strict = near_duplicates.cluster_near_duplicates(
        [record.thumbnail for record in decodable_records], [record.subject for record in decodable_records]
    )
    grouped_records = {
        record.path: dataclasses.replace(record, near_duplicate_group=str(group_id))
        for record, group_id in zip(decodable_records, group_ids, strict=True)
    }
    records = [grouped_records.get(record.path, record) for record in dataset.records]
    notes = list(dataset.notes)
    if is_strict:
        notes.append("Most of the images are similar, so near-duplicate detection used a stricter threshold.")
    return AnnotatedDataset(dataclasses.replace(dataset, records=records, notes=notes), corrupt_files)


def annotate_images(dataset: Dataset) -> AnnotatedDataset:
    """Set `digest`, `thumbnail`, `is_clip` and a clip's `clip` on every decodable record."""
    corrupt_files: dict[str, str] = {}
    annotated_records = {
        record.path: dataclasses.replace(
            record,
            digest=summary.digest,
            thumbnail=summary.thumbnail,
            is_clip=summary.is_clip,
            clip=record.clip or (record.path if summary.is_clip else ""),
        )
        for record, summary in decoding.decode_records(dataset.records, _compute_image_summary, corrupt_files)
    }
    records = [annotated_records.get(record.path, record) for record in dataset.records]
    return AnnotatedDataset(dataclasses.replace(dataset, records=records), corrupt_files)


def _compute_image_summary(content: bytes) -> _ImageSummary:
    (frame,) = read_evenly_spaced_frames(content, 1)
    return _ImageSummary(
        digest=decoding.compute_pixel_digest(frame.image),
        thumbnail=near_duplicates.compute_thumbnail(frame.image),
        is_clip=frame.index is not None,
    )
