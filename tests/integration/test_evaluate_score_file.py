import json
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.integration


@pytest.fixture
def inverted_file(tmp_path):
    """A score file in which the label 0 and low scores mean live."""
    (tmp_path / "scores.csv").write_text("label,score\n0,1e-30\n0,2e-30\n1,3e-30\n1,0.9\n")
    return "scores.csv"


def test_numeric_labels_require_the_live_label_flag(lbpnet, inverted_file):
    assert "--live-label=" in lbpnet("evaluate", inverted_file, status=1)


def test_reversed_scores_suggest_the_low_is_live_flag(lbpnet, inverted_file):
    assert "--low-is-live" in lbpnet("evaluate", inverted_file, "--live-label=0")


def test_low_is_live_negates_the_threshold_with_the_scores(lbpnet, inverted_file):
    lbpnet("evaluate", inverted_file, "--live-label=0", "--low-is-live", "--threshold=2e-30", "--workdir=out")
    metrics = json.loads(Path("out/metrics.json").read_text())["test"]
    assert (metrics["auc"], metrics["hter"]) == (1, 0)


@pytest.mark.figures
@pytest.mark.parametrize(
    ("attack_score", "expected_auc"),
    [(-sys.float_info.max, "1.0000"), (1e308, "1.0000"), (sys.float_info.max, "0.5000")],
)
def test_extreme_scores_do_not_overflow(lbpnet, attack_score, expected_auc):
    Path("scores.csv").write_text(f"is_bonafide,score\n1,{sys.float_info.max}\n0,{attack_score}\n")
    assert expected_auc in lbpnet("evaluate", "scores.csv")


def test_group_by_and_clip_pooling_flags_propagate_to_metrics_json(lbpnet):
    Path("scores.csv").write_text(
        "label,score,clip,light\nlive,0.9,a,dim\nlive,0.3,a,dim\nspoof,0.1,b,dim\nspoof,0.6,c,bright\n"
    )
    output = lbpnet("evaluate", "scores.csv", "--group-by=light", "--clip-pooling=min", "--workdir=out")
    metrics = json.loads(Path("out/metrics.json").read_text())
    assert {value: group["far"] for value, group in metrics["groups"]["light"].items()} == {
        "bright": 1,
        "dim": 0,
    }
    assert (metrics["clips"]["pooling"], metrics["clips"]["frr"]) == ("min", 1)
    assert "\nbright " in output
