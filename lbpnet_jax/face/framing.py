"""The input check that rejects uncropped photos, for a detector that was trained on face crops."""

import dataclasses
import itertools
from collections.abc import Sequence

import numpy as np
from PIL import Image

from lbpnet_jax.data.preprocessing import CheckInput, InputCheck, Preprocessing
from lbpnet_jax.data.preprocessing_fit import read_sample_images
from lbpnet_jax.data.records import Record
from lbpnet_jax.errors import ReasonCode, Unassessable
from lbpnet_jax.face import cascade_search
from lbpnet_jax.face.cascade import embed_cascade

# Face width thresholds, as fractions of the image's longer side. The face width in a whole-head crop is
# between the two thresholds.
MAX_PHOTO_FACE_FRACTION = 0.5
MIN_CROP_FACE_FRACTION = 0.6
# Square training images with a side of at most `MAX_THUMBNAIL_SIDE` pixels are classified as face crops
# without face detection.
MAX_THUMBNAIL_SIDE = 80
SEARCH_SIDE = 64  # The side, in pixels, to which a crop is downscaled for face detection.
SAMPLE_SIZE = 32
DETECTION_SAMPLE_SIZE = 12


class FramingCheck(InputCheck):
    """Stores the size and aspect ratios of the training images if they are face crops."""

    def fit(self, preprocessing: Preprocessing, records: Sequence[Record]) -> Preprocessing:
        if preprocessing.crop != "none":
            return preprocessing
        images = read_sample_images(records, SAMPLE_SIZE)
        first_images = list(itertools.islice(images, DETECTION_SAMPLE_SIZE))
        if not (first_images and _is_face_crop_sample(first_images, preprocessing)):
            return preprocessing
        sizes = [image.size for image in itertools.chain(first_images, images)]
        aspects = [width / height for width, height in sizes]
        return dataclasses.replace(
            preprocessing, max_side=max(map(max, sizes)), min_aspect=min(aspects), max_aspect=max(aspects)
        )

    def check_frame(self, inputs: CheckInput, preprocessing: Preprocessing) -> None:
        if _is_uncropped_photo(inputs.gray, preprocessing):
            reason = "whole photo: the detector was trained on face crops; crop it to the face"
            raise Unassessable(ReasonCode.NOT_A_FACE_CROP, reason)

    def embed_files(self, preprocessing: Preprocessing) -> Preprocessing:
        return embed_cascade(preprocessing)


def has_face(crop: Image.Image, packed_cascade: str = "") -> bool:
    """Run the cascade with a low support threshold, on an image that should be a face crop."""
    padded = _pad_edges(_create_thumbnail(crop, SEARCH_SIDE), SEARCH_SIDE)
    return cascade_search.detect_largest_face(padded, packed_cascade, min_support=0.24) is not None


def _is_face_crop_sample(images: Sequence[Image.Image], preprocessing: Preprocessing) -> bool:
    if preprocessing.resize and all(image.width == image.height <= MAX_THUMBNAIL_SIDE for image in images):
        return True
    return sum(map(_has_large_face, images)) >= 2 / 3 * len(images)


def _is_uncropped_photo(image: Image.Image, preprocessing: Preprocessing) -> bool:
    """Classify `image`, running face detection only if its size or aspect ratio differs from training."""
    aspect = image.width / image.height
    if aspect > 1.2 * max(preprocessing.max_aspect, 1):  # The aspect ratio exceeds that of a face crop.
        return True
    has_training_aspect = preprocessing.min_aspect / 1.1 <= aspect <= preprocessing.max_aspect * 1.1
    is_large = max(image.size) > 1.25 * preprocessing.max_side
    if (has_training_aspect and not is_large) or _has_large_face(image, preprocessing.cascade):
        return False
    # `_has_large_face` has false negatives. Reject only after a second negative at a higher resolution or, if
    # the size or aspect ratio matches the training crops, after detecting a small face.
    if is_large and not has_training_aspect:
        return not _has_large_face(image, preprocessing.cascade, search_side=112)
    return _has_small_face(image, preprocessing.cascade)


def _has_large_face(image: Image.Image, packed_cascade: str = "", search_side: int = SEARCH_SIDE) -> bool:
    thumbnail = _create_thumbnail(image, search_side)
    face = cascade_search.detect_largest_face(_pad_edges(thumbnail, search_side), packed_cascade)
    return bool(face and face.width >= MIN_CROP_FACE_FRACTION * max(thumbnail.size))


def _has_small_face(image: Image.Image, packed_cascade: str) -> bool:
    """Detect with a high support threshold, because an eye in a blurred crop can be a false positive."""
    thumbnail = _create_thumbnail(image, 256)
    face = cascade_search.detect_largest_face(thumbnail, packed_cascade, min_support=2)
    return bool(face and face.width < MAX_PHOTO_FACE_FRACTION * max(thumbnail.size))


def _pad_edges(thumbnail: Image.Image, search_side: int) -> Image.Image:
    """Replicate the edge pixels, because a crop can be tighter than the cascade's window."""
    return Image.fromarray(np.pad(np.asarray(thumbnail), search_side // 5, mode="edge"))


def _create_thumbnail(image: Image.Image, max_side: int) -> Image.Image:
    thumbnail = image.convert("L")
    thumbnail.thumbnail((max_side, max_side), Image.Resampling.BILINEAR)
    return thumbnail
