"""Binary morphology, with the results of `scipy.ndimage`.

SciPy would add 50% to the size of a slim install, and 0.3 seconds to its startup.
"""

import numpy as np
from jaxtyping import Bool, Int

Mask = Bool[np.ndarray, "_rows _columns"]


def apply_binary_dilation(mask: Mask, iterations: int) -> Mask:
    """Dilate with the 4-connected structuring element."""
    for _ in range(iterations):
        mask = _apply_maximum_filter(mask)
    return mask


def apply_binary_erosion(mask: Mask) -> Mask:
    """Erode with a 3x3 structuring element."""
    return _reduce_windows(np.pad(mask, 1), 3, np.logical_and)


def apply_binary_opening(mask: Mask, side: int) -> Mask:
    """Erode and then dilate with a square structuring element."""
    eroded = _reduce_windows(np.pad(mask, (0, side - 1)), side, np.logical_and)
    return _reduce_windows(np.pad(eroded, (side - 1, 0)), side, np.logical_or)


def find_largest_component(mask: Mask) -> Mask:
    """Return the largest 4-connected component, with its holes filled. Row-major order breaks ties."""
    if not mask.any():
        return mask
    labels = _label_components(mask)
    sizes = np.bincount(labels[mask])
    largest_label = np.flatnonzero(sizes == sizes.max())[-1]
    background_labels = _label_components(np.pad(labels != largest_label, 1, constant_values=True))
    return (background_labels != background_labels[0, 0])[1:-1, 1:-1]


def _label_components(mask: Mask) -> Int[np.ndarray, "_rows _columns"]:
    """Label each component with `mask.size` minus its first flat index, and the background with 0."""
    labels = mask * np.arange(mask.size, 0, -1).reshape(mask.shape)
    while True:
        propagated = mask * _apply_maximum_filter(labels)
        if np.array_equal(propagated, labels):
            return labels
        # Pointer jumping: replace each label with the label of the element at `parent_indices`.
        parent_indices = np.minimum(mask.size - propagated, mask.size - 1)
        labels = mask * propagated.ravel()[parent_indices]


def _apply_maximum_filter(values: np.ndarray) -> np.ndarray:
    """Return the maximum of each element and its four neighbors."""
    result = values.copy()
    for target, source in ((np.s_[1:], np.s_[:-1]), (np.s_[:-1], np.s_[1:])):
        np.maximum(result[target], values[source], out=result[target])
        np.maximum(result[:, target], values[:, source], out=result[:, target])
    return result


def _reduce_windows(mask: Mask, side: int, operator: np.ufunc) -> Mask:
    return operator.reduce(np.lib.stride_tricks.sliding_window_view(mask, (side, side)), axis=(2, 3))
