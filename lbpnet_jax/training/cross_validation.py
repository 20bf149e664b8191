"""Subject-disjoint cross-validation inside the training split."""

import collections
from collections.abc import Sequence

import numpy as np
from jaxtyping import Float, Int

from lbpnet_jax.data.records import Record
from lbpnet_jax.data.splits.folds import assign_folds
from lbpnet_jax.training.ridge_regression import compute_feature_scales


def compute_balanced_weights(records: Sequence[Record]) -> Float[np.ndarray, "records"]:
    """Return sample weights that sum to 1 for each class, and equally for each source within a class."""
    stratum_sizes = collections.Counter((record.live, record.source) for record in records)
    source_counts = collections.Counter(live for live, _ in stratum_sizes)
    return np.array(
        [1 / (stratum_sizes[record.live, record.source] * source_counts[record.live]) for record in records]
    )


def predict_out_of_fold_scores(
    features: Float[np.ndarray, "records features"],
    records: Sequence[Record],
    penalty: float,
    folds: Int[np.ndarray, "records"] | None = None,
) -> Float[np.ndarray, "records"]:
    """Predict each record with a linear probe that was fitted on the other folds.

    This uses scikit-learn's solver, because `solve_ridge` takes moments without sample weights.

    Args:
        features: The records' features.
        records: The records, which supply labels and groups.
        penalty: The ridge penalty, as in `solve_ridge`.
        folds: Each record's fold. The default is that of `assign_folds`.

    Returns:
        The regression outputs. They are 0 in a fold whose complement lacks a class.
    """
    from sklearn.linear_model import Ridge

    if folds is None:
        folds = assign_folds(records)
    targets = np.array([1.0 if record.live else -1.0 for record in records])
    weights = compute_balanced_weights(records)
    predictions = np.zeros(len(records))
    for fold in np.unique(folds):
        is_train = folds != fold
        if len(set(targets[is_train])) < 2:
            continue
        train_weights = weights[is_train] / weights[is_train].sum()
        mean = train_weights @ features[is_train]
        variances = train_weights @ (features[is_train] - mean) ** 2
        standardized = features / compute_feature_scales(variances)
        probe = Ridge(penalty).fit(standardized[is_train], targets[is_train], train_weights)
        predictions[~is_train] = probe.predict(standardized[~is_train])
    return predictions
