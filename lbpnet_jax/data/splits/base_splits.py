"""Supplied and generated splits, before a protocol filters them."""

import dataclasses
from collections.abc import Callable, Sequence
from pathlib import Path

from lbpnet_jax.data.messages import format_truncated_list
from lbpnet_jax.data.readers.source_names import resolve_named_sources
from lbpnet_jax.data.records import (
    Dataset,
    Record,
    Splits,
    get_distinct_values,
    has_both_classes,
    sort_records_by_path,
)
from lbpnet_jax.data.splits.filters import create_record_filter
from lbpnet_jax.data.splits.holdout_split import TRAIN_TEST_FRACTIONS, HoldoutSplit
from lbpnet_jax.data.splits.partition import (
    has_multiple_groups,
    partition_records,
    split_records_contiguously,
)
from lbpnet_jax.errors import UserError, get_choice


def group_records_by_split(records: Sequence[Record]) -> Splits:
    """Group records by their `split` field. Records with an empty `split` are training records."""
    return Splits(
        train=[record for record in records if record.split in ("train", "")],
        validation=[record for record in records if record.split == "validation"],
        test=[record for record in records if record.split == "test"],
    )


def split_dataset_by_source(dataset: Dataset, source: str) -> Splits:
    """Test on all of one source and train on the others, ignoring their own splits.

    Args:
        dataset: A data set of several sources.
        source: The test source's name or path.

    Raises:
        UserError: The data set has one source, or none that matches `source`.
    """
    names = sorted(get_distinct_values(dataset.records, "source"))
    if not names:
        raise UserError("leave_source_out needs several sources, as in --config.data.source=A,B,C.")
    if source not in names and Path(source).exists():
        source = next(iter(resolve_named_sources(source)))
    get_choice("protocol.source", source, dict.fromkeys(names))
    note = f"All of {source} is the test split, and the other sources are the training split."
    return _split_records_by_predicate(dataset.records, lambda record: record.source == source, note)


def split_dataset_by_sensor(dataset: Dataset, sensor: str) -> Splits:
    """Test on all records of the comma-separated sensors in `sensor`, and train on the others."""
    is_test = create_record_filter(dataset.records, "sensor", sensor)
    note = f"No split was given, so all of the sensor {sensor} is the test split."
    return _split_records_by_predicate(dataset.records, is_test, note)


def split_dataset_by_fold(dataset: Dataset, fold_count: int, fold: int, allow_live_only: bool) -> Splits:
    """Test on fold `fold` of the training records. The data set's own test split is unused."""
    supplied = group_records_by_split(dataset.records)
    fractions = [1 / fold_count] * min(fold_count, len(supplied.train))
    train, test = partition_training_records(
        supplied.train, "test", fractions, allow_live_only, part_index=fold
    )
    return Splits(
        train,
        supplied.validation,
        test,
        notes=[f"Fold {fold} of {fold_count} of the training data is the test split."],
        skip_reasons={record.path: "in the test split, which folds do not use" for record in supplied.test},
    )


def extend_supplied_splits(dataset: Dataset, allow_live_only: bool) -> Splits | None:
    """Return the data set's own splits, extended to any source that has none.

    Args:
        dataset: The records. Without a test split, the validation split is used as one.
        allow_live_only: As in `check_required_classes`.

    Returns:
        The splits, or None if the data set has neither a test nor a validation split.

    Raises:
        UserError: A benchmark data set has no test split, or a source is too small to split.
    """
    supplied = group_records_by_split(dataset.records)
    if supplied.test:
        if all(record.split for record in supplied.train):
            return supplied
        return _split_unassigned_records(dataset.records, allow_live_only)
    if dataset.is_benchmark:
        raise UserError(f"{dataset.name} lacks its test split. Add it to the source, or set protocol.folds.")
    if not supplied.validation:
        return None
    warning = "No test split was given, so the validation split is used for testing, and not for selection."
    return Splits(supplied.train, [], _assign_split(supplied.validation, "test"), warnings=[warning])


def create_holdout_splits(records: Sequence[Record], holdout: HoldoutSplit) -> Splits:
    """Return the result of `find_holdout_split` for `records`, with its warning and skip reasons."""
    warning = (
        f"No test split was given, so one was made of {len(holdout.test):,} images from the {holdout.field} "
        f"{format_truncated_list(holdout.values)}, which is excluded from training. To include it, add "
        "--config.protocol.hold_out=none."
    )
    used_paths = {record.path for record in (*holdout.train, *holdout.test)}
    reason = f"so that no subject or {holdout.field} is in both training and test"
    return Splits(
        train=_assign_split(holdout.train, "train"),
        validation=[],
        test=_assign_split(holdout.test, "test"),
        warnings=[warning],
        skip_reasons={record.path: reason for record in records if record.path not in used_paths},
    )


