"""The pretrained face detectors: YuNet for detection, and published networks for PAD."""

from collections.abc import Callable, Sequence

from lbpnet_jax.data.preprocessing import Preprocessing
from lbpnet_jax.detector_io import onnx_cache
from lbpnet_jax.detector_io.stored_network import StoredNetwork
from lbpnet_jax.face import ensemble_weights, silent_face_weights
from lbpnet_jax.face.capture_rules import add_capture_rules
from lbpnet_jax.face.views import VIEW_SIDE
from lbpnet_jax.face.yunet_weights import fetch_yunet_weights
from lbpnet_jax.inference.backend import InferenceBackend
from lbpnet_jax.inference.detector import Detector
from lbpnet_jax.models.linear_head import add_identity_head
from lbpnet_jax.models.pretrained.downloads import fetch_weights
from lbpnet_jax.models.pretrained.sources import WEIGHTS

_SILENT_FACE_WEIGHT_KEYS = ("silent_face_near", "silent_face_wide")


def load_face_detector(use_onnx: bool) -> Detector:
    """Return the detector that `load("face")` selects: Silent-Face, fused with facenox's network and mn3.

    Args:
        use_onnx: Whether onnxruntime runs the networks, in place of JAX.

    Raises:
        UserError: If a weight file cannot be downloaded.
    """
    weight_keys = (*_SILENT_FACE_WEIGHT_KEYS, "facenox", "mn3")
    trained_on = "Minivision's data, CelebA-Spoof"
    return add_capture_rules(_load_detector(_load_ensemble_network, weight_keys, trained_on, use_onnx))


def load_silent_face_detector(use_onnx: bool) -> Detector:
    """Return the detector that `load("silent_face")` selects, which has no capture quality checks."""
    return _load_detector(_load_silent_face_network, _SILENT_FACE_WEIGHT_KEYS, "Minivision's data", use_onnx)


def _load_detector(
    load_network: Callable[[], StoredNetwork],
    weight_keys: Sequence[str],
    trained_on: str,
    use_onnx: bool,
) -> Detector:
    encoded_yunet, yunet_file = fetch_yunet_weights()
    files = [fetch_weights(WEIGHTS[key]).provenance for key in weight_keys]
    # `size` and `margin` affect only heat maps, and are set so that the heat map extent equals the "near"
    # view.
    preprocessing = Preprocessing(
        VIEW_SIDE, channels=3, crop="face", margin=0.85, finder=encoded_yunet, needs_colour=True
    )
    if use_onnx:
        backend: InferenceBackend = onnx_cache.create_converted_backend(
            load_network, preprocessing, str(files)
        )
    else:
        backend = load_network().create_jax_backend()
    return Detector(backend, preprocessing, trained_on=trained_on, weight_files=[yunet_file, *files])


def _load_ensemble_network() -> StoredNetwork:
    params, _ = ensemble_weights.load_face_ensemble()
    return StoredNetwork.from_params("face_ensemble", add_identity_head(params))


def _load_silent_face_network() -> StoredNetwork:
    params, _ = silent_face_weights.load_silent_face()
    return StoredNetwork.from_params("silent_face", add_identity_head(params))
