"""The RBF SVM of the baselines, with a grid search by subject-disjoint cross-validation."""

import itertools
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float

from lbpnet_jax.baselines.lbp_histograms import LbpVariant
from lbpnet_jax.data.records import Record, has_both_classes
from lbpnet_jax.data.splits.folds import assign_folds
from lbpnet_jax.errors import UserError
from lbpnet_jax.evaluation.metrics import compute_error_curve
from lbpnet_jax.evaluation.scores import ScoreSet
from lbpnet_jax.evaluation.thresholds import compute_eer_threshold

FeatureMatrix = Float[np.ndarray, "_images _features"]
DecisionFunction = Callable[[FeatureMatrix], Float[np.ndarray, "_images"]]

FOLD_COUNT = 3
LBP_VARIANTS = tuple(itertools.starmap(LbpVariant, itertools.product((True, False), repeat=2)))
PENALTIES = (1.0, 10.0, 100.0)
RELATIVE_GAMMAS = (0.01, 0.3, 1.0, 3.0)
# Each scaling method maps the training feature matrix to a per-feature divisor.
FEATURE_SCALES: dict[str, Callable[[FeatureMatrix], Any]] = {
    "none": lambda features: 1.0,
    "range": lambda features: np.ptp(features, axis=0) + 1e-9,
    "deviation": lambda features: features.std(axis=0) + 1e-9,
}


class SvmSettings(NamedTuple):
    """The hyperparameters of a baseline. The SVM's defaults are those of LIBSVM.

    Attributes:
        lbp_variant: The LBP conventions of the features.
        scaling: A key of `FEATURE_SCALES`.
        penalty: The regularization parameter C.
        relative_gamma: The kernel's gamma times the total feature variance. None sets gamma to 1 / features.
        threshold: The decision threshold. None selects the equal error threshold of the training set.
        cross_validation_auc: The mean AUC over the folds, if the settings were tuned.
    """

    lbp_variant: LbpVariant = LBP_VARIANTS[0]
    scaling: str = "none"
    penalty: float = 1.0
    relative_gamma: float | None = None
    threshold: float | None = None
    cross_validation_auc: float | None = None


def serialize_settings(settings: SvmSettings) -> dict[str, Any]:
    """Return the "tuning" object of metrics.json. Its keys are part of the stored format."""
    return {
        "coding": {"ties": settings.lbp_variant.ties, "interpolated": settings.lbp_variant.interpolated},
        "scaling": settings.scaling,
        "penalty": settings.penalty,
        "width": settings.relative_gamma,
        "threshold": settings.threshold,
        "held_out_auc": settings.cross_validation_auc,
    }


def tune_svm(
    features_by_variant: Mapping[LbpVariant, FeatureMatrix], records: Sequence[Record]
) -> SvmSettings:
    """Search the grid of LBP variants, scalings, gammas and penalties.

    Args:
        features_by_variant: The features of `records` under each LBP variant to try.
        records: The training records.

    Returns:
        The settings with the best mean AUC, and the equal error threshold of their out-of-fold scores.

    Raises:
        UserError: If a fold lacks a class.
    """
    from sklearn.metrics.pairwise import euclidean_distances
    from sklearn.model_selection import PredefinedSplit, cross_val_predict
    from sklearn.svm import SVC

    folds = assign_folds(records, FOLD_COUNT)
    fold_indices = [np.flatnonzero(folds == fold) for fold in range(FOLD_COUNT)]
    if not all(has_both_classes(records[int(index)] for index in indices) for indices in fold_indices):
        raise UserError(f"Tuning an SVM baseline needs {FOLD_COUNT} or more subjects or clips in each class.")
    labels = [record.live for record in records]
    splitter = PredefinedSplit(folds)

    candidates = []
    for (variant, features), scaling in itertools.product(features_by_variant.items(), FEATURE_SCALES):
        scaled_features = features / FEATURE_SCALES[scaling](features)
        distances = euclidean_distances(scaled_features, squared=True) / scaled_features.var(axis=0).sum()
        for relative_gamma in RELATIVE_GAMMAS:
            kernel = np.exp(-relative_gamma * distances)
            for penalty in PENALTIES:
                classifier = SVC(C=penalty, kernel="precomputed")
                scores = cross_val_predict(
                    classifier, kernel, labels, cv=splitter, method="decision_function"
                )
                score_set = ScoreSet(records, scores)
                fold_score_sets = map(score_set.select_indices, fold_indices)
                auc = np.mean([compute_error_curve(fold).compute_auc() for fold in fold_score_sets])
                threshold = compute_eer_threshold(score_set)
                candidates.append(
                    SvmSettings(variant, scaling, penalty, relative_gamma, threshold, float(auc))
                )
    return max(candidates, key=lambda settings: settings.cross_validation_auc or 0)


def fit_svm(features: FeatureMatrix, records: Sequence[Record], settings: SvmSettings) -> DecisionFunction:
    """Fit an SVM on the whole training set.

    Args:
        features: The features of `records`, under `settings.lbp_variant`.
        records: The training records.
        settings: The hyperparameters.

    Returns:
        A function from features to margins that are positive for live, in units of the training margins'
        standard deviation.
    """
    from sklearn.svm import SVC

    scale = FEATURE_SCALES[settings.scaling](features)
    scaled_features = features / scale
    gamma: float | str = "auto"
    if settings.relative_gamma is not None:
        gamma = settings.relative_gamma / scaled_features.var(axis=0).sum()
    classifier = SVC(C=settings.penalty, gamma=gamma).fit(
        scaled_features, [record.live for record in records]
    )
    training_scores = classifier.decision_function(scaled_features)
    deviation = training_scores.std() or 1
    threshold = settings.threshold
    if threshold is None:
        threshold = compute_eer_threshold(ScoreSet(records, training_scores))
    return lambda new_features: (classifier.decision_function(new_features / scale) - threshold) / deviation
