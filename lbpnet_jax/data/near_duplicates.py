"""Detection of near-duplicate images, such as frames of one video or re-encoded copies.

Each image is reduced to a high-pass thumbnail. Similarity is the cosine between pooled crops of thumbnails.
"""

import hashlib
import itertools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int, UInt64
from PIL import Image

from lbpnet_jax.data.codecs.pixels import convert_mode
from lbpnet_jax.data.gaussian_blur import apply_gaussian_blur

_THUMBNAIL_SIZE = 32
_POOLED_SIZE = 15  # The side in pixels of a 30 x 30 thumbnail crop after 2 x 2 sum pooling.
_CENTER_OFFSET = (1, 1)
# The (top, left) pixel offsets of the thumbnail crops. Shifted crops make matching robust to camera shake.
_CROP_OFFSETS = (_CENTER_OFFSET, (0, 0), (0, 2), (2, 0), (2, 2))

# The minimum cosine similarity of near-duplicates. The similarity of images of different subjects rarely
# exceeds `_SIMILARITY_THRESHOLD`.
_SIMILARITY_THRESHOLD = 0.9
_STRICT_SIMILARITY_THRESHOLD = 0.97
# The minimum image count at which false matches can merge most images into one cluster.
_MIN_IMAGES_FOR_STRICT_THRESHOLD = 2000

# The approximate nearest neighbor search uses random projection trees, and compares all descriptor pairs
# within each leaf.
_TREE_COUNT = 4
_MAX_LEAF_SIZE = 1024
_CHUNK_SIZE = 2**15  # The maximum number of descriptors that are converted to floats per chunk.

_HASH_BITS = 256
# A Hamming distance of 16 out of 256 bits corresponds to a cosine similarity of about 0.98.
_MAX_HAMMING_DISTANCE = 16

PooledCrops = Int[np.ndarray, "_crops pixels"]
Descriptors = Float[np.ndarray, "_crops pixels"]
PerceptualHashes = UInt64[np.ndarray, "_images 4"]


class NearDuplicateClusters(NamedTuple):
    """The result of `cluster_near_duplicates`.

    Attributes:
        labels: The cluster index of each image.
        is_strict: Whether the strict threshold was used, because the default one connected most images.
    """

    labels: list[int]
    is_strict: bool


def compute_thumbnail(image: Image.Image) -> bytes:
    """Return a 32 x 32 int8 high-pass thumbnail, which is nearly invariant to size, format and exposure."""
    resized = convert_mode(image, "L").resize((_THUMBNAIL_SIZE, _THUMBNAIL_SIZE), Image.Resampling.BOX)
    pixels = np.asarray(resized, float)
    high_pass = pixels - apply_gaussian_blur(pixels, 4, "renormalize")
    amplitude = max(np.abs(high_pass).max(), 1)
    return (127 * high_pass / amplitude).round().astype(np.int8).tobytes()


def cluster_near_duplicates(thumbnails: Sequence[bytes], subjects: Sequence[str]) -> NearDuplicateClusters:
    """Cluster images by single linkage. An image also matches its horizontal flip.

    Args:
        thumbnails: The results of `compute_thumbnail`.
        subjects: Each image's subject, or "" if unknown. Images of different known subjects must reach the
            strict threshold, because a shared background makes them similar.

    Returns:
        The clusters.
    """
    if not thumbnails:
        return NearDuplicateClusters([], is_strict=False)
    # Prepending "" reserves subject ID 0 for unknown subjects.
    _, subject_ids = np.unique(["", *subjects], return_inverse=True)
    labels = _find_clusters(thumbnails, subject_ids[1:], _SIMILARITY_THRESHOLD)
    is_strict = (
        len(labels) >= _MIN_IMAGES_FOR_STRICT_THRESHOLD and np.bincount(labels).max() > len(labels) / 2
    )
    if is_strict:
        labels = _find_clusters(thumbnails, subject_ids[1:], _STRICT_SIMILARITY_THRESHOLD)
    return NearDuplicateClusters(labels.tolist(), bool(is_strict))


