"""Commands overwrite only their own outputs."""

import os
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from tests.helpers.small_runs import generate_texture, read_csv_rows

pytestmark = pytest.mark.integration

SCORES_CSV = "is_bonafide,score\nTrue,9\nFalse,1\n"


@pytest.fixture
def photos(tmp_path):
    directory = tmp_path / "photos"
    directory.mkdir()
    generate_texture(0, live=True).save(directory / "a.png")
    return directory


@pytest.fixture(params=["predict", "calibrate", "export"])
def argv(request, detector, captures, photos):
    inputs = {"predict": [photos], "calibrate": [f"--source={captures}", "--split=test"], "export": []}
    return [request.param, detector, *inputs[request.param]]


def test_output_does_not_overwrite_different_file_type(lbpnet, argv, detector, captures, photos):
    Path("labels.txt").write_text("0\n1\n1\n")
    Path("annotated.csv").write_text("path,score,verdict,reason,my_label\n")
    paths = [captures, detector, detector.with_name("scores-eval.csv"), photos / "a.png"]
    paths += [Path("labels.txt"), Path("annotated.csv")]
    if argv[0] != "calibrate":
        paths.append(shutil.copy(detector, Path("other.safetensors")))
    for path in paths:
        content = path.read_bytes()
        assert f"Refusing to overwrite {path}" in lbpnet(*argv, f"--out={path}", status=1)
        assert path.read_bytes() == content


def test_output_overwrites_same_file_type(lbpnet, argv):
    for _ in range(2):
        lbpnet(*argv, "--out=output")


def test_output_does_not_overwrite_the_input_list(lbpnet, detector):
    Path("list.txt").write_text("a.png\n")
    assert "list.txt: it is an input" in lbpnet(
        "predict", detector, "--list=list.txt", "--out=list.txt", status=1
    )


def test_evaluate_does_not_overwrite_a_training_run(lbpnet, detector, finished_run, captures):
    message = lbpnet("evaluate", detector, f"--source={captures}", f"--workdir={finished_run}", status=1)
    assert "Refusing to overwrite the training run" in message


def test_evaluate_does_not_overwrite_a_user_file(lbpnet):
    Path("scores-eval.csv").write_text(SCORES_CSV)
    Path("loss.pdf").write_text("user content")
    assert "Refusing to overwrite loss.pdf" in lbpnet("evaluate", "scores-eval.csv", "--workdir=.", status=1)


def test_evaluate_overwrites_only_its_own_output_files(lbpnet, detector, captures):
    Path("scores-eval.csv").write_text(SCORES_CSV)
    for _ in range(2):
        assert "optimistic" in lbpnet("evaluate", "scores-eval.csv", "--workdir=.")
    message = lbpnet("evaluate", detector, f"--source={captures}", "--workdir=.", status=1)
    assert "Refusing to overwrite scores-eval.csv" in message


def test_study_does_not_overwrite_a_user_table(lbpnet):
    Path("table.tex").write_text("user content")
    assert "Refusing to overwrite table.tex" in lbpnet(
        "study", "--config=face_table1", "--workdir=.", status=1
    )


def test_output_preserves_filesystem_links(lbpnet, detector, photos):
    Path("target").touch()
    Path("symlink").symlink_to("target")
    Path("hardlink").hardlink_to("target")
    lbpnet("predict", detector, photos, "--out=symlink")
    assert Path("symlink").is_symlink()
    assert len(read_csv_rows(Path("hardlink"))) == 1


def test_output_is_written_to_a_named_pipe(lbpnet, detector, photos):
    lbpnet("predict", detector, photos, "--out=expected.csv")
    os.mkfifo("pipe")
    with ThreadPoolExecutor() as executor:
        received = executor.submit(Path("pipe").read_text)
        lbpnet("predict", detector, photos, "--out=pipe")
    assert Path("pipe").is_fifo()
    assert received.result() == Path("expected.csv").read_text()


def test_heatmap_in_input_directory_is_skipped(lbpnet, detector, photos, caplog):
    argv = ["predict", detector, photos, "--heatmaps=photos/heatmaps"]
    assert lbpnet(*argv) == lbpnet(*argv)
    assert "1 file (a heat map)" in caplog.text


def test_heatmap_passed_as_input_path_is_unassessed(lbpnet, detector, photos):
    lbpnet("predict", detector, photos, "--heatmaps=heatmaps")
    assert "not_a_capture" in lbpnet("predict", detector, "heatmaps/00001-a.png", status=3)


def test_heatmap_does_not_overwrite_a_photo(lbpnet, detector, photos):
    shutil.copy(photos / "a.png", "00001-a.png")
    assert "Refusing to overwrite" in lbpnet("predict", detector, photos / "a.png", "--heatmaps=.", status=1)
