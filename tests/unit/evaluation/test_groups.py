import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from lbpnet_jax.data.readers.manifest import parse_manifest
from lbpnet_jax.data.readers.reader_options import ReaderOptions
from lbpnet_jax.errors import UserError
from lbpnet_jax.evaluation import groups
from lbpnet_jax.evaluation.results import SubjectErrors, SubjectRate
from lbpnet_jax.evaluation.score_csv import read_scores, write_scores
from lbpnet_jax.evaluation.scores import ScoreSet
from lbpnet_jax.evaluation.summary import SummaryOptions, summarize_scores

pytestmark = pytest.mark.unit

MANIFEST = """path,label,subject,Eye wear,exposure
0.png,live,a,none,-1
1.png,live,b,none,1
2.png,spoof,a,none,-1
3.png,spoof,b,none,1
4.png,live,c,glasses,-1
5.png,spoof,c,Glasses,1
6.png,spoof,d,,1
"""
SCORES = np.array([0.9, 0.4, 0.45, 0.1, 0.8, 0.7, 0.2])


@pytest.fixture(scope="module")
def score_set():
    return ScoreSet(parse_manifest("manifest.csv", MANIFEST, ReaderOptions(), lambda _: bytes), SCORES)


@pytest.fixture(scope="module")
def report(score_set):
    return summarize_scores(score_set, 0.5, options=SummaryOptions(group_by=["Eye wear", "exposure"]))


def test_group_metrics_use_only_the_rows_with_that_value(report):
    metrics = report.groups["Eye wear"]["none"]
    assert (metrics.far, metrics.frr) == (0, 0.5)
    assert metrics.auc == roc_auc_score([1, 1, 0, 0], SCORES[:4])


def test_group_intervals_resample_the_subjects_of_that_group(report):
    intervals = report.groups["Eye wear"]["none"].intervals
    assert intervals.unit_count == 2
    assert intervals.bounds["far"].high > 0.5


def test_rows_without_a_value_form_a_group(report):
    assert report.groups["Eye wear"][""].spoof_count == 1


def test_only_case_variants_emit_a_warning(report):
    (warning,) = report.warnings
    assert "'Glasses', 'glasses'" in warning


def test_grouped_columns_round_trip_through_score_file(score_set, report, tmp_path):
    write_scores(tmp_path / "scores.csv", score_set, report.groups)
    options = SummaryOptions(group_by=list(report.groups))
    assert summarize_scores(read_scores(tmp_path / "scores.csv"), 0.5, None, options).groups == report.groups


def test_unknown_column_error_lists_the_columns(score_set):
    with pytest.raises(UserError, match=r"'lighting'.* label, subject, path, eye_wear, exposure\.$"):
        groups.validate_group_columns(score_set.records, ["lighting"])


def test_column_with_too_many_values_is_an_error(score_set, monkeypatch):
    monkeypatch.setattr(groups, "MAX_COLUMN_VALUES", 6)
    with pytest.raises(UserError, match="it has 7 values"):
        groups.validate_group_columns(score_set.records, ["path"])


def test_subjects_are_ranked_by_error_rate_in_each_class():
    by_subject = {"a": SubjectErrors(100, 10, 0, 0), "b": SubjectErrors(4, 2, 5, 1)}
    expected = {"far": SubjectRate("b", 0.2, 1, 5), "frr": SubjectRate("b", 0.5, 2, 4)}
    assert groups.find_worst_subjects(by_subject) == expected
