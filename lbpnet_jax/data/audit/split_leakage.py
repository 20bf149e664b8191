"""Detection of subjects, clips and near-duplicates that occur in more than one split."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

from lbpnet_jax.data.messages import format_truncated_list
from lbpnet_jax.data.records import Record, find_duplicate_groups, get_distinct_values

RecordsBySplit = Mapping[str, Sequence[Record]]


def find_shared_values(records_by_split: RecordsBySplit, field: str) -> list[str]:
    """Return the sorted values of a `Record` field that occur in more than one split."""
    split_counts: Counter[str] = Counter()
    for records in records_by_split.values():
        split_counts.update(get_distinct_values(records, field))
    return sorted(value for value, split_count in split_counts.items() if split_count > 1)


def describe_leakage(records_by_split: RecordsBySplit) -> Iterator[str]:
    """Yield a warning for conflicting labels, and for each kind of leakage between the non-empty splits."""
    records = [record for split_records in records_by_split.values() for record in split_records]
    conflicting_paths = [
        group[0].path
        for group in find_duplicate_groups(records)
        if len({record.live for record in group}) > 1
    ]
    if conflicting_paths:
        yield f"Images are labeled both live and spoof: {format_truncated_list(conflicting_paths)}."
    if len(records_by_split) < 2:
        return
    unknown_count = sum(not record.subject for record in records)
    if unknown_count:
        yield (
            f"The subject is unknown for {unknown_count:,} of {len(records):,} images, so a subject may be "
            "in two splits and the metrics may be optimistic. Name the subjects in a manifest, or their "
            "directories in data.layout."
        )
    subjects = format_truncated_list(find_shared_values(records_by_split, "subject"))
    if subjects:
        yield f"These subjects are in more than one split, so the metrics may be optimistic: {subjects}."
    clips = format_truncated_list(find_shared_values(records_by_split, "clip"))
    if clips:
        yield f"Clips have frames in more than one split, so the metrics are optimistic: {clips}."
    yield from _describe_near_duplicates(records_by_split)


def _describe_near_duplicates(records_by_split: RecordsBySplit) -> Iterator[str]:
    train_paths = {_get_cluster_key(record): record.path for record in records_by_split.get("train", ())}
    train_paths.pop("", None)
    for split in ("validation", "test"):
        originals = [record for record in records_by_split.get(split, ()) if not record.original_path]
        leaked = [record for record in originals if _get_cluster_key(record) in train_paths]
        if leaked:
            pairs = (f"{record.path} and {train_paths[_get_cluster_key(record)]}" for record in leaked[:2])
            yield (
                f"{len(leaked):,} of {len(originals):,} {split} images have near-duplicates in training, "
                f"such as {'; '.join(pairs)}. The metrics are optimistic: keep each video or session in "
                "one split."
            )


def _get_cluster_key(record: Record) -> str:
    return record.near_duplicate_group or record.digest
