"""The evaluation and output steps that training, `evaluate` and the SVM baselines share."""

import dataclasses
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from ml_collections import ConfigDict

from lbpnet_jax.data.images import Perturbation
from lbpnet_jax.data.records import Record
from lbpnet_jax.evaluation.groups import parse_column_list, validate_group_columns
from lbpnet_jax.evaluation.metrics_json import serialize_report
from lbpnet_jax.evaluation.results import EvaluationReport
from lbpnet_jax.evaluation.robustness import ScoreFunction, format_collapse_warnings, run_stress_tests
from lbpnet_jax.evaluation.score_csv import write_scores
from lbpnet_jax.evaluation.scores import ScoreSet
from lbpnet_jax.evaluation.summary import SummaryOptions, summarize_scores
from lbpnet_jax.experiments import run_directory
from lbpnet_jax.reporting.html_report import PageContent, write_report

SKIPPED_CHECKS_WARNING = (
    "As in the papers, every image is scored. predict rejects any that shows no face or fingerprint."
)


class Evaluation(NamedTuple):
    scores: ScoreSet
    report: EvaluationReport


def create_summary_options(config: ConfigDict) -> SummaryOptions:
    return SummaryOptions(config.report.clip_pooling, parse_column_list(config.report.group_by))


def evaluate_records(
    score_records: ScoreFunction,
    records: Sequence[Record],
    threshold: float,
    *,
    options: SummaryOptions,
    stress_sample: int,
    stress_full: Sequence[str] = (),
    capture_perturbations: Mapping[str, Perturbation] | None = None,
    dev_scores: ScoreSet | None = None,
    warnings: Sequence[str] = (),
) -> Evaluation:
    """Score a test set, compute its metrics and run the stress tests.

    Args:
        score_records: Scores records under an optional perturbation, as a `Scorer` does.
        records: The test records.
        threshold: The decision threshold.
        options: How to pool and group the scores.
        stress_sample: The number of images for each sampled stress test, or 0 to skip those tests.
        stress_full: The perturbations to apply to the whole test set.
        capture_perturbations: The further stress tests of a detector that takes whole camera frames.
        dev_scores: The scores on which `threshold` was selected, if any.
        warnings: Further warnings about the test set.

    Returns:
        The unperturbed scores, and a report with its `stress` section.

    Raises:
        UserError: If a file cannot be decoded, or `options` or `stress_full` has an unknown name.
    """
    validate_group_columns(records, options.group_by)
    scores = score_records(records, None)
    report = summarize_scores(scores, threshold, dev_scores, options)
    stress = run_stress_tests(
        score_records,
        scores,
        threshold,
        sample_size=stress_sample,
        full_set_names=stress_full,
        capture_perturbations=capture_perturbations,
    )
    all_warnings = [*report.warnings, *warnings, *format_collapse_warnings(stress)]
    return Evaluation(scores, dataclasses.replace(report, stress=stress, warnings=all_warnings))


def write_results(
    workdir: Path, report: EvaluationReport, test_scores: ScoreSet, page: PageContent | None
) -> None:
    """Write scores-eval.csv, report.html and, last, metrics.json, which marks the run as finished.

    Args:
        workdir: The output directory.
        report: The content of metrics.json.
        test_scores: The content of scores-eval.csv.
        page: The title and optional sections of report.html, or None to omit that file.
    """
    write_scores(workdir / "scores-eval.csv", test_scores, report.groups or ())
    if page:
        write_report(workdir, report, test_scores, page)
    run_directory.write_metrics(workdir, serialize_report(report))
