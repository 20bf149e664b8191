"""CASIA-FASD's directories and file names."""

from collections import Counter

import pytest

from lbpnet_jax.data.datasets.registry import open_labeled_dataset
from tests.helpers.public_datasets import (
    write_casia_fasd,
)
from tests.helpers.trees import get_fields_by_path

pytestmark = pytest.mark.unit


@pytest.fixture(scope="module")
def dataset(tmp_path_factory):
    return open_labeled_dataset(write_casia_fasd(tmp_path_factory.mktemp("casia")))


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("1", (True, "", "normal")),
        ("2", (True, "", "low")),
        ("HR_1", (True, "", "high")),
        ("3", (False, "warped_photo", "normal")),
        ("6", (False, "cut_photo", "low")),
        ("HR_4", (False, "video", "high")),
    ],
)
def test_class_and_quality_are_parsed_from_video_name(dataset, name, expected):
    assert (
        get_fields_by_path(dataset, "live", "attack_type", "sensor")[f"test_release/1/{name}.avi"] == expected
    )


def test_subject_ids_are_scoped_by_split(dataset):
    counts = Counter((record.split, record.subject) for record in dataset.records)
    assert counts == {("train", "casia-train-01"): 12, ("test", "casia-test-01"): 12}
