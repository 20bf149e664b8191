import dataclasses
import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest

from lbpnet_jax.evaluation.score_csv import write_scores
from tests.helpers.score_sets import create_score_set_from_records, simulate_population
from tests.helpers.small_runs import read_csv_rows

pytestmark = pytest.mark.integration

POPULATION = simulate_population(subjects=30, frames=2)
BETTER_FILE = "better_&_$.csv"  # The file name requires escaping in Markdown and LaTeX.


@pytest.fixture
def score_files(tmp_path):
    """The score files of one detector, of a worse one in reverse row order, and of other images."""
    worse_scores = np.where(POPULATION.live_mask, POPULATION.scores**8, POPULATION.scores)
    other_records = [dataclasses.replace(record, path=f"b/{record.path}") for record in POPULATION.records]
    score_sets = {
        BETTER_FILE: POPULATION,
        "worse.csv": create_score_set_from_records(POPULATION.records[::-1], worse_scores[::-1]),
        "other.csv": create_score_set_from_records(other_records, POPULATION.scores),
    }
    for name, score_set in score_sets.items():
        write_scores(tmp_path / name, score_set)
    return list(score_sets)


@pytest.fixture
def run_copy(finished_run, tmp_path):
    return shutil.copytree(finished_run, tmp_path / "copy")


def test_compare_reports_paired_difference_for_same_images(lbpnet, score_files):
    lbpnet("compare", *score_files, "--workdir=out")
    hter_by_run = {row["label"]: float(row["hter_mean"]) for row in read_csv_rows(Path("out/table.csv"))}
    (row,) = [row for row in read_csv_rows(Path("out/differences.csv")) if row["rate"] == "hter"]
    assert float(row["difference"]) == pytest.approx(hter_by_run["worse.csv"] - hter_by_run[BETTER_FILE])
    assert 0 < float(row["low"]) < float(row["difference"]) < float(row["high"])
    assert row["better"] == BETTER_FILE


def test_runs_on_different_images_have_no_paired_comparison(lbpnet, score_files):
    assert "worse.csv and other.csv do not name the same images" in lbpnet("compare", *score_files[1:])


def test_copied_run_has_zero_difference_at_stored_threshold(lbpnet, finished_run, run_copy):
    output = lbpnet("compare", finished_run, run_copy / "scores-eval.csv")
    assert output.count("not shown") == 3
    assert "The threshold is 0.5, since" not in output


def test_unfinished_run_is_rejected(lbpnet, score_files):
    Path("unfinished").mkdir()
    assert "no finished run" in lbpnet("compare", BETTER_FILE, "unfinished", status=1)


def test_duplicate_run_path_is_rejected(lbpnet, score_files):
    assert "twice" in lbpnet("compare", "worse.csv", "./worse.csv", status=1)


def test_training_run_is_not_overwritten(lbpnet, finished_run, run_copy):
    assert "training run" in lbpnet("compare", finished_run, run_copy, f"--workdir={run_copy}", status=1)


def test_hter_is_omitted_for_a_threshold_fitted_to_test_scores(lbpnet, score_files):
    write_scores(
        Path("scaled.csv"), create_score_set_from_records(POPULATION.records, 10 * POPULATION.scores)
    )
    assert "HTER is omitted" in lbpnet("compare", BETTER_FILE, "scaled.csv", "--workdir=out")
    assert [row["rate"] for row in read_csv_rows(Path("out/differences.csv"))] == ["eer", "auc"]


@pytest.mark.figures
def test_figures_meet_print_publication_requirements(lbpnet, score_files):
    lbpnet("compare", *score_files, "--workdir=out")
    for name in ("roc", "det"):
        pdf = Path(f"out/{name}.pdf").read_bytes()
        assert b"/FontFile2" in pdf  # /FontFile2 indicates an embedded TrueType font.
        assert b"/Type3" not in pdf
        dash_patterns = re.findall(r"stroke-dasharray: ([\d.,]+)", Path(f"out/{name}.svg").read_text())
        assert len(set(dash_patterns)) == 2  # One of the three curves is solid and has no dash pattern.


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="pdflatex is not on the PATH")
def test_latex_tables_compile(lbpnet, score_files):
    lbpnet("compare", *score_files, "--workdir=.")
    Path("main.tex").write_text(
        r"\documentclass{article}\begin{document}\input{table}\input{differences}\end{document}"
    )
    subprocess.run(
        ["pdflatex", "-halt-on-error", "main.tex"], check=True, capture_output=True, stdin=subprocess.DEVNULL
    )
