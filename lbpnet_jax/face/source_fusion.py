"""Score fusion whose weight is selected on sources that the probe was not fitted on.

    logit = (pretrained_logit + head_weight * trained_logit) / (1 + PROBE_SPREAD * head_weight)

Subject-disjoint folds share their cameras, so they cannot show which weight suits a new camera.
"""

from collections.abc import Sequence

import numpy as np
from jaxtyping import Float

from lbpnet_jax.data.records import Record
from lbpnet_jax.evaluation.metrics import compute_error_curve
from lbpnet_jax.evaluation.scores import ScoreSet
from lbpnet_jax.face.score_fusion import FusionProbeTrainer, Logits
from lbpnet_jax.training.cross_validation import predict_out_of_fold_scores
from lbpnet_jax.training.linear_probe import LOGIT_SCALE

# The minimum source count for leave-one-source-out cross-validation. With 2 sources, each fold trains on a
# single source and underestimates the final probe's accuracy.
MIN_SOURCE_COUNT = 3
DEFAULT_HEAD_WEIGHT = 1.0
OTHER_HEAD_WEIGHTS = (0.5, 2.0)
# The minimum reduction in mean EER required to select a weight other than `DEFAULT_HEAD_WEIGHT`.
MIN_EER_REDUCTION = 0.005
# The ratio of the probe logit's scale to the pretrained logit's scale. Dividing the fused logit by
# `1 + PROBE_SPREAD * head_weight` preserves the pretrained logit scale, which `calibrate` requires.
PROBE_SPREAD = 0.7


class SourceFusionTrainer(FusionProbeTrainer):
    """Selects the fusion weight by leaving out each source, if enough sources have real attacks."""

    simulated_penalty_factor = 15

    def select_weight(
        self,
        pretrained_logits: Logits,
        features: Float[np.ndarray, "records features"],
        records: Sequence[Record],
    ) -> float:
        sources = list_sources_with_real_attacks(records)
        if len(sources) < MIN_SOURCE_COUNT:
            return super().select_weight(pretrained_logits, features, records)
        _, folds = np.unique([record.source for record in records], return_inverse=True)
        probe_logits = LOGIT_SCALE * predict_out_of_fold_scores(features, records, self._penalty, folds)
        return select_weight_across_sources(pretrained_logits, probe_logits, records)

    def compute_logit_scale(self, head_weight: float) -> float:
        return 1 / (1 + PROBE_SPREAD * head_weight)


def list_sources_with_real_attacks(records: Sequence[Record]) -> list[str]:
    """Return the sorted sources that have both live records and attacks that are not simulated."""
    live_sources = {record.source for record in records if record.live}
    attack_sources = {record.source for record in records if not (record.live or record.original_path)}
    return sorted(live_sources & attack_sources)


def select_weight_across_sources(
    pretrained_logits: Logits, probe_logits: Logits, records: Sequence[Record]
) -> float:
    """Return the fusion weight with the lowest mean of the sources' EERs, with a preference for the default.

    The EER ignores each camera's shift of the logits, which calibration corrects.

    Args:
        pretrained_logits: The pretrained detector's logits.
        probe_logits: The logits of probes that were not fitted on the record's source.
        records: The records, which supply labels and sources.
    """
    sources = list_sources_with_real_attacks(records)

    def compute_mean_eer(weight: float) -> float:
        score_set = ScoreSet(records, pretrained_logits + weight * probe_logits)
        curves = [compute_error_curve(score_set.select_group("source", source)) for source in sources]
        return float(np.mean([curve.compute_eer() for curve in curves]))

    best_weight = min(OTHER_HEAD_WEIGHTS, key=compute_mean_eer)
    reduction = compute_mean_eer(DEFAULT_HEAD_WEIGHT) - compute_mean_eer(best_weight)
    return best_weight if reduction > MIN_EER_REDUCTION else DEFAULT_HEAD_WEIGHT
