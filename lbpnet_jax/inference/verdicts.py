"""Conversion of network outputs to scores and verdicts, and their aggregation over a clip."""

import itertools
import math
import statistics
from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

import numpy as np
from jaxtyping import Float

from lbpnet_jax.errors import ReasonCode, Unassessable
from lbpnet_jax.inference.ood import OodDetector
from lbpnet_jax.models import siamese
from lbpnet_jax.models.outputs import LIVE, SPOOF, Outputs

References = Float[np.ndarray, "references embedding"]  # A Siamese network's embeddings of live images.
Verdict = Literal["live", "spoof", "unassessed"]

# The minimum fraction of a clip's sampled frames that must be scored is `MIN_SCORED_FRACTION` for a "spoof"
# verdict, and `MIN_SCORED_FRACTION_FOR_LIVE` for a "live" verdict.
MIN_SCORED_FRACTION = 1 / 2
MIN_SCORED_FRACTION_FOR_LIVE = 7 / 8
MAX_UNASSESSED_DURATION_FRACTION = 1 / 4
# The reason codes of single-color frames, which a camera produces at the start and end of a recording.
UNIFORM_FRAME_CODES = frozenset({ReasonCode.TOO_DARK, ReasonCode.BLANK})


class _DurationLimit(NamedTuple):
    label: str
    is_for_uniform_frames: bool
    # If the fraction of unassessed frames exceeds `max_count_fraction`, the frame count limits of
    # `aggregate_frame_predictions` apply instead.
    max_count_fraction: float
    max_duration_fraction: float


_DURATION_LIMITS = (
    _DurationLimit("unassessed", False, 1 - MIN_SCORED_FRACTION_FOR_LIVE, MAX_UNASSESSED_DURATION_FRACTION),
    _DurationLimit("dark or blank", True, 1 - MIN_SCORED_FRACTION, 1 - MIN_SCORED_FRACTION),
)


class ClipRule(NamedTuple):
    """The rule that aggregates frame scores into a clip score. The default is the minimum.

    Attributes:
        outlier_fraction: The fraction of the scored frames, rounded down, that count as outliers. The clip
            gets the lowest score of the others.
        max_logit_gap: The most by which the clip's logit may exceed its lowest frame's, so that one frame
            with strong evidence of an attack still rejects the clip.
    """

    outlier_fraction: float = 0.0
    max_logit_gap: float = 0.0

    def combine_scores(self, scores: Sequence[float]) -> float:
        """Return the score of a clip whose assessed frames have `scores`."""
        ranked_scores = sorted(scores)
        lowest_score = ranked_scores[0]
        outlier_count = math.floor(self.outlier_fraction * len(scores))
        if not outlier_count:
            return lowest_score
        scaled_score = lowest_score * math.exp(self.max_logit_gap)
        return min(ranked_scores[outlier_count], scaled_score / (scaled_score + 1 - lowest_score))


class Prediction(NamedTuple):
    """The result for one image, clip or frame.

    Attributes:
        path: The capture's path, with `#INDEX` appended for a frame. Empty for a capture given in memory.
        score: The liveness score in [0, 1], where higher means live. None if unassessed.
        verdict: "live" if `score` is at least the detector's threshold, else "spoof"; or "unassessed".
        reason: Why the capture is unassessed, for people to read. Otherwise empty.
        x: The left edge of the lowest-scoring region, in pixels of the upright frame. None if unassessed.
        y: The top edge of that region.
        width: The width of that region.
        height: The height of that region.
        faces: The number of detected faces, or None if face detection did not run.
        frames: The number of frames that have a score.
        reason_code: Why the capture is unassessed, for programs to test. Otherwise `ReasonCode.NONE`.
    """

    path: str
    score: float | None
    verdict: Verdict
    reason: str = ""
    x: int | None = None
    y: int | None = None
    width: int | None = None
    height: int | None = None
    faces: int | None = None
    frames: int = 0
    reason_code: ReasonCode = ReasonCode.NONE


class Rejection(NamedTuple):
    """The reason for an unassessed frame or capture.

    Unlike `Unassessable`, it has no traceback to hold images.
    """

    code: ReasonCode
    reason: str
    faces: int | None = None

    @classmethod
    def from_error(cls, error: Unassessable) -> "Rejection":
        return cls(error.code, str(error), error.faces)

    @property
    def is_uniform_frame(self) -> bool:
        """Whether the frame has a single color. An underexposed frame that shows a face does not."""
        return self.code in UNIFORM_FRAME_CODES and not self.faces

    def to_prediction(self, path: str) -> Prediction:
        return Prediction(path, None, "unassessed", self.reason, faces=self.faces, reason_code=self.code)


