"""The `load` function, which imports only the runtime that the detector needs."""

import mmap
import os
from pathlib import Path

from lbpnet_jax.data import registry
from lbpnet_jax.errors import UserError, create_missing_dependency_error
from lbpnet_jax.inference.detector import Detector
from lbpnet_jax.system import gcs
from lbpnet_jax.system.platforms import is_cpu_only
from lbpnet_jax.system.threads import limit_native_threads


def load(path: str | os.PathLike[str]) -> Detector:
    """Open a detector.

    Args:
        path: A detector.safetensors file, an exported .onnx file, a gs:// URL of either, or "face" or
            "silent_face" for a pretrained face detector, whose weights are downloaded on first use.

    Returns:
        The detector. An export runs on the CPU; any other runs on the devices that JAX selects.

    Raises:
        UserError: The file is missing, damaged or of a newer format, a download fails, or a required
            package is not installed.
    """
    limit_native_threads()
    try:
        return read_any_detector(gcs.resolve_path(path), is_cpu_only())
    except ModuleNotFoundError as error:
        raise create_missing_dependency_error(error) from error


def read_any_detector(path: Path, use_onnx: bool) -> Detector:
    """Open whatever `load` does. Without `use_onnx`, JAX runs every detector that is not an export."""
    if is_pretrained_name(path):
        return registry.resolve_entry(registry.PRETRAINED_DETECTORS[os.fspath(path)])(use_onnx)
    if not path.exists() or path.is_dir():
        raise UserError(
            f"There is no file {path}. Give the detector.safetensors of a run directory, an export, "
            f"or a pretrained detector's name: {', '.join(registry.PRETRAINED_DETECTORS)}."
        )
    if is_onnx_path(path):
        from lbpnet_jax.inference import onnx_file

        return onnx_file.parse_onnx_detector(_map_file(path), str(path))
    from lbpnet_jax.detector_io import detector_file

    with gcs.open_local_copy(path) as local_path:
        return detector_file.read_detector(local_path, use_onnx)


def is_pretrained_name(path: str | os.PathLike[str]) -> bool:
    """Return whether `path` names a pretrained detector. An existing file takes precedence."""
    return os.fspath(path) in registry.PRETRAINED_DETECTORS and not Path(path).is_file()


def is_onnx_path(path: str | os.PathLike[str]) -> bool:
    return Path(path).suffix.lower() == ".onnx"


def _map_file(path: Path) -> bytes | memoryview:
    """Return a file's content, without copying it unless the file is remote, empty or a pipe."""
    if gcs.is_gcs_path(path) or path.stat().st_size == 0:
        return path.read_bytes()
    with path.open("rb") as file:
        return memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))
