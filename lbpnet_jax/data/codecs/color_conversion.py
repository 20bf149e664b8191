"""Conversion of HDR and wide-gamut pixels to sRGB, by ITU-R BT.2100 and BT.2408.

FFmpeg's scaler has the same conversion, but needs about four CPU seconds per clip to build its lookup table.
"""

import functools
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, UInt, UInt8

# ITU-T H.273 code points for color primaries and transfer characteristics.
BT2020_PRIMARIES = 9
DISPLAY_P3_PRIMARIES = 12
PQ_TRANSFER = 16
HLG_TRANSFER = 18

_REFERENCE_WHITE_NITS = 203
_PQ_PEAK_NITS = 10_000
_HLG_PEAK_NITS = 1000
_HLG_SYSTEM_GAMMA = 1.2
_BT2020_LUMA = np.array([0.2627, 0.6780, 0.0593], np.float32)
_TO_SRGB_PRIMARIES = {
    BT2020_PRIMARIES: [[1.6605, -0.5876, -0.0728], [-0.1246, 1.1329, -0.0083], [-0.0182, -0.1006, 1.1187]],
    DISPLAY_P3_PRIMARIES: [[1.2249, -0.2249, 0.0], [-0.0421, 1.0421, 0.0], [-0.0196, -0.0786, 1.0983]],
}
# The linear luminance above which tone mapping compresses highlights, as a fraction of reference white.
_KNEE_LEVEL = 0.5
_PEAK_PERCENTILE = 99
_OUTPUT_TABLE_SIZE = 2**16
# The number of pixel rows converted per iteration, which bounds the memory of the float32 intermediates.
_STRIP_HEIGHT = 32


class ColorEncoding(NamedTuple):
    """The color primaries and the transfer function of an image, as H.273 code points.

    Attributes:
        primaries: ColourPrimaries, such as BT2020_PRIMARIES.
        transfer: TransferCharacteristics, such as PQ_TRANSFER or HLG_TRANSFER.
    """

    primaries: int
    transfer: int

    @property
    def needs_conversion(self) -> bool:
        """Whether the encoding is HDR or BT.2020. SDR Display P3 is close enough to sRGB to skip."""
        return self.transfer in (PQ_TRANSFER, HLG_TRANSFER) or self.primaries == BT2020_PRIMARIES


def convert_pixels_to_srgb(
    pixels: UInt[np.ndarray, "height width 3"], encoding: ColorEncoding
) -> UInt8[np.ndarray, "height width 3"]:
    """Convert full-range 8-bit or 16-bit RGB to sRGB.

    HDR reference white becomes sRGB white. If the image has brighter highlights, they are compressed.
    """
    subsampled_light = _decode_linear_light(pixels[::8, ::8], encoding)
    peak_level = max(float(np.percentile(subsampled_light.max(axis=2), _PEAK_PERCENTILE)), 1.0)
    output_table = _build_tone_mapping_table(peak_level)
    table_scale = (_OUTPUT_TABLE_SIZE - 1) / peak_level
    converted = np.empty(pixels.shape, np.uint8)
    for top in range(0, len(pixels), _STRIP_HEIGHT):
        rows = slice(top, top + _STRIP_HEIGHT)
        table_indices = (_decode_linear_light(pixels[rows], encoding) * table_scale + 0.5).astype(np.int32)
        converted[rows] = output_table.take(table_indices, mode="clip")
    return converted


def _decode_linear_light(
    pixels: UInt[np.ndarray, "height width 3"], encoding: ColorEncoding
) -> Float[np.ndarray, "height width 3"]:
    """Return linear display light with sRGB primaries, in which reference white is 1."""
    light = _build_linearization_table(encoding.transfer, 256**pixels.itemsize).take(pixels)
    if encoding.transfer == HLG_TRANSFER:
        gain = (light @ _BT2020_LUMA) ** (_HLG_SYSTEM_GAMMA - 1) * (_HLG_PEAK_NITS / _REFERENCE_WHITE_NITS)
        light *= gain[..., None]
    matrix = np.array(_TO_SRGB_PRIMARIES.get(encoding.primaries, np.eye(3)), np.float32)
    return light @ matrix.T


@functools.lru_cache(maxsize=8)
def _build_linearization_table(transfer: int, level_count: int) -> Float[np.ndarray, " levels"]:
    """Return the linear light of each code value: scene light for HLG, and display light otherwise."""
    signal = np.linspace(0, 1, level_count)
    if transfer == PQ_TRANSFER:
        power = signal ** (1 / 78.84375)
        ratio = np.maximum(power - 0.8359375, 0) / (18.8515625 - 18.6875 * power)
        light = ratio ** (1 / 0.1593017578125) * _PQ_PEAK_NITS / _REFERENCE_WHITE_NITS
    elif transfer == HLG_TRANSFER:
        upper_segment = (np.exp((signal - 0.55991073) / 0.17883277) + 0.28466892) / 12
        light = np.where(signal <= 0.5, signal**2 / 3, upper_segment)
    else:
        light = np.where(signal <= 0.04045, signal / 12.92, ((signal + 0.055) / 1.055) ** 2.4)
    return light.astype(np.float32)


def _build_tone_mapping_table(peak_level: float) -> UInt8[np.ndarray, " levels"]:
    """Return the sRGB code of evenly spaced light levels from 0 to `peak_level`.

    Above the knee, it applies the extended Reinhard curve, which is the identity if `peak_level` is 1.
    """
    light = np.linspace(0, peak_level, _OUTPUT_TABLE_SIZE)
    excess = np.maximum(light - _KNEE_LEVEL, 0) / (1 - _KNEE_LEVEL)
    compressed_excess = excess * (1 + excess / excess[-1] ** 2) / (1 + excess)
    mapped = np.minimum(light, _KNEE_LEVEL) + (1 - _KNEE_LEVEL) * compressed_excess
    signal = np.where(mapped <= 0.0031308, 12.92 * mapped, 1.055 * mapped ** (1 / 2.4) - 0.055)
    return np.round(255 * signal).astype(np.uint8)