def split_records_by_subject(records: Sequence[Record], allow_live_only: bool) -> Splits:
    """Test on TEST_FRACTION of the records, keeping each subject or other linked group in one split."""
    train, test = partition_training_records(records, "test", TRAIN_TEST_FRACTIONS, allow_live_only)
    warnings = []
    for field in ("source", "session"):
        if {getattr(record, field) for record in test} <= get_distinct_values(train, field):
            warnings.append(
                f"Every test {field} is also in training, so expect more errors on a new {field}."
            )
    note = f"No test split was given, so one was made, of {len(test):,} images."
    return Splits(train, [], test, [note], warnings)


def partition_training_records(
    records: Sequence[Record],
    split: str,
    fractions: Sequence[float],
    allow_live_only: bool,
    *,
    part_index: int = 1,
    seed: int | None = None,
) -> tuple[list[Record], list[Record]]:
    """Partition training records, and assign one part to another split.

    Args:
        records: The training records.
        split: "validation" or "test".
        fractions: As in `partition_records`.
        allow_live_only: As in `check_required_classes`.
        part_index: The index into `fractions` of the part to hold out.
        seed: As in `partition_records`.

    Returns:
        The remaining training records, and the held-out records.

    Raises:
        UserError: A part would be empty or lack a class.
    """
    check_required_classes(records, "The training data", allow_live_only)
    parts = partition_records(records, fractions, seed)
    if not has_both_classes(records):
        if not (all(parts) and has_multiple_groups(records)):
            parts = split_records_contiguously(records, fractions)
        if not all(parts):
            raise UserError(f"Too few images to make a {split} split: {len(records)}. Provide 20 or more.")
    elif not all(map(has_both_classes, parts)):
        raise UserError(
            f"Too few subjects or clips to make a {split} split: each of {len(fractions)} parts needs live "
            "and spoof images, and near-duplicates cannot be separated. Add subjects, or define the splits "
            "with directories or a manifest."
        )
    held_out = parts.pop(part_index)
    train = sort_records_by_path(record for part in parts for record in part)
    return _assign_split(train, "train"), _assign_split(held_out, split)


def check_required_classes(records: Sequence[Record], description: str, allow_live_only: bool) -> None:
    """Raise UserError unless `records` has live images and, without `allow_live_only`, spoof images.

    The message starts with `description`, such as "The test split".
    """
    required_labels = {"live"} if allow_live_only else {"live", "spoof"}
    missing_labels = required_labels - {record.label for record in records}
    if missing_labels:
        examples = (
            f", only {format_truncated_list((record.path for record in records), 3)}" if records else ""
        )
        raise UserError(
            f"{description} has no {min(missing_labels)} images{examples}. It needs both live and spoof ones."
        )


def _split_unassigned_records(records: Sequence[Record], allow_live_only: bool) -> Splits:
    """Assign each record with an empty `split` to its subject's split, or else to a generated split."""
    assigned = [record for record in records if record.split]
    unassigned = [record for record in records if not record.split]
    subject_splits = {record.subject: record.split for record in assigned if record.subject}
    new_subject_records = []
    for record in unassigned:
        if record.subject in subject_splits:
            assigned.append(dataclasses.replace(record, split=subject_splits[record.subject]))
        else:
            new_subject_records.append(record)
    if new_subject_records:
        train, test = partition_training_records(
            new_subject_records, "test", TRAIN_TEST_FRACTIONS, allow_live_only
        )
        assigned += train + test
    sources = format_truncated_list(sorted({record.source for record in unassigned}))
    note = f"No test split was given for {sources}, so one was made."
    return dataclasses.replace(group_records_by_split(assigned), notes=[note])


def _split_records_by_predicate(
    records: Sequence[Record], is_test: Callable[[Record], bool], note: str
) -> Splits:
    train = [record for record in records if not is_test(record)]
    test = [record for record in records if is_test(record)]
    return Splits(_assign_split(train, "train"), [], _assign_split(test, "test"), [note])


def _assign_split(records: Sequence[Record], split: str) -> list[Record]:
    return [
        record if record.split == split else dataclasses.replace(record, split=split) for record in records
    ]
