"""Measures the coverage probability and the width of the 95% confidence intervals, on simulated subjects.

python -m benchmarks.coverage
"""

from typing import NamedTuple

import numpy as np
from tabulate import tabulate

from lbpnet_jax.data.records import Record
from lbpnet_jax.evaluation import intervals
from lbpnet_jax.evaluation.metrics import ScoreRanking
from lbpnet_jax.evaluation.scores import ScoreSet

RATE_NAMES = ("far", "frr", "hter", "apcer", "eer", "auc")
# Each function samples a subject's (mean score margin from the threshold, image count) for one class.
POPULATIONS = {
    "rare errors, homogeneous subjects": lambda rng: (2.4, 10),
    "heterogeneous subjects": lambda rng: (rng.normal(2.5, 1.5), 10),
    "5% of subjects always fail": lambda rng: (-9 if rng.random() < 0.05 else 3, 10),
    "unbalanced image counts": lambda rng: (rng.normal(2.5, 1.5), 1 + int(rng.lognormal(2, 1))),
    "detector near chance": lambda rng: (rng.normal(0.3, 1.5), 10),
}


class SimulationResult(NamedTuple):
    """The intervals' performance on one population.

    Attributes:
        coverage: The fraction of trials whose interval contains the true rate, by rate name.
        mean_width: The mean width of the interval, by rate name.
        percentile_coverage: The coverage of FAR by the standard percentile bootstrap, as a baseline.
    """

    coverage: dict[str, float]
    mean_width: dict[str, float]
    percentile_coverage: float


def sample_score_set(population, subject_count, rng):
    """Simulate live, print attack and replay attack scores for each subject. The threshold is 0."""
    records = []
    scores = []
    for subject in range(subject_count):
        for attack_type in ("", "print", "replay"):
            margin, image_count = population(rng)
            records += [
                Record("", not attack_type, subject=str(subject), attack_type=attack_type)
            ] * image_count
            scores.extend((-1 if attack_type else 1) * rng.normal(margin, 1, image_count))
    return ScoreSet(records, np.array(scores), ())


def compute_percentile_far_bounds(score_set, unit_indices, resample_count, rng):
    """Return the standard percentile bootstrap interval of FAR."""
    attack_counts = np.bincount(unit_indices, ~score_set.live_mask)
    error_counts = np.bincount(unit_indices, ~score_set.live_mask & (score_set.scores >= 0))
    unit_count = len(attack_counts)
    weights = rng.multinomial(unit_count, np.full(unit_count, 1 / unit_count), resample_count)
    return np.quantile((weights @ error_counts) / (weights @ attack_counts), (0.025, 0.975))


def measure_coverage(population, subjects, trials, resamples):
    """Estimate how often each interval contains the population's true rate, and how wide it is.

    Args:
        population: A value of `POPULATIONS`.
        subjects: The number of subjects in each simulated test set.
        trials: The number of simulated test sets.
        resamples: The number of bootstrap resamples for each interval.
    """
    rng = np.random.default_rng(0)
    true_rates = ScoreRanking(sample_score_set(population, 10_000, rng)).compute_rates(0)
    trial_bounds = []
    percentile_bounds = []
    for _ in range(trials):
        score_set = sample_score_set(population, subjects, rng)
        unit_indices = intervals.find_resampling_units(score_set).indices
        trial_bounds.append(intervals.compute_bounds(score_set, 0, unit_indices, resamples))
        percentile_bounds.append(compute_percentile_far_bounds(score_set, unit_indices, resamples, rng))

    coverage = {}
    mean_width = {}
    for name in RATE_NAMES:
        rate_bounds = [bounds[name] for bounds in trial_bounds]
        coverage[name] = compute_coverage(rate_bounds, true_rates.get_rate(name))
        mean_width[name] = np.diff(rate_bounds).mean()
    return SimulationResult(coverage, mean_width, compute_coverage(percentile_bounds, true_rates.far))


def compute_coverage(bounds, true_rate):
    return np.mean([low <= true_rate <= high for low, high in bounds])


def main():
    coverage_rows = []
    width_rows = []
    for title, population in POPULATIONS.items():
        for subject_count in (5, 20, 100):
            result = measure_coverage(population, subject_count, trials=200, resamples=300)
            coverage_rows.append(
                [title, subject_count, *result.coverage.values(), result.percentile_coverage]
            )
            width_rows.append([title, subject_count, *result.mean_width.values()])
    header = ["Subjects", *RATE_NAMES]
    print(tabulate(coverage_rows, ["Coverage", *header, "far, plain bootstrap"], floatfmt=".3f"), end="\n\n")
    print(tabulate(width_rows, ["Mean width", *header], floatfmt=".3f"))


if __name__ == "__main__":
    main()
