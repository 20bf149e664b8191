"""The input check that rejects grayscale and infrared frames, for a detector that was trained on color."""

import dataclasses
from collections.abc import Sequence

import numpy as np
from PIL import Image

from lbpnet_jax.data.cropping import clamp_box
from lbpnet_jax.data.preprocessing import CheckInput, InputCheck, Preprocessing
from lbpnet_jax.data.preprocessing_fit import read_sample_images
from lbpnet_jax.data.records import Record
from lbpnet_jax.errors import ReasonCode, Unassessable

# The minimum ratio of the residual chroma's standard deviation to the luma's standard deviation.
MIN_CHROMA_RATIO = 0.03
# The minimum chroma-to-luma standard deviation ratio for the face crop. The crop is tested separately,
# because luma and chroma are correlated in a frame with dark skin and a light neutral background.
MIN_FACE_CHROMA_RATIO = 0.045
SAMPLE_SIZE = 32

# The cubic polynomial basis, with one row for each 8-bit luma level.
_CUBIC_BASIS = np.vander(np.arange(256) / 255, 4)


class ColorCheck(InputCheck):
    """Rejects grayscale frames if most training images are in color."""

    def fit(self, preprocessing: Preprocessing, records: Sequence[Record]) -> Preprocessing:
        is_color = [has_color(image) for image in read_sample_images(records, SAMPLE_SIZE)]
        return dataclasses.replace(preprocessing, needs_colour=sum(is_color) > len(is_color) / 2)

    def check_frame(self, inputs: CheckInput, preprocessing: Preprocessing) -> None:
        if has_color(inputs.frame):
            return
        region = inputs.regions[0]
        face = inputs.frame.crop(clamp_box(region.unmirrored_box, inputs.frame.size))
        if not has_color(face, MIN_FACE_CHROMA_RATIO):
            reason = "no colour: this detector needs a color camera, not a grayscale or infrared camera"
            raise Unassessable(ReasonCode.NO_COLOR, reason, region.faces)


def has_color(frame: Image.Image, min_ratio: float = MIN_CHROMA_RATIO) -> bool:
    """Return whether chroma varies independently of luma, which is false for a tinted infrared frame."""
    thumbnail = frame.resize((48, 48), Image.Resampling.NEAREST).convert("YCbCr")
    pixels = np.asarray(thumbnail).reshape(-1, 3)
    luma = pixels[:, 0]
    chroma = pixels[:, 1:].astype(float)
    design_matrix = _CUBIC_BASIS[luma]
    residuals = chroma - design_matrix @ np.linalg.lstsq(design_matrix, chroma)[0]
    return bool(residuals.std() > min_ratio * luma.std())
