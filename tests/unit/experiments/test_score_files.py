import dataclasses

import pytest

from lbpnet_jax.data.readers.reader_options import ReaderOptions
from lbpnet_jax.evaluation.metrics_json import serialize_report
from lbpnet_jax.evaluation.score_csv import write_scores
from lbpnet_jax.evaluation.summary import summarize_scores
from lbpnet_jax.experiments import run_directory
from lbpnet_jax.experiments.score_files import load_score_file
from tests.helpers.score_sets import create_score_set

pytestmark = pytest.mark.unit

TEST_SCORES = create_score_set([0.9], a=[0.3])


@pytest.fixture
def scores_path(tmp_path):
    """A run's scores-eval.csv. Its stored threshold is 0.7, and its dev file's EER threshold is 0.25."""
    write_scores(tmp_path / "scores-eval.csv", TEST_SCORES)
    write_scores(tmp_path / "scores-dev.csv", create_score_set([0.375], a=[0.125]))
    report = dataclasses.replace(summarize_scores(TEST_SCORES, 0.7), stress={})
    run_directory.write_metrics(tmp_path, serialize_report(report))
    return tmp_path / "scores-eval.csv"


def test_explicit_threshold_takes_precedence(scores_path):
    assert load_score_file(scores_path, ReaderOptions(), threshold=0.1).threshold == 0.1


def test_explicit_dev_file_overrides_the_stored_threshold(scores_path):
    dev_path = scores_path.with_name("scores-dev.csv")
    assert load_score_file(scores_path, ReaderOptions(), dev_path=dev_path).threshold == 0.25


def test_stored_threshold_overrides_the_adjacent_dev_file(scores_path):
    assert load_score_file(scores_path, ReaderOptions()).threshold == 0.7


@pytest.mark.parametrize("content", ["", "[]", "3", '{"threshold": 0.7}'])
def test_third_party_metrics_file_is_ignored(scores_path, content):
    scores_path.with_name("metrics.json").write_text(content)
    assert load_score_file(scores_path, ReaderOptions()).threshold == 0.25


@pytest.mark.parametrize(("live_score", "threshold", "is_from_test"), [(0.8, 0.5, False), (8, 4, True)])
def test_default_threshold_depends_on_the_score_range(tmp_path, live_score, threshold, is_from_test):
    write_scores(tmp_path / "other.csv", create_score_set([live_score], a=[0]))
    score_file = load_score_file(tmp_path / "other.csv", ReaderOptions())
    assert (score_file.threshold, score_file.is_threshold_from_test) == (threshold, is_from_test)
