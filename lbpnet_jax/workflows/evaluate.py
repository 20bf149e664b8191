"""The `evaluate` command, for a detector with labeled images or for a score file."""

import dataclasses
from pathlib import Path

from lbpnet_jax.data.audit.dataset_audit import audit_dataset
from lbpnet_jax.data.readers.reader_options import ReaderOptions
from lbpnet_jax.data.readers.source_names import resolve_named_sources
from lbpnet_jax.evaluation.capture_perturbations import create_capture_perturbations
from lbpnet_jax.evaluation.metrics_json import serialize_report
from lbpnet_jax.evaluation.results import DataDescription, EvaluationReport
from lbpnet_jax.evaluation.scorer import Scorer
from lbpnet_jax.evaluation.summary import DEFAULT_SUMMARY_OPTIONS, SummaryOptions, summarize_scores
from lbpnet_jax.experiments import evaluation_data, evaluation_run, run_directory
from lbpnet_jax.experiments.gallery import create_gallery
from lbpnet_jax.experiments.score_files import load_score_file
from lbpnet_jax.inference.captures import Captures
from lbpnet_jax.inference.detector import Detector
from lbpnet_jax.reporting.html_report import PageContent, write_report


def evaluate_detector(
    detector: Detector,
    source: str,
    workdir: Path,
    *,
    split: str | None,
    reference: Captures | None,
    stress_sample: int,
    gallery_size: int,
    reader_options: ReaderOptions,
    skip_corrupt: bool = False,
    options: SummaryOptions = DEFAULT_SUMMARY_OPTIONS,
) -> EvaluationReport:
    """Test a detector at its stored threshold, and write the scores, metrics and report.

    Args:
        detector: The detector to test.
        source: The labeled data, as in `--source`.
        workdir: The output directory.
        split: The split to score. None selects a source's test split or, without one, all its records.
        reference: Live images for a Siamese detector to compare with.
        stress_sample: The number of images for each stress test, or 0 to skip them.
        gallery_size: The maximum number of misclassified images to show in the report.
        reader_options: How to interpret the source's layout and labels.
        skip_corrupt: Whether to skip undecodable files instead of raising an error.
        options: How to pool and group the scores.

    Raises:
        UserError: If the data is invalid, or `workdir` holds a training run or is locked.
    """
    run_directory.require_no_training_run(workdir)
    splits = (split,) if split else ("test", "all")
    dataset = evaluation_data.load_split(source, splits, reader_options, skip_corrupt)
    stored_preprocessing = detector.preprocessing
    if dataset.is_benchmark:
        detector = dataclasses.replace(detector, preprocessing=stored_preprocessing.disable_content_checks())
    skips_input_checks = detector.preprocessing != stored_preprocessing

    with run_directory.lock_workdir(workdir, (*run_directory.REPORT_FILES, "scores-eval.csv")):
        scorer = Scorer(detector, dataset.records, reference)
        audit = audit_dataset(dataset)
        test_scores, report = evaluation_run.evaluate_records(
            scorer,
            scorer.probes,
            detector.threshold,
            options=options,
            stress_sample=stress_sample,
            capture_perturbations=create_capture_perturbations(detector.preprocessing),
            warnings=scorer.describe_omitted_records(),
        )
        warnings = list(report.warnings)
        if skips_input_checks:
            warnings.append(evaluation_run.SKIPPED_CHECKS_WARNING)
        warnings += evaluation_data.check_training_overlap(detector, dataset)
        warnings += evaluation_data.check_distribution_shift(detector, dataset.records)
        report = dataclasses.replace(
            report,
            data=DataDescription(dataset.name, dataset.is_synthetic, skips_input_checks=skips_input_checks),
            weight_files=detector.weight_files,
            skipped_files=audit.skip_reasons,
            warnings=[*warnings, *audit.warnings],
        )
        source_names = ", ".join(resolve_named_sources(source))
        title = f"{detector.backend.title}, trained on {detector.trained_on}, on {source_names}"
        page = PageContent(title, audit, gallery=create_gallery(scorer, test_scores, gallery_size))
        evaluation_run.write_results(workdir, report, test_scores, page)
    return report


def evaluate_scores(
    path: Path,
    workdir: Path,
    *,
    threshold: float | None,
    dev_path: Path | None,
    reader_options: ReaderOptions,
    low_is_live: bool,
    options: SummaryOptions = DEFAULT_SUMMARY_OPTIONS,
) -> EvaluationReport:
    """Write the metrics and report of a score file in `workdir`. `load_score_file` has the other arguments.

    Raises:
        UserError: If the file is invalid, or `workdir` holds a training run or is locked.
    """
    run_directory.require_no_training_run(workdir)
    score_file = load_score_file(
        path, reader_options, threshold=threshold, dev_path=dev_path, low_is_live=low_is_live
    )
    with run_directory.lock_workdir(workdir, run_directory.REPORT_FILES):
        report = summarize_scores(score_file.test, score_file.threshold, score_file.dev, options)
        warnings = list(dict.fromkeys([*report.warnings, *score_file.warnings]))
        report = dataclasses.replace(report, data=score_file.data, warnings=warnings)
        write_report(workdir, report, score_file.test, PageContent(f"Scores in {path.name}"))
        run_directory.write_metrics(workdir, serialize_report(report))
    return report
