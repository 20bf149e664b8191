import numpy as np
import pytest

from lbpnet_jax.experiments.run_comparison import compare_run_pairs
from lbpnet_jax.experiments.score_files import ScoreFile
from tests.helpers.score_sets import create_score_set_from_records, replace_record_fields, simulate_population

pytestmark = pytest.mark.unit

POPULATION = simulate_population(subjects=30)


def compare_score_sets(**score_sets):
    runs = {name: ScoreFile(score_set, 0.5, None, None, [], False) for name, score_set in score_sets.items()}
    return compare_run_pairs(runs)


def find_significantly_better_runs(second_scores):
    results = compare_score_sets(
        first=POPULATION, second=create_score_set_from_records(POPULATION.records, second_scores)
    )
    return {row.rate_name: row.better_name for row in results.rows}


def test_unscored_class_has_no_differences():
    assert find_significantly_better_runs(np.where(POPULATION.live_mask, POPULATION.scores, np.nan)) == {}


def test_difference_caused_by_unassessed_attacks_is_not_significant():
    is_unassessed = ~POPULATION.live_mask & (POPULATION.scores > 0.1)
    better_runs = find_significantly_better_runs(np.where(is_unassessed, np.nan, POPULATION.scores))
    assert better_runs == {"eer": "", "hter": "", "auc": ""}


def test_difference_remains_significant_with_one_unassessed_attack():
    scores = POPULATION.live_mask.astype(float)
    scores[-1] = np.nan
    assert find_significantly_better_runs(scores)["hter"] == "second"


def test_resampling_falls_back_to_subject_ids_of_the_second_run():
    first = replace_record_fields(POPULATION, subject="", clip="")
    second = create_score_set_from_records(POPULATION.records, POPULATION.live_mask)
    assert {row.better_name for row in compare_score_sets(first=first, second=second).rows} == {"second"}


def test_six_runs_are_compared_only_with_the_first():
    results = compare_score_sets(**dict.fromkeys("abcdef", simulate_population(subjects=1)))
    assert {row.first_name + row.second_name for row in results.rows} == {"ab", "ac", "ad", "ae", "af"}
