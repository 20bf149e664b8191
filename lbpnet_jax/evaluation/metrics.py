"""Error rates. A sample is accepted if score >= threshold. An unassessed sample is always rejected."""

import bisect
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from lbpnet_jax.evaluation.scores import ScoreSet

SampleWeights = Float[np.ndarray, " images"]


@dataclass(frozen=True)
class ErrorRates:
    """Rates as fractions. A rate is None if it needs a class that is absent or has no score.

    Attributes:
        eer: The equal error rate: the mean of FAR and FRR at the threshold where they are closest.
        auc: The area under the ROC curve.
        accuracy: The fraction of samples that are classified correctly.
        hter: The half total error rate: the mean of `far` and `frr`.
        far: The false acceptance rate, with all attack types pooled.
        frr: The false rejection rate of live samples.
        apcer: The highest acceptance rate of any attack type (ISO/IEC 30107-3).
        bpcer: The ISO/IEC 30107-3 name of `frr`.
        acer: The mean of `apcer` and `bpcer`.
    """

    eer: float | None
    auc: float | None
    accuracy: float | None
    hter: float | None
    far: float | None
    frr: float | None
    apcer: float | None
    bpcer: float | None
    acer: float | None

    def get_rate(self, name: str) -> float | None:
        """Return the rate with the attribute name `name`."""
        return getattr(self, name)


@dataclass(frozen=True)
class Metrics(ErrorRates):
    """Error rates with their sample counts and the non-response rates of ISO/IEC 30107-3.

    Attributes:
        live_count: The number of live samples.
        spoof_count: The number of attacks.
        unassessed_count: The number of samples without a score.
        apnrr: The unassessed fraction of attacks. None in the files of earlier releases.
        bpnrr: The unassessed fraction of live samples. None in the files of earlier releases.
        bpcer10: The lowest BPCER of any threshold with an APCER of at most 1/10.
        bpcer20: The same for an APCER of at most 1/20.
        bpcer100: The same for an APCER of at most 1/100.
    """

    live_count: int
    spoof_count: int
    unassessed_count: int
    apnrr: float | None = None
    bpnrr: float | None = None
    bpcer10: float | None = None
    bpcer20: float | None = None
    bpcer100: float | None = None


class ErrorCurve(NamedTuple):
    """Error counts at each distinct score threshold, ascending. The last point rejects all samples.

    Attributes:
        accepted_attacks: The number, or total weight, of false acceptances at each point.
        rejected_live: The number, or total weight, of false rejections at each point.
    """

    accepted_attacks: Float[np.ndarray, " points"]
    rejected_live: Float[np.ndarray, " points"]

    @property
    def has_both_classes(self) -> bool:
        return bool(self.accepted_attacks[0] and self.rejected_live[-1])

    @property
    def far(self) -> Float[np.ndarray, " points"]:
        return self.accepted_attacks / self.accepted_attacks[0]

    @property
    def frr(self) -> Float[np.ndarray, " points"]:
        return self.rejected_live / self.rejected_live[-1]

    def find_eer_index(self) -> int:
        """Return the index at which FAR and FRR are closest. Ties resolve to the higher threshold."""
        attacks, live = self

        def compute_rate_gap(index: int) -> float:
            # Return FRR - FAR, multiplied by both class sizes so that integer counts compare exactly.
            return live[index] * attacks[0] - attacks[index] * live[-1]

        crossing = bisect.bisect_left(range(len(live)), 0.0, key=compute_rate_gap)
        return crossing if compute_rate_gap(crossing) <= -compute_rate_gap(crossing - 1) else crossing - 1

    def compute_eer(self) -> float:
        attacks, live = self
        index = self.find_eer_index()
        return float(attacks[index] / attacks[0] + live[index] / live[-1]) / 2

    def compute_auc(self) -> float:
        """Return the probability that a live sample scores above an attack. A tie counts as 0.5."""
        attacks, live = self
        widths = np.diff(live)
        misordered_pairs = (
            np.einsum("i,i", attacks[:-1], widths) + np.einsum("i,i", attacks[1:], widths)
        ) / 2
        return 1 - float(misordered_pairs / (attacks[0] * live[-1]))


class ErrorCounts(NamedTuple):
    """Weighted counts by category. Category 0 is live, and the attack types follow in sorted order."""

    samples: np.ndarray
    errors: np.ndarray


