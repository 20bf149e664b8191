"""Spectral statistics of a friction ridge pattern."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float

BLOCK_SIDE = 48  # The side length of each FFT block, in pixels.
BLOCK_COUNT = 64
# The minimum ridge frequency, in cycles per block. Lower frequencies are caused by non-uniform illumination.
MIN_FREQUENCY = 1.5
PEAK_RADIUS = 2  # The radius of a spectral peak, in cycles per block.


class RidgePattern(NamedTuple):
    """Statistics of the dominant frequency in blocks of the foreground.

    Attributes:
        period: The median distance between ridges, in pixels.
        purity: The median fraction of a block's power that is in its spectral peak.
        straightness: The orientation coherence modulo 90 degrees: 1 for a grid, and less for curved ridges.
    """

    period: float
    purity: float
    straightness: float


def compute_ridge_statistics(
    pixels: Float[np.ndarray, "height width"], cell_mask: Bool[np.ndarray, "rows columns"]
) -> RidgePattern:
    """Analyze `BLOCK_COUNT` blocks of `pixels`, centered on evenly spaced cells of a nonempty `cell_mask`."""
    blocks = _sample_blocks(pixels, cell_mask)
    window = np.outer(np.hanning(BLOCK_SIDE), np.hanning(BLOCK_SIDE)).astype(np.float32)
    centered_blocks = blocks - blocks.mean(axis=(1, 2), keepdims=True)
    power = np.abs(np.fft.fft2(centered_blocks * window)) ** 2

    # Each 2-D frequency is a complex number, whose phase angle is the orientation.
    axis_frequencies = np.fft.fftfreq(BLOCK_SIDE, 1 / BLOCK_SIDE)
    frequencies = (axis_frequencies[:, None] + 1j * axis_frequencies).ravel()
    magnitudes = np.abs(frequencies)
    power = power.reshape(len(blocks), -1) * (magnitudes > MIN_FREQUENCY)
    # Weight the power by frequency, because pressure variation is strong at low frequencies.
    peaks = frequencies[(power * magnitudes).argmax(axis=1)]
    peak_power = power * (np.abs(frequencies - peaks[:, None]) < PEAK_RADIUS)
    peak_frequencies = peak_power @ magnitudes / (peak_power.sum(axis=1) + 1e-9)
    # The factor 2 adds the power of each peak's complex conjugate in the symmetric spectrum.
    purities = 2 * peak_power.sum(axis=1) / (power.sum(axis=1) + 1e-9)
    return RidgePattern(
        period=BLOCK_SIDE / max(float(np.median(peak_frequencies)), 1),
        purity=float(np.median(purities)),
        straightness=float(np.abs(np.exp(4j * np.angle(peaks)).mean())),
    )


def _sample_blocks(
    pixels: Float[np.ndarray, "height width"], cell_mask: Bool[np.ndarray, "rows columns"]
) -> Float[np.ndarray, "blocks side side"]:
    cell_indices = np.argwhere(cell_mask)
    cell_indices = cell_indices[np.linspace(0, len(cell_indices) - 1, BLOCK_COUNT, dtype=int)]
    centers = ((cell_indices + 0.5) * np.divide(pixels.shape, cell_mask.shape)).astype(int)
    padded = np.pad(pixels, BLOCK_SIDE // 2, mode="reflect")
    return np.stack([padded[y : y + BLOCK_SIDE, x : x + BLOCK_SIDE] for y, x in centers])
