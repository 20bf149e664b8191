"""The metadata of labeled samples, in one form for every data set."""

import hashlib
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from lbpnet_jax.stored_keys import RECORD_KEYS, serialize_attributes

# The `Record` fields whose manifest values are normalized for spelling variants and missing-value markers.
_NORMALIZED_FIELDS = ("label", "split", "subject", "session", "sensor", "attack_type")
# The `Record` fields that readers may derive or prefix, so their values can differ from the corresponding
# manifest columns.
_DERIVED_FIELDS = ("finger", "clip")


@dataclass(frozen=True, slots=True)
class Record:
    """One labeled image or clip. A text field is empty if its value is unknown.

    The content hash omits the fields after `digest`, which derive from the others or only affect reports.

    Attributes:
        path: A relative path with forward slashes, unique in the data set.
        live: True for a bona fide presentation, False for an attack.
        split: "train", "validation" or "test".
        subject: The subject ID, or the finger ID if the source identifies no subject.
        finger: A finger ID that is unique across subjects.
        session: The capture session.
        clip: An ID that the frames of one clip share, unique across subjects and classes.
        sensor: The capture device.
        attack_type: The attack instrument, such as a fingerprint's spoof material. Empty if `live`.
        digest: A hash of the decoded pixels, equal for exact duplicates.
        load: Returns the encoded image or clip.
        source: The name of the record's source, if the data set has several.
        original_path: For a simulated sample, the `path` of the record that it was generated from.
        thumbnail: The high-pass filtered thumbnail that near-duplicate detection compares.
        near_duplicate_group: An ID that near-duplicates share.
        is_clip: Whether the file is a video or an animated image.
        cells: The record's row in a manifest or score file, by normalized column name.
    """

    path: str
    live: bool
    split: str = ""
    subject: str = ""
    finger: str = ""
    session: str = ""
    clip: str = ""
    sensor: str = ""
    attack_type: str = ""
    digest: str = ""
    load: Callable[[], bytes] = field(default=bytes, compare=False, repr=False)
    source: str = field(default="", repr=False)
    original_path: str = field(default="", repr=False)
    thumbnail: bytes = field(default=b"", repr=False)
    near_duplicate_group: str = field(default="", repr=False)
    is_clip: bool = field(default=False, repr=False)
    cells: Mapping[str, str] = field(default_factory=dict, compare=False, repr=False)

    @property
    def label(self) -> str:
        """The class name: "live" or "spoof"."""
        return "live" if self.live else "spoof"

    def get_column_value(self, column: str) -> str:
        """Return the value of a metadata field or of any manifest column, or "" if it is unknown."""
        if column in _NORMALIZED_FIELDS or (column == "source" and self.source):
            return getattr(self, column)
        return self.cells.get(column, getattr(self, column) if column in _DERIVED_FIELDS else "")


@dataclass(frozen=True)
class Dataset:
    """A named collection of records.

    Attributes:
        name: The value of `data.name`, or the comma-separated names of merged sources.
        records: The samples of all splits.
        notes: Warnings that reports show with any metric computed on this data set.
        is_synthetic: Whether any image is procedurally generated.
        is_benchmark: Whether the publisher defined the test split. If so, none is ever generated.
        skip_reasons: The reason why each unused file of the source was skipped, by path.
        has_inferred_subjects: Whether subject IDs were inferred from directory names, without a layout.
    """

    name: str
    records: Sequence[Record]
    notes: Sequence[str] = ()
    is_synthetic: bool = False
    is_benchmark: bool = False
    skip_reasons: Mapping[str, str] = field(default_factory=dict)
    has_inferred_subjects: bool = False

    def compute_content_hash(self) -> str:
        """Return a SHA-256 of every record's pixel digest, label and metadata, in any record order."""
        lines = sorted(map(_format_hashed_fields, self.records))
        return hashlib.sha256("\n".join(lines).encode()).hexdigest()

    def exclude_files(self, skip_reasons: Mapping[str, str]) -> "Dataset":
        """Return a copy without the records whose paths are in `skip_reasons`, and with those reasons."""
        records = [record for record in self.records if record.path not in skip_reasons]
        return replace(self, records=records, skip_reasons={**self.skip_reasons, **skip_reasons})


