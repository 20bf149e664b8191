"""A disk cache of a frozen backbone's features, shared by all runs, seeds and studies.

An entry's file name is a hash of its preprocessed views. Its directory name is a hash of the backbone's
weights and lowered program, so entries are never stale.
"""

import hashlib
import logging
import math
import os
from collections.abc import Iterable, Iterator, Mapping

import jax
import numpy as np
from jaxtyping import Float

from lbpnet_jax.data.views import ViewBatch, count_regions
from lbpnet_jax.errors import UserError, format_error
from lbpnet_jax.inference.jax_backend import JaxBackend, ShardedFunction
from lbpnet_jax.models.linear_head import HEAD
from lbpnet_jax.models.outputs import Outputs
from lbpnet_jax.models.params import Params
from lbpnet_jax.models.spec import ModelSpec
from lbpnet_jax.ops.platform import get_tuning, plain_definitions
from lbpnet_jax.system.caches import get_cache_directory
from lbpnet_jax.system.file_cache import FileCache

# Setting this environment variable to 0 disables the feature cache.
MAX_SIZE_VARIABLE = "LBPNET_FEATURE_CACHE_MB"
DEFAULT_MAX_MEGABYTES = 4000

_logger = logging.getLogger(__name__)


class FeatureCache:
    """Computes a backbone's features, or reads them from the cache.

    Args:
        model: A model whose network is a `Backbone`.
        params: Its parameters. The head's values do not affect the cache.
        view_shapes: The shape of each view of one region.

    Attributes:
        feature_count: The length of a feature vector.

    Raises:
        UserError: LBPNET_FEATURE_CACHE_MB is invalid.
    """

    def __init__(self, model: ModelSpec, params: Params, view_shapes: Mapping[str, tuple[int, ...]]) -> None:
        backbone_params = {name: layer for name, layer in params.items() if name != HEAD}
        self.feature_count = len(params[HEAD]["kernel"])
        self._compute_features = ShardedFunction(ModelSpec.compute_features, model, backbone_params)
        self._backbone_key = _hash_backbone(model, backbone_params, view_shapes)
        self._max_bytes = _get_max_bytes()
        self._files = FileCache(get_cache_directory("features"), self._max_bytes)
        self._is_writable = True

    def get_features(self, batch: ViewBatch) -> Float[np.ndarray, "regions features"]:
        """Return each region's features. Cache misses are computed and stored."""
        view_names = sorted(batch)
        keys = [
            _hash_arrays(batch[name][index] for name in view_names) for index in range(count_regions(batch))
        ]
        features = {key: self._read_entry(key) for key in keys}
        missing_indices = {key: index for index, key in enumerate(keys) if features[key] is None}
        if missing_indices:
            missing_batch = {name: views[list(missing_indices.values())] for name, views in batch.items()}
            # A constant padded batch size keeps floating-point rounding independent of the number of cache
            # misses.
            padded_size = jax.local_device_count() * get_tuning().feature_batch_size
            vectors = self._compute_features(missing_batch, padded_size)
            for key, vector in zip(missing_indices, vectors, strict=True):
                features[key] = vector
                self._write_entry(key, vector)
        return np.array([features[key] for key in keys], np.float32).reshape(len(keys), self.feature_count)

    def _read_entry(self, key: str) -> Float[np.ndarray, "features"] | None:
        content = self._files.read(f"{self._backbone_key}/{key}") if self._max_bytes else None
        return None if content is None else np.frombuffer(content, np.float32)

    def _write_entry(self, key: str, features: Float[np.ndarray, "features"]) -> None:
        if not self._is_writable:
            return
        try:
            self._files.write(f"{self._backbone_key}/{key}", features.tobytes())
        except OSError as error:
            self._is_writable = False
            _logger.warning(
                "Features are not being kept in the cache, so some will be recomputed. %s",
                format_error(error),
            )


class CachedBackend(JaxBackend):
    """A backend that takes the backbone's features from a cache, and applies the head on the host."""

    def __init__(self, model: ModelSpec, params: Params, cache: FeatureCache) -> None:
        super().__init__(model, params)
        self._cache = cache

    def run(self, batches: Iterable[ViewBatch]) -> Iterator[Outputs]:
        for batch in batches:
            features = [self._cache.get_features(views) for views in self.model.create_tta_views(batch)]
            logits = self.model.create_network().apply_head(self.params, features)
            yield Outputs(logits, np.stack(features, axis=1))


def _hash_backbone(model: ModelSpec, params: Params, view_shapes: Mapping[str, tuple[int, ...]]) -> str:
    views = {name: jax.ShapeDtypeStruct((1, *shape), np.uint8) for name, shape in view_shapes.items()}
    with plain_definitions():
        program = jax.jit(model.compute_features).lower(params, views).as_text()
    description = f"{program} {jax.local_devices()[0].device_kind}".encode()
    return _hash_arrays([np.frombuffer(description, np.uint8), *jax.tree.leaves(params)])


def _hash_arrays(arrays: Iterable[np.ndarray]) -> str:
    digest = hashlib.sha256()
    for array in arrays:
        digest.update(f"{array.dtype}{array.shape}".encode())
        digest.update(np.ascontiguousarray(array).data)
    return digest.hexdigest()[:32]


def _get_max_bytes() -> int:
    text = os.environ.get(MAX_SIZE_VARIABLE, "").strip() or str(DEFAULT_MAX_MEGABYTES)
    try:
        byte_count = float(text) * 1e6
    except ValueError:
        byte_count = math.nan
    if not 0 <= byte_count < math.inf:
        raise UserError(f"{MAX_SIZE_VARIABLE} is {text!r}: expected a number of megabytes, 0 or more.")
    return int(byte_count)
