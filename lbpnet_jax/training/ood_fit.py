"""Fits a backbone's out-of-distribution (OOD) detector on its training features."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from jaxtyping import Float

from lbpnet_jax import distributed
from lbpnet_jax.data.records import Record, subsample_records
from lbpnet_jax.data.splits.folds import FOLD_COUNT, assign_folds
from lbpnet_jax.inference.backend import InferenceBackend, infer_frame_outputs
from lbpnet_jax.inference.frames import PreprocessedFrame
from lbpnet_jax.inference.ood import OodDetector
from lbpnet_jax.models.backbone import Backbone
from lbpnet_jax.models.network import Network
from lbpnet_jax.training.ridge_regression import compute_feature_scales
from lbpnet_jax.training.view_store import ViewStore

SAMPLE_SIZE = 512
RADIUS_MARGIN = 1.3  # The Mahalanobis radius, as a multiple of the 99th percentile of out-of-fold distances.

Features = Float[np.ndarray, "_records _augmentations _features"]


def fit_ood_detector(
    network: Network, backend: InferenceBackend, store: ViewStore, records: Sequence[Record]
) -> OodDetector | None:
    """Fit the OOD detector that `network` declares, if any.

    Args:
        network: The trained module, whose `reach` or `familiar_features` selects the method.
        backend: The backend that computes its features.
        store: The preprocessed training views.
        records: The training records, of which at most `SAMPLE_SIZE` are used.
    """
    if not isinstance(network, Backbone) or not (network.reach or network.familiar_features):
        return None

    def compute_features(local_records: Sequence[Record]) -> list[list[list[float]]]:
        results: Any = infer_frame_outputs(
            backend, map(PreprocessedFrame, map(store.load_regions, local_records))
        )
        return [result.outputs.features[0].tolist() for result in results]

    sample = subsample_records(records, SAMPLE_SIZE)
    features = np.array(distributed.map_across_hosts(compute_features, sample))
    if network.familiar_features:
        return fit_mahalanobis_detector(features, sample, network.familiar_features)
    return OodDetector.fit_euclidean_detector(np.concatenate(features), network.reach)


def fit_mahalanobis_detector(
    features: Features, records: Sequence[Record], feature_count: int
) -> OodDetector:
    """Fit an out-of-fold Mahalanobis distance threshold on the first `feature_count` features."""
    folds = assign_folds(records)
    # If one fold contains over 2/3 of `records`, the remaining folds are too small, and the radius would be
    # overestimated.
    if np.bincount(folds).max() > 2 / 3 * len(records):
        folds = np.arange(len(records)) % FOLD_COUNT
    distances = [
        _fit_whitening(features[folds != fold], feature_count).compute_distances(features[folds == fold])
        for fold in set(folds)
    ]
    radius = RADIUS_MARGIN * np.quantile(np.concatenate(distances), 0.99)
    return _fit_whitening(features, feature_count)._replace(radius=np.array([radius], np.float32))


def _fit_whitening(features: Features, feature_count: int) -> OodDetector:
    from sklearn.covariance import ledoit_wolf

    rows = features.reshape(-1, features.shape[2])
    scales = compute_feature_scales(rows[:, :feature_count].var(axis=0))
    covariance, _ = ledoit_wolf(rows[:, :feature_count] / scales)
    eigenvalues, eigenvectors = np.linalg.eigh(covariance)
    whitening = np.zeros((rows.shape[1], feature_count), np.float32)
    whitening[:feature_count] = eigenvectors / np.sqrt(eigenvalues.clip(1e-6)) / scales[:, None]
    return OodDetector(rows.mean(axis=0).astype(np.float32), np.ones(1, np.float32), whitening)
