"""Detection of shortcut features, which predict the label without the face or the fingerprint."""

import zlib
from collections.abc import Sequence

import numpy as np
from jaxtyping import Bool, Float, Int

from lbpnet_jax.data.codecs.pixels import convert_mode
from lbpnet_jax.data.images import read_image
from lbpnet_jax.data.records import Record, subsample_records
from lbpnet_jax.data.splits.folds import FOLD_COUNT
from lbpnet_jax.errors import Unassessable
from lbpnet_jax.system.streams import map_images

_MAX_IMAGES_PER_CLASS = 200
_MIN_IMAGES_PER_CLASS = 15
# The maximum side of a corner crop, in pixels. The side is also limited to 10% of the image's shorter side.
_MAX_CORNER_SIZE = 24
_NEIGHBOR_COUNT = 5
_MIN_REPORTED_ACCURACY = 0.8  # The minimum balanced accuracy at which a feature is reported as a shortcut.
_CORNER_FEATURE = "the corners"

Features = Float[np.ndarray, "images features"]


def find_shortcuts(records: Sequence[Record]) -> list[str]:
    """Return a warning for each shortcut feature that predicts the labels of held-out subjects.

    The features are the image size, the file length, the file format and the corner pixels.
    """
    originals = [record for record in records if not record.original_path]
    sample = []
    for live in (True, False):
        sample += subsample_records(
            [record for record in originals if record.live == live], _MAX_IMAGES_PER_CLASS
        )
    feature_rows = list(map_images(_extract_shortcut_features, sample))
    sample = [record for record, row in zip(sample, feature_rows, strict=True) if row]
    feature_rows = [row for row in feature_rows if row]
    is_live = np.array([record.live for record in sample], bool)
    if min(is_live.sum(), (~is_live).sum()) < _MIN_IMAGES_PER_CLASS:
        return []

    group_names = [
        record.subject or record.clip or record.near_duplicate_group or record.path for record in sample
    ]
    _, group_ids = np.unique(group_names, return_inverse=True)
    # Dividing each target by its class size gives both classes the same total weight.
    targets = np.where(is_live, 1 / is_live.sum(), -1 / (~is_live).sum())
    unit = "subjects' images" if all(record.subject for record in sample) else "images"
    warnings = []
    for name in feature_rows[0]:
        features = np.array([row[name] for row in feature_rows], float)
        predict_labels = _predict_labels_with_ridge if name == _CORNER_FEATURE else _predict_labels_with_knn
        is_correct = predict_labels(features, targets, group_ids) == is_live
        accuracy = (is_correct[is_live].mean() + is_correct[~is_live].mean()) / 2
        if accuracy >= _MIN_REPORTED_ACCURACY:
            warnings.append(
                f"A shortcut: from {name} alone, {accuracy:.0%} of held-out {unit} are classified "
                "correctly. A detector may learn this feature. Capture both classes in the same way."
            )
    return warnings


def _extract_shortcut_features(record: Record) -> dict[str, Sequence[float] | np.ndarray]:
    """Return the shortcut feature vectors by display name, or an empty dict if `record` is unreadable."""
    try:
        content = record.load()
        image = read_image(content)
    except Unassessable:
        return {}
    gray = convert_mode(image, "L")
    side = max(min(_MAX_CORNER_SIZE, min(image.size) // 10), 1)
    corners = [
        gray.crop((left, top, left + side, top + side)).resize((_MAX_CORNER_SIZE // 2,) * 2)
        for left in (0, image.width - side)
        for top in (0, image.height - side)
    ]
    return {
        "the image's size": image.size,
        "the file's length": [np.log(len(content))],
        "the file's format": [zlib.crc32(content[:2] + image.mode.encode())],
        _CORNER_FEATURE: np.array(corners).ravel(),
    }


def _predict_labels_with_knn(
    features: Features, targets: Float[np.ndarray, "images"], group_ids: Int[np.ndarray, "images"]
) -> Bool[np.ndarray, "images"]:
    """Return the leave-one-group-out k-NN vote under the L1 distance. All ties for the k-th neighbor vote."""
    distances = np.abs(features[:, None] - features).sum(axis=2)
    distances[group_ids[:, None] == group_ids] = np.inf
    radii = np.sort(distances, axis=1)[:, _NEIGHBOR_COUNT - 1, None]
    is_neighbor = np.isfinite(distances) & (distances <= radii)
    return is_neighbor @ targets > 0


def _predict_labels_with_ridge(
    features: Features, targets: Float[np.ndarray, "images"], group_ids: Int[np.ndarray, "images"]
) -> Bool[np.ndarray, "images"]:
    """Return the out-of-fold predictions of linear kernel ridge regression.

    It does not use scikit-learn, whose import would add about a second before the first training step.
    """
    centered = features - features.mean(axis=0)
    kernel = centered @ centered.T
    penalty = 0.01 * np.trace(kernel) / len(targets) + 1e-6
    predictions = np.zeros(len(targets))
    for fold in range(FOLD_COUNT):
        is_train = group_ids % FOLD_COUNT != fold
        regularized_kernel = kernel[is_train][:, is_train] + penalty * np.eye(is_train.sum())
        dual_weights = np.linalg.solve(regularized_kernel, targets[is_train])
        predictions[~is_train] = kernel[~is_train][:, is_train] @ dual_weights
    return predictions > 0
