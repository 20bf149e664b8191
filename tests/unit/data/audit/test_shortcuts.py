"""Detection of features that predict the label without the biometric sample."""

import functools

import pytest
from PIL import ImageOps

from lbpnet_jax.data.audit.shortcuts import find_shortcuts
from lbpnet_jax.data.records import Record
from tests.helpers.encoded_images import encode_image
from tests.helpers.small_runs import generate_texture

pytestmark = pytest.mark.unit


def find_shortcut_names(transform):
    """Apply `transform(image, live, subject)` to 80 images, and return the reported features."""
    records = []
    for index in range(80):
        live = index % 2 == 0
        subject = index // 4
        image = transform(generate_texture(index, True, 60), live, subject)
        load = functools.partial(encode_image, image, "BMP")
        records.append(Record(str(index), live, subject=str(subject), load=load))
    return [warning.split("from ")[1].split(" alone")[0] for warning in find_shortcuts(records)]


def test_identically_distributed_classes_have_no_shortcut():
    assert find_shortcut_names(lambda image, *_: image) == []


def test_class_dependent_size_is_reported():
    assert "the image's size" in find_shortcut_names(lambda image, live, _: image.resize((60, 60 + 8 * live)))


def test_class_dependent_border_is_reported():
    assert find_shortcut_names(lambda image, live, _: ImageOps.expand(image, 8, 200 + 4 * live)) == [
        "the corners"
    ]


def test_subject_specific_correlation_is_not_reported():
    def resize_image(image, live, subject):
        return image.resize((60 + 4 * subject, 60 + (live ^ subject % 2)))

    assert find_shortcut_names(resize_image) == []
