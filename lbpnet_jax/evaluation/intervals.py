"""95% confidence intervals that resample subjects or clips, and stay valid with few units or no errors.

The method is a Bayesian bootstrap with a pseudo-unit, which represents the subjects that the test set does
not. It makes no error for the optimistic bound, and is always misclassified for the pessimistic one. Its
expected weight is half a unit, as in the Jeffreys prior. For k errors among n binary units, the upper bound
is therefore a quantile of Beta(k + 1/2, n - k).

For EER and AUC, the pessimistic pseudo-unit has half the measured AUC: a good detector is assumed to rank an
unseen subject no worse than by chance.
"""

from statistics import NormalDist
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int

from lbpnet_jax.evaluation.metrics import ErrorCounts, ErrorCurve, ErrorRates, ScoreRanking
from lbpnet_jax.evaluation.scores import ScoreSet

RESAMPLE_COUNT = 1000
HIGHER_IS_BETTER = ("auc", "accuracy")

# The resampling unit (subject or clip) of each sample, as consecutive integers from 0.
UnitIndices = Int[np.ndarray, " images"]


class Interval(NamedTuple):
    low: float
    high: float


class ConfidenceIntervals(NamedTuple):
    """The intervals of a test set's error rates.

    Attributes:
        unit: The resampling unit, "subject" or "clip".
        unit_count: The number of units.
        live_unit_count: The number of units that have a live sample.
        spoof_unit_count: The number of units that have an attack.
        bounds: The interval of each defined rate, by name.
    """

    unit: str
    unit_count: int
    live_unit_count: int
    spoof_unit_count: int
    bounds: dict[str, Interval]


class ResamplingUnits(NamedTuple):
    """The record field that defines the units, and the unit of each sample."""

    field: str
    indices: UnitIndices


class _BootstrapDistribution(NamedTuple):
    rates: list[ErrorRates]
    apcer_by_type: list[Float[np.ndarray, "_types"]]

    def add_resample(self, ranking: ScoreRanking, counts: ErrorCounts, curve: ErrorCurve) -> None:
        self.rates.append(ranking.compute_rates_from_counts(counts, curve))
        self.apcer_by_type.append(counts.errors[1:] / counts.samples[1:])

    def compute_quantile(self, rate_name: str, probability: float) -> float:
        return np.quantile([getattr(rates, rate_name) for rates in self.rates], probability)


def find_resampling_units(score_set: ScoreSet) -> ResamplingUnits | None:
    """Group samples by subject, or else by clip. Return None if some record lacks each field."""
    for field in ("subject", "clip"):
        values = [getattr(record, field) for record in score_set.records]
        if values and all(values):
            _, indices = np.unique(np.array(values, object), return_inverse=True)
            return ResamplingUnits(field, indices)
    return None


def compute_intervals(score_set: ScoreSet, threshold: float) -> ConfidenceIntervals | None:
    """Return the intervals of the rates at `threshold`, or None if there are no resampling units."""
    units = find_resampling_units(score_set)
    if units is None:
        return None
    return ConfidenceIntervals(
        unit=units.field,
        unit_count=len(set(units.indices)),
        live_unit_count=len(set(units.indices[score_set.live_mask])),
        spoof_unit_count=len(set(units.indices[~score_set.live_mask])),
        bounds=compute_bounds(score_set, threshold, units.indices, RESAMPLE_COUNT),
    )


def compute_bounds(
    score_set: ScoreSet, threshold: float, unit_indices: UnitIndices, resample_count: int
) -> dict[str, Interval]:
    """Bootstrap a 95% interval for each error rate.

    Args:
        score_set: The scores.
        threshold: The decision threshold.
        unit_indices: The resampling unit of each sample.
        resample_count: The number of bootstrap resamples.

    Returns:
        The interval of each defined rate, by name. It always contains the measured value.
    """
    optimistic, pessimistic = _run_bootstrap(score_set, threshold, unit_indices, resample_count)
    bounds = {}
    for name, value in vars(ScoreRanking(score_set).compute_rates(threshold)).items():
        if value is None:
            continue
        lower = pessimistic if name in HIGHER_IS_BETTER else optimistic
        upper = optimistic if name in HIGHER_IS_BETTER else pessimistic
        # APCER is a maximum over attack types and is biased upward, so the lower bound is computed per attack
        # type with a Bonferroni correction.
        if name == "apcer":
            type_count = len(score_set.attack_indices)
            low = np.quantile(lower.apcer_by_type, 0.025 / type_count, axis=0).max()
        # The EER can also be the maximum of two rates, so its lower bound uses the 0.005 quantile instead of
        # 0.025.
        else:
            low = lower.compute_quantile(name, 0.005 if name == "eer" else 0.025)
        high = upper.compute_quantile(name, 0.975)
        bounds[name] = Interval(float(np.clip(low, 0, value)), float(np.clip(high, value, 1)))
    return bounds


