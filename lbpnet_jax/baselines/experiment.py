"""The face paper's baselines: an SVM on single-scale or multi-scale LBP histograms.

Studies run them for comparison. They write scores and metrics, but no detector file.
"""

import dataclasses
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from ml_collections import ConfigDict

from lbpnet_jax.baselines import lbp_histograms, svm
from lbpnet_jax.baselines.lbp_histograms import FeatureExtractor, FeatureVector, LbpVariant
from lbpnet_jax.config import get_identifying_fields
from lbpnet_jax.data.audit.dataset_audit import audit_dataset
from lbpnet_jax.data.images import Perturbation, read_image
from lbpnet_jax.data.preprocessing import Preprocessing, preprocess
from lbpnet_jax.data.records import Record, Splits, subsample_records
from lbpnet_jax.errors import ReasonCode, Unassessable, UserError, WorkdirConflictError
from lbpnet_jax.evaluation.metrics_json import serialize_report
from lbpnet_jax.evaluation.results import DataDescription
from lbpnet_jax.evaluation.scores import ScoreSet, require_readable_samples
from lbpnet_jax.experiments import evaluation_run, experiment_data, run_directory
from lbpnet_jax.system import gcs
from lbpnet_jax.system.streams import map_images
from lbpnet_jax.training import screening

IMAGE_SIZE = 64
MAX_TRAINING_IMAGES = 20_000  # A kernel SVM's training time is superlinear in the number of images.
MAX_TUNING_IMAGES = 1800
THRESHOLD = 0.5
# Increment `IMPLEMENTATION_VERSION` when the baselines' results change, to invalidate stored metrics.
IMPLEMENTATION_VERSION = 2


class BaselineSpec(NamedTuple):
    """A baseline's features, and whether a grid search selects its hyperparameters."""

    extract_features: FeatureExtractor
    is_tuned: bool


BASELINES = {
    "lbp_svm": BaselineSpec(lbp_histograms.extract_single_scale_features, is_tuned=True),
    "lbp_svm_untuned": BaselineSpec(lbp_histograms.extract_single_scale_features, is_tuned=False),
    "mlbp_svm": BaselineSpec(lbp_histograms.extract_multi_scale_features, is_tuned=True),
    "mlbp_svm_untuned": BaselineSpec(lbp_histograms.extract_multi_scale_features, is_tuned=False),
}


class _FeatureBatch(NamedTuple):
    """The feature rows of the assessable records, and each record's `Unassessable` error or None."""

    features: np.ndarray
    errors: list[Unassessable | None]


class SvmBaseline:
    """An SVM baseline. The constructor fits the SVM.

    Attributes:
        settings: The SVM's hyperparameters.
    """

    def __init__(self, spec: BaselineSpec, preprocessing: Preprocessing, splits: Splits) -> None:
        """Tune and fit the SVM on `splits.train`.

        Raises:
            UserError: If the training set is too large, or has too few usable images.
        """
        if len(splits.train) > MAX_TRAINING_IMAGES:
            raise UserError(
                f"The SVM baselines take at most {MAX_TRAINING_IMAGES:,} training images, "
                f"not {len(splits.train):,}."
            )
        self._spec = spec
        self._preprocessing = preprocessing
        self.settings = svm.SvmSettings()
        errors = self._extract_feature_batch(splits.train, self.settings.lbp_variant).errors
        records = screening.drop_unusable_records(splits, errors).train
        if spec.is_tuned:
            sample = subsample_records(records, MAX_TUNING_IMAGES)
            candidates = {
                variant: self._extract_feature_batch(sample, variant).features for variant in svm.LBP_VARIANTS
            }
            self.settings = svm.tune_svm(candidates, sample)
        features = self._extract_feature_batch(records, self.settings.lbp_variant).features
        self._compute_margins = svm.fit_svm(features, records, self.settings)

    def score_records(self, records: Sequence[Record], perturbation: Perturbation | None = None) -> ScoreSet:
        """Return the sigmoid of each record's margin, so that the threshold is 0.5."""
        from scipy.special import expit

        features, errors = self._extract_feature_batch(records, self.settings.lbp_variant, perturbation)
        scores = np.full(len(records), np.nan)
        if len(features):
            scores[[error is None for error in errors]] = expit(self._compute_margins(features))
        reasons = [str(error) if error else "" for error in errors]
        reason_codes = [error.code if error else ReasonCode.NONE for error in errors]
        return require_readable_samples(ScoreSet(records, scores, reasons, reason_codes))

    def _extract_feature_batch(
        self, records: Sequence[Record], variant: LbpVariant, perturbation: Perturbation | None = None
    ) -> _FeatureBatch:
        def extract_record_features(record: Record) -> FeatureVector | Unassessable:
            try:
                image = read_image(record.load())
                pixels = preprocess(perturbation(image) if perturbation else image, self._preprocessing)
                return self._spec.extract_features(pixels[..., 0], variant)
            except Unassessable as error:
                return error.strip_traceback()

        results = list(map_images(extract_record_features, records))
        features = np.array([result for result in results if not isinstance(result, Unassessable)])
        errors = [result if isinstance(result, Unassessable) else None for result in results]
        return _FeatureBatch(features, errors)


def fit_baseline(name: str, config: ConfigDict, workdir: Path) -> dict[str, Any]:
    """Tune, fit and test a baseline, or return its stored metrics if `workdir` holds the same job.

    Args:
        name: A key of `BASELINES`.
        config: The config whose `data`, `protocol` and `report` sections apply.
        workdir: The directory for scores-eval.csv and metrics.json.

    Returns:
        The content of metrics.json.

    Raises:
        UserError: If the data is unusable, or `workdir` holds another job's results.
    """
    uses_dataset_readers = run_directory.uses_dataset_readers(workdir)
    dataset = experiment_data.load_experiment_data(config, uses_dataset_readers)
    sections = {section: config[section].to_dict() for section in ("data", "protocol", "report")}
    job = {
        "baseline": name,
        "fingerprint": dataset.compute_content_hash(),
        "dataset_readers": uses_dataset_readers,
        **get_identifying_fields(sections),
    }
    stored_metrics = run_directory.read_metrics(workdir)
    if stored_metrics:
        if run_directory.read_baseline_job(workdir) != job:
            raise WorkdirConflictError(
                f"{workdir} holds results for other data or settings. Use another workdir."
            )
        if stored_metrics.get("method") == IMPLEMENTATION_VERSION:
            return stored_metrics

    splits = experiment_data.split_experiment_data(dataset, config)
    preprocessing = Preprocessing(IMAGE_SIZE, crop=config.data.crop, margin=config.data.margin)
    baseline = SvmBaseline(BASELINES[name], preprocessing, splits)
    test_scores, report = evaluation_run.evaluate_records(
        baseline.score_records,
        splits.test,
        THRESHOLD,
        options=evaluation_run.create_summary_options(config),
        stress_sample=config.report.stress_sample,
        stress_full=config.report.stress_full,
    )
    report = dataclasses.replace(
        report,
        data=DataDescription(dataset.name, dataset.is_synthetic, config.protocol.to_dict()),
        warnings=[*report.warnings, *audit_dataset(dataset, splits).warnings],
        svm_settings=svm.serialize_settings(baseline.settings),
        svm_version=IMPLEMENTATION_VERSION,
        svm_job=job,
    )
    gcs.create_directory(workdir)
    evaluation_run.write_results(workdir, report, test_scores, page=None)
    return serialize_report(report)
