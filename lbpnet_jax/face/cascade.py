"""OpenCV's LBP cascade for frontal faces (Liao et al., 2007), in NumPy so that an export can embed it."""

import base64
import dataclasses
import functools
import zlib
from pathlib import Path
from typing import NamedTuple
from xml.etree import ElementTree

import numpy as np
from jaxtyping import Float, Int, UInt8

from lbpnet_jax.data.preprocessing import Preprocessing

WINDOW_SIDE = 24  # The side length of the cascade's detection window, in pixels.
# The indices of the 8 neighbor blocks in an LBP feature's 3x3 grid, clockwise from the top left.
_NEIGHBOR_INDICES = np.array([0, 1, 2, 5, 8, 7, 6, 3])
_BIT_WEIGHTS = 2 ** np.arange(7, -1, -1, dtype=np.uint8)


class _Stage(NamedTuple):
    corner_rows: Int[np.ndarray, "features 4 1"]  # The corners of each feature's blocks, within a window.
    corner_columns: Int[np.ndarray, "features 1 4"]
    leaf_values: Float[np.ndarray, "features 256"]  # Each weak classifier's output, indexed by LBP code.
    threshold: float


@functools.cache
def load_packed_cascade() -> str:
    """Return scikit-image's cascade file, compressed and in Base64, as `Preprocessing.cascade` stores it."""
    from skimage import data

    content = Path(data.lbp_frontal_face_cascade_filename()).read_bytes()
    return base64.b64encode(zlib.compress(content)).decode()


def embed_cascade(preprocessing: Preprocessing) -> Preprocessing:
    return dataclasses.replace(preprocessing, cascade=load_packed_cascade())


def detect_face_windows(
    pixels: UInt8[np.ndarray, "height width"], packed_cascade: str = ""
) -> Int[np.ndarray, "windows 2"]:
    """Classify every window of an image, at one scale.

    Args:
        pixels: A grayscale image.
        packed_cascade: The value of `Preprocessing.cascade`.

    Returns:
        The left and top of each window that passes every stage.
    """
    integral_image = np.pad(pixels.cumsum(axis=0, dtype=np.int32).cumsum(axis=1, dtype=np.int32), (1, 0))
    row_stride = integral_image.shape[1]
    tops = np.arange(pixels.shape[0] - WINDOW_SIDE)
    lefts = np.arange(pixels.shape[1] - WINDOW_SIDE)
    window_offsets = (tops[:, None] * row_stride + lefts).ravel()
    for stage in _parse_stages(packed_cascade or load_packed_cascade()):
        if not window_offsets.size:
            break
        corner_offsets = stage.corner_rows * row_stride + stage.corner_columns
        corners = integral_image.ravel()[corner_offsets[..., None] + window_offsets]
        block_sums = np.diff(np.diff(corners, axis=1), axis=2).reshape(len(corners), 9, -1)
        bits = block_sums[:, _NEIGHBOR_INDICES] >= block_sums[:, 4:5]
        codes = np.einsum("fbw,b->fw", bits.view(np.uint8), _BIT_WEIGHTS)
        stage_scores = np.take_along_axis(stage.leaf_values, codes, axis=1).sum(axis=0)
        window_offsets = window_offsets[stage_scores >= stage.threshold]
    return np.column_stack(np.divmod(window_offsets, row_stride)[::-1])


@functools.lru_cache(maxsize=2)
def _parse_stages(packed_cascade: str) -> list[_Stage]:
    root = ElementTree.fromstring(zlib.decompress(base64.b64decode(packed_cascade)))
    rectangles = _parse_numbers(root, "rect").astype(int)
    stages = []
    for element in root.iterfind(".//stages/_"):
        nodes = _parse_numbers(element, "internalNodes").astype(int)
        leaves = _parse_numbers(element, "leafValues")
        left, top, width, height = rectangles[nodes[:, 2]].T[..., None]
        is_first_leaf = np.unpackbits(nodes[:, 3:].astype("<i4").view(np.uint8), axis=1, bitorder="little")
        stage = _Stage(
            corner_rows=(top + height * np.arange(4))[:, :, None],
            corner_columns=(left + width * np.arange(4))[:, None],
            leaf_values=np.where(is_first_leaf, leaves[:, :1], leaves[:, 1:]),
            threshold=_parse_numbers(element, "stageThreshold").item() - 1e-5,
        )
        stages.append(stage)
    return stages


def _parse_numbers(parent: ElementTree.Element, tag: str) -> np.ndarray:
    return np.array([(element.text or "").split() for element in parent.iter(tag)], float)
