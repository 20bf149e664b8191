"""The keys of stored formats do not change, and cover every attribute that is stored."""

import dataclasses

import pytest

from lbpnet_jax import stored_keys
from lbpnet_jax.data.datasets.record_index import RecordIndex
from lbpnet_jax.data.preprocessing import Preprocessing
from lbpnet_jax.data.records import Dataset, Record
from lbpnet_jax.inference.verdicts import Prediction
from lbpnet_jax.models.outputs import Outputs
from lbpnet_jax.models.spec import ModelSpec

pytestmark = pytest.mark.unit


@pytest.mark.parametrize(
    ("keys", "expected"),
    [
        (stored_keys.RECORD_KEYS, "path live split subject finger session clip sensor attack_type digest"),
        (stored_keys.INDEX_KEYS, "stamp columns corrupt notes"),
        (stored_keys.MODEL_KEYS, "network options embedding mirror_average"),
        (stored_keys.OUTPUT_TENSOR_KEYS, "values features"),
        (stored_keys.CLIP_RULE_KEYS, "outlier_fraction max_logit_gap"),
        (stored_keys.PREDICTION_KEYS, "path score verdict reason x y width height faces frames reason_code"),
        (
            stored_keys.PREPROCESSING_KEYS,
            "size channels crop margin resize max_side min_aspect max_aspect finder cascade needs_colour "
            "print_limits face_check corrects_frames capture_limits",
        ),
    ],
)
def test_stored_keys_are_unchanged(keys, expected):
    assert list(keys) == expected.split()


@pytest.mark.parametrize(
    ("keys", "stored_class"),
    [
        (stored_keys.INDEX_KEYS, RecordIndex),
        (stored_keys.PREPROCESSING_KEYS, Preprocessing),
        (stored_keys.MODEL_KEYS, ModelSpec),
    ],
)
def test_every_attribute_has_a_serialization_key(keys, stored_class):
    assert set(keys.values()) == {field.name for field in dataclasses.fields(stored_class)}


def test_every_prediction_field_has_a_serialization_key():
    assert tuple(stored_keys.PREDICTION_KEYS.values()) == Prediction._fields


def test_keys_of_positionally_built_classes_are_in_constructor_order():
    record_fields = [field.name for field in dataclasses.fields(Record)]
    assert list(stored_keys.RECORD_KEYS.values()) == record_fields[: len(stored_keys.RECORD_KEYS)]
    assert tuple(stored_keys.OUTPUT_TENSOR_KEYS.values()) == Outputs._fields


def test_dataset_content_hash_is_unchanged():
    records = [
        Record("ü/it's.png", True, "train", "s", "f", "1", "c", "x", "", "ab"),
        Record("b\\.png", False),
    ]
    expected = "e1c2551af874aee863de056e5d90dfe9b70227ecef6f07be350e785abb7c10e1"
    assert Dataset("name", records).compute_content_hash() == expected
