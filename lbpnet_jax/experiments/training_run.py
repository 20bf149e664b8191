"""One training run: fit a detector, test it, and write the results."""

import dataclasses
from collections.abc import Iterator
from pathlib import Path

from ml_collections import ConfigDict

from lbpnet_jax import distributed
from lbpnet_jax.config import SHIPPED_CONFIGS_DIRECTORY, get_identifying_fields, load_config
from lbpnet_jax.data.records import Dataset
from lbpnet_jax.detector_io import detector_file
from lbpnet_jax.evaluation.capture_perturbations import create_capture_perturbations
from lbpnet_jax.evaluation.results import DataDescription, EvaluationReport, TrainingDescription
from lbpnet_jax.evaluation.score_csv import write_scores
from lbpnet_jax.evaluation.scorer import Scorer
from lbpnet_jax.experiments import evaluation_run
from lbpnet_jax.experiments.fitting import FittedDetector, fit_detector
from lbpnet_jax.experiments.gallery import create_gallery
from lbpnet_jax.reporting.html_report import PageContent
from lbpnet_jax.training.recipe import CHANCE_AUC_MARGIN, Recipe, ReportAdditions

_RECIPE_SECTIONS = ("model.", "train.", "augment.", "optimizer.", "threshold.")


def run_training(recipe: Recipe, dataset: Dataset, content_hash: str, workdir: Path) -> EvaluationReport:
    """Train, test and write the run directory. The arguments are those of `fit_detector`.

    Returns:
        The report that metrics.json stores.
    """
    config = recipe.config
    fitted = fit_detector(recipe, dataset, content_hash, workdir)
    data_name = Path(config.data.source).resolve().name if dataset.name == "folder" else dataset.name
    detector = dataclasses.replace(fitted.detector, trained_on=data_name)
    scorer = Scorer(detector, fitted.splits.test, map_shards=distributed.map_across_hosts)
    test_scores, report = evaluation_run.evaluate_records(
        scorer,
        scorer.probes,
        detector.threshold,
        options=evaluation_run.create_summary_options(config),
        stress_sample=config.report.stress_sample,
        stress_full=config.report.stress_full,
        capture_perturbations=create_capture_perturbations(detector.preprocessing),
        dev_scores=fitted.dev_scores,
        warnings=scorer.describe_omitted_records(),
    )
    additions = recipe.create_report_additions(
        fitted.result, fitted.detector.preprocessing, fitted.splits, report.test
    )
    report = _add_training_details(report, recipe, dataset, fitted, additions)

    def write_run_files() -> None:
        saved_detector = dataclasses.replace(detector, preprocessing=fitted.preprocessing)
        detector_file.write_detector(saved_detector, workdir / "detector.safetensors")
        write_scores(workdir / "scores-dev.csv", fitted.dev_scores)
        page = PageContent(
            title=f"{recipe.model.title} on {data_name}",
            audit=fitted.audit,
            losses=fitted.losses,
            reference_key=config.published,
            gallery=create_gallery(scorer, test_scores, config.report.gallery),
            notes=additions.notes,
        )
        evaluation_run.write_results(workdir, report, test_scores, page)

    distributed.run_on_leader(write_run_files)
    return report


def _add_training_details(
    report: EvaluationReport,
    recipe: Recipe,
    dataset: Dataset,
    fitted: FittedDetector,
    additions: ReportAdditions,
) -> EvaluationReport:
    config = recipe.config
    skips_input_checks = fitted.preprocessing != fitted.detector.preprocessing
    training = TrainingDescription(
        seed=config.seed,
        weights=config.model.weights,
        step_count=fitted.total_steps,
        batch_size=config.train.batch_size,
        threshold_rule=config.threshold.rule,
        dev_split="validation" if fitted.splits.validation else "training",
        paper_deviations=_list_paper_deviations(config),
        recipe_details=additions.details,
        validation_history=fitted.validation_history,
        keep_best=config.train.keep_best if fitted.best_step else None,
        best_step=fitted.best_step,
    )
    report = dataclasses.replace(
        report,
        data=DataDescription(
            dataset.name, dataset.is_synthetic, config.protocol.to_dict(), skips_input_checks
        ),
        training=training,
        baseline=additions.baseline,
        skipped_files=fitted.audit.skip_reasons,
    )
    training_warnings = _generate_training_warnings(report, recipe, fitted)
    warnings = [*report.warnings, *training_warnings, *additions.warnings, *fitted.audit.warnings]
    return dataclasses.replace(report, warnings=warnings)


def _generate_training_warnings(
    report: EvaluationReport, recipe: Recipe, fitted: FittedDetector
) -> Iterator[str]:
    assert report.training and report.data and report.dev
    if report.training.paper_deviations:
        yield f"This run departs from the paper's recipe in {', '.join(report.training.paper_deviations)}."
    # Set `losses` to None for a custom `train.loss`, because the chance-level threshold is defined only for
    # the default loss function.
    losses = fitted.losses if recipe.config.train.loss is None else None
    if recipe.is_at_chance_level(fitted.result, losses, report.dev):
        yield "This run ended at chance: it learned nothing. Check the labels and the learning rate."
    elif abs((report.test.auc or 0) - 0.5) < CHANCE_AUC_MARGIN:
        yield "On the test images this detector is at chance, though it fits its training images."
    if report.data.skips_input_checks:
        yield evaluation_run.SKIPPED_CHECKS_WARNING
    if fitted.unused_record_count:
        yield (
            f"Training never sampled {fitted.unused_record_count:,} of the {len(fitted.splits.train):,} "
            "training images. Raise train.steps to use them."
        )


def _list_paper_deviations(config: ConfigDict) -> list[str]:
    """Return the training fields that differ from the shipped config named by `config.published`."""
    if not (SHIPPED_CONFIGS_DIRECTORY / f"{config.published}.py").is_file():
        return []
    expected = get_identifying_fields(load_config(config.published).to_dict())
    actual = get_identifying_fields(config.to_dict())
    if "random" not in (expected["model.weights"], actual["model.weights"]):
        # Ignore `model.weights` if both configs use pretrained weights, since only the file location differs.
        del expected["model.weights"]
        del actual["model.weights"]
    # Ignore `train.eval_every`, because the validation interval does not affect the trained weights.
    actual.pop("train.eval_every", None)
    names = [name for name in expected | actual if name.startswith(_RECIPE_SECTIONS)]
    return [name for name in names if expected.get(name) != actual.get(name)]
