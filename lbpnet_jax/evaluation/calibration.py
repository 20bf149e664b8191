"""Threshold calibration on a user's captures, with the error rates to expect for new subjects."""

import itertools
from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np

from lbpnet_jax.data.splits.partition import find_linked_groups
from lbpnet_jax.errors import UserError
from lbpnet_jax.evaluation import intervals, thresholds
from lbpnet_jax.evaluation.scores import ScoreSet
from lbpnet_jax.evaluation.summary import has_reversed_scores

MIN_ATTACK_COUNT = 10  # The minimum number of distinct scored attacks required to lower the threshold.


class Calibration(NamedTuple):
    """The selected threshold, and summary lines with the resulting error rates."""

    threshold: float
    summary_lines: list[str]


def calibrate_threshold(
    score_set: ScoreSet,
    current_threshold: float,
    *,
    apcer: float | None = None,
    bpcer: float | None = None,
    allow_lower_threshold: bool = False,
) -> Calibration:
    """Select a threshold for a target error rate or, without a target, at the equal error rate.

    Args:
        score_set: The scores of the calibration data.
        current_threshold: The detector's threshold before calibration.
        apcer: The target APCER, as a fraction. It takes precedence over `bpcer`.
        bpcer: The target BPCER, as a fraction.
        allow_lower_threshold: Whether the threshold may decrease with under `MIN_ATTACK_COUNT` attacks.

    Raises:
        UserError: If attacks score above live samples, or the scores cannot determine the threshold.
    """
    if has_reversed_scores(score_set):
        raise UserError(
            "The attacks score higher than the live images, so no threshold separates them. "
            "Check the labels, or train on these images."
        )
    if apcer is not None:
        threshold = thresholds.compute_apcer_threshold(score_set, apcer)
    elif bpcer is not None:
        threshold = thresholds.compute_bpcer_threshold(score_set, bpcer)
    else:
        threshold = thresholds.compute_eer_threshold(score_set)

    lines = [f"Threshold: {current_threshold:.6g} before, {threshold:.6g} now."]
    target_rates = {"apcer": apcer, "bpcer": bpcer}
    attack_count = _count_distinct_attacks(score_set)
    if threshold < current_threshold and apcer is None and attack_count < MIN_ATTACK_COUNT:
        if allow_lower_threshold:
            lines.append(f"{attack_count} scored attacks are too few to measure the APCER increase.")
        else:
            lines = [
                f"Threshold: kept at {current_threshold:.6g}. The target was not applied.",
                f"The target would lower it to {threshold:.6g}, which accepts more attacks. Measuring that "
                f"needs {MIN_ATTACK_COUNT} distinct scored attacks, and there are {attack_count}. "
                "Add attacks to --source, or pass --allow-lower-threshold.",
            ]
            threshold = current_threshold
            target_rates = {}
    lines += _describe_error_rates(score_set, current_threshold, threshold, target_rates)
    return Calibration(float(threshold), lines)


def estimate_required_subjects(target: float) -> int:
    """Return the subject count at which an error rate of `target` has an upper 95% bound of 2 * `target`."""
    from scipy.special import betaincinv

    counts = np.unique(np.geomspace(2, 1e9, 2000).astype(int))
    upper_bounds = betaincinv(target * counts + 0.5, (1 - target) * counts, 0.975)
    return int(counts[np.argmax(upper_bounds <= 2 * target)])


def _count_distinct_attacks(score_set: ScoreSet) -> int:
    attacks = itertools.compress(score_set.records, score_set.assessed_mask & ~score_set.live_mask)
    return len({record.digest or record.path for record in attacks})


def _describe_error_rates(
    score_set: ScoreSet, old_threshold: float, new_threshold: float, targets: Mapping[str, float | None]
) -> Iterator[str]:
    groups = find_linked_groups(score_set.records)
    unit_by_path = {record.path: index for index, group in enumerate(groups) for record in group}
    unit_indices = np.array([unit_by_path[record.path] for record in score_set.records])
    bounds = intervals.compute_bounds(score_set, new_threshold, unit_indices, intervals.RESAMPLE_COUNT)
    are_subjects_known = all(record.subject for record in score_set.records)
    unit_name = "subjects" if are_subjects_known else "groups of near-duplicates"
    is_old_error = (score_set.scores >= old_threshold) != score_set.live_mask
    is_new_error = (score_set.scores >= new_threshold) != score_set.live_mask

    for rate_name, error_name, non_response_name, class_mask in (
        ("bpcer", "live images rejected", "BPNRR", score_set.live_mask),
        ("apcer", "spoofs accepted", "APNRR", ~score_set.live_mask),
    ):
        sample_count = class_mask.sum()
        if not sample_count:
            continue
        unassessed_count = np.sum(class_mask & ~score_set.assessed_mask)
        non_response = f"{non_response_name} {unassessed_count / sample_count:.1%}"
        if unassessed_count == sample_count:
            yield f"{rate_name.upper()} is undefined: all {sample_count} are unassessed ({non_response})."
            continue
        yield (
            f"Of {sample_count} {error_name}: {is_old_error[class_mask].mean():.1%} before, "
            f"{is_new_error[class_mask].mean():.1%} now. "
            f"That counts {unassessed_count} unassessed as rejected ({non_response})."
        )
        low, high = bounds[rate_name]
        unit_count = len(set(unit_indices[class_mask]))
        qualifier = " of the worst type" if rate_name == "apcer" else ""
        yield (
            f"  For new subjects, expect {low:.1%} to {high:.1%}{qualifier} "
            f"(95% interval, from {unit_count} {unit_name})."
        )
        target = targets.get(rate_name)
        if target and high > 2 * target:
            extra_count = max(estimate_required_subjects(target) - unit_count, unit_count // 4 + 1)
            yield f"  For an upper bound below {200 * target:g}%, add about {extra_count:,} more subjects."
    if not are_subjects_known:
        yield (
            "The subjects are unknown, so each group counts as one subject. If there are fewer subjects, "
            "the rates for new ones may be far higher. Put each subject's images in its own directory."
        )
