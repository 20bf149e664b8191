"""The `train`, `predict` and `evaluate` commands, called in this process."""

import base64
import csv
import io
import json
import shutil
from pathlib import Path

import pytest
from PIL import Image

import lbpnet_jax
from tests.helpers.small_runs import generate_texture, read_csv_rows

pytestmark = pytest.mark.integration

CSV_HEADER = "path,score,verdict,reason,x,y,width,height,faces,frames,reason_code"


def read_metrics(workdir):
    return json.loads(Path(workdir, "metrics.json").read_text())


@pytest.fixture
def image_paths(captures):
    return [captures.parent / "test/live/4-0.png", captures.parent / "test/spoof/print/4-6.png"]


@pytest.fixture
def source(captures, tmp_path):
    """A modifiable copy of the test split."""
    return shutil.copytree(captures.parent / "test", tmp_path / "images")


@pytest.fixture
def run_evaluate(lbpnet, detector):
    """A function that evaluates the detector on a source, with the workdir "out"."""
    return lambda source, *flags: lbpnet(
        "evaluate", detector, f"--source={source}", "--workdir=out", "--stress-sample=0", *flags
    )


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("train.step=3", "no field train.step. Did you mean train.steps?"),
        ("train=3", "no field train."),
        ("train.steps=many", "train.steps takes a value like 60, not 'many'"),
        ("data.resize=maybe", "data.resize takes a value like True"),
    ],
)
def test_error_reports_invalid_config_override(lbpnet, override, message):
    assert message in lbpnet("--config=demo", f"--config.{override}", status=1)


def test_missing_dataset_error_includes_instructions(lbpnet, monkeypatch, tmp_path):
    monkeypatch.setenv("TFDS_DATA_DIR", str(tmp_path / "empty"))
    message = lbpnet("--config=nlbpnet", status=1)
    assert all(text in message for text in ("http", "--config.data.source", "demo"))
    assert not list(tmp_path.rglob("*.json"))


def test_predict_writes_a_row_for_an_unassessed_image(lbpnet, detector):
    Image.new("L", (40, 40)).save("blank.png")
    lines = lbpnet("predict", detector, "blank.png", status=3).splitlines()
    assert lines == [CSV_HEADER, "blank.png,,unassessed,blank image,,,,,,0,too_dark"]


def test_predict_row_matches_the_python_api(lbpnet, detector, image_paths):
    _, row = csv.reader(io.StringIO(lbpnet("predict", detector, image_paths[0])))
    assert float(row[1]) == lbpnet_jax.load(detector).predict(image_paths[0])[0].score
    assert row[4:] == ["0", "0", "34", "34", "", "1", ""]


def test_predict_escapes_csv_formula_in_path(lbpnet, detector):
    generate_texture(0, live=True).save("=cmd,1.png")
    _, row = csv.reader(io.StringIO(lbpnet("predict", detector, "=cmd,1.png")))
    assert row[0] == "./=cmd,1.png"


def test_predict_creates_the_output_directory(lbpnet, detector, image_paths):
    assert lbpnet("predict", detector, *image_paths, "--out=new/a.csv") == ""
    assert [row["verdict"] for row in read_csv_rows(Path("new/a.csv"))] == ["live", "spoof"]


def test_predict_writes_numbered_heatmaps(lbpnet, detector, image_paths):
    lbpnet("predict", detector, *image_paths, "--heatmaps=heatmaps")
    assert sorted(path.name for path in Path("heatmaps").iterdir()) == ["00001-4-0.png", "00002-4-6.png"]


def test_predict_writes_livdet_scores(lbpnet, detector, image_paths):
    stdout = lbpnet("predict", detector, *image_paths, "missing.png", "--format=livdet", status=3)
    live_score, spoof_score, missing_score = map(int, stdout.split())
    assert 0 <= spoof_score < 50 <= live_score <= 100
    assert missing_score == -1000


def test_predict_preserves_order_of_windows_path_list(lbpnet, detector, captures):
    shutil.copytree(captures.parent / "test", "entry/images")
    lines = ["images/spoof/print/4-6.png", "missing.png", "", r'"images\live\4-0.png"']
    Path("entry/list.txt").write_bytes("\r\n".join(lines).encode("utf-8-sig"))
    lbpnet("predict", detector, "--list=entry/list.txt", "--format=livdet", "--out=out.txt", status=3)
    spoof_score, missing_score, live_score = map(int, Path("out.txt").read_text().split())
    assert 0 <= spoof_score < 50 <= live_score <= 100
    assert missing_score == -1000


@pytest.mark.parametrize(("text", "message"), [("\n", "no file"), ("a.png\n.", "directory")])
def test_predict_rejects_invalid_path_list(text, message, lbpnet, detector):
    Path("list.txt").write_text(text)
    assert message in lbpnet("predict", detector, "--list=list.txt", status=1)


def test_data_uri_score_matches_file_score(detector, image_paths):
    uri = "data:image/png;base64," + base64.b64encode(image_paths[0].read_bytes()).decode()
    from_file, from_uri, truncated = lbpnet_jax.load(detector).predict([image_paths[0], uri, uri[:41]])
    assert (from_uri.path, from_uri.score) == ("", from_file.score)
    assert truncated.verdict == "unassessed"


@pytest.mark.parametrize(("flags", "expected_count"), [([], 0), (["--gallery=2"], 2)])
def test_report_embeds_images_only_with_opt_in_flag(run_evaluate, source, flags, expected_count):
    for index in range(3):
        generate_texture(index, live=True).save(source / f"spoof/print/accepted-{index}.png")
    run_evaluate(source, *flags)
    html = Path("out/report.html").read_text()
    assert html.count("data:image/png") == html.count(">Spoof, accepted: ") == expected_count


@pytest.mark.parametrize(("divisor", "has_warning"), [(2, True), (1, False)])
def test_evaluate_warns_of_a_brightness_shift(run_evaluate, source, divisor, has_warning):
    for path in source.rglob("*.png"):
        Image.open(path).point(lambda level: level // divisor).save(path)
    assert ("training data: brightness" in run_evaluate(source)) == has_warning


def test_evaluate_reproduces_run_metrics_from_images(run_evaluate, finished_run, captures):
    run_evaluate(captures)
    assert read_metrics("out")["test"] == read_metrics(finished_run)["test"]
    assert Path("out/report.html").exists()


def test_evaluate_reproduces_run_metrics_from_score_file(lbpnet, finished_run):
    lbpnet("evaluate", finished_run / "scores-eval.csv", "--workdir=out")
    assert read_metrics("out")["test"] == read_metrics(finished_run)["test"]
    assert Path("out/report.html").exists()


def test_evaluate_counts_unassessed_images(run_evaluate, source):
    Image.new("L", (34, 34)).save(source / "live/blank.png")
    run_evaluate(source)
    assert len(read_csv_rows(Path("out/scores-eval.csv"))) == 28
    assert read_metrics("out")["unassessed"]["live"] == 1


def test_evaluate_selects_the_threshold_on_the_dev_file(lbpnet):
    Path("x-eval.csv").write_text("is_bonafide,score\nTrue,9\nTrue,2\nFalse,1\nFalse,-4\n")
    assert "optimistic" in lbpnet("evaluate", "x-eval.csv", "--workdir=out")
    Path("x-dev.csv").write_text("is_bonafide,score\nTrue,8\nFalse,0\n")
    lbpnet("evaluate", "x-eval.csv", "--workdir=out")
    assert read_metrics("out")["threshold"] == 4
    assert read_metrics("out")["test"]["frr"] == 0.5
