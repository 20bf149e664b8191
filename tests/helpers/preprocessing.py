"""Helpers for the tests of region detectors and input checks."""

import io

from lbpnet_jax.data.preprocessing import preprocess
from lbpnet_jax.data.records import Record
from lbpnet_jax.errors import Unassessable


def get_rejection_reason(image, preprocessing):
    """Return the message with which preprocessing rejects the image, or "" if it does not."""
    try:
        preprocess(image, preprocessing)
    except Unassessable as error:
        return str(error)
    return ""


def encode_png(image, **options):
    buffer = io.BytesIO()
    image.save(buffer, "PNG", compress_level=1, **options)
    return buffer.getvalue()


def create_live_records(images, **png_options):
    contents = [encode_png(image, **png_options) for image in images]
    return [
        Record(f"{index}.png", True, digest=str(index), load=io.BytesIO(content).getvalue)
        for index, content in enumerate(contents)
    ]