def compute_perceptual_hashes(thumbnails: Sequence[bytes]) -> PerceptualHashes:
    """Return a 256-bit SimHash of each thumbnail, which is robust to resizing and compression."""
    # Derive `projection` from SHAKE-128, because stored hashes depend on it and NumPy's random streams can
    # change between versions.
    random_bytes = hashlib.shake_128(b"lbpnet-jax").digest(_POOLED_SIZE**2 * _HASH_BITS // 8)
    random_bits = np.unpackbits(np.frombuffer(random_bytes, np.uint8))
    projection = random_bits.reshape(_POOLED_SIZE**2, _HASH_BITS) * np.float32(2) - 1
    chunks = np.array_split(_pool_crops(thumbnails), len(thumbnails) // _CHUNK_SIZE + 1)
    bits = np.concatenate([_normalize_crops(chunk) @ projection > 0 for chunk in chunks])
    return np.packbits(bits, axis=1).view("<u8")


def match_perceptual_hashes(
    hashes: PerceptualHashes, known_hashes: PerceptualHashes
) -> Bool[np.ndarray, "images"]:
    """Return whether each of `hashes` is within `_MAX_HAMMING_DISTANCE` of any of `known_hashes`.

    The all-zero hash of a uniform image never matches.
    """
    distances = [np.bitwise_count(known_hashes ^ row).sum(axis=1).min(initial=_HASH_BITS) for row in hashes]
    return (np.array(distances) <= _MAX_HAMMING_DISTANCE) & hashes.any(axis=1)


def _pool_crops(thumbnails: Sequence[bytes], offset: tuple[int, int] = _CENTER_OFFSET) -> PooledCrops:
    """Return the 2 x 2 sum-pooled crop of each thumbnail at `offset`, as int16."""
    top, left = offset
    chunks = [np.empty((0, _POOLED_SIZE**2), np.int16)]
    for chunk in itertools.batched(thumbnails, _CHUNK_SIZE, strict=False):
        pixels = np.frombuffer(b"".join(chunk), np.int8).reshape(-1, _THUMBNAIL_SIZE, _THUMBNAIL_SIZE)
        crops = pixels[:, top : top + 2 * _POOLED_SIZE, left : left + 2 * _POOLED_SIZE]
        phases = [crops[:, row::2, column::2] for row in (0, 1) for column in (0, 1)]
        chunks.append(np.add.reduce(phases, dtype=np.int16).reshape(-1, _POOLED_SIZE**2))
    return np.concatenate(chunks)


def _pool_all_crops(thumbnails: Sequence[bytes]) -> PooledCrops:
    """Return the crops of all thumbnails at each of `_CROP_OFFSETS`, and then the flipped center crops."""
    crops = np.empty((len(_CROP_OFFSETS) + 1, len(thumbnails), _POOLED_SIZE, _POOLED_SIZE), np.int16)
    for index, offset in enumerate(_CROP_OFFSETS):
        crops[index] = _pool_crops(thumbnails, offset).reshape(crops.shape[1:])
    crops[-1] = crops[0, :, :, ::-1]
    return crops.reshape(-1, _POOLED_SIZE**2)


def _normalize_crops(crops: PooledCrops) -> Descriptors:
    descriptors = crops.astype(np.float32)
    descriptors /= np.maximum(np.linalg.norm(descriptors, axis=1, keepdims=True), 1)
    return descriptors


def _find_clusters(
    thumbnails: Sequence[bytes], subject_ids: Int[np.ndarray, "images"], threshold: float
) -> Int[np.ndarray, "images"]:
    from scipy.sparse import coo_array, csr_array
    from scipy.sparse.csgraph import connected_components

    image_count = len(thumbnails)
    crops = _pool_all_crops(thumbnails)
    edges = []
    for seed in range(_TREE_COUNT if len(crops) > _MAX_LEAF_SIZE else 1):
        for leaf in _generate_leaf_indices(crops, np.arange(len(crops)), np.random.default_rng(seed)):
            image_indices = leaf % image_count
            descriptors = _normalize_crops(crops[leaf])
            similarities = descriptors @ descriptors.T
            rows, columns = np.nonzero(similarities >= threshold)
            row_subjects = subject_ids[image_indices[rows]]
            column_subjects = subject_ids[image_indices[columns]]
            may_share_subject = (
                (row_subjects == column_subjects) | (row_subjects == 0) | (column_subjects == 0)
            )
            is_match = may_share_subject | (similarities[rows, columns] >= _STRICT_SIMILARITY_THRESHOLD)
            matches = (rows[is_match], columns[is_match])
            leaf_graph = csr_array((np.ones(is_match.sum(), bool), matches), similarities.shape)
            # Connect each descriptor only to the first descriptor of its connected component, so that `edges`
            # grows linearly with the leaf size.
            _, leaf_labels = connected_components(leaf_graph, directed=False)
            _, first_indices = np.unique(leaf_labels, return_index=True)
            leaf_edges = np.stack([image_indices, image_indices[first_indices][leaf_labels]])
            edges.append(leaf_edges[:, leaf_edges[0] != leaf_edges[1]])
    endpoints = np.concatenate(edges, axis=1)
    graph = coo_array((np.ones(endpoints.shape[1]), endpoints), (image_count, image_count))
    _, labels = connected_components(graph, directed=False)
    return labels


def _generate_leaf_indices(
    crops: PooledCrops, indices: Int[np.ndarray, "_node"], rng: np.random.Generator
) -> Iterator[Int[np.ndarray, "_leaf"]]:
    """Split `indices` recursively at the median projection on the difference of two random descriptors."""
    if len(indices) <= _MAX_LEAF_SIZE:
        yield indices
        return
    first, second = _normalize_crops(crops[rng.choice(indices, 2, replace=False)])
    chunks = np.split(indices, range(_CHUNK_SIZE, len(indices), _CHUNK_SIZE))
    projections = np.concatenate([_normalize_crops(crops[chunk]) @ (first - second) for chunk in chunks])
    order = np.argsort(projections, kind="stable")
    for half in np.array_split(indices[order], 2):
        yield from _generate_leaf_indices(crops, half, rng)
