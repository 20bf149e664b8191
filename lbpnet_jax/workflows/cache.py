"""The `cache` command: list the cache directories with their sizes, and clear them."""

import os
import re
from importlib.util import find_spec
from typing import NamedTuple

from lbpnet_jax.models.pretrained.sources import WEIGHTS
from lbpnet_jax.system import caches, file_cache, gcs


class CacheKind(NamedTuple):
    """A cache directory.

    Attributes:
        description: The directory's content, for display.
        entry_pattern: Matches the names of the entries that this package creates.
    """

    description: str
    entry_pattern: re.Pattern[str]


CACHE_KINDS = {
    "features": CacheKind("features of training images (biometric data)", file_cache.KEY_PATTERN),
    "prepared": CacheKind("copies of gs:// data sets (biometric data)", re.compile(r"[0-9a-f]{16}")),
    "graphs": CacheKind("detectors converted to ONNX", file_cache.KEY_PATTERN),
    "compiled": CacheKind("compiled JAX programs", re.compile(r".+-[0-9a-f]{64}-(cache|atime)")),
    "weights": CacheKind(
        "downloaded weights", re.compile("|".join(re.escape(weights.name) for weights in WEIGHTS.values()))
    ),
}


def describe_caches() -> str:
    """Return one line for each directory, with its size and its content."""
    lines = [
        caches.format_directory_summary(caches.get_cache_directory(name), kind.description)
        for name, kind in CACHE_KINDS.items()
    ]
    lines.append("\nShared with other programs, and never cleared:")
    tfds_directory = os.environ.get("TFDS_DATA_DIR") or caches.get_tfds_directory()
    tfds_description = "prepared data sets (biometric data)"
    if tfds_directory and gcs.is_gcs_path(gcs.resolve_path(tfds_directory)):
        lines.append(f"{'':13}  {tfds_directory}: {tfds_description}")
    else:
        lines.append(caches.format_directory_summary(tfds_directory, tfds_description))
    if find_spec("huggingface_hub"):  # `huggingface_hub` is not installed in a slim install.
        from huggingface_hub.constants import HF_HUB_CACHE

        lines.append(caches.format_directory_summary(HF_HUB_CACHE, "weights from the Hugging Face hub"))
    return "\n".join(lines)


def clear_caches() -> int:
    """Delete the entries that this package created, and return their size in bytes."""
    return sum(caches.delete_cache_entries(name, kind.entry_pattern) for name, kind in CACHE_KINDS.items())
