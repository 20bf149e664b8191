"""Paired differences between the error rates of two detectors on the same samples, with 95% intervals.

Both detectors get the same bootstrap weights, so that a subject's difficulty cancels. The interval is
Student's t interval on the bootstrap standard error. A percentile interval has too many false positives
with few subjects.
"""

from operator import attrgetter
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from lbpnet_jax.evaluation import intervals
from lbpnet_jax.evaluation.metrics import SampleWeights, ScoreRanking
from lbpnet_jax.evaluation.scores import ScoreSet

PAIRED_RATES = ("eer", "hter", "auc")

_get_paired_rates = attrgetter(*PAIRED_RATES)


class Difference(NamedTuple):
    """The second detector's rate minus the first's. The bounds are None without a variance estimate."""

    value: float
    low: float | None
    high: float | None

    @property
    def is_significant(self) -> bool:
        return self.low is not None and self.high is not None and not self.low <= 0 <= self.high


def align_scores(first: ScoreSet, second: ScoreSet) -> ScoreSet | None:
    """Return the scores of `second` on the records of `first`, or None if their paths or labels differ."""
    index_by_key = {(record.path, record.live): index for index, record in enumerate(second.records)}
    keys = [(record.path, record.live) for record in first.records]
    if not (len(keys) == len(index_by_key) == len(second.records) and index_by_key.keys() == set(keys)):
        return None
    return ScoreSet(first.records, second.scores[[index_by_key[key] for key in keys]])


def compute_differences(
    first: ScoreSet, second: ScoreSet, thresholds: tuple[float, float], resample_count: int
) -> dict[str, Difference]:
    """Compute the paired difference in each of `PAIRED_RATES`.

    Args:
        first: The first detector's scores. Its records define the resampling units.
        second: The second detector's scores, aligned with `first`.
        thresholds: The threshold of each detector.
        resample_count: The number of bootstrap resamples.

    Returns:
        The difference in each rate that is defined for both detectors, by name.
    """
    from scipy.special import stdtrit

    first_ranking = ScoreRanking(first)
    second_ranking = ScoreRanking(second)

    def subtract_rates(weights: SampleWeights | None) -> Float[np.ndarray, " rates"]:
        first_rates = first_ranking.compute_rates(thresholds[0], weights)
        second_rates = second_ranking.compute_rates(thresholds[1], weights)
        first_values = np.array(_get_paired_rates(first_rates), float)
        second_values = np.array(_get_paired_rates(second_rates), float)
        return second_values - first_values

    margins = np.zeros(len(PAIRED_RATES))
    units = intervals.find_resampling_units(first)
    if units:
        sizes_by_class = [np.bincount(units.indices[mask]) for mask in (first.live_mask, ~first.live_mask)]
        if min(map(np.count_nonzero, sizes_by_class)) > 1:
            rng = np.random.default_rng(0)
            unit_count = units.indices.max() + 1
            replicates = [
                subtract_rates(rng.standard_exponential(unit_count)[units.indices])
                for _ in range(resample_count)
            ]
            # `effective_size` is Kish's effective sample size, which is below `unit_count` if the units
            # differ in size.
            effective_size = max(min(sizes.sum() ** 2 / (sizes**2).sum() for sizes in sizes_by_class), 2)
            # Dirichlet weights underestimate the variance of a mean by a factor of (n - 1) / (n + 1).
            correction = np.sqrt((effective_size + 1) / (effective_size - 1))
            margins = stdtrit(effective_size - 1, 0.975) * np.std(replicates, axis=0) * correction

    differences = {}
    for name, value, margin in zip(
        PAIRED_RATES, subtract_rates(None).tolist(), margins.tolist(), strict=True
    ):
        if np.isnan(value):
            continue
        if margin > 1e-12:
            differences[name] = Difference(value, value - margin, value + margin)
        else:
            differences[name] = Difference(value, None, None)
    return differences


def find_significant_rates(
    first: ScoreSet,
    second: ScoreSet,
    thresholds: tuple[float, float],
    resample_count: int,
    differences: dict[str, Difference],
) -> set[str]:
    """Return the rates whose difference is significant, and is not caused by unassessed attacks.

    An unassessed attack counts as rejected, which favors the detector that did not score it. The difference
    must therefore also be significant, with the same sign, on the attacks that both detectors scored.

    Args:
        first: The first detector's scores.
        second: The second detector's scores, aligned with `first`.
        thresholds: The threshold of each detector.
        resample_count: The number of bootstrap resamples.
        differences: The result of `compute_differences` for the same arguments.
    """
    is_comparable = first.live_mask | (first.assessed_mask & second.assessed_mask)
    significant_rates = {name for name, difference in differences.items() if difference.is_significant}
    if is_comparable.all() or not significant_rates:
        return significant_rates
    indices = np.flatnonzero(is_comparable)
    restricted = compute_differences(
        first.select_indices(indices), second.select_indices(indices), thresholds, resample_count
    )
    return {
        name
        for name, difference in restricted.items()
        if name in significant_rates
        and difference.is_significant
        and difference.value * differences[name].value > 0
    }
