"""Calibration of a threshold to one camera, from live frames alone.

A camera shifts the logits of live faces and of attacks together, so the median live logit locates the
boundary between them. docs/results.md describes how the constants were selected.
"""

import collections
from collections.abc import Sequence

import numpy as np
from jaxtyping import Float

from lbpnet_jax.errors import UserError
from lbpnet_jax.evaluation.calibration import Calibration
from lbpnet_jax.inference.verdicts import Prediction, sigmoid

MIN_FRAME_COUNT = 10
RECOMMENDED_FRAME_COUNT = 20
LOGIT_MARGIN = 5.0  # The offset subtracted from the median live logit to compute the threshold logit.
# The factor applied to `median - LOGIT_MARGIN`, because the median live logit varies between subjects.
SHRINKAGE = 0.8
MAX_QUANTILE = 0.2  # The quantile of the live logits that is the upper bound of the threshold logit.
# The quantile of the live logits that is used as the threshold logit if the quantile is negative.
LOWERING_QUANTILE = 0.1
# A warning is added if the fraction of rejected calibration frames exceeds `MAX_REJECTED_FRACTION`.
MAX_REJECTED_FRACTION = 0.25

_MIN_PROBABILITY = 1e-16


def compute_camera_threshold(scores: Float[np.ndarray, "frames"]) -> float:
    """Return the threshold for the camera whose live frames have `scores`.

    Examples:
        A median logit of 10 gives a threshold logit of 0.8 * (10 - 5).

        >>> round(compute_camera_threshold(np.full(20, sigmoid(10))), 4), round(sigmoid(4), 4)
        (0.982, 0.982)
    """
    logits = np.log(scores.clip(_MIN_PROBABILITY)) - np.log((1 - scores).clip(_MIN_PROBABILITY))
    shifted = SHRINKAGE * (np.median(logits) - LOGIT_MARGIN)
    upper_bound = np.quantile(logits, MAX_QUANTILE, method="lower")
    lower_bound = min(0, np.quantile(logits, LOWERING_QUANTILE))
    return sigmoid(float(np.clip(shifted, lower_bound, max(upper_bound, lower_bound))))


def calibrate_to_camera(
    frames: Sequence[Prediction], current_threshold: float, *, allow_lower_threshold: bool = False
) -> Calibration:
    """Select a threshold from the predictions of live frames.

    Args:
        frames: A prediction for each still image, and for each sampled frame of a clip.
        current_threshold: The detector's threshold before calibration.
        allow_lower_threshold: Whether the threshold may decrease, which accepts more attacks.

    Raises:
        UserError: If fewer than `MIN_FRAME_COUNT` frames have a score.
    """
    scores = np.array([frame.score for frame in frames if frame.score is not None], float)
    unassessed_lines = _describe_unassessed_frames(frames)
    if len(scores) < MIN_FRAME_COUNT:
        count_line = (
            f"Calibration on live frames needs at least {MIN_FRAME_COUNT} with a score, and there are "
            f"{len(scores)}. Capture {RECOMMENDED_FRAME_COUNT} or more."
        )
        raise UserError(" ".join([count_line, *unassessed_lines]))

    threshold = compute_camera_threshold(scores)
    if threshold > current_threshold or (allow_lower_threshold and threshold < current_threshold):
        lines = [f"Threshold: {current_threshold:.6g} before, {threshold:.6g} now."]
    else:
        threshold = current_threshold
        lines = [
            f"Threshold: kept at {threshold:.6g}. This camera's live scores do not support a higher one."
        ]
    rejected_fraction = np.mean(scores < threshold)
    lines.append(
        f"Of {len(scores)} live frames rejected: {np.mean(scores < current_threshold):.1%} before, "
        f"{rejected_fraction:.1%} now."
    )
    if rejected_fraction > MAX_REJECTED_FRACTION:
        lines.append(
            "Check that every frame is live. If so, train on this camera's frames, or pass "
            "--allow-lower-threshold, which accepts more attacks."
        )
    lines += unassessed_lines
    lines.append("No attack was scored. Use frames of several people, in the lighting of the deployment.")
    return Calibration(threshold, lines)


def _describe_unassessed_frames(frames: Sequence[Prediction]) -> list[str]:
    counts = collections.Counter(frame.reason_code for frame in frames if frame.score is None)
    if not counts:
        return []
    causes = ", ".join(f"{count} {code}" for code, count in counts.most_common())
    return [f"{counts.total()} of {len(frames)} frames are unassessed, and were not used: {causes}."]
