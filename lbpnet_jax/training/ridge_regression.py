"""Ridge regression of the label (+1 live, -1 spoof) on standardized features, from streaming moments."""

import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

# `SCALE_FLOOR` times the mean standard deviation is added to each feature's standard deviation, so that
# near-constant features are not amplified.
SCALE_FLOOR = 0.05


class Moments(NamedTuple):
    """The running mean and covariance of the rows [features..., target]."""

    batch_count: Float[Any, ""]
    mean: Float[Any, "columns"]
    covariance: Float[Any, "columns columns"]


def init_moments(feature_count: int) -> Moments:
    column_count = feature_count + 1
    return Moments(
        batch_count=np.zeros((), np.float32),
        mean=np.zeros(column_count, np.float32),
        covariance=np.zeros((column_count, column_count), np.float32),
    )


@functools.partial(jax.jit, donate_argnums=0)
def update_moments(moments: Moments, rows: Float[Array, "examples columns"]) -> Moments:
    """Add a batch with Chan's update, which keeps small variances exact. Batches have equal weights."""
    batch_mean = rows.mean(axis=0)
    deviations = rows - batch_mean[None]
    batch_covariance = jnp.matmul(deviations.T, deviations, precision="highest") / len(rows)
    weight = 1 / (moments.batch_count + 1)
    shift = batch_mean - moments.mean
    shifted_covariance = moments.covariance + weight * jnp.outer(shift, shift)
    return Moments(
        batch_count=moments.batch_count + 1,
        mean=moments.mean + weight * shift,
        covariance=(1 - weight) * shifted_covariance + weight * batch_covariance,
    )


def drop_feature(moments: Moments, index: int) -> Moments:
    """Return the moments without one feature. A negative `index` counts from the last feature."""
    feature_count = len(moments.mean) - 1
    kept = np.delete(np.arange(feature_count + 1), index % feature_count)
    return Moments(moments.batch_count, moments.mean[kept], moments.covariance[np.ix_(kept, kept)])


def compute_feature_scales(variances: Float[np.ndarray, "features"]) -> Float[np.ndarray, "features"]:
    """Return the divisor that standardizes each feature."""
    deviations = np.sqrt(variances)
    return deviations + SCALE_FLOOR * deviations.mean() + 1e-6


def solve_ridge(moments: Moments, penalty: float) -> tuple[Float[np.ndarray, "features"], float]:
    """Minimize the mean squared error plus `penalty` times the squared norm of the standardized weights.

    Returns:
        The weights and the bias, for unstandardized features.
    """
    mean = np.asarray(moments.mean, float)
    covariance = np.asarray(moments.covariance, float)
    feature_covariance = covariance[:-1, :-1]
    target_covariance = covariance[:-1, -1]
    scales = compute_feature_scales(np.diag(feature_covariance))
    system = feature_covariance / np.outer(scales, scales) + penalty * np.eye(len(scales))
    weights = np.linalg.solve(system, target_covariance / scales) / scales
    return weights, float(mean[-1] - mean[:-1] @ weights)
