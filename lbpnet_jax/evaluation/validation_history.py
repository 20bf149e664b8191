"""The validation metrics that are measured during training, and the selection of the best step."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from lbpnet_jax.evaluation.metrics import compute_metrics
from lbpnet_jax.evaluation.scores import ScoreSet

_MAXIMIZED_METRICS = ("auc", "accuracy")
# The lower bound on probabilities, so that the log loss of a score of 0 or 1 is finite.
_MIN_PROBABILITY = 1e-15


class ValidationPoint(NamedTuple):
    """The validation split's metrics after one step, at the threshold that `threshold.rule` selects there.

    The rates are those of `ErrorRates`. A metric is None if it needs a class that has no score.

    Attributes:
        step: The number of completed steps.
        log_loss: The mean binary cross-entropy of the assessed samples' scores, whatever `train.loss` is.
    """

    step: int
    eer: float | None
    auc: float | None
    accuracy: float | None
    hter: float | None
    acer: float | None
    apcer: float | None
    bpcer: float | None
    log_loss: float | None

    def get_defined_metrics(self) -> dict[str, float]:
        """Return the metrics that are not None, by name."""
        return {name: value for name, value in self._asdict().items() if name != "step" and value is not None}


def create_validation_point(step: int, scores: ScoreSet, threshold: float) -> ValidationPoint:
    """Compute the metrics of validation `scores`, which are probabilities of live."""
    metrics = compute_metrics(scores, threshold)
    likelihoods = np.where(scores.live_mask, scores.scores, 1 - scores.scores)[scores.assessed_mask]
    return ValidationPoint(
        step=step,
        eer=metrics.eer,
        auc=metrics.auc,
        accuracy=metrics.accuracy,
        hter=metrics.hter,
        acer=metrics.acer,
        apcer=metrics.apcer,
        bpcer=metrics.bpcer,
        log_loss=float(-np.log(likelihoods.clip(_MIN_PROBABILITY)).mean()) if likelihoods.size else None,
    )


def convert_to_cost(metric: str, value: float) -> float:
    """Return `value` with the sign that makes lower better for `metric`."""
    return -value if metric in _MAXIMIZED_METRICS else value


def select_best_point(history: Sequence[ValidationPoint], metric: str) -> ValidationPoint | None:
    """Return the point with the best `metric`, or None if no point defines it.

    Error rates often tie on a small split, so a tie resolves to the lower `log_loss`, then the earlier step.
    """

    def get_sort_key(point: ValidationPoint) -> tuple[float, float]:
        metrics = point.get_defined_metrics()
        return convert_to_cost(metric, metrics[metric]), metrics["log_loss"]

    candidates = [point for point in history if metric in point.get_defined_metrics()]
    return min(candidates, key=get_sort_key, default=None)
