"""Stratified group partitioning: no subject, finger, clip or near-duplicate is in two parts."""

import hashlib
import itertools
import re
from collections import Counter
from collections.abc import Sequence

from lbpnet_jax.data.records import Record, sort_records_by_path

_MAX_GROUP_FRACTION = 0.8
# Captures the prefix of a numbered file name, such as "ann" in ann_3.png or "video7" in video7-frame012.jpg.
_NUMBERED_FILE_PATTERN = re.compile(r"(.+)[\s_.(-]+[^\W\d]*\d+\)?\.\w+")


def partition_records(
    records: Sequence[Record], fractions: Sequence[float], seed: int | None
) -> list[list[Record]]:
    """Assign each linked group of records to one part, stratified by class, attack type, sensor and source.

    The result does not depend on the order of `records`.

    Args:
        records: The records to partition.
        fractions: Each part's target fraction of every stratum.
        seed: Shuffles the groups. With None, the largest are assigned first, which gives the best balance.

    Returns:
        One list per fraction, sorted by path. Each has both classes if there are enough groups.
    """
    groups = find_linked_groups(records)
    has_dominant_group = max(map(len, groups), default=0) > _MAX_GROUP_FRACTION * len(records)
    if has_dominant_group and all(record.subject for record in records):
        # Near-duplicate links merged most subjects into one group, so regroup without those links.
        # `audit_dataset` reports any near-duplicates across splits.
        groups = find_linked_groups(records, link_near_duplicates=False)

    def get_sort_key(group: list[Record]) -> tuple[int, int, bytes]:
        class_count = len({record.live for record in group})
        size = len(group) if seed is None else 0
        name = min(record.subject or record.path for record in group)
        return -class_count, -size, hashlib.sha256(f"{seed}/{name!a}".encode()).digest()

    total_counts = Counter(map(_get_stratum, records))
    parts: list[list[Record]] = [[] for _ in fractions]
    part_counts: list[Counter] = [Counter() for _ in fractions]
    for group in sorted(groups, key=get_sort_key):
        group_counts = Counter(map(_get_stratum, group))
        costs = [
            _compute_assignment_cost(group_counts, counts, total_counts, fraction)
            for counts, fraction in zip(part_counts, fractions, strict=True)
        ]
        best_index = costs.index(min(costs))
        parts[best_index] += group
        part_counts[best_index] += group_counts
    return [sort_records_by_path(part) for part in parts]


def split_records_contiguously(records: Sequence[Record], fractions: Sequence[float]) -> list[list[Record]]:
    """Split into contiguous runs of sorted paths, which keeps most frames of a session in one part."""
    ordered = sort_records_by_path(records)
    boundaries = [round(len(ordered) * total) for total in itertools.accumulate(fractions, initial=0.0)]
    return [ordered[start:stop] for start, stop in itertools.pairwise(boundaries)]


def find_linked_groups(records: Sequence[Record], link_near_duplicates: bool = True) -> list[list[Record]]:
    """Return the connected components of records that share a subject, finger, clip, digest or file series.

    Args:
        records: The records to group.
        link_near_duplicates: Whether a shared `near_duplicate_group` also links records.
    """
    # Import SciPy lazily, because the import is slow and predefined splits do not require SciPy.
    from scipy.cluster.hierarchy import DisjointSet

    fields = ["subject", "finger", "clip", "digest"]
    if link_near_duplicates:
        fields.append("near_duplicate_group")
    components = DisjointSet(range(len(records)))
    first_indices: dict[tuple[str, str], int] = {}
    for index, (record, series_name) in enumerate(zip(records, _infer_series_names(records), strict=True)):
        keys = [("series", series_name), *((field, getattr(record, field)) for field in fields)]
        for field, value in keys:
            if value:
                components.merge(index, first_indices.setdefault((field, value), index))
    return [[records[index] for index in sorted(indices)] for indices in components.subsets()]


def has_multiple_groups(records: Sequence[Record]) -> bool:
    """Return whether the records name at least two subjects or clips."""
    return len({record.subject or record.clip for record in records} - {""}) > 1


def _get_stratum(record: Record) -> tuple[bool, str, str, str]:
    return record.live, record.attack_type, record.sensor, record.source


def _compute_assignment_cost(
    group_counts: Counter, part_counts: Counter, total_counts: Counter, fraction: float
) -> tuple[int, float]:
    """Return the cost of adding a group to a part.

    The cost is lowest for a part that lacks a class of the group, and then for the part with the lowest
    occupancy relative to `fraction`.
    """
    added_classes = {live for live, *_ in group_counts} - {live for live, *_ in part_counts}
    occupancy = sum(
        count * (part_counts[stratum] + count / 2) / total_counts[stratum]
        for stratum, count in group_counts.items()
    )
    return -len(added_classes), occupancy / fraction


def _infer_series_names(records: Sequence[Record]) -> list[str]:
    """Return each record's file name without its trailing number, or "" if that identifies no group.

    Such a prefix often names a subject or a video, unless over a third of a class shares it, as with "IMG".
    """
    prefixes = [_get_file_prefix(record) for record in records]
    generic_prefixes: set[str] = set()
    for live in (True, False):
        counts = Counter(
            prefix for prefix, record in zip(prefixes, records, strict=True) if record.live == live
        )
        max_count = counts.total() / 3
        generic_prefixes.update(prefix for prefix, count in counts.items() if count > max_count)
    return ["" if prefix in generic_prefixes else prefix for prefix in prefixes]


def _get_file_prefix(record: Record) -> str:
    if record.subject or record.clip or not record.near_duplicate_group:
        return ""
    match = _NUMBERED_FILE_PATTERN.fullmatch(record.path.rpartition("/")[2])
    return match[1].casefold() if match else ""
