import numpy as np
import pytest

from lbpnet_jax.data.records import Record
from lbpnet_jax.face.score_fusion import compute_live_threshold, select_head_weight
from lbpnet_jax.training.cross_validation import predict_out_of_fold_scores

pytestmark = pytest.mark.unit

RECORDS = [Record(str(n), live=n % 2 == 0, subject=str(n // 20)) for n in range(200)]
TARGETS = np.where([record.live for record in RECORDS], 1.0, -1.0)
# These features separate the classes only for a probe that was trained on the same subject.
SUBJECT_SPECIFIC_FEATURES = np.eye(10).repeat(20, axis=0) * TARGETS[:, None]


@pytest.mark.parametrize(("features", "expected"), [(SUBJECT_SPECIFIC_FEATURES, 0), (TARGETS[:, None], 0.5)])
def test_fusion_weight_requires_generalization_across_subjects(features, expected):
    rng = np.random.default_rng(0)
    pretrained_logits = 2 * TARGETS + rng.normal(0, 2, 200)
    probe_logits = 10 * predict_out_of_fold_scores(
        features + rng.normal(0, 0.1, (200, 10)), RECORDS, penalty=0.1
    )
    assert select_head_weight(pretrained_logits, probe_logits, RECORDS) == expected


def test_out_of_fold_predictions_are_zero_with_one_subject():
    assert not predict_out_of_fold_scores(TARGETS[:20, None], RECORDS[:20], penalty=0.1).any()


@pytest.mark.parametrize(("live_logit", "expected"), [(10.0, 6.0), (-2.0, -2.0)])
def test_live_threshold_ignores_simulated_records(live_logit, expected):
    records = [
        Record("a", True),
        Record("a relit", True, original_path="a"),
        Record("a print", False, original_path="a"),
    ]
    assert compute_live_threshold(np.array([live_logit, -50, 50]), records) == pytest.approx(expected)