def _run_bootstrap(
    score_set: ScoreSet, threshold: float, unit_indices: UnitIndices, resample_count: int
) -> tuple[_BootstrapDistribution, _BootstrapDistribution]:
    """Draw exponential unit weights, and return the optimistic and the pessimistic distribution."""
    ranking = ScoreRanking(score_set)
    measured_curve = ranking.compute_curve()
    failure_curve = _create_failure_curve(measured_curve) if measured_curve.has_both_classes else None
    # The pseudo-unit's size in each category of `ErrorCounts` is the size-biased mean of the units' sizes.
    categories = [np.flatnonzero(score_set.live_mask), *score_set.attack_indices.values()]
    pseudo_sizes = np.array(
        [np.square(np.bincount(unit_indices[indices])).sum() / max(len(indices), 1) for indices in categories]
    )

    rng = np.random.default_rng(0)
    unit_count = unit_indices.max() + 1
    optimistic = _BootstrapDistribution([], [])
    pessimistic = _BootstrapDistribution([], [])
    for pseudo_weight in _compute_pseudo_weights(resample_count):
        weights = rng.standard_exponential(unit_count)[unit_indices]
        pseudo_counts = pseudo_weight * pseudo_sizes
        samples, errors = ranking.count_errors(threshold, weights)
        optimistic_counts = ErrorCounts(samples + pseudo_counts, errors)
        pessimistic_counts = ErrorCounts(samples + pseudo_counts, errors + pseudo_counts)
        optimistic_curve = pessimistic_curve = measured_curve
        if failure_curve is not None:
            curve = ranking.compute_curve(weights)
            live_weight = pseudo_counts[0]
            attack_weight = pseudo_counts[1:].sum()
            optimistic_curve = _add_separable_samples(curve, attack_weight, live_weight)
            pessimistic_curve = ErrorCurve(
                curve.accepted_attacks + attack_weight * failure_curve.accepted_attacks,
                curve.rejected_live + live_weight * failure_curve.rejected_live,
            )
        optimistic.add_resample(ranking, optimistic_counts, optimistic_curve)
        pessimistic.add_resample(ranking, pessimistic_counts, pessimistic_curve)
    return optimistic, pessimistic


def _compute_pseudo_weights(resample_count: int) -> Float[np.ndarray, " resamples"]:
    """Return evenly spaced quantiles of Gamma(1/2), the distribution of half a squared normal variable.

    With few units this weight dominates the bounds, and random draws would add Monte Carlo error to them.
    """
    probabilities = (np.arange(resample_count) + 0.5) / resample_count
    return np.array([NormalDist().inv_cdf((1 + probability) / 2) ** 2 / 2 for probability in probabilities])


def _create_failure_curve(curve: ErrorCurve) -> ErrorCurve:
    """Return the pessimistic pseudo-unit's FAR and FRR at each point of the measured `curve`.

    Each of its attacks scores as high as a live sample does, and each live sample as low as an attack. Adding
    the measured rate keeps it worse than `curve` when the detector is near chance.
    """
    far = curve.far
    frr = curve.frr
    return ErrorCurve(np.minimum(far + (1 - frr), 1), np.minimum(frr + (1 - far), 1))


def _add_separable_samples(curve: ErrorCurve, attack_weight: float, live_weight: float) -> ErrorCurve:
    """Add an attack below every score and a live sample above every score, with the given weights."""
    attacks, live = curve
    return ErrorCurve(
        np.concatenate([[attacks[0] + attack_weight], attacks, [0]]),
        np.concatenate([[0], live, [live[-1] + live_weight]]),
    )
