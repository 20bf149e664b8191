"""Perceptual hashes are invertible, so they are stored outside the detector file."""

import dataclasses

import numpy as np
import pytest
import safetensors.numpy

from lbpnet_jax.data.near_duplicates import compute_perceptual_hashes, compute_thumbnail
from lbpnet_jax.detector_io.detector_file import write_detector
from lbpnet_jax.errors import UserError
from lbpnet_jax.inference.image_hashes import FILE_NAME, attach_image_hashes, write_image_hashes
from tests.helpers.drawings import draw_face
from tests.helpers.untrained_detectors import create_tiny_detector

pytestmark = pytest.mark.unit


@pytest.fixture(scope="module")
def detector_without_hashes():
    return dataclasses.replace(create_tiny_detector(), exact_hashes=np.arange(3, dtype=np.uint64))


@pytest.fixture(scope="module")
def detector_with_hashes(detector_without_hashes):
    hashes = compute_perceptual_hashes([compute_thumbnail(draw_face(64))])
    return dataclasses.replace(detector_without_hashes, perceptual_hashes=hashes)


def test_detector_file_omits_perceptual_hashes(detector_with_hashes, tmp_path):
    write_detector(detector_with_hashes, tmp_path / "detector.safetensors")
    assert "seen_alike" not in safetensors.numpy.load_file(tmp_path / "detector.safetensors")


def test_hashes_of_the_same_run_are_attached(detector_with_hashes, detector_without_hashes, tmp_path):
    write_image_hashes(detector_with_hashes, tmp_path)
    actual = attach_image_hashes(detector_without_hashes, tmp_path).perceptual_hashes
    np.testing.assert_array_equal(actual, detector_with_hashes.perceptual_hashes)


def test_hashes_of_another_run_are_not_attached(detector_with_hashes, detector_without_hashes, tmp_path):
    write_image_hashes(detector_with_hashes, tmp_path)
    other_detector = dataclasses.replace(detector_without_hashes, exact_hashes=np.arange(4, dtype=np.uint64))
    assert attach_image_hashes(other_detector, tmp_path).perceptual_hashes is None


def test_corrupt_hash_file_is_rejected(detector_without_hashes, tmp_path):
    (tmp_path / FILE_NAME).write_bytes(b"damaged")
    with pytest.raises(UserError, match="is damaged"):
        attach_image_hashes(detector_without_hashes, tmp_path)
