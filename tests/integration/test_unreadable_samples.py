"""A sample that cannot be decoded is an error in evaluation and calibration, not a rejection."""

import json
import shutil
from pathlib import Path

import pytest

import lbpnet_jax
from lbpnet_jax.data.datasets.registry import open_labeled_dataset
from lbpnet_jax.errors import UserError
from lbpnet_jax.evaluation.scorer import Scorer

pytestmark = pytest.mark.integration

INVALID_CONTENTS = {"corrupt": b"?", "empty": b"", "too_large": bytes(20_000)}


@pytest.fixture
def source(captures, tmp_path):
    return shutil.copytree(captures.parent / "test", tmp_path / "source")


@pytest.mark.parametrize(
    ("command", "output_flag"), [("evaluate", "--workdir=out"), ("calibrate", "--out=out")]
)
@pytest.mark.parametrize("fault", [*INVALID_CONTENTS, "broken_link"])
def test_unreadable_file_fails_before_scoring(
    lbpnet, detector, source, monkeypatch, command, output_flag, fault
):
    path = source / "spoof/print/invalid.png"
    if fault == "broken_link":
        path.symlink_to("missing.png")
    else:
        path.write_bytes(INVALID_CONTENTS[fault])
    monkeypatch.setattr("lbpnet_jax.data.codecs.formats.MAX_FILE_BYTES", 10_000)
    monkeypatch.delattr(Scorer, "__call__")
    assert "invalid.png" in lbpnet(command, detector, f"--source={source}", output_flag, status=1)
    assert not Path("out").exists()


def test_skip_corrupt_excludes_file_from_metrics(lbpnet, detector, source):
    (source / "spoof/print/invalid.png").write_text("?")
    lbpnet("evaluate", detector, f"--source={source}", "--workdir=out", "--stress-sample=0", "--skip-corrupt")
    metrics = json.loads(Path("out/metrics.json").read_text())
    assert metrics["test"]["spoof"] == 12
    assert list(metrics["left_out"]) == ["spoof/print/invalid.png"]


def test_error_reports_file_deleted_after_listing(detector, source):
    records = open_labeled_dataset(source).records
    (source / "live/4-0.png").unlink()
    with pytest.raises(UserError, match=r"4-0\.png"):
        Scorer(lbpnet_jax.load(detector), records)(records)


def test_score_file_with_unreadable_sample_is_rejected(lbpnet):
    Path("scores.csv").write_text("path,label,score,reason_code\na.png,live,0.9,\nb.png,spoof,,unreadable\n")
    assert "b.png" in lbpnet("evaluate", "scores.csv", status=1)
