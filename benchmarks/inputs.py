"""The contenders' inputs: workloads from the shipped configs, and a synthetic substitute for NUAA."""

import io
import zipfile
from pathlib import Path

import numpy as np
from PIL import Image

from benchmarks.tasks import Workload
from lbpnet_jax.config import load_config
from lbpnet_jax.models.model import get_architecture

# NUAA's image counts, by class directory and session. Session 3 is the test split.
NUAA_IMAGE_COUNTS = {("Client", 1): 1743, ("Imposter", 1): 1748, ("Client", 3): 3362, ("Imposter", 3): 5761}


def load_workload(config_name: str) -> Workload:
    config = load_config(config_name)
    return Workload(
        config_name=config_name,
        network=config.model.network,
        options=config.model.options.to_dict(),
        embedding=config.model.embedding,
        mirror_average=config.model.mirror_average,
        size=config.data.size,
        channels=config.data.channels,
        crop_size=get_architecture(config.model.network).window or config.data.size,
        step_count=config.train.steps,
        epoch_count=config.train.max_epochs,
        batch_size=config.train.batch_size,
        is_frozen=config.optimizer.name == "ridge",
        learning_rate=config.optimizer.learning_rate,
        weight_decay=config.optimizer.weight_decay,
    )


def write_synthetic_nuaa(path: Path) -> Path:
    """Write a ZIP archive with NUAA's layout, image counts and image format, and return `path`."""
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        for (class_name, session), image_count in NUAA_IMAGE_COUNTS.items():
            is_live = class_name == "Client"
            rng = np.random.default_rng([is_live, session])
            for index in range(image_count):
                subject = f"{index % 15 + 1:04d}"
                name = f"{class_name}Normalized/{subject}/{subject}_00_00_{session:02d}_{index}.bmp"
                archive.writestr(name, _generate_bmp(rng, is_live))
    return path


def extract_first_image(archive_path: Path, output_directory: Path) -> Path:
    """Extract the first BMP file of a ZIP archive, and return its path."""
    with zipfile.ZipFile(archive_path) as archive:
        name = next(name for name in archive.namelist() if name.endswith(".bmp"))
        return Path(archive.extract(name, output_directory))


def _generate_bmp(rng: np.random.Generator, is_live: bool) -> bytes:
    """Return a low-frequency image plus noise, whose amplitude is higher if `is_live`."""
    shading = Image.fromarray(rng.integers(40, 200, (6, 6), np.uint8)).resize((64, 64))
    noise = rng.integers(0, 12 if is_live else 3, (64, 64), np.uint8)
    buffer = io.BytesIO()
    Image.fromarray(shading + noise).save(buffer, "BMP")
    return buffer.getvalue()
