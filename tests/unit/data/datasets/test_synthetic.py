"""Properties of the synthetic data sets that tests of protocols and training rely on."""

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from lbpnet_jax.data.datasets.registry import load_dataset
from lbpnet_jax.errors import UserError
from tests.helpers.record_grids import collect_values
from tests.helpers.trees import load_record_pixels

pytestmark = pytest.mark.unit


@pytest.fixture(scope="module")
def fingerprints():
    return load_dataset("synthetic/prints")


@pytest.fixture(scope="module")
def labeled_faces():
    records = load_dataset("synthetic/faces").records
    images = np.stack([load_record_pixels(record) for record in records]).astype(float)
    return images, [record.live for record in records]


def test_dataset_is_flagged_as_synthetic(fingerprints):
    assert fingerprints.is_synthetic


def test_every_finger_has_live_record(fingerprints):
    live_records = [record for record in fingerprints.records if record.live]
    assert collect_values(live_records, "finger") == collect_values(fingerprints.records, "finger")


def test_image_is_deterministic_per_record(fingerprints):
    first, second = fingerprints.records[:2]
    assert first.load() == first.load() != second.load()


def test_source_argument_is_rejected(tmp_path):
    with pytest.raises(UserError, match="would ignore"):
        load_dataset("synthetic/faces", tmp_path)


def test_texture_separates_face_classes(labeled_faces):
    images, labels = labeled_faces
    assert roc_auc_score(labels, np.abs(np.diff(images, axis=2)).mean((1, 2))) > 0.95


def test_brightness_does_not_separate_face_classes(labeled_faces):
    images, labels = labeled_faces
    assert 0.3 < roc_auc_score(labels, images.mean((1, 2))) < 0.7
