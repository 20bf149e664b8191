"""Out-of-distribution (OOD) detection. A linear head is most confident far from its training features."""

from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Bool, Float

_MIN_RADIUS_IN_RMS_DISTANCES = 2.5


class OodDetector(NamedTuple):
    """A distance threshold around the mean training feature. A region beyond the threshold is unassessed.

    Attributes:
        center: The mean of the training features.
        radius: The largest in-distribution distance from `center`.
        whitening: The projection that gives the Mahalanobis distance, or None for the Euclidean distance.
    """

    center: Float[np.ndarray, "features"]
    radius: Float[np.ndarray, "1"]
    whitening: Float[np.ndarray, "features directions"] | None = None

    @classmethod
    def fit_euclidean_detector(
        cls, features: Float[np.ndarray, "images features"], relative_radius: float
    ) -> "OodDetector":
        """Fit a Euclidean distance threshold of at least `relative_radius` times the mean feature's norm."""
        center = features.mean(axis=0)
        rms_distance = np.sqrt(features.var(axis=0).sum())
        radius = max(relative_radius * np.linalg.norm(center), _MIN_RADIUS_IN_RMS_DISTANCES * rms_distance)
        return cls(center.astype(np.float32), np.array([radius], np.float32))

    @property
    def reason(self) -> str:
        """The `Prediction.reason` of an out-of-distribution capture."""
        advice = ": use the sensor and settings that the detector was trained with, or train on these"
        return "unlike the training images" + ("" if self.whitening is None else advice)

    def compute_distances(
        self, features: Float[Any, "regions augmentations features"]
    ) -> Float[Any, "regions"]:
        """Return each region's largest distance over its test-time augmentations, for NumPy or JAX arrays."""
        offsets = features - self.center[None, None]
        if self.whitening is not None:
            offsets = offsets @ self.whitening
        distances = (offsets**2).sum(axis=2) ** 0.5
        return distances.max(axis=1)

    def is_out_of_distribution(
        self, features: Float[Any, "regions augmentations features"]
    ) -> Bool[Any, "regions"]:
        return self.compute_distances(features) > self.radius
