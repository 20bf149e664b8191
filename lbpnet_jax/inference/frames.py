"""Preprocessing of a capture's frames, and the per-frame results of each inference stage."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from PIL import Image

from lbpnet_jax.data.images import Perturbation, SampledFrame, sample_frames
from lbpnet_jax.data.preprocessing import Preprocessing, detect_regions, extract_views, get_region_detector
from lbpnet_jax.data.readers.files import SourceFile
from lbpnet_jax.data.regions import Box, Region
from lbpnet_jax.data.views import Views
from lbpnet_jax.errors import Unassessable
from lbpnet_jax.inference.captures import Capture
from lbpnet_jax.inference.verdicts import Rejection, check_unassessed_duration
from lbpnet_jax.models.outputs import Outputs


class RegionCrops(NamedTuple):
    """A detected region, with the network's input views of it."""

    region: Region
    views: Views


class PreprocessedFrame(NamedTuple):
    """The network's inputs for one frame.

    Attributes:
        crops: The regions, with the main one first. Empty if the frame is rejected.
        frame_index: The index in the clip. None for a still image, and for a capture rejected as a whole.
        rejection: Why the frame cannot be assessed, or None.
    """

    crops: Sequence[RegionCrops]
    frame_index: int | None = None
    rejection: Rejection | None = None


class FrameOutput(NamedTuple):
    """The network's outputs for one frame.

    Attributes:
        regions: The regions, with the main one first. Empty if the frame is rejected.
        outputs: One row for each region. None if the frame is rejected.
        frame_index: As in `PreprocessedFrame`.
        rejection: As in `PreprocessedFrame`.
    """

    regions: Sequence[Region]
    outputs: Outputs | None
    frame_index: int | None = None
    rejection: Rejection | None = None


def iterate_frames(capture: Capture) -> Iterator[SampledFrame]:
    """Return the frames of `capture` that are sampled for scoring.

    Raises:
        Unassessable: The capture cannot be decoded, or exceeds a decode limit.
    """
    if isinstance(capture, Unassessable):
        raise capture
    return sample_frames(capture.read() if isinstance(capture, SourceFile) else capture)


def preprocess_frame(
    frame: Image.Image, preprocessing: Preprocessing, view_names: Sequence[str], box: Box | None = None
) -> list[RegionCrops]:
    """Detect the regions of `frame`, and return the views `view_names` of each, with the main region first.

    With `box`, the only region is the one at that position.

    Raises:
        Unassessable: The frame has no region, or fails a quality check of `preprocessing`.
    """
    return [
        RegionCrops(region, extract_views(frame, region, preprocessing, view_names))
        for region in detect_regions(frame, preprocessing, box)
    ]


def preprocess_capture(
    capture: Capture,
    preprocessing: Preprocessing,
    view_names: Sequence[str],
    perturbation: Perturbation | None = None,
    box: Box | None = None,
) -> list[PreprocessedFrame]:
    """Decode and preprocess the sampled frames of a capture, with one decoded frame in memory at a time.

    Args:
        capture: An image or a clip.
        preprocessing: The region detection, quality checks and cropping.
        view_names: The views to extract from each region.
        perturbation: A transform to apply to each decoded frame first.
        box: The position of the one region to score in every frame, or None for all regions.

    Returns:
        One result for each sampled frame, including the rejected ones.

    Raises:
        Unassessable: The capture cannot be decoded, exceeds a limit, or is unassessable for too long.
    """
    region_detector = get_region_detector(preprocessing)
    frames = []
    rejected_frames = []
    region_count = 0
    for frame_index, image, duration_fraction in iterate_frames(capture):
        try:
            crops = preprocess_frame(
                perturbation(image) if perturbation else image, preprocessing, view_names, box
            )
        except Unassessable as error:
            if error.code in region_detector.limit_codes:
                raise
            rejection = Rejection.from_error(error)
            rejected_frames.append((rejection, duration_fraction))
            frames.append(PreprocessedFrame([], frame_index, rejection))
            continue
        frames.append(PreprocessedFrame(crops, frame_index))
        region_count += len(crops)
        region_detector.check_clip_region_count(region_count)
    check_unassessed_duration(rejected_frames, len(frames))
    return frames
