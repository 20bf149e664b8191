"""Evaluation protocols. To add one, write a function and list it in PROTOCOLS."""

import dataclasses
from collections.abc import Callable

from lbpnet_jax.config_schema import FIELDS
from lbpnet_jax.data.records import Dataset, Splits
from lbpnet_jax.data.splits import base_splits
from lbpnet_jax.data.splits.filters import (
    assign_source_sensors,
    create_record_filter,
    exclude_training_records,
    restrict_splits,
)
from lbpnet_jax.data.splits.holdout_split import HOLDOUT_FIELDS, find_holdout_split
from lbpnet_jax.errors import UserError, get_choice


def _apply_official_protocol(splits: Splits, material: str, sensor: str) -> Splits:
    """Keep the base splits, optionally restricted to `sensor`."""
    if material:
        raise UserError("protocol.material needs a protocol.name: leave_material_out or one_material.")
    return restrict_splits(splits, "sensor", sensor)


def _apply_leave_material_out_protocol(splits: Splits, material: str, sensor: str) -> Splits:
    """Train without `material`, and test on all materials (Marasco et al., Table II)."""
    return exclude_training_records(restrict_splits(splits, "sensor", sensor), "material", material)


def _apply_one_material_protocol(splits: Splits, material: str, sensor: str) -> Splits:
    """Train and test on live images and `material` (Marasco et al., Table IV)."""
    # `create_record_filter` raises UserError for an empty `material`, which `restrict_splits` would ignore.
    create_record_filter(splits.records, "material", material)
    return restrict_splits(restrict_splits(splits, "sensor", sensor), "material", material)


def _apply_leave_sensor_out_protocol(splits: Splits, material: str, sensor: str) -> Splits:
    """Train on the other sensors, and test on `sensor` alone."""
    splits = exclude_training_records(restrict_splits(splits, "material", material), "sensor", sensor)
    return dataclasses.replace(splits, test=restrict_splits(splits, "sensor", sensor).test)


# Maps `protocol.name` to a function of the base splits, `protocol.material` and `protocol.sensor`.
PROTOCOLS: dict[str, Callable[[Splits, str, str], Splits]] = {
    "official": _apply_official_protocol,
    "leave_material_out": _apply_leave_material_out_protocol,
    "one_material": _apply_one_material_protocol,
    "leave_sensor_out": _apply_leave_sensor_out_protocol,
    "leave_source_out": _apply_official_protocol,  # The base splits already hold out `protocol.source`.
}


def split_dataset(
    dataset: Dataset,
    *,
    name: str = "official",
    material: str = "",
    sensor: str = "",
    source: str = "",
    validation: float = 0.0,
    folds: int = 0,
    fold: int = 0,
    hold_out: str = "",
    seed: int = 0,
    allow_live_only: bool = False,
) -> Splits:
    """Split a data set according to the fields of `config.protocol`.

    Args:
        dataset: The records to split.
        name: A key of PROTOCOLS.
        material: The comma-separated materials that the protocol keeps or holds out.
        sensor: The comma-separated sensors that the protocol keeps or holds out. A source that names no
            sensor is one sensor, with the source's name.
        source: The test source of "leave_source_out".
        validation: The fraction of training records to use for validation, unless the data has such a split.
        folds: The number of cross-validation folds of the training split, or 0.
        fold: The index of the test fold.
        hold_out: The comma-separated HOLDOUT_FIELDS to try for a generated test split, or "none".
        seed: Selects the validation records. The test split does not depend on it.
        allow_live_only: Whether training data without spoof images is valid.

    Returns:
        The splits. Their notes name each field that has no effect on this data.

    Raises:
        UserError: A field is invalid for this data, or a split lacks a required class.
    """
    apply_protocol = get_choice("protocol.name", name, PROTOCOLS)
    if not 0 <= validation < 1:
        raise UserError(f"protocol.validation must be a fraction in [0, 1), not {validation}.")
    if folds < 0 or folds == 1 or not 0 <= fold < max(folds, 1):
        raise UserError(
            f"protocol.folds must be 0 or at least 2, and protocol.fold counts from 0: got fold={fold}, "
            f"folds={folds}."
        )
    if name == "leave_source_out" and not source:
        raise UserError("protocol.name=leave_source_out requires protocol.source, the test source's name.")
    if source and name != "leave_source_out":
        raise UserError(f"protocol.source={source} requires protocol.name=leave_source_out, not {name}.")
    if source and folds:
        raise UserError(f"protocol.source={source} requires protocol.folds=0, not {folds}.")
    holdout_fields = _parse_holdout_fields(hold_out)
    if sensor:
        dataset = assign_source_sensors(dataset)

    if source:
        splits = base_splits.split_dataset_by_source(dataset, source)
    elif folds:
        splits = base_splits.split_dataset_by_fold(dataset, folds, fold, allow_live_only)
    elif name == "leave_sensor_out" and not any(record.split for record in dataset.records):
        splits = base_splits.split_dataset_by_sensor(dataset, sensor)
    else:
        # A holdout split could remove `protocol.material` or `protocol.sensor` from the training or test
        # split.
        splits = _create_default_splits(
            dataset, [] if material or sensor else holdout_fields, allow_live_only
        )
    splits = apply_protocol(splits, material, sensor)

    is_spoof_optional = allow_live_only and (bool(source) or all(record.live for record in splits.train))
    if validation:
        splits = _add_validation_split(splits, validation, seed, allow_live_only)
    base_splits.check_required_classes(splits.train, "The train split", is_spoof_optional)
    base_splits.check_required_classes(splits.test, "The test split", is_spoof_optional)
    if splits.validation:
        base_splits.check_required_classes(splits.validation, "The validation split", is_spoof_optional)
    return splits


def _parse_holdout_fields(hold_out: str) -> list[str]:
    fields = [field.strip() for field in hold_out.split(",") if field.strip()]
    for field in fields:
        get_choice("protocol.hold_out", field, dict.fromkeys((*HOLDOUT_FIELDS, "none")))
    return [field for field in fields if field != "none"]


def _create_default_splits(dataset: Dataset, holdout_fields: list[str], allow_live_only: bool) -> Splits:
    """Return the supplied splits, or else a holdout split, or else a subject-disjoint split."""
    splits = base_splits.extend_supplied_splits(dataset, allow_live_only)
    cause = "the data has its own splits"
    if splits is None:
        base_splits.check_required_classes(dataset.records, "The training data", allow_live_only)
        holdout = find_holdout_split(dataset.records, holdout_fields)
        if holdout:
            return base_splits.create_holdout_splits(dataset.records, holdout)
        splits = base_splits.split_records_by_subject(dataset.records, allow_live_only)
        cause = f"no {' or '.join(holdout_fields)} can be held out with enough training and test images"
    hold_out = ",".join(holdout_fields)
    if hold_out in ("", FIELDS["protocol.hold_out"].default):
        return splits
    return _append_note(splits, f"protocol.hold_out={hold_out} has no effect, because {cause}.")


def _add_validation_split(splits: Splits, fraction: float, seed: int, allow_live_only: bool) -> Splits:
    if splits.validation:
        note = (
            f"protocol.validation={fraction:g} has no effect, because the data has its own validation split."
        )
        return _append_note(splits, note)
    train, validation = base_splits.partition_training_records(
        splits.train, "validation", (1 - fraction, fraction), allow_live_only, seed=seed
    )
    splits = dataclasses.replace(splits, train=train, validation=validation)
    return _append_note(splits, f"{len(validation):,} training images were held out for validation.")


def _append_note(splits: Splits, note: str) -> Splits:
    return dataclasses.replace(splits, notes=[*splits.notes, note])