class ScoreRanking:
    """Sorts scores once, so that each bootstrap resample computes its rates in linear time.

    The methods' `weights` parameter is each sample's bootstrap weight. None weights all samples equally.

    Attributes:
        unique_scores: The distinct scores, ascending. Unassessed samples count as -inf.
    """

    def __init__(self, score_set: ScoreSet) -> None:
        self._live_mask = score_set.live_mask
        self._scores = score_set.ranked_scores
        self.unique_scores, ranks = np.unique(self._scores, return_inverse=True)
        self._point_count = len(self.unique_scores) + 1
        self._histogram_indices = self._live_mask * self._point_count + ranks + 1
        self._categories = np.zeros(len(self._live_mask), dtype=int)
        for category, indices in enumerate(score_set.attack_indices.values(), start=1):
            self._categories[indices] = category
        self._category_count = self._categories.max(initial=0) + 1
        self._unscored_labels = find_fully_unassessed_classes(score_set)

    def compute_curve(self, weights: SampleWeights | None = None) -> ErrorCurve:
        counts = np.bincount(self._histogram_indices, weights, minlength=2 * self._point_count)
        attacks, live = counts.reshape(2, -1)
        if "spoof" in self._unscored_labels:
            attacks[:] = 0
        if "live" in self._unscored_labels:
            live[:] = 0
        # Compute the cumulative sums in place. Over 1,000 resamples, page faults from allocating new arrays
        # would double the run time.
        np.cumsum(attacks, out=attacks)
        np.cumsum(live, out=live)
        np.subtract(attacks[-1], attacks, out=attacks)
        return ErrorCurve(attacks, live)

    def count_errors(self, threshold: float, weights: SampleWeights | None = None) -> ErrorCounts:
        is_error = (self._scores >= threshold) != self._live_mask
        counts = np.bincount(2 * self._categories + is_error, weights, minlength=2 * self._category_count)
        correct, errors = counts.reshape(-1, 2).T
        return ErrorCounts(correct + errors, errors)

    def compute_rates(self, threshold: float, weights: SampleWeights | None = None) -> ErrorRates:
        return self.compute_rates_from_counts(
            self.count_errors(threshold, weights), self.compute_curve(weights)
        )

    def compute_rates_from_counts(self, counts: ErrorCounts, curve: ErrorCurve) -> ErrorRates:
        """Return the rates at a threshold from its `counts`, and EER and AUC from `curve`."""
        samples, errors = counts
        far = apcer = frr = accuracy = None
        attack_categories = np.flatnonzero(samples[1:]) + 1
        if attack_categories.size and "spoof" not in self._unscored_labels:
            far = _compute_ratio(errors[1:].sum(), samples[1:].sum())
            apcer = float((errors[attack_categories] / samples[attack_categories]).max())
        if "live" not in self._unscored_labels:
            frr = _compute_ratio(errors[0], samples[0])
        if not self._unscored_labels:
            accuracy = _compute_ratio(samples.sum() - errors.sum(), samples.sum())
        return ErrorRates(
            eer=curve.compute_eer() if curve.has_both_classes else None,
            auc=curve.compute_auc() if curve.has_both_classes else None,
            accuracy=accuracy,
            hter=_average_rates(far, frr),
            far=far,
            frr=frr,
            apcer=apcer,
            bpcer=frr,
            acer=_average_rates(apcer, frr),
        )


def compute_metrics(score_set: ScoreSet, threshold: float) -> Metrics:
    """Return the error rates at `threshold`, the non-response rates and the sample counts."""
    live_mask = score_set.live_mask
    live_count = int(live_mask.sum())
    spoof_count = len(live_mask) - live_count
    unassessed_mask = ~score_set.assessed_mask
    return Metrics(
        **vars(ScoreRanking(score_set).compute_rates(threshold)),
        live_count=live_count,
        spoof_count=spoof_count,
        unassessed_count=int(unassessed_mask.sum()),
        apnrr=_compute_ratio(unassessed_mask[~live_mask].sum(), spoof_count),
        bpnrr=_compute_ratio(unassessed_mask[live_mask].sum(), live_count),
        bpcer10=compute_bpcer_at_apcer(score_set, 1 / 10),
        bpcer20=compute_bpcer_at_apcer(score_set, 1 / 20),
        bpcer100=compute_bpcer_at_apcer(score_set, 1 / 100),
    )


def compute_bpcer_at_apcer(score_set: ScoreSet, max_apcer: float) -> float | None:
    """Return the lowest BPCER of any threshold that accepts at most `max_apcer` of every attack type.

    Args:
        score_set: The scores.
        max_apcer: A fraction in [0, 1). A type with fewer than 1 / `max_apcer` attacks must have no error.

    Returns:
        The rate, or None if either class has no score.
    """
    if len(set(score_set.live_mask[score_set.assessed_mask])) < 2:
        return None
    scores = score_set.ranked_scores
    highest_rejected_score = max(
        np.sort(scores[indices])[-1 - count_allowed_errors(max_apcer, len(indices))]
        for indices in score_set.attack_indices.values()
    )
    return float((scores[score_set.live_mask] <= highest_rejected_score).mean())


def count_allowed_errors(max_rate: float, sample_count: int) -> int:
    """Return floor(`max_rate` * `sample_count`), without the rounding error of that product."""
    return int((np.arange(1, sample_count + 1) / sample_count <= max_rate).sum())


def compute_error_curve(score_set: ScoreSet) -> ErrorCurve:
    return ScoreRanking(score_set).compute_curve()


def find_fully_unassessed_classes(score_set: ScoreSet) -> list[str]:
    """Return each of the labels "live" and "spoof" whose samples exist and are all unassessed."""
    masks = {"live": score_set.live_mask, "spoof": ~score_set.live_mask}
    return [label for label, mask in masks.items() if mask.any() and not score_set.assessed_mask[mask].any()]


def _compute_ratio(numerator: float, denominator: float) -> float | None:
    return float(numerator / denominator) if denominator else None


def _average_rates(first: float | None, second: float | None) -> float | None:
    return None if first is None or second is None else (first + second) / 2
