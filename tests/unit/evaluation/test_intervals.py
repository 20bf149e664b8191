import pytest
from scipy.stats import beta

from lbpnet_jax.data.records import Record
from lbpnet_jax.evaluation.intervals import compute_intervals
from tests.helpers.score_sets import create_score_set_from_records, replace_record_fields, simulate_population

pytestmark = pytest.mark.unit


@pytest.mark.parametrize("frame_count", [1, 25])
@pytest.mark.parametrize("rejected_count", [0, 10, 40])
@pytest.mark.usefixtures("full_intervals")
def test_duplicated_frames_yield_the_beta_interval_of_subjects(rejected_count, frame_count):
    indices = range(40 * frame_count)
    records = [Record(str(index), True, subject=str(index % 40)) for index in indices]
    score_set = create_score_set_from_records(records, [index % 40 >= rejected_count for index in indices])
    accepted_count = 40 - rejected_count
    low = beta.ppf(0.025, rejected_count, accepted_count + 0.5) if rejected_count else 0
    high = beta.ppf(0.975, rejected_count + 0.5, accepted_count) if accepted_count else 1
    assert tuple(compute_intervals(score_set, 0.5).bounds["frr"]) == pytest.approx((low, high), abs=0.012)


@pytest.mark.usefixtures("full_intervals")
def test_auc_bound_without_errors_assumes_chance_level_for_unseen_subjects():
    records = [Record("", is_live, subject=str(index)) for is_live in (True, False) for index in range(10)]
    score_set = create_score_set_from_records(records, [record.live for record in records])
    unseen_fraction = beta.ppf(0.975, 0.5, 10)
    # The AUC lower bound counts a (live, spoof) pair as 0.5 with one unseen subject, and as 0 with two.
    assert tuple(compute_intervals(score_set, 0.5).bounds["auc"]) == pytest.approx(
        (1 - unseen_fraction, 1), abs=0.02
    )


def test_subjects_are_the_preferred_resampling_unit():
    assert compute_intervals(simulate_population(), 0.5).unit == "subject"


def test_clips_are_resampled_without_subjects():
    assert compute_intervals(replace_record_fields(simulate_population(), subject=""), 0.5).unit == "clip"


def test_intervals_are_omitted_without_subject_or_clip_ids():
    assert compute_intervals(replace_record_fields(simulate_population(), subject="", clip=""), 0.5) is None
