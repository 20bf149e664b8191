"""The typed result of an evaluation. `metrics_json` converts it to and from metrics.json."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from lbpnet_jax.evaluation.intervals import ConfidenceIntervals
from lbpnet_jax.evaluation.metrics import Metrics
from lbpnet_jax.evaluation.robustness import StressResult
from lbpnet_jax.evaluation.validation_history import ValidationPoint
from lbpnet_jax.stored_keys import WeightProvenance


@dataclass(frozen=True, kw_only=True)
class GroupMetrics(Metrics):
    """Metrics with their confidence intervals, which are None if neither subjects nor clips are known."""

    intervals: ConfidenceIntervals | None


@dataclass(frozen=True, kw_only=True)
class ClipMetrics(GroupMetrics):
    """Metrics in which each clip is one sample.

    Attributes:
        pooling: The key in `POOLING_RULES` of the rule that pooled each clip's frame scores.
    """

    pooling: str


class SubjectErrors(NamedTuple):
    """The sample and error counts of one subject."""

    live_count: int
    rejected_live_count: int
    spoof_count: int
    accepted_spoof_count: int


class SubjectRate(NamedTuple):
    """One subject's error rate in one class."""

    subject: str
    rate: float
    error_count: int
    sample_count: int


class UnassessedSummary(NamedTuple):
    """The numbers of unassessed samples by class, by reason message and by reason code."""

    live_count: int
    spoof_count: int
    reason_counts: Mapping[str, int]
    reason_code_counts: Mapping[str, int] | None = None


class DataDescription(NamedTuple):
    """The data set of an evaluation.

    Attributes:
        name: The data set's name.
        is_synthetic: Whether the images are generated.
        protocol: The config's `protocol` section, if a config defined the splits.
        skips_input_checks: Whether a benchmark protocol disabled the detector's input checks. None for an
            SVM baseline.
    """

    name: str = ""
    is_synthetic: bool = False
    protocol: Mapping[str, Any] | None = None
    skips_input_checks: bool | None = None


class TrainingDescription(NamedTuple):
    """The training settings that a report shows.

    Attributes:
        seed: The config's `seed`.
        weights: The config's `model.weights`.
        step_count: The number of training steps.
        batch_size: The config's `train.batch_size`.
        threshold_rule: The config's `threshold.rule`.
        dev_split: The split of the development scores, "validation" or "training".
        paper_deviations: The config fields that differ from the paper's config.
        recipe_details: The values that the recipe adds, by their key in metrics.json.
        validation_history: The validations during training, or None without `train.eval_every`.
        keep_best: The validation metric that selected the weights, or None if they are the last step's.
        best_step: The step that `keep_best` selected.
    """

    seed: int
    weights: str
    step_count: int
    batch_size: int
    threshold_rule: str
    dev_split: str
    paper_deviations: Sequence[str] = ()
    recipe_details: Mapping[str, Any] = {}
    validation_history: Sequence[ValidationPoint] | None = None
    keep_best: str | None = None
    best_step: int | None = None


@dataclass(frozen=True)
class EvaluationReport:
    """The content of metrics.json. An attribute from `clips` onward is None where it does not apply.

    Attributes:
        threshold: The decision threshold.
        test: The metrics of the test set.
        dev: The metrics of the development set, if there is one.
        intervals: The confidence intervals of `test`, if subjects or clips are known.
        by_subject: The error counts of each subject.
        unassessed: The counts of unassessed test samples.
        warnings: Sentences that qualify the results.
        by_attack_type: The metrics of each attack type against all live samples.
        by_sensor: The metrics of each sensor.
        by_source: The metrics of each data source.
        clips: The clip-level metrics of the test set, if every sample names its clip.
        groups: The metrics of each value of each requested manifest column, as `groups[column][value]`.
        worst_subjects: The subjects with the highest "far" and "frr", if subjects are known.
        stress: The result of each stress test, by perturbation name.
        data: The data set.
        training: The training settings.
        baseline: The test metrics of the pretrained detector that the model builds on.
        weight_files: The descriptions of the pretrained weight files that the detector derives from.
        skipped_files: The reason why each excluded file was skipped, by path.
        svm_settings: An SVM baseline's hyperparameters.
        svm_version: The version of the SVM baselines' implementation.
        svm_job: The name, data hash and config fields that identify an SVM baseline's run.
    """

    threshold: float
    test: Metrics
    dev: Metrics | None
    intervals: ConfidenceIntervals | None
    by_subject: Mapping[str, SubjectErrors]
    unassessed: UnassessedSummary
    warnings: Sequence[str]
    by_attack_type: Mapping[str, Metrics]
    by_sensor: Mapping[str, Metrics]
    by_source: Mapping[str, Metrics] = field(default_factory=dict)
    clips: ClipMetrics | None = None
    groups: Mapping[str, Mapping[str, GroupMetrics]] | None = None
    worst_subjects: Mapping[str, SubjectRate] | None = None
    stress: Mapping[str, StressResult] | None = None
    data: DataDescription | None = None
    training: TrainingDescription | None = None
    baseline: Metrics | None = None
    weight_files: Sequence[WeightProvenance] | None = None
    skipped_files: Mapping[str, str] | None = None
    svm_settings: Mapping[str, Any] | None = None
    svm_version: int | None = None
    svm_job: Mapping[str, Any] | None = None

    @property
    def breakdowns(self) -> dict[str, Mapping[str, Metrics]]:
        """The metrics of each group, by the record field or manifest column that defines the groups."""
        standard = {"attack_type": self.by_attack_type, "sensor": self.by_sensor, "source": self.by_source}
        return {**standard, **(self.groups or {})}

    @property
    def validation(self) -> Metrics | None:
        """`dev`, if it is a training run's validation split and not its training split."""
        return self.dev if self.training and self.training.dev_split == "validation" else None

    @property
    def is_synthetic(self) -> bool:
        return self.data is not None and self.data.is_synthetic
