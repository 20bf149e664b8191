"""Face detection with YuNet (Wu, Peng and Yu, 2023), on onnxruntime."""

import base64
import functools
from typing import NamedTuple

import numpy as np
from jaxtyping import Float
from PIL import Image, ImageOps

from lbpnet_jax.data.codecs.pixels import convert_mode
from lbpnet_jax.data.regions import Box
from lbpnet_jax.system.onnx_sessions import Session
from lbpnet_jax.system.streams import is_prefetch_thread
from lbpnet_jax.system.threads import get_thread_count

SEARCH_SIDE = 256  # The longer side of the downscaled frame in the first pass.
MAX_SEARCH_SIDE = 1920
# YuNet's recall decreases for faces narrower than `MIN_RELIABLE_WIDTH` pixels in the downscaled frame.
MIN_RELIABLE_WIDTH = 28
PADDING = 32  # The black padding at each edge, in pixels, so that a face that fills the frame is detectable.
STRIDES = (8, 16, 32)  # The strides of YuNet's three output grids, in pixels.
MIN_CONFIDENCE = 0.6
NMS_IOU_THRESHOLD = 0.3

# Each detection pass is a (side, autocontrast) tuple. The fallback passes detect faces that are underexposed,
# larger than the frame, or small and partly occluded.
_PASSES = ((SEARCH_SIDE, False), (SEARCH_SIDE // 2, True), (2 * SEARCH_SIDE, True))

# The columns are confidence, center x, center y, width, height, and the x and y of five landmarks.
Candidates = Float[np.ndarray, "candidates 15"]


class Detection(NamedTuple):
    """A detected face. The landmarks are the (x, y) of the eyes, the nose's tip and the mouth's corners."""

    box: Box
    confidence: float | None = None
    landmarks: list[list[float]] | None = None


def detect_faces(frame: Image.Image, encoded_model: str) -> list[Detection]:
    """Detect the faces in a frame.

    Args:
        frame: The frame, in any mode.
        encoded_model: YuNet's ONNX file in Base64.

    Returns:
        The faces by decreasing width. They include every face that is at least half as wide as the widest.
    """
    for side, autocontrast in _PASSES:
        faces = _detect_faces_at_scale(frame, encoded_model, side, autocontrast)
        if faces:
            break
    else:
        return []
    # Repeat detection at a higher resolution if a face of half the largest width would be narrower than
    # `MIN_RELIABLE_WIDTH`.
    required_side = min(
        round(MIN_RELIABLE_WIDTH / (faces[0].box.width / 2) * max(frame.size)), MAX_SEARCH_SIDE
    )
    if required_side > side:
        return _detect_faces_at_scale(frame, encoded_model, required_side, autocontrast) or faces
    return faces


def compute_face_confidence(crop: Image.Image, encoded_model: str) -> float:
    """Return the highest confidence of a face in a small image, or `MIN_CONFIDENCE` if it has none."""
    faces = _detect_faces_at_scale(crop, encoded_model, max(crop.size), autocontrast=False)
    return max((face.confidence or 0 for face in faces), default=MIN_CONFIDENCE)


def _detect_faces_at_scale(
    frame: Image.Image, encoded_model: str, side: int, autocontrast: bool
) -> list[Detection]:
    image = _downscale_frame(frame, side)
    if autocontrast:
        image = ImageOps.autocontrast(image, 1, preserve_tone=True)
    thread_count = 1 if is_prefetch_thread() else min(get_thread_count(), 4)
    detections = _apply_nms(_predict_candidates(image, _get_session(encoded_model, thread_count)))
    points = detections[:, 1:].reshape(-1, 7, 2) * np.divide(frame.size, image.size)
    faces = [
        Detection(Box(*center, *size), confidence, landmarks)
        for confidence, (center, size, *landmarks) in zip(
            detections[:, 0].tolist(), points.tolist(), strict=True
        )
    ]
    return sorted(faces, key=lambda face: -face.box.width)


def _downscale_frame(frame: Image.Image, max_side: int) -> Image.Image:
    scale = min(max_side / max(frame.size), 1)
    width, height = (max(round(length * scale), 1) for length in frame.size)
    return convert_mode(frame.resize((width, height), Image.Resampling.BOX), "RGB")


def _predict_candidates(image: Image.Image, session: Session) -> Candidates:
    """Run the network, and decode each grid cell whose confidence is at least `MIN_CONFIDENCE`."""
    width, height = (length + 2 * PADDING + -length % STRIDES[-1] for length in image.size)
    inputs = np.zeros((1, 3, height, width), np.float32)
    bgr_planes = np.asarray(image).transpose(2, 0, 1)[::-1]
    inputs[0, :, PADDING : PADDING + image.height, PADDING : PADDING + image.width] = bgr_planes
    output_names = [f"{head}_{stride}" for stride in STRIDES for head in ("cls", "obj", "bbox", "kps")]
    outputs = dict(zip(output_names, session.run(output_names, {"input": inputs}), strict=True))

    candidates = [np.zeros((0, 15))]
    for stride in STRIDES:
        confidence = np.sqrt(outputs[f"cls_{stride}"] * outputs[f"obj_{stride}"]).ravel()
        cell_indices = np.flatnonzero(confidence >= MIN_CONFIDENCE)
        if not len(cell_indices):
            continue
        rows, columns = np.divmod(cell_indices, width // stride)
        offsets, log_sizes = np.split(outputs[f"bbox_{stride}"][0, cell_indices], 2, axis=1)
        cells = np.column_stack([columns, rows])
        centers = (cells + offsets) * stride - PADDING
        landmarks = (np.tile(cells, 5) + outputs[f"kps_{stride}"][0, cell_indices]) * stride - PADDING
        sizes = np.exp(log_sizes) * stride
        candidates.append(np.column_stack([confidence[cell_indices], centers, sizes, landmarks]))
    return np.concatenate(candidates)


def _apply_nms(candidates: Candidates) -> Float[np.ndarray, "faces 15"]:
    """Apply greedy non-maximum suppression at `NMS_IOU_THRESHOLD`."""
    ranked = candidates[np.argsort(-candidates[:, 0], kind="stable")]
    centers = ranked[:, 1:3]
    sizes = ranked[:, 3:5]
    top_lefts = centers - sizes / 2
    bottom_rights = centers + sizes / 2
    areas = sizes.prod(axis=1)
    kept_indices = []
    remaining = np.arange(len(ranked))
    while len(remaining):
        best = remaining[0]
        remaining = remaining[1:]
        kept_indices.append(best)
        overlap_starts = np.maximum(top_lefts[remaining], top_lefts[best])
        overlap_ends = np.minimum(bottom_rights[remaining], bottom_rights[best])
        intersections = (overlap_ends - overlap_starts).clip(0).prod(axis=1)
        unions = areas[remaining] + areas[best] - intersections
        remaining = remaining[intersections <= NMS_IOU_THRESHOLD * unions]
    return ranked[kept_indices]


@functools.lru_cache(maxsize=4)
def _get_session(encoded_model: str, thread_count: int) -> Session:
    return Session(base64.b64decode(encoded_model), thread_count)
