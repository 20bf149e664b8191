import dataclasses
import io

import pytest
from PIL import Image

from lbpnet_jax.errors import UserError
from lbpnet_jax.export.quantization import export_int8
from tests.helpers.small_runs import generate_texture
from tests.helpers.untrained_detectors import create_tiny_detector, get_scores

pytestmark = pytest.mark.unit


def encode_image(image, **options):
    buffer = io.BytesIO()
    image.save(buffer, **options)
    return buffer.getvalue()


def test_reencodings_count_as_one_capture():
    images = [
        generate_texture(seed, live=True).resize((256, 256), Image.Resampling.BICUBIC) for seed in range(2)
    ]
    scores = get_scores(create_tiny_detector().predict(images))
    detector = dataclasses.replace(create_tiny_detector(), threshold=sum(scores) / 2)
    copies = [encode_image(images[0].convert("RGB"), format=name) for name in ("PNG", "BMP", "TIFF")] * 30
    copies += [encode_image(images[1], format="JPEG", quality=quality) for quality in range(85, 100)]
    with pytest.raises(UserError, match=r"These have 2\."):
        export_int8(detector, images + copies)
