"""The layout of report.html in Chromium."""

import dataclasses

import pytest

from lbpnet_jax.evaluation.results import TrainingDescription
from lbpnet_jax.evaluation.robustness import format_collapse_warnings, run_stress_tests
from lbpnet_jax.evaluation.summary import SummaryOptions, summarize_scores
from lbpnet_jax.reporting.html_report import PageContent, write_report
from tests.helpers.browsers import DESKTOP_VIEWPORT, PHONE_VIEWPORT
from tests.helpers.score_sets import create_score_set_from_records, simulate_population

pytestmark = [pytest.mark.integration, pytest.mark.figures]

NARROWEST_TABLE_VIEWPORT = {"width": 980, "height": 800}
# Returns the `innerText` prefix of each element whose `scrollWidth` exceeds its `clientWidth`.
FIND_OVERFLOWS = """() => [...document.querySelectorAll("html, section, td, .card")]
    .filter(element => element.scrollWidth > element.clientWidth + 1)
    .map(element => element.innerText.slice(0, 40))"""
# Returns the column title in the `::before` pseudo-element of each table cell.
READ_CELL_TITLES = """cells => cells.map(cell => getComputedStyle(cell, "::before").content.slice(1, -1))"""


@pytest.fixture(scope="module")
def page(browser, tmp_path_factory):
    """A report with every column, and an attack type whose name has no break point."""
    directory = tmp_path_factory.mktemp("report")
    test = simulate_population(subjects=6, frames=3, types=("x" * 80,), sensors=("a",))
    inverted = create_score_set_from_records(test.records, 1 - test.scores)
    stress = run_stress_tests(lambda *_: inverted, test, 0.5, sample_size=0, full_set_names=["downscaled"])
    report = summarize_scores(test, 0.5, test, SummaryOptions(group_by=["sensor"]))
    report = dataclasses.replace(
        report,
        stress=stress,
        warnings=format_collapse_warnings(stress),
        baseline=report.test,
        training=TrainingDescription(0, "random", 12, 6, "fixed", "validation"),
    )
    write_report(directory, report, test, PageContent("Scores", reference_key="lbpnet"))
    with browser.new_page() as report_page:
        report_page.goto((directory / "report.html").as_uri())
        yield report_page


@pytest.mark.parametrize("viewport", [PHONE_VIEWPORT, NARROWEST_TABLE_VIEWPORT, DESKTOP_VIEWPORT])
def test_no_element_overflows_its_container(page, viewport):
    page.set_viewport_size(viewport)
    assert page.evaluate(FIND_OVERFLOWS) == []


def test_each_cell_displays_its_column_title_in_mobile_viewport(page):
    page.set_viewport_size(PHONE_VIEWPORT)
    for table in page.locator("table").all():
        expected = table.locator("th:not(.name)").all_text_contents()
        assert table.locator("tr:last-child td:not(.name)").evaluate_all(READ_CELL_TITLES) == expected


def test_figures_are_decoded(page):
    assert (
        page.locator("img").evaluate_all("images => images.map(image => image.naturalWidth > 0)")
        == [True] * 3
    )


def test_stress_warning_reports_control_and_perturbed_rates(page):
    assert page.get_by_text("collapses under stress").inner_text().count("% before, ") == 1


def test_group_rates_have_intervals(page):
    section = page.locator("section", has=page.get_by_role("heading", name="By sensor"))
    assert " to " in section.locator('[data-label="FAR"] small').inner_text()
