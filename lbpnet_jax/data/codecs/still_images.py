"""Opening and decoding of still images, within the decoding limits."""

import io
import threading

import numpy as np
from PIL import Image

from lbpnet_jax.data.codecs import formats, iso_record, wsq
from lbpnet_jax.data.codecs.color_conversion import ColorEncoding, convert_pixels_to_srgb
from lbpnet_jax.data.codecs.decode_limits import DecodeBudget, get_decode_limits
from lbpnet_jax.data.codecs.extras import require_extra
from lbpnet_jax.data.codecs.formats import SeekableFile
from lbpnet_jax.data.codecs.image_headers import check_encoded_image, get_tile_size
from lbpnet_jax.data.codecs.pixels import convert_mode, normalize_image
from lbpnet_jax.errors import ReasonCode, Unassessable

_pillow_limit_lock = threading.Lock()


def open_encoded_image(file: SeekableFile, budget: DecodeBudget) -> Image.Image:
    """Open a still or animated image. Every format but WSQ is decoded lazily."""
    check_encoded_image(file, budget)
    if formats.is_heic(file):
        require_extra("heic", "HEIC")
        # Use `HeifImageFile` directly, because registering the HEIF plugin would change Pillow's global
        # state.
        from pillow_heif import HeifImageFile

        return HeifImageFile(file)
    if formats.has_signature(file, formats.WSQ_SIGNATURE):
        return wsq.decode_wsq(file)
    return formats.open_pillow_image(file)


def open_iso_record(file: SeekableFile, budget: DecodeBudget) -> Image.Image:
    """Open the image of a finger image record, with the record's resolution in `info["dpi"]`."""
    finger_image = iso_record.parse_record(file.read())
    budget.limits.check_frame_size(*finger_image.size)
    if finger_image.is_raw:
        image = Image.frombytes("L", finger_image.size, finger_image.data)
    else:
        image = open_encoded_image(io.BytesIO(finger_image.data), budget)
    image.info["dpi"] = (finger_image.dpi, finger_image.dpi)
    return image


def decode_image(
    image: Image.Image, encoding: ColorEncoding | None = None, file: SeekableFile | None = None
) -> Image.Image:
    """Decode an open image's current frame.

    Args:
        image: The open image.
        encoding: The image's color tags. With None, HDR pixels are not converted.
        file: As in `normalize_image`.

    Returns:
        An upright 8-bit image in mode L or RGB, which may be `image` itself.

    Raises:
        Unassessable: The image exceeds a limit, is a heat map, or has an ambiguous pixel range.
    """
    limits = get_decode_limits()
    limits.check_frame_size(*image.size)
    limits.check_frame_size(*get_tile_size(image))
    if image.format == "JPEG2000":
        limits.check_jpeg2000_size(*image.size)
    if image.info.get("Software") == formats.HEATMAP_SOFTWARE_TAG:
        raise Unassessable(ReasonCode.NOT_A_CAPTURE, "a heat map, not a capture")
    if image.format == "AVIF":
        _load_avif(image)
    image = normalize_image(image, file)
    if encoding is None or not encoding.needs_conversion:
        return image
    pixels = np.asarray(convert_mode(image, "RGB"))
    converted = Image.fromarray(convert_pixels_to_srgb(pixels, encoding))
    if "dpi" in image.info:
        converted.info["dpi"] = image.info["dpi"]
    return converted


def _load_avif(image: Image.Image) -> None:
    """Load an AVIF image that has passed the size check.

    Pillow's AVIF decoder fails above half of `Image.MAX_IMAGE_PIXELS`, which is 44.7 megapixels by default.
    It has no limit per call, so the global one is raised for the duration of the call.
    """
    required_limit = 2 * image.width * image.height
    with _pillow_limit_lock:
        original_limit = Image.MAX_IMAGE_PIXELS
        if original_limit is None or required_limit <= original_limit:
            return
        Image.MAX_IMAGE_PIXELS = required_limit
        try:
            image.load()
        finally:
            Image.MAX_IMAGE_PIXELS = original_limit
