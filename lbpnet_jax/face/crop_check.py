"""The input check that rejects non-face images, for a detector that was trained on face crops."""

import base64
import dataclasses
import functools
import math
from collections import Counter
from collections.abc import Sequence

import numpy as np
from jaxtyping import Float
from PIL import Image

from lbpnet_jax.data.codecs.pixels import convert_mode
from lbpnet_jax.data.gaussian_blur import apply_gaussian_blur
from lbpnet_jax.data.preprocessing import CheckInput, InputCheck, Preprocessing
from lbpnet_jax.data.preprocessing_fit import read_sample_images
from lbpnet_jax.data.records import Record, subsample_records
from lbpnet_jax.errors import ReasonCode, Unassessable
from lbpnet_jax.face.cascade import embed_cascade
from lbpnet_jax.face.framing import has_face

CASCADE_CHECK = "cascade"  # The value of `Preprocessing.face_check` that selects the cascade.
THUMBNAIL_SIDE = 24
EIGENFACE_COUNT = 10
MIN_PROJECTION_NORM = 0.45  # The minimum norm of a unit descriptor's projection onto the eigenfaces.
# A median projection norm below `MIN_MEDIAN_PROJECTION_NORM` indicates that the training crops are too
# misaligned for eigenfaces.
MIN_MEDIAN_PROJECTION_NORM = 0.55
# Eigenfaces computed from fewer than `MIN_IMAGE_COUNT` images or `MIN_SUBJECT_COUNT` subjects would leak
# identifiable faces into the detector file.
MIN_IMAGE_COUNT = 50
MIN_SUBJECT_COUNT = 5
SAMPLE_SIZE = 200
CASCADE_SAMPLE_SIZE = 20
MIN_CASCADE_RECALL = 0.8

Eigenfaces = Float[np.ndarray, "eigenfaces pixels"]

_RAMP = np.linspace(-1, 1, THUMBNAIL_SIDE)
_UNIT_RAMP = _RAMP / np.linalg.norm(_RAMP)


class FaceCropCheck(InputCheck):
    """Requires a face if `FramingCheck` classified the training images as face crops."""

    def fit(self, preprocessing: Preprocessing, records: Sequence[Record]) -> Preprocessing:
        if not preprocessing.max_side:
            return preprocessing
        allow_eigenfaces = has_enough_subjects(subsample_records(records, SAMPLE_SIZE))
        face_check = fit_face_check(list(read_sample_images(records, SAMPLE_SIZE)), allow_eigenfaces)
        return dataclasses.replace(preprocessing, face_check=face_check)

    def check_frame(self, inputs: CheckInput, preprocessing: Preprocessing) -> None:
        require_face(inputs.gray, preprocessing.face_check, preprocessing.cascade)

    def embed_files(self, preprocessing: Preprocessing) -> Preprocessing:
        return embed_cascade(preprocessing)


def require_face(gray: Image.Image, face_check: str, packed_cascade: str = "") -> None:
    """Verify that an image is a face crop.

    Args:
        gray: A grayscale image.
        face_check: A nonempty result of `fit_face_check`.
        packed_cascade: The value of `Preprocessing.cascade`.

    Raises:
        Unassessable: If it is not.
    """
    if face_check == CASCADE_CHECK:
        is_face = has_face(gray, packed_cascade)
    else:
        projection = _decode_eigenfaces(face_check) @ _compute_descriptor(gray)
        is_face = bool(np.linalg.norm(projection) >= MIN_PROJECTION_NORM)
    if not is_face:
        reason = "no face found: give a crop of one face, cropped like the training images"
        raise Unassessable(ReasonCode.NO_FACE, reason)


def has_enough_subjects(records: Sequence[Record]) -> bool:
    """Return whether `records` have at least `MIN_SUBJECT_COUNT` subjects, none with over half of them.

    All records without a subject ID count as one subject, because they may show the same person.
    """
    image_counts = Counter(record.subject for record in records)
    return len(image_counts) >= MIN_SUBJECT_COUNT and max(image_counts.values()) <= len(records) / 2


def fit_face_check(crops: Sequence[Image.Image], allow_eigenfaces: bool) -> str:
    """Compute the value of `Preprocessing.face_check`.

    Args:
        crops: A sample of the training images.
        allow_eigenfaces: Whether `crops` show enough subjects for their eigenfaces to be stored.

    Returns:
        The eigenfaces in Base64, if the crops are numerous and aligned. Otherwise `CASCADE_CHECK` if the
        cascade detects their faces, and "" if it does not.
    """
    gray_crops = [convert_mode(crop, "L") for crop in crops]
    if allow_eigenfaces and len(crops) >= MIN_IMAGE_COUNT:
        descriptors = np.array([_compute_descriptor(gray) for gray in gray_crops])
        fit_half, holdout_half = np.array_split(descriptors, 2)
        projection_norms = np.linalg.norm(holdout_half @ _compute_eigenfaces(fit_half).T, axis=1)
        if np.median(projection_norms) >= MIN_MEDIAN_PROJECTION_NORM:
            return base64.b64encode(_compute_eigenfaces(descriptors).astype("<f2").tobytes()).decode()
    step = math.ceil(len(gray_crops) / CASCADE_SAMPLE_SIZE)
    return CASCADE_CHECK if _has_min_cascade_recall(gray_crops[::step]) else ""


def _has_min_cascade_recall(gray_crops: Sequence[Image.Image]) -> bool:
    """Return whether the cascade's recall reaches `MIN_CASCADE_RECALL`, stopping once it cannot."""
    max_detection_count = len(gray_crops)
    for gray in gray_crops:
        max_detection_count -= not has_face(gray)
        if max_detection_count / len(gray_crops) < MIN_CASCADE_RECALL:
            return False
    return True


def _compute_descriptor(gray: Image.Image) -> Float[np.ndarray, "pixels"]:
    """Return a high-pass filtered thumbnail with unit norm."""
    pixels = np.asarray(gray.resize((THUMBNAIL_SIDE, THUMBNAIL_SIDE), Image.Resampling.BOX), float)
    # Subtract the linear intensity gradient, whose filter response at the borders resembles a side-lit face.
    horizontal_gradient = (pixels.mean(axis=0) @ _UNIT_RAMP) * _UNIT_RAMP
    vertical_gradient = (pixels.mean(axis=1) @ _UNIT_RAMP) * _UNIT_RAMP[:, None]
    pixels = pixels - horizontal_gradient - vertical_gradient
    high_pass = (pixels - apply_gaussian_blur(pixels, 2, "renormalize")).ravel()
    return high_pass / (np.linalg.norm(high_pass) + 1e-6)


def _compute_eigenfaces(descriptors: Float[np.ndarray, "images pixels"]) -> Eigenfaces:
    flipped = descriptors.reshape(-1, THUMBNAIL_SIDE, THUMBNAIL_SIDE)[:, :, ::-1].reshape(descriptors.shape)
    return np.linalg.svd(np.vstack([descriptors, flipped]), full_matrices=False).Vh[:EIGENFACE_COUNT]


@functools.lru_cache(maxsize=4)
def _decode_eigenfaces(face_check: str) -> Eigenfaces:
    return np.frombuffer(base64.b64decode(face_check), "<f2").reshape(-1, THUMBNAIL_SIDE**2).astype(float)
