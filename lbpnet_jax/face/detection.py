"""The region detector of `data.crop=face`."""

import dataclasses
import math

from PIL import Image, ImageOps

from lbpnet_jax.data.codecs.decode_limits import get_decode_limits
from lbpnet_jax.data.codecs.pixels import convert_mode
from lbpnet_jax.data.cropping import clamp_box
from lbpnet_jax.data.preprocessing import Preprocessing, RegionDetector
from lbpnet_jax.data.regions import MIN_SIDE, Box, Region, is_left_half_brighter
from lbpnet_jax.errors import ReasonCode, Unassessable
from lbpnet_jax.face import cascade, cascade_search, yunet
from lbpnet_jax.stored_keys import WeightProvenance

# The minimum IoU between a detected face and the `box` argument. The value is low because bounding box
# conventions differ between face detectors.
MIN_BOX_IOU = 0.2
# The side length of the search window around the `box` argument, as a multiple of the box's side length.
SEARCH_WINDOW_SCALE = 3


class FaceDetector(RegionDetector):
    """Detects faces with YuNet if `preprocessing.finder` is set, and otherwise with OpenCV's cascade."""

    supports_boxes = True
    limit_codes = frozenset({ReasonCode.TOO_MANY_FACES})

    def detect_regions(self, frame: Image.Image, preprocessing: Preprocessing) -> list[Region]:
        """Return each face at least half as wide as the widest face. The cascade detects at most one face."""
        faces = _detect_faces(frame, preprocessing)
        if not faces:
            raise Unassessable(ReasonCode.NO_FACE, "no face found", faces=0)
        _check_face_width(faces[0])
        scored_faces = [face for face in faces if face.box.width >= faces[0].box.width / 2]
        max_regions = get_decode_limits().max_regions
        if len(scored_faces) > max_regions:
            reason = f"too many faces: {len(scored_faces)} in one frame, over the limit of {max_regions}"
            raise Unassessable(ReasonCode.TOO_MANY_FACES, reason, len(scored_faces))
        return scored_faces

    def select_region(self, frame: Image.Image, box: Box, preprocessing: Preprocessing) -> Region:
        """Return the detected face that best overlaps `box`.

        The views come from the detected box, so that scores do not depend on the caller's box convention.
        """

        def compute_overlap(face: Region) -> float:
            return box.compute_iou(face.unmirrored_box)

        faces = _detect_faces(frame, preprocessing)
        if not any(compute_overlap(face) >= MIN_BOX_IOU for face in faces):
            faces += _detect_faces_near_box(frame, box, preprocessing)
        best_face = max(faces, key=compute_overlap, default=None)
        if best_face is None or compute_overlap(best_face) < MIN_BOX_IOU:
            reason = "no face found in the box: give its x, y, width and height in pixels of the whole frame"
            raise Unassessable(ReasonCode.NO_FACE, reason, faces=0)
        _check_face_width(best_face)
        return best_face

    def check_clip_region_count(self, region_count: int) -> None:
        max_count = get_decode_limits().max_clip_regions
        if region_count > max_count:
            reason = f"too many faces: over {max_count} in the sampled frames"
            raise Unassessable(ReasonCode.TOO_MANY_FACES, reason)

    def compute_crop_box(self, frame: Image.Image, box: Box, preprocessing: Preprocessing) -> Box:
        return compute_square_box(frame, box, 1 + 2 * preprocessing.margin, preprocessing)

    def fetch_weights(
        self, preprocessing: Preprocessing, finder: str
    ) -> tuple[Preprocessing, list[WeightProvenance]]:
        if finder != "yunet":
            return preprocessing, []
        # The import is lazy, so that inference does not load the downloader's dependencies.
        from lbpnet_jax.face import yunet_weights

        encoded_model, provenance = yunet_weights.fetch_yunet_weights()
        return dataclasses.replace(preprocessing, finder=encoded_model), [provenance]

    def embed_files(self, preprocessing: Preprocessing) -> Preprocessing:
        return preprocessing if preprocessing.finder else cascade.embed_cascade(preprocessing)

    def is_ood_check_needed(self, preprocessing: Preprocessing) -> bool:
        return not preprocessing.finder


def compute_square_box(frame: Image.Image, box: Box, scale: float, preprocessing: Preprocessing) -> Box:
    """Return a square that is centered on a face.

    Args:
        frame: The frame, whose shorter side limits the square's.
        box: The face's box.
        scale: The ratio of the square's side to the face's.
        preprocessing: The preprocessing that detected the face.
    """
    # Scale YuNet's box to match the cascade's box, which is square and 5% larger.
    face_side = 1.05 * math.sqrt(box.width * box.height) if preprocessing.finder else box.width
    side = min(scale * face_side, *frame.size)
    return box._replace(width=side, height=side)


def _detect_faces(frame: Image.Image, preprocessing: Preprocessing) -> list[Region]:
    """Return every detected face, by decreasing width."""
    if not preprocessing.finder:
        box = cascade_search.detect_largest_face(convert_mode(frame, "L"), preprocessing.cascade)
        return [Region(box, frame.size, faces=1)] if box else []
    mirrored = is_left_half_brighter(frame)
    faces = yunet.detect_faces(ImageOps.mirror(frame) if mirrored else frame, preprocessing.finder)
    return [
        Region(box, frame.size, len(faces), mirrored, confidence=confidence, landmarks=landmarks)
        for box, confidence, landmarks in faces
    ]


def _detect_faces_near_box(frame: Image.Image, box: Box, preprocessing: Preprocessing) -> list[Region]:
    """Search a window around `box`, for a face that is too small to be detected in the whole frame."""
    side = max(SEARCH_WINDOW_SCALE * max(box.width, box.height), MIN_SIDE)
    left, top, right, bottom = clamp_box(box._replace(width=side, height=side), frame.size)
    return [
        face._replace(
            box=face.box.translate(frame.width - right if face.mirrored else left, top), frame_size=frame.size
        )
        for face in _detect_faces(frame.crop((left, top, right, bottom)), preprocessing)
    ]


def _check_face_width(face: Region) -> None:
    if face.box.width < MIN_SIDE:
        reason = f"too small: the face is under {MIN_SIDE} pixels wide"
        raise Unassessable(ReasonCode.TOO_SMALL, reason, face.faces)
