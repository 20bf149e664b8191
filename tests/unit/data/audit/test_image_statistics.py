"""Detection of distribution shift from low-level image statistics."""

import pytest

from lbpnet_jax.data.audit.image_statistics import compute_image_statistics, describe_distribution_shift
from tests.helpers.small_runs import generate_texture

pytestmark = pytest.mark.unit

TEST_IMAGES = [generate_texture(seed, live=True) for seed in (30, 31)]


@pytest.fixture(scope="module")
def training_statistics():
    return compute_image_statistics(generate_texture(seed, live=seed % 2) for seed in range(20))


def test_in_distribution_images_have_no_shift(training_statistics):
    assert describe_distribution_shift(training_statistics, TEST_IMAGES) == []


def test_darker_images_shift_only_brightness(training_statistics):
    darker_images = [image.point(lambda level: level // 2) for image in TEST_IMAGES]
    phrases = describe_distribution_shift(training_statistics, darker_images)
    assert [phrase.split()[0] for phrase in phrases] == ["brightness"]


def test_shift_description_includes_training_range(training_statistics):
    wider_images = [image.resize((68, 34)) for image in TEST_IMAGES]
    assert "width 68, against 34 to 34" in describe_distribution_shift(training_statistics, wider_images)