@dataclass(frozen=True)
class Splits:
    """The records that a protocol assigns to each split.

    Attributes:
        train: The training records.
        validation: The validation records. Empty if the config requests no validation split.
        test: The test records.
        notes: Sentences that describe how the splits were generated.
        warnings: Warnings that reports show with the metrics.
        skip_reasons: The reason why each unassigned record is in no split, by path.
    """

    train: Sequence[Record]
    validation: Sequence[Record]
    test: Sequence[Record]
    notes: Sequence[str] = ()
    warnings: Sequence[str] = ()
    skip_reasons: Mapping[str, str] = field(default_factory=dict)

    @property
    def records(self) -> list[Record]:
        """The records of all three splits."""
        return [*self.train, *self.validation, *self.test]


def _format_hashed_fields(record: Record) -> str:
    """Return a record's input to the content hash. Changing this format stops stored runs from resuming."""
    values = serialize_attributes(record, RECORD_KEYS)
    pairs = ", ".join(f"{key}={value!r}" for key, value in values.items())
    return f"Record({pairs})"


def find_duplicate_groups(records: Iterable[Record]) -> list[list[Record]]:
    """Return each group of two or more records that have the same non-empty `digest`."""
    groups = defaultdict(list)
    for record in records:
        groups[record.digest].append(record)
    return [group for digest, group in groups.items() if digest and len(group) > 1]


def get_distinct_values(records: Iterable[Record], field: str) -> set[str]:
    """Return the non-empty values of a `Record` field."""
    return {getattr(record, field) for record in records} - {""}


def list_columns(records: Sequence[Record]) -> list[str]:
    """Return the names for which `Record.get_column_value` gives some record a value."""
    manifest_columns = (column for record in records for column in record.cells)
    columns = dict.fromkeys([*_NORMALIZED_FIELDS, *_DERIVED_FIELDS, "source"]) | dict.fromkeys(
        manifest_columns
    )
    return [column for column in columns if any(record.get_column_value(column) for record in records)]


def sort_records_by_path(records: Iterable[Record]) -> list[Record]:
    return sorted(records, key=lambda record: record.path)


def has_both_classes(records: Iterable[Record]) -> bool:
    """Return whether `records` includes both live and spoof samples."""
    return len({record.live for record in records}) == 2


def subsample_records(records: Sequence[Record], count: int) -> list[Record]:
    """Return at most `count` records at evenly spaced indices, from the first to the last."""
    indices = np.linspace(0, len(records) - 1, min(count, len(records)), dtype=int)
    return [records[index] for index in indices]


def merge_datasets(datasets: Sequence[Dataset]) -> Dataset:
    """Concatenate data sets, prefixing each path, finger ID and clip ID with its data set's name.

    Subject IDs get no prefix, so that a subject who appears in two data sets stays in one split.
    A single data set is returned unchanged.
    """
    if len(datasets) == 1:
        return datasets[0]
    records = [
        replace(
            record,
            path=f"{dataset.name}/{record.path}",
            finger=record.finger and f"{dataset.name}/{record.finger}",
            clip=record.clip and f"{dataset.name}/{record.clip}",
        )
        for dataset in datasets
        for record in dataset.records
    ]
    skip_reasons = {
        f"{dataset.name}/{path}": reason
        for dataset in datasets
        for path, reason in dataset.skip_reasons.items()
    }
    return Dataset(
        name=",".join(dataset.name for dataset in datasets),
        records=records,
        notes=[note for dataset in datasets for note in dataset.notes],
        is_synthetic=any(dataset.is_synthetic for dataset in datasets),
        is_benchmark=all(dataset.is_benchmark for dataset in datasets),
        skip_reasons=skip_reasons,
        has_inferred_subjects=any(dataset.has_inferred_subjects for dataset in datasets),
    )