class CapturePrediction(NamedTuple):
    """The predictions for one capture.

    Attributes:
        overall: The prediction for the whole capture.
        frames: The prediction for each sampled frame, by frame index. A still image has the one key None.
    """

    overall: Prediction
    frames: dict[int | None, Prediction]

    @property
    def deciding_frame_index(self) -> int | None:
        """The index of the lowest-scoring frame, whose region `overall` reports. It must have a score."""
        scores = {index: frame.score for index, frame in self.frames.items() if frame.score is not None}
        return min(scores, key=scores.__getitem__)

    def to_rows(self, each_frame: bool = True) -> list[Prediction]:
        """Return the overall prediction, followed by those of a clip's frames if `each_frame` is set."""
        if not each_frame or None in self.frames:
            return [self.overall]
        frame_rows = (frame._replace(path=f"{frame.path}#{index}") for index, frame in self.frames.items())
        return [self.overall, *frame_rows]


class RegionScore(NamedTuple):
    region_index: int
    score: float


def get_verdict(score: float, threshold: float) -> Verdict:
    return "live" if score >= threshold else "spoof"


def aggregate_frame_predictions(frames: list[Prediction], threshold: float, rule: ClipRule) -> Prediction:
    """Return a clip's prediction: the score that `rule` gives, with the lowest-scoring frame's region.

    The clip is unassessed if too few frames have a score. Uniform frames at either end are exempt from
    `MIN_SCORED_FRACTION_FOR_LIVE`, but not from `MIN_SCORED_FRACTION`.
    """
    scores = [frame.score for frame in frames if frame.score is not None]
    overall = min(frames, key=lambda frame: math.inf if frame.score is None else frame.score)
    if scores:
        score = rule.combine_scores(scores)
        overall = overall._replace(score=score, verdict=get_verdict(score, threshold), frames=len(scores))
    required_count = MIN_SCORED_FRACTION * len(frames)
    if overall.verdict == "live":
        inner_count = (
            len(frames) - _count_leading_uniform_frames(frames) - _count_leading_uniform_frames(frames[::-1])
        )
        required_count = max(required_count, MIN_SCORED_FRACTION_FOR_LIVE * inner_count)
    if len(scores) >= required_count:
        return overall

    most_common_reason = statistics.mode(frame.reason for frame in frames if frame.reason)
    reason = f"too few frames judged: {len(scores)} of {len(frames)}; {most_common_reason}"
    rejection = Rejection(ReasonCode.TOO_FEW_FRAMES, reason, overall.faces)
    return rejection.to_prediction(overall.path)._replace(frames=len(scores))


def _count_leading_uniform_frames(frames: list[Prediction]) -> int:
    rejections = (Rejection(frame.reason_code, frame.reason, frame.faces) for frame in frames)
    return len(list(itertools.takewhile(lambda rejection: rejection.is_uniform_frame, rejections)))


def check_unassessed_duration(rejected_frames: Sequence[tuple[Rejection, float]], sample_count: int) -> None:
    """Reject a clip whose unassessed frames are within the count limit but exceed a duration limit.

    Args:
        rejected_frames: Each unassessed frame's rejection, and its fraction of the clip's duration.
        sample_count: The number of sampled frames.

    Raises:
        Unassessable: With `ReasonCode.TOO_FEW_FRAMES`.
    """
    for limit in _DURATION_LIMITS:
        durations = [
            duration
            for rejection, duration in rejected_frames
            if rejection.is_uniform_frame == limit.is_for_uniform_frames
        ]
        total_duration = round(sum(durations), 6)
        is_count_allowed = len(durations) <= limit.max_count_fraction * sample_count
        if is_count_allowed and total_duration > limit.max_duration_fraction:
            reason = f"too few frames judged: {limit.label} frames last for {total_duration:.0%} of the clip"
            raise Unassessable(ReasonCode.TOO_FEW_FRAMES, reason)


def compute_logits(
    values: Float[Any, "regions outputs"], references: Float[Any, "... references outputs"] | None
) -> Float[Any, "regions"]:
    """Return each region's liveness logit, for NumPy or JAX arrays.

    Args:
        values: The class logits, or a Siamese network's embeddings.
        references: The reference embeddings for a Siamese network, else None. An optional leading axis
            gives each region its own.
    """
    if references is None:
        return values[:, LIVE] - values[:, SPOOF]
    return siamese.compute_liveness_logits(values, references)


def score_regions(
    outputs: Outputs, references: References | None, ood_detector: OodDetector | None
) -> RegionScore:
    """Return the index and the score of a frame's lowest-scoring region.

    Args:
        outputs: The network's outputs, with one row for each region.
        references: The reference embeddings for a Siamese network, else None.
        ood_detector: The out-of-distribution check, or None to skip it.

    Raises:
        Unassessable: A region is out of distribution, or its logit is not finite.
    """
    if ood_detector is not None and ood_detector.is_out_of_distribution(outputs.features).any():
        raise Unassessable(ReasonCode.OUT_OF_DISTRIBUTION, ood_detector.reason)
    logits = compute_logits(outputs.values.astype(float), references).tolist()
    if not all(map(math.isfinite, logits)):
        raise Unassessable(ReasonCode.NON_FINITE_OUTPUT, "the network's output is not finite")
    lowest_logit = min(logits)
    return RegionScore(logits.index(lowest_logit), sigmoid(lowest_logit))


def sigmoid(logit: float) -> float:
    """Return 1 / (1 + exp(-logit)), without overflow."""
    return math.exp(min(logit, 0)) / (1 + math.exp(-abs(logit)))
