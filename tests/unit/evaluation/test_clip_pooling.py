import dataclasses
import math

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from lbpnet_jax.data.records import Record
from lbpnet_jax.evaluation.clip_pooling import POOLING_RULES, pool_clip_scores
from lbpnet_jax.evaluation.score_csv import read_scores, write_scores
from lbpnet_jax.evaluation.scores import ScoreSet
from lbpnet_jax.evaluation.summary import SummaryOptions, summarize_scores
from lbpnet_jax.reporting.comparison import collect_report_rates
from tests.helpers.score_sets import create_score_set_from_records, simulate_population

pytestmark = pytest.mark.unit

VIDEOS = ScoreSet(
    [Record("a.mp4", True, clip="a"), Record("b.mp4", False, clip="b"), Record("c.mp4", True, clip="c")],
    np.array([0.25, -0.5, math.nan]),
    frame_scores=[[0.25, 0.75], [-0.5, 0.0], [0.9]],
)


@pytest.mark.parametrize("rule", POOLING_RULES)
def test_clip_metrics_match_numpy_pooling_and_scikit_learn(rule):
    frames = simulate_population(frames=5)
    scores = getattr(np, rule)(frames.scores.reshape(-1, 5), axis=1)
    labels = frames.live_mask[::5]
    clips = summarize_scores(frames, 0.5, options=SummaryOptions(rule)).clips
    assert (clips.pooling, clips.live_count, clips.spoof_count) == (rule, 12, 24)
    assert clips.auc == pytest.approx(roc_auc_score(labels, scores))
    assert clips.hter == pytest.approx(((scores[labels] < 0.5).mean() + (scores[~labels] >= 0.5).mean()) / 2)


def test_unassessed_frames_are_excluded_from_pooling():
    records = [Record("", True, clip=clip) for clip in "aaab"]
    frames = create_score_set_from_records(records, [0.5, math.nan, 1.0, math.nan])
    np.testing.assert_array_equal(pool_clip_scores(frames).scores, [0.75, math.nan])


def test_clip_id_reused_across_subjects_and_classes_is_not_merged():
    records = [Record("", live, subject=subject, clip="1") for live in (True, False) for subject in "ab"]
    assert len(pool_clip_scores(create_score_set_from_records(records, [0.5] * 4)).records) == 4


def test_video_frame_scores_round_trip_through_score_file(tmp_path):
    write_scores(tmp_path / "scores.csv", VIDEOS)
    clips = pool_clip_scores(read_scores(tmp_path / "scores.csv"))
    np.testing.assert_array_equal(clips.scores, [0.5, -0.25, math.nan])


def test_negation_applies_to_frame_scores():
    np.testing.assert_array_equal(pool_clip_scores(VIDEOS.negate_scores()).scores, [-0.5, 0.25, math.nan])


def test_missing_clip_id_emits_a_warning_instead_of_clip_metrics():
    frames = simulate_population(subjects=2, frames=2)
    records = [dataclasses.replace(frames.records[0], clip=""), *frames.records[1:]]
    report = summarize_scores(dataclasses.replace(frames, records=records), 0.5)
    assert report.clips is None
    assert "1 of 12 images do not name their clip" in report.warnings[-1]


def test_clip_metrics_are_study_columns():
    report = summarize_scores(VIDEOS, 0.4)
    rates = collect_report_rates(report)
    assert (rates["frr"], rates["clips.frr"]) == (1.0, 0.5)
