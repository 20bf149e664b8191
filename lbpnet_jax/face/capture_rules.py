"""The frame correction, quality limits and clip rule of new face detectors, which their files store."""

import dataclasses

from lbpnet_jax.face.quality_check import DEFAULT_LIMITS
from lbpnet_jax.inference.detector import Detector
from lbpnet_jax.inference.verdicts import ClipRule

# Up to 2 of 16 frame scores may be outliers, if their logits are at most `max_logit_gap` below the threshold
# logit.
CLIP_RULE = ClipRule(outlier_fraction=1 / 8, max_logit_gap=4.0)


def add_capture_rules(detector: Detector) -> Detector:
    """Return a face detector with frame correction, the default quality limits and `CLIP_RULE`."""
    preprocessing = dataclasses.replace(
        detector.preprocessing, corrects_frames=True, capture_limits=dict(DEFAULT_LIMITS)
    )
    return dataclasses.replace(detector, preprocessing=preprocessing, clip_rule=CLIP_RULE)
