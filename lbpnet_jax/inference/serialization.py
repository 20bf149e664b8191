"""The metadata and arrays, other than the network, that both detector files and ONNX exports store."""

import json
from collections.abc import Mapping

import numpy as np

from lbpnet_jax import __version__
from lbpnet_jax.data.preprocessing import Preprocessing
from lbpnet_jax.inference.backend import InferenceBackend
from lbpnet_jax.inference.detector import Detector
from lbpnet_jax.inference.ood import OodDetector
from lbpnet_jax.inference.verdicts import ClipRule
from lbpnet_jax.stored_keys import (
    CLIP_RULE_KEYS,
    PREPROCESSING_KEYS,
    deserialize_attributes,
    serialize_attributes,
)

ARRAY_KEYS = ("references", "seen", "seen_alike", "familiar_centre", "familiar_radius", "familiar_whitening")


def serialize_metadata(detector: Detector) -> dict[str, str]:
    """Return the text fields of `detector` by stored key, with this package's version."""
    return {
        "package_version": __version__,
        "preprocessing": json.dumps(serialize_attributes(detector.preprocessing, PREPROCESSING_KEYS)),
        "threshold": repr(float(detector.threshold)),
        "clip_rule": json.dumps(serialize_attributes(detector.clip_rule, CLIP_RULE_KEYS)),
        "trained_on": detector.trained_on,
        "looks": json.dumps(detector.image_statistics),
        "made_from": json.dumps(list(detector.weight_files)),
    }


def serialize_arrays(detector: Detector) -> dict[str, np.ndarray]:
    """Return the arrays of `detector` by stored key.

    The perceptual hashes ("seen_alike") are invertible, so they are omitted. See `image_hashes`.
    """
    arrays = {"references": detector.references, "seen": detector.exact_hashes}
    if detector.ood_detector is not None:
        arrays["familiar_centre"] = detector.ood_detector.center
        arrays["familiar_radius"] = detector.ood_detector.radius
        arrays["familiar_whitening"] = detector.ood_detector.whitening
    return {key: array for key, array in arrays.items() if array is not None}


def parse_preprocessing(text: str) -> Preprocessing:
    """Parse the JSON of the "preprocessing" metadata."""
    return Preprocessing(**deserialize_attributes(json.loads(text), PREPROCESSING_KEYS))


def deserialize_detector(
    backend: InferenceBackend, metadata: Mapping[str, str], arrays: Mapping[str, np.ndarray]
) -> Detector:
    """Restore a detector.

    Args:
        backend: The backend that runs its network.
        metadata: At least the result of `serialize_metadata`.
        arrays: At least the result of `serialize_arrays`.
    """
    ood_detector = None
    if "familiar_centre" in arrays and "familiar_radius" in arrays:
        whitening = arrays.get("familiar_whitening")
        ood_detector = OodDetector(arrays["familiar_centre"], arrays["familiar_radius"], whitening)
    clip_rule_fields = deserialize_attributes(json.loads(metadata.get("clip_rule", "{}")), CLIP_RULE_KEYS)
    return Detector(
        backend,
        parse_preprocessing(metadata["preprocessing"]),
        threshold=float(metadata["threshold"]),
        references=arrays.get("references"),
        ood_detector=ood_detector,
        trained_on=metadata["trained_on"],
        weight_files=json.loads(metadata.get("made_from", "[]")),
        image_statistics=json.loads(metadata.get("looks", "{}")),
        exact_hashes=arrays.get("seen"),
        perceptual_hashes=arrays.get("seen_alike"),
        clip_rule=ClipRule(**clip_rule_fields),
    )
