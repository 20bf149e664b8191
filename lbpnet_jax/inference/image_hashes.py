"""The perceptual hashes of a run's training images, stored in a separate file in the run directory.

They identify resized and recompressed copies. Each also inverts to a 15 x 15 silhouette of its image, so no
detector file holds them.
"""

import dataclasses
import logging
from pathlib import Path

import numpy as np
import safetensors
import safetensors.numpy

from lbpnet_jax.errors import UserError
from lbpnet_jax.inference.detector import Detector
from lbpnet_jax.system import atomic

FILE_NAME = "image-hashes.private"

_logger = logging.getLogger(__name__)


def write_image_hashes(detector: Detector, directory: Path) -> None:
    """Write the perceptual hashes to `directory`, with the exact hashes that identify their detector."""
    if detector.exact_hashes is None or detector.perceptual_hashes is None:
        return
    arrays = {"exact": detector.exact_hashes, "perceptual": detector.perceptual_hashes}
    atomic.write_atomic(directory / FILE_NAME, safetensors.numpy.save(arrays))


def attach_image_hashes(detector: Detector, directory: Path) -> Detector:
    """Return `detector` with the perceptual hashes in `directory`, if they are of its training images.

    Raises:
        UserError: The hash file is damaged.
    """
    if detector.exact_hashes is None or detector.perceptual_hashes is not None:
        return detector
    path = directory / FILE_NAME
    if path.exists():
        try:
            arrays = safetensors.numpy.load(path.read_bytes())
            if np.array_equal(arrays["exact"], detector.exact_hashes):
                return dataclasses.replace(detector, perceptual_hashes=arrays["perceptual"])
        except (safetensors.SafetensorError, KeyError) as error:
            raise UserError(f"{path} is damaged. Copy it again, or delete it.") from error
    _logger.info(
        "Without its run's %s, the detector recognizes only exact copies of training images.", FILE_NAME
    )
    return detector
