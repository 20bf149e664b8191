"""Measures the type I error rate and the power of the paired test in `lbpnet compare`, by simulation.

python -m benchmarks.false_alarms
"""

import numpy as np
from tabulate import tabulate

from lbpnet_jax.data.records import Record
from lbpnet_jax.evaluation.paired_comparison import PAIRED_RATES, compute_differences
from lbpnet_jax.evaluation.scores import ScoreSet


def simulate_score_sets(subject_count, effect_size, uneven, rng):
    """Return two detectors' scores on the same records, with correlated errors within each subject."""
    records = []
    margins = []
    for subject in range(subject_count):
        for is_live in (True, False):
            frame_count = 1 + int(rng.lognormal(2, 1)) if uneven else 10
            for index in range(frame_count):
                records.append(Record(f"{subject}/{is_live}/{index}", is_live, subject=str(subject)))
            shared_margin = rng.normal(1.5, 0.7)
            detector_offsets = rng.normal(0, 0.7, 2)
            frame_noise = rng.normal(0, 0.5, (frame_count, 2))
            margins.append(shared_margin + detector_offsets + frame_noise)
    signs = np.array([1 if record.live else -1 for record in records])
    margins_by_detector = (np.concatenate(margins) - (0, effect_size)).T
    return [ScoreSet(records, signs * detector_margins, ()) for detector_margins in margins_by_detector]


def measure_rejection_rates(subjects, trials, resamples, effect_size=0.0, uneven=False):
    """Estimate how often the paired test reports a significant difference.

    Args:
        subjects: The number of subjects in each simulated test set.
        trials: The number of simulated test sets.
        resamples: The number of resamples in each test.
        effect_size: The amount subtracted from the second detector's margins. 0 is the null hypothesis.
        uneven: Whether the number of frames per subject is log-normal, instead of constant.

    Returns:
        The fraction of trials with a significant difference, for each of `PAIRED_RATES`.
    """
    rng = np.random.default_rng(0)
    is_significant = []
    for _ in range(trials):
        first, second = simulate_score_sets(subjects, effect_size, uneven, rng)
        differences = compute_differences(first, second, (0.0, 0.0), resamples)
        is_significant.append([differences[name].is_significant for name in PAIRED_RATES])
    return np.mean(is_significant, axis=0).tolist()


def main():
    rows = []
    for subject_count in (5, 15, 50):
        even_rates = measure_rejection_rates(subject_count, trials=400, resamples=100)
        uneven_rates = measure_rejection_rates(subject_count, trials=400, resamples=100, uneven=True)
        eer_power = measure_rejection_rates(subject_count, trials=100, resamples=100, effect_size=0.7)[0]
        rows.append([subject_count, *even_rates, *uneven_rates, eer_power])
    uneven_headers = [f"{name}, uneven" for name in PAIRED_RATES]
    print(tabulate(rows, ["Subjects", *PAIRED_RATES, *uneven_headers, "eer, power"], floatfmt=".3f"))


if __name__ == "__main__":
    main()
