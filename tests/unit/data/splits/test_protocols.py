"""The splits that each protocol selects."""

from dataclasses import replace

import pytest

from lbpnet_jax.data.datasets.registry import load_dataset
from lbpnet_jax.data.records import Dataset
from lbpnet_jax.data.splits.protocols import PROTOCOLS, split_dataset
from lbpnet_jax.errors import UserError
from tests.helpers.record_grids import collect_values, create_record_grid

pytestmark = pytest.mark.unit


@pytest.fixture(scope="module")
def fingerprints():
    return load_dataset("synthetic/prints")


@pytest.fixture(scope="module")
def dataset_with_validation(fingerprints):
    records = [
        replace(record, split="validation") if record.subject == "s00" else record
        for record in fingerprints.records
    ]
    return Dataset("folder", records)


def test_protocol_names_are_stable():
    expected = {"official", "leave_material_out", "one_material", "leave_sensor_out", "leave_source_out"}
    assert set(PROTOCOLS) == expected


def test_official_protocol_filters_by_sensor(fingerprints):
    splits = split_dataset(fingerprints, sensor="2011_sagem")
    assert collect_values([*splits.train, *splits.test], "sensor") == {"2011_sagem"}


def test_leave_material_out_excludes_every_spelling(fingerprints):
    records = [
        replace(record, attack_type="Gelatine")
        if record.attack_type == "gelatin" and record.split == "train"
        else record
        for record in fingerprints.records
    ]
    splits = split_dataset(
        Dataset("folder", records), name="leave_material_out", material="GELATIN", validation=0.2
    )
    other_materials = {"", "ecoflex", "latex", "modasil", "woodglue"}
    assert collect_values([*splits.train, *splits.validation], "attack_type") == other_materials
    assert collect_values(splits.test, "attack_type") == other_materials | {"gelatin"}


@pytest.mark.parametrize(
    "changes",
    [{"attack_type": "ecoflex"}, {"attack_type": "", "digest": "other"}],
    ids=["duplicate", "unlabeled"],
)
def test_leave_material_out_rejects_possible_leak(fingerprints, changes):
    latex_record = next(record for record in fingerprints.records if record.attack_type == "latex")
    dataset = Dataset("folder", [*fingerprints.records, replace(latex_record, path="leak.png", **changes)])
    with pytest.raises(UserError, match=r"leak into training.*leak\.png"):
        split_dataset(dataset, name="leave_material_out", material="latex")


def test_one_material_filters_every_split(fingerprints):
    splits = split_dataset(
        fingerprints, name="one_material", material="Wood Glue", sensor="2011_sagem,2013_italdata"
    )
    for records in (splits.train, splits.test):
        assert collect_values(records, "attack_type") == {"", "woodglue"}
        assert collect_values(records, "sensor") == {"2011_sagem", "2013_italdata"}


def test_one_material_rejects_live_only_sensor(fingerprints):
    records = [
        record
        for record in fingerprints.records
        if (record.sensor, record.attack_type) != ("2011_sagem", "latex")
    ]
    with pytest.raises(UserError, match="2011_sagem has no latex"):
        split_dataset(replace(fingerprints, records=records), name="one_material", material="latex")


def test_leave_sensor_out_tests_only_held_out_sensor(fingerprints):
    splits = split_dataset(
        fingerprints, name="leave_sensor_out", sensor="2011_digital", material="gelatin", validation=0.2
    )
    assert collect_values(splits.test, "sensor") == {"2011_digital"}
    assert collect_values(splits.test, "split") == {"test"}
    training_records = [*splits.train, *splits.validation]
    other_sensors = collect_values(fingerprints.records, "sensor") - {"2011_digital"}
    assert collect_values(training_records, "sensor") == other_sensors
    assert collect_values(training_records, "attack_type") == {"", "gelatin"}


def test_leave_sensor_out_tests_whole_sensor_of_unsplit_data():
    records = [record for sensor in "abc" for record in create_record_grid(range(8), sensor=sensor)]
    splits = split_dataset(Dataset("folder", records), name="leave_sensor_out", sensor="b")
    assert [record.sensor for record in splits.test] == ["b"] * 16
    assert len(splits.train) == 32


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"name": "leave_material_out", "material": "wax"}, "Choose from: ecoflex, gelatin"),
        ({"name": "one_material"}, "protocol.material cannot be ''"),
        ({"name": "leave_sensor_out"}, "protocol.sensor cannot be ''"),
        ({"material": "latex"}, "needs a protocol.name"),
        ({"validation": 20}, "protocol.validation must be a fraction"),
        ({"folds": 3, "fold": 3}, "counts from 0"),
        ({"folds": 6}, "Too few subjects"),
        ({"folds": 10**9}, "Too few subjects"),
    ],
)
def test_invalid_field_raises_user_error(fingerprints, fields, message):
    with pytest.raises(UserError, match=message):
        split_dataset(fingerprints, **fields)


def test_supplied_validation_split_overrides_fraction(dataset_with_validation):
    splits = split_dataset(dataset_with_validation, validation=0.5)
    assert collect_values(splits.validation, "subject") == {"s00"}


def test_ignored_validation_fraction_adds_note(dataset_with_validation):
    (note,) = split_dataset(dataset_with_validation, validation=0.5).notes
    assert note.startswith("protocol.validation=0.5 has no effect")


def test_hold_out_with_supplied_splits_adds_note(dataset_with_validation):
    (note,) = split_dataset(dataset_with_validation, hold_out="sensor").notes
    assert note == "protocol.hold_out=sensor has no effect, because the data has its own splits."


def test_infeasible_hold_out_adds_note():
    dataset = Dataset("folder", create_record_grid(range(8), sensor="a"))
    assert (
        "hold_out=sensor has no effect, because no sensor"
        in split_dataset(dataset, hold_out="sensor").notes[-1]
    )


@pytest.mark.parametrize("hold_out", ["source,session", "none"])
def test_default_or_disabled_hold_out_adds_no_note(dataset_with_validation, hold_out):
    assert not split_dataset(dataset_with_validation, hold_out=hold_out).notes
