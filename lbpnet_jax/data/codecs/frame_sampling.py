"""Selection of the frames of a clip that are scored or trained on."""

import hashlib

import numpy as np
from jaxtyping import Bool, Float

BASE_SAMPLE_COUNT = 16
_EXTRA_SAMPLE_COUNT = 8
# Extra frames are sampled if the total variation distance between the frame weights and a uniform
# distribution exceeds this threshold.
_MAX_WEIGHT_SKEW = 0.25


def sample_frame_indices(
    durations: Float[np.ndarray, " frames"], is_distinct: Bool[np.ndarray, " frames"], content_digest: bytes
) -> list[int]:
    """Return the sorted, unique indices of the frames to score.

    The base sample is the first frame, the last frame and one frame from each of 14 equal ranges between
    them. Extra frames are drawn where it would underrepresent display time or distinct content, so that
    neither holding nor repeating a live frame displaces the other frames.

    Args:
        durations: The display time of each frame, in any unit.
        is_distinct: Whether each frame differs from the frames before it.
        content_digest: A cryptographic hash of the clip. It is the only source of randomness, so the sample
            is reproducible, and any edit to the clip redraws it.
    """
    frame_count = len(durations)
    if frame_count <= BASE_SAMPLE_COUNT:
        return list(range(frame_count))
    stratum_count = BASE_SAMPLE_COUNT - 2
    boundaries = 1 + np.arange(stratum_count + 1) * (frame_count - 2) // stratum_count
    offsets = _generate_uniform_samples(content_digest + b"index", stratum_count) * np.diff(boundaries)
    interior_indices = boundaries[:-1] + offsets.astype(int)
    indices = {0, frame_count - 1, *interior_indices.tolist()}
    indices |= _sample_extra_indices(durations, content_digest + b"time")
    indices |= _sample_extra_indices(is_distinct.astype(float), content_digest + b"content")
    return sorted(indices)


def select_evenly_spaced_indices(durations: Float[np.ndarray, " frames"], max_count: int) -> list[int]:
    """Return the frame indices at the midpoints of `max_count` equal time intervals.

    A clip with at most `max_count` frames gives all of its indices.
    """
    if len(durations) <= max_count:
        return list(range(len(durations)))
    end_times = np.cumsum(np.maximum(durations, 1e-6))
    midpoints = (np.arange(max_count) + 0.5 + 1e-9) / max_count * end_times[-1]
    return np.unique(end_times.searchsorted(midpoints)).tolist()


def normalize_weights(weights: Float[np.ndarray, " frames"]) -> Float[np.ndarray, " frames"]:
    """Scale `weights` to positive fractions that sum to 1. All-zero `weights` give equal fractions."""
    positive_weights = np.maximum(weights, 1e-9)
    return positive_weights / positive_weights.sum()


def _sample_extra_indices(weights: Float[np.ndarray, " frames"], seed: bytes) -> set[int]:
    """Return the indices of frames that exceed 1 / BASE_SAMPLE_COUNT of the total weight.

    If `weights` are skewed, the result also includes a weighted stratified sample.
    """
    fractions = normalize_weights(weights)
    indices = set(np.flatnonzero(fractions > 1 / BASE_SAMPLE_COUNT).tolist())
    skew = np.abs(fractions - 1 / len(fractions)).sum() / 2
    if skew > _MAX_WEIGHT_SKEW:
        positions = np.arange(_EXTRA_SAMPLE_COUNT) + _generate_uniform_samples(seed, _EXTRA_SAMPLE_COUNT)
        boundaries = np.cumsum(fractions)[:-1]
        indices.update(boundaries.searchsorted(positions / _EXTRA_SAMPLE_COUNT).tolist())
    return indices


def _generate_uniform_samples(seed: bytes, count: int) -> Float[np.ndarray, " count"]:
    """Return `count` uniform samples in [0, 1) from SHAKE-256, independent of the NumPy version."""
    return np.frombuffer(hashlib.shake_256(seed).digest(4 * count), "<u4") / 2**32
