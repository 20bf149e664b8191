"""Histograms of uniform LBP codes (Ojala et al., 2002): the features of the SVM baselines."""

import functools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int, UInt8

GrayImage = UInt8[np.ndarray, "64 64"]
FeatureVector = Float[np.ndarray, "_features"]
CodeMap = Int[np.ndarray, "_rows _columns"]


class LbpVariant(NamedTuple):
    """The two conventions on which LBP implementations differ.

    Attributes:
        ties: Whether a neighbor equal to the center sets its bit, as in Ojala et al.
        interpolated: Whether the circle is sampled bilinearly, rather than at the nearest pixels.
    """

    ties: bool
    interpolated: bool


FeatureExtractor = Callable[[GrayImage, LbpVariant], FeatureVector]


def compute_uniform_codes(
    image: UInt8[np.ndarray, "_height _width"], neighbor_count: int, radius: int, variant: LbpVariant
) -> CodeMap:
    """Compute the uniform LBP code of each pixel that is at least `radius` from the border.

    Args:
        image: A grayscale image.
        neighbor_count: The number of sampling points on the circle.
        radius: The circle's radius, in pixels.
        variant: The tie and interpolation conventions.

    Returns:
        Histogram bin indices. Each pattern with at most two circular bit transitions has its own bin, and
        all other patterns share the last bin.
    """
    windows = np.lib.stride_tricks.sliding_window_view(image.astype(float), (2 * radius + 1,) * 2)
    kernels = _create_difference_kernels(neighbor_count, radius, variant.interpolated)
    differences = windows.reshape(*windows.shape[:2], -1) @ kernels
    # The 1e-6 tolerance prevents floating-point error from changing the bit of a neighbor that equals the
    # center pixel.
    bits = differences > (-1e-6 if variant.ties else 1e-6)
    patterns = bits @ 2 ** np.arange(neighbor_count)
    return _create_bin_table(neighbor_count)[patterns]


@functools.cache
def _create_difference_kernels(
    neighbor_count: int, radius: int, is_interpolated: bool
) -> Float[np.ndarray, "_pixels _neighbors"]:
    """Return the matrix that maps a flattened window to each neighbor's value minus the center's."""
    angles = 2 * np.pi * np.arange(neighbor_count) / neighbor_count
    points = radius * np.array([-np.sin(angles), np.cos(angles)])
    if not is_interpolated:
        points = points.round()
    offsets = np.arange(-radius, radius + 1)[:, None]
    row_weights = (1 - np.abs(offsets - points[0])).clip(0)
    column_weights = (1 - np.abs(offsets - points[1])).clip(0)
    kernels = row_weights[:, None] * column_weights
    kernels[radius, radius] -= 1
    return kernels.reshape(-1, neighbor_count)


@functools.cache
def _create_bin_table(neighbor_count: int) -> Int[np.ndarray, "_patterns"]:
    patterns = np.arange(2**neighbor_count)
    rotated_patterns = patterns >> 1 | (patterns & 1) << (neighbor_count - 1)
    is_uniform = np.bitwise_count(patterns ^ rotated_patterns) <= 2
    return np.where(is_uniform, is_uniform.cumsum() - 1, is_uniform.sum())


def _compute_histogram(codes: CodeMap, neighbor_count: int) -> FeatureVector:
    bin_count = neighbor_count * (neighbor_count - 1) + 3
    return np.bincount(codes.ravel(), minlength=bin_count) / codes.size


def extract_single_scale_features(image: GrayImage, variant: LbpVariant) -> FeatureVector:
    """Return the 59-bin histogram of LBP(8, 1) over the whole image."""
    return _compute_histogram(compute_uniform_codes(image, 8, 1, variant), 8)


def extract_multi_scale_features(image: GrayImage, variant: LbpVariant) -> FeatureVector:
    """Return 833 features: LBP(8, 1) in 3 x 3 overlapping regions, and global LBP(8, 2) and LBP(16, 2)."""
    codes = compute_uniform_codes(image, 8, 1, variant)
    regions = [codes[top : top + 30, left : left + 30] for top in (0, 16, 32) for left in (0, 16, 32)]
    histograms = [_compute_histogram(region, 8) for region in regions]
    for neighbor_count in (8, 16):
        global_codes = compute_uniform_codes(image, neighbor_count, 2, variant)
        histograms.append(_compute_histogram(global_codes, neighbor_count))
    return np.concatenate(histograms)
