"""Conversions of images: orientation, bit depth, transparency and serialization."""

import io
import sys
from typing import Any

import numpy as np
from PIL import ExifTags, Image

from lbpnet_jax.data.codecs.decode_limits import get_decode_limits
from lbpnet_jax.data.codecs.formats import SeekableFile, open_pillow_image
from lbpnet_jax.errors import ReasonCode, Unassessable

# Maps an EXIF orientation to the transpose that corrects it. `ImageOps.exif_transpose` is not used because it
# serializes the EXIF tags again and raises on malformed tags.
_TRANSPOSE_BY_ORIENTATION = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
_WHITE_IS_ZERO = 0  # The value of TIFF's PhotometricInterpretation tag for inverted grayscale.
_OPPOSITE_BYTE_ORDER = {"L": "B", "B": "L", "N": "B" if sys.byteorder == "little" else "L"}


def normalize_image(image: Image.Image, file: SeekableFile | None = None) -> Image.Image:
    """Load an image, and make it upright, opaque and 8-bit.

    Args:
        image: The open image.
        file: The file of `image`. It is decoded again for the low bytes of 12-bit color in 16-bit samples.

    Returns:
        An image in mode L or RGB, which may be `image` itself.

    Raises:
        Unassessable: The pixel range is ambiguous.
    """
    is_16_bit_color = _get_raw_mode(image)[-4:-1] == ";16" and image.mode in ("RGB", "RGBA")
    image.load()
    if image.mode == "F":
        raise Unassessable(
            ReasonCode.AMBIGUOUS,
            "ambiguous: the range of floating-point pixels is unknown; save 8 or 16 bits",
        )
    if image.mode.startswith("I"):  # `Image.convert` would clip 16-bit pixel values to 255.
        normalized = _convert_16_bit_grayscale(image)
    elif is_16_bit_color and file and np.asarray(image)[..., :3].max() < 16:
        pixels = np.asarray(image) * np.uint16(256) + _read_low_bytes(open_pillow_image(file))
        normalized = Image.fromarray(_convert_pixels_to_uint8(pixels[..., :3]))
    else:
        normalized = _remove_transparency(image)
    transpose = _TRANSPOSE_BY_ORIENTATION.get(_get_orientation(image))
    if transpose is not None:
        normalized = normalized.transpose(transpose)
        # Remove the EXIF orientation tag, so that a later call does not transpose the image again.
        normalized.info = {}
    if "dpi" in image.info:
        normalized.info["dpi"] = image.info["dpi"]
    return normalized


def convert_mode(image: Image.Image, mode: str) -> Image.Image:
    """Return `image.convert(mode)`, without copying an image that already has `mode`."""
    return image if image.mode == mode else image.convert(mode)


def serialize_image(image: Image.Image, file_format: str, **options: Any) -> bytes:
    """Return the content of the file that `image.save` writes with `file_format` and `options`."""
    buffer = io.BytesIO()
    image.save(buffer, file_format, **options)
    return buffer.getvalue()


def convert_array_to_image(array: np.ndarray) -> Image.Image:
    """Convert a bool, uint8 or uint16 array of shape (height, width[, channels]) to an 8-bit image.

    Raises:
        Unassessable: The dtype, range or shape is ambiguous, or the size exceeds the limit.
    """
    if array.dtype.kind not in "bu" or array.dtype.itemsize > 2:
        raise Unassessable(
            ReasonCode.AMBIGUOUS, f"ambiguous: the range of a {array.dtype} array is unknown; pass uint8"
        )
    if array.ndim == 3 and array.shape[2] == 1:
        array = array[..., 0]
    if array.size == 0 or not (array.ndim == 2 or (array.ndim == 3 and array.shape[2] <= 4)):
        raise Unassessable(
            ReasonCode.AMBIGUOUS, f"ambiguous: shape {array.shape} is not (height, width[, 1 to 4 channels])"
        )
    get_decode_limits().check_frame_size(*array.shape[:2])
    if array.dtype == bool:
        array = array * np.uint8(255)
    return Image.fromarray(array if array.dtype == np.uint8 else _convert_pixels_to_uint8(array))


def _convert_pixels_to_uint8(pixels: np.ndarray, bit_depth: int = 0) -> np.ndarray:
    """Convert 16-bit samples to uint8. A `bit_depth` that is not 8 to 15, or is too low, is inferred.

    Many sensors store 12-bit values in 16-bit samples. A right shift inverts scaling by both 256 and 257.
    """
    max_value = int(pixels.max())
    if pixels.min() < 0 or max_value >= 2**16:
        raise Unassessable(ReasonCode.AMBIGUOUS, "ambiguous: pixels do not fit in 16 bits; save 8 or 16 bits")
    if not (8 <= bit_depth < 16 and max_value < 2**bit_depth):
        if max_value < 2**8:
            bit_depth = 8
        elif max_value < 2**10:
            raise Unassessable(
                ReasonCode.AMBIGUOUS,
                "ambiguous: 16-bit pixels of 10 bits, or dark ones of 12; scale them to 16",
            )
        else:
            bit_depth = 12 if max_value <= 2**12 else 16
    return (pixels >> (bit_depth - 8)).clip(max=255).astype(np.uint8)


def _convert_16_bit_grayscale(image: Image.Image) -> Image.Image:
    tags = getattr(image, "tag_v2", {})
    bits_per_sample = tags.get(ExifTags.Base.BitsPerSample, (16,))[0]
    max_sample_value = tags.get(ExifTags.Base.MaxSampleValue, (2**16,))[0]
    bit_depth = min(bits_per_sample, int(max_sample_value).bit_length())
    pixels = _convert_pixels_to_uint8(np.asarray(image), bit_depth)
    is_inverted = tags.get(ExifTags.Base.PhotometricInterpretation) == _WHITE_IS_ZERO
    return Image.fromarray(255 - pixels if is_inverted else pixels)


def _get_raw_mode(image: Image.Image) -> str:
    """Return Pillow's raw mode for `image`, such as "RGB;16B". Call this before `image.load()`."""
    arguments = next((tile.args for tile in getattr(image, "tile", ())), None)
    return str(arguments[0] if isinstance(arguments, tuple) and arguments else arguments)


def _read_low_bytes(image: Image.Image) -> np.ndarray:
    """Decode 16-bit color with the byte order swapped, because Pillow keeps only the high bytes."""
    raw_mode = _get_raw_mode(image)
    swapped_mode = raw_mode[:-1] + _OPPOSITE_BYTE_ORDER[raw_mode[-1]]
    image.tile = [  # type: ignore[attr-defined]
        tile._replace(args=(swapped_mode, *tile.args[1:]) if isinstance(tile.args, tuple) else swapped_mode)
        for tile in image.tile  # type: ignore[attr-defined]
    ]
    return np.asarray(image)


def _remove_transparency(image: Image.Image) -> Image.Image:
    mode = "L" if image.mode in ("1", "L", "LA") else "RGB"
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), convert_mode(image, "RGBA"))
    return convert_mode(image, mode)


def _get_orientation(image: Image.Image) -> int:
    # Skip `getexif()` for BMP, which has no EXIF. The call takes 20% of a small image's decoding time.
    if image.format == "BMP":
        return 1
    try:
        return int(image.getexif().get(ExifTags.Base.Orientation, 1))
    # Pillow raises arbitrary exception types for malformed EXIF data. Ignore the EXIF data, as image viewers
    # do.
    except Exception:
        return 1
