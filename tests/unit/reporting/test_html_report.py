import dataclasses
import json
import math
import re
import zipfile
from xml.etree import ElementTree

import matplotlib
import numpy as np
import pytest

from lbpnet_jax.data.audit.dataset_audit import DatasetAudit, DuplicateCounts, SplitCounts
from lbpnet_jax.evaluation.metrics_json import deserialize_report, serialize_report
from lbpnet_jax.evaluation.results import DataDescription, TrainingDescription
from lbpnet_jax.evaluation.robustness import run_stress_tests
from lbpnet_jax.evaluation.summary import summarize_scores
from lbpnet_jax.evaluation.validation_history import ValidationPoint
from lbpnet_jax.reporting import plots
from lbpnet_jax.reporting.html_report import GalleryImage, PageContent, write_report
from lbpnet_jax.reporting.terminal import format_summary
from tests.helpers.paths import FIXTURES_DIRECTORY
from tests.helpers.score_sets import create_partly_assessed_set, create_score_set, simulate_population

pytestmark = [pytest.mark.unit, pytest.mark.figures]

MARKUP_NAMES = ("<script>x</script>", r"_$\frac{$ 指纹", "bell\a")
KEYS_ADDED_SINCE_0_1 = ("apnrr", "bpnrr", "reason_codes", "by_source", "unchecked")
AUDIT = DatasetAudit(
    name="folder",
    is_synthetic=False,
    counts=[SplitCounts("train", live=1234, spoof=5, subjects=6, clips=7)],
    duplicates=DuplicateCounts(within_splits=0, across_splits=0),
    shared_subjects=[MARKUP_NAMES[0]],
    disjointness_note="",
    skip_reasons={},
    notes=[MARKUP_NAMES[0]],
    warnings=[],
)
TRAINING = TrainingDescription(0, "random", 12, 6, "fixed", "training")


def read_svg_texts(path):
    return [element.text for element in ElementTree.parse(path).iter("{http://www.w3.org/2000/svg}text")]


def read_html(directory):
    return (directory / "report.html").read_text(encoding="utf-8")


def read_measured_cell(html, metric):
    return re.search(rf'>{metric}</td>\s*<td data-label="Measured">(.*?)</td>', html)[1]


def remove_added_keys(content):
    if not isinstance(content, dict):
        return content
    return {
        key: remove_added_keys(value) for key, value in content.items() if key not in KEYS_ADDED_SINCE_0_1
    }


@pytest.fixture(scope="module")
def report_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("report")
    test = simulate_population(types=MARKUP_NAMES)
    report = summarize_scores(test, 0.5, simulate_population(seed=1))
    report = dataclasses.replace(report, data=DataDescription("textures", is_synthetic=True))
    write_report(directory, report, test, PageContent(MARKUP_NAMES[0], AUDIT, np.ones(50), "lbpnet"))
    return directory


@pytest.fixture
def render_html(tmp_path, monkeypatch):
    """A function that renders a report without drawing its figures."""
    monkeypatch.setattr(plots, "save_figure", lambda *args, **kwargs: b"<svg/>")

    def render_report(report, **page_fields):
        write_report(tmp_path, report, create_partly_assessed_set(), PageContent("Scores", **page_fields))
        return read_html(tmp_path)

    return render_report


def test_page_has_no_external_resources(report_directory):
    sources = re.findall(r'(?:src|href)="([^,"]*)', read_html(report_directory))
    assert sources == ["data:image/svg+xml;base64"] * 6


@pytest.mark.parametrize("pattern", ["*.svg", "*.pdf"])
def test_figures_are_also_written_as_files(report_directory, pattern):
    assert len(list(report_directory.glob(pattern))) == 6


def test_audit_counts_are_displayed(report_directory):
    assert "1,234" in read_html(report_directory)


def test_global_matplotlib_settings_are_unchanged(report_directory):
    assert matplotlib.rcParams["text.parse_math"]


def test_user_text_is_escaped_in_html(report_directory):
    html = read_html(report_directory)
    assert "<script" not in html
    assert "&lt;script&gt;" in html


def test_figure_labels_are_not_parsed_as_markup(report_directory):
    assert set(MARKUP_NAMES[:2]) <= set(read_svg_texts(report_directory / "roc_by_attack_type.svg"))


