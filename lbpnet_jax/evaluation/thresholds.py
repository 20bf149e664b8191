"""Selection of a decision threshold from labeled scores."""

import math
import sys

import numpy as np
from jaxtyping import Float

from lbpnet_jax.errors import UserError
from lbpnet_jax.evaluation.metrics import ScoreRanking, count_allowed_errors
from lbpnet_jax.evaluation.scores import ScoreSet


def compute_eer_threshold(score_set: ScoreSet) -> float:
    """Return the midpoint of the two scores around the equal error point. Unassessed samples are ignored.

    Raises:
        UserError: If either class has no score.
    """
    ranking = ScoreRanking(score_set.select_assessed())
    curve = ranking.compute_curve()
    if not curve.has_both_classes:
        missing_label = "spoof" if curve.rejected_live[-1] else "live"
        raise UserError(
            f"An equal-error threshold needs both classes, and no {missing_label} image was scored. "
            f"Add {missing_label} images, or calibrate with --apcer or --bpcer."
        )
    index = curve.find_eer_index()
    # All scores are equal, so return the smallest threshold that rejects every sample.
    if index == len(ranking.unique_scores):
        return _get_next_float(ranking.unique_scores[-1])
    low, high = ranking.unique_scores[index - 1 : index + 1].tolist()
    midpoint = low / 2 + high / 2
    return midpoint if low < midpoint <= high else high


def compute_apcer_threshold(score_set: ScoreSet, target: float) -> float:
    """Return the lowest attack score that accepts at most the fraction `target` of every attack type.

    Raises:
        UserError: If `target` is outside (0, 1), or an attack type has fewer than 1 / `target` scores.
    """
    score_set = score_set.select_assessed()
    groups = score_set.group_indices("attack_type") or {"": np.array([], int)}
    thresholds = []
    for attack_type, indices in groups.items():
        scores = np.sort(score_set.scores[indices])
        description = f"spoof images of type {attack_type!r}" if attack_type else "spoof images"
        max_errors = _require_allowed_errors(target, len(scores), description)
        accepted_scores = scores[scores > scores[-max_errors - 1]]
        thresholds.append(float(accepted_scores[0]) if accepted_scores.size else _get_next_float(scores[-1]))
    return max(thresholds)


def compute_bpcer_threshold(score_set: ScoreSet, target: float) -> float:
    """Return the highest live score that rejects at most the fraction `target` of live samples.

    Unassessed live samples count as rejected.

    Raises:
        UserError: If `target` is outside (0, 1), there are fewer than 1 / `target` live samples, or the
            unassessed ones alone exceed `target`.
    """
    scores = np.sort(score_set.scores[score_set.live_mask & score_set.assessed_mask])
    live_count = int(score_set.live_mask.sum())
    unassessed_count = live_count - len(scores)
    max_errors = _require_allowed_errors(target, live_count, "live images") - unassessed_count
    if max_errors < 0:
        raise UserError(
            f"{unassessed_count:,} of {live_count:,} live images are unassessed, so no threshold gives a "
            f"BPCER of {100 * target:g}%. Replace them (predict prints each reason), or raise the target."
        )
    # As in bob.measure, the threshold is strictly less than any tied scores that span the target quantile.
    candidates = scores[scores < np.append(scores, np.inf)[max_errors + 1]]
    return float(candidates[-1] if candidates.size else scores[0])


def are_probabilities(scores: Float[np.ndarray, " images"]) -> bool:
    return bool(((scores >= 0) & (scores <= 1)).all())


def _get_next_float(score: float) -> float:
    return min(math.nextafter(score, math.inf), sys.float_info.max)


def _require_allowed_errors(target: float, sample_count: int, description: str) -> int:
    if not 0 < target < 1:
        raise UserError(f"A target rate is a fraction between 0 and 1, such as 0.01 for 1%, not {target}.")
    max_errors = count_allowed_errors(target, sample_count)
    if not max_errors:
        raise UserError(
            f"Too few images: a target of {100 * target:g}% needs at least {np.ceil(1 / target):.0f} scored "
            f"{description}, and there are {sample_count}. Add images or raise the target."
        )
    return max_errors
