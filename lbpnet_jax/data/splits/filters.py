"""Restriction of splits to materials or sensors, and their exclusion from training."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Literal

from lbpnet_jax.data.messages import format_truncated_list
from lbpnet_jax.data.name_aliases import normalize_name
from lbpnet_jax.data.records import Dataset, Record, Splits, get_distinct_values
from lbpnet_jax.errors import UserError

FilterField = Literal["material", "sensor"]

_RECORD_ATTRIBUTES = {"material": "attack_type", "sensor": "sensor"}


def assign_source_sensors(dataset: Dataset) -> Dataset:
    """Use each source's name as its sensor, if none of its records has a sensor."""
    labeled_sources = {record.source for record in dataset.records if record.sensor}
    sources = get_distinct_values(dataset.records, "source") - labeled_sources
    if not sources:
        return dataset
    records = [
        dataclasses.replace(record, sensor=record.source) if record.source in sources else record
        for record in dataset.records
    ]
    return dataclasses.replace(dataset, records=records)


def create_record_filter(
    records: Sequence[Record], field: FilterField, names: str
) -> Callable[[Record], bool]:
    """Return a predicate for the records of the given materials or sensors.

    Args:
        records: The records whose values are valid.
        field: The name of the `protocol` config field.
        names: Its comma-separated values, which are compared by `normalize_name`.

    Raises:
        UserError: A name matches no record.
    """
    attribute = _RECORD_ATTRIBUTES[field]
    available = get_distinct_values(records, attribute)
    requested = set(map(normalize_name, names.split(",")))
    if not requested <= set(map(normalize_name, available)):
        hint = (
            f"Choose from: {', '.join(sorted(available))}" if available else f"The data names no {attribute}"
        )
        raise UserError(f"protocol.{field} cannot be {names!r} here. {hint}.")
    values = {value for value in available if normalize_name(value) in requested}
    return lambda record: getattr(record, attribute) in values


def restrict_splits(splits: Splits, field: FilterField, names: str) -> Splits:
    """Keep only the given materials, with all live records, or only the given sensors.

    Args:
        splits: The splits to filter.
        field: As in `create_record_filter`.
        names: As in `create_record_filter`. An empty string keeps every record.

    Raises:
        UserError: A name is unknown, or a sensor would have only live training records.
    """
    if not names:
        return splits
    is_selected = create_record_filter(splits.records, field, names)

    def filter_records(records: Sequence[Record]) -> list[Record]:
        return [record for record in records if is_selected(record) or (field == "material" and record.live)]

    train = filter_records(splits.train)
    spoof_sensors = {record.sensor for record in train if not record.live}
    live_only_sensors = {record.sensor for record in train} - spoof_sensors
    if field == "material" and live_only_sensors:
        raise UserError(
            f"The sensor {min(live_only_sensors) or 'with no name'} has no {names} training images, so the "
            "sensor would predict the label. Exclude it with protocol.sensor, or choose a protocol.material "
            "that every sensor has."
        )
    return dataclasses.replace(
        splits,
        train=train,
        validation=filter_records(splits.validation),
        test=filter_records(splits.test),
        notes=[*splits.notes, f"Only the {field} {names} is used."],
    )


def exclude_training_records(splits: Splits, field: FilterField, names: str) -> Splits:
    """Remove the given materials or sensors from the training and validation splits.

    Args:
        splits: The splits to filter.
        field: As in `create_record_filter`.
        names: As in `create_record_filter`.

    Raises:
        UserError: The test split has no such record, or a remaining record duplicates one or has no value
            for `field`.
    """
    is_held_out = create_record_filter(splits.records, field, names)
    if not any(map(is_held_out, splits.test)):
        raise UserError(f"The test split has no images of the {field} {names}. Set another protocol.{field}.")
    held_out_digests = get_distinct_values(filter(is_held_out, splits.records), "digest")

    def is_possible_leak(record: Record) -> bool:
        is_labeled = getattr(record, _RECORD_ATTRIBUTES[field]) or (field == "material" and record.live)
        return record.digest in held_out_digests or not is_labeled

    train = [record for record in splits.train if not is_held_out(record)]
    validation = [record for record in splits.validation if not is_held_out(record)]
    leaking_paths = [record.path for record in (*train, *validation) if is_possible_leak(record)]
    if leaking_paths:
        raise UserError(
            f"The {field} {names} may leak into training through images that duplicate its images or have "
            f"no {field}: {format_truncated_list(leaking_paths)}. Label or remove them."
        )
    note = f"The {field} {names} is absent from training and validation."
    return dataclasses.replace(splits, train=train, validation=validation, notes=[*splits.notes, note])