def test_synthetic_data_is_labeled_in_every_file(report_directory):
    assert "Synthetic data" in read_html(report_directory)
    assert all("SYNTHETIC DATA" in read_svg_texts(path) for path in report_directory.glob("*.svg"))


@pytest.mark.parametrize(
    ("test", "expected_figures"),
    [
        (create_score_set([0.5]), {"scores"}),
        (create_score_set(a=[40.0, math.nan], b=[-7.0]), {"scores"}),
        (create_score_set([math.nan]), set()),
        (create_score_set([math.nan], a=[math.nan]), set()),
        (create_score_set([7.0], a=[7.0]), {"roc", "det", "scores"}),
        (create_score_set([1.0], a=[0.0]), {"roc", "det", "scores"}),
    ],
)
def test_degenerate_score_sets_render(tmp_path, test, expected_figures):
    (tmp_path / "roc.svg").write_text("stale")
    report = summarize_scores(test, 0.5)
    write_report(tmp_path, report, test, PageContent("Scores"))
    assert {path.stem for path in tmp_path.glob("*.svg")} == expected_figures
    for text in (format_summary(report), read_html(tmp_path)):
        assert "no intervals" in text
        assert not re.search(r"\b(None|nan)\b", text)
        assert ("blank image" in text) == (not test.assessed_mask.all())


def test_non_response_rates_are_displayed(render_html):
    html = render_html(summarize_scores(create_partly_assessed_set(), 0.5))
    assert read_measured_cell(html, "APNRR") == "20.00%"
    assert read_measured_cell(html, "BPNRR") == "25.00%"


def test_baseline_metrics_are_displayed_in_a_separate_column(render_html):
    report = summarize_scores(create_partly_assessed_set(), 0.5)
    baseline = dataclasses.replace(report.test, hter=0.4321)
    html = render_html(dataclasses.replace(report, baseline=baseline, training=TRAINING))
    assert "<th>Pretrained detector</th>" in html
    assert ">43.21%</td>" in html


def test_recipe_notes_are_displayed(render_html):
    report = summarize_scores(create_partly_assessed_set(), 0.5)
    assert ">A recipe note.</p>" in render_html(report, notes=["A recipe note."])


def test_gallery_images_are_embedded(render_html):
    report = summarize_scores(create_partly_assessed_set(), 0.5)
    html = render_html(report, gallery=[GalleryImage("Live, rejected: a.png", b"png")])
    assert '<img src="data:image/png;base64,cG5n" alt="Live, rejected: a.png">' in html


def test_report_renders_without_optional_metrics_keys(render_html):
    scores = create_partly_assessed_set()
    report = dataclasses.replace(
        summarize_scores(simulate_population(), 0.5, scores),
        stress=run_stress_tests(lambda *_: scores, scores, 0.5, sample_size=100),
        training=TRAINING,
    )
    stored_report = deserialize_report(remove_added_keys(serialize_report(report)))
    assert re.search(r"APNRR \D* -", format_summary(stored_report))
    assert read_measured_cell(render_html(stored_report), "APNRR") == "-"


def test_legacy_metrics_file_is_rendered(render_html):
    with zipfile.ZipFile(FIXTURES_DIRECTORY / "released/991a12f.zip") as archive:
        report = deserialize_report(json.loads(archive.read("finished/metrics.json")))
    assert re.search(r"EER +16.67%", format_summary(report))
    assert read_measured_cell(render_html(report), "EER") == "16.67%"


def test_report_displays_the_validation_history_and_the_selected_step(tmp_path):
    history = [
        ValidationPoint(4, *[None] * 8),
        ValidationPoint(8, *[0.25] * 8),
        ValidationPoint(12, *[0.5] * 8),
    ]
    training = TRAINING._replace(validation_history=history, keep_best="eer", best_step=8)
    # All scores are NaN, so `write_report` renders only the validation figure.
    scores = create_score_set([math.nan], print=[math.nan])
    report = dataclasses.replace(summarize_scores(scores, 0.5), training=training)
    write_report(tmp_path, deserialize_report(serialize_report(report)), scores, PageContent("Title"))
    assert {"EER", "HTER", "Selected: step 8"} <= set(read_svg_texts(tmp_path / "validation.svg"))
    assert "kept step 8, with the best validation EER" in read_html(tmp_path)
    assert "Error on the validation split" in read_html(tmp_path)
