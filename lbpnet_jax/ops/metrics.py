"""Error rates as JAX functions of arrays, for use inside `jax.jit` and `jax.vmap`.

The definitions are those of `evaluation.metrics`, which computes the reports' figures in float64 without JAX.
Scores are on any scale, and higher means live. A NaN score is always rejected. A rate is NaN if it needs a
class that is absent or has only NaN scores. Rates are piecewise constant, so their derivatives are 0.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike
from jaxtyping import Array, Bool, Float, Integer, Real, Shaped

Scores = Real[Array | np.ndarray, "samples"]
Labels = Shaped[Array | np.ndarray, "samples"]  # True or 1 for a live sample.
Rate = Float[Array, ""]


class ThresholdRates(NamedTuple):
    """The error rates at one threshold, as fractions.

    Attributes:
        far: The false acceptance rate, with all attack types pooled.
        frr: The false rejection rate of live samples.
        hter: The mean of `far` and `frr`.
        apcer: The highest acceptance rate of any attack type (ISO/IEC 30107-3).
        bpcer: The ISO/IEC 30107-3 name of `frr`.
        acer: The mean of `apcer` and `bpcer`.
    """

    far: Array
    frr: Array
    hter: Array
    apcer: Array
    bpcer: Array
    acer: Array


@jax.jit
def compute_eer(scores: Scores, live: Labels) -> Rate:
    """Compute the equal error rate: the mean of FAR and FRR at the threshold where they are closest.

    Args:
        scores: A score for each sample.
        live: Whether each sample is live.

    Returns:
        The rate. Of two equally close thresholds, the higher one is used.

    Raises:
        ValueError: If `scores` and `live` are not vectors of one length.

    Examples:
        >>> compute_eer(jnp.array([0.1, 0.6, 0.4, 0.9]), jnp.array([False, False, True, True])).item()
        0.5
    """
    accepted_attacks, rejected_live = _count_errors(scores, live)
    attack_count = accepted_attacks[-1]
    live_count = rejected_live[0]
    # Compare cross-multiplied counts instead of rates, so that rounding errors do not break ties in |FRR -
    # FAR|.
    index = jnp.argmin(jnp.abs(rejected_live * attack_count - accepted_attacks * live_count))
    return (accepted_attacks[index] / attack_count + rejected_live[index] / live_count) / 2


@jax.jit
def compute_auc(scores: Scores, live: Labels) -> Rate:
    """Compute the area under the ROC curve: the probability that a live sample scores above an attack.

    Args:
        scores: A score for each sample.
        live: Whether each sample is live.

    Returns:
        The area. A tie counts as 0.5.

    Raises:
        ValueError: If `scores` and `live` are not vectors of one length.

    Examples:
        >>> compute_auc(jnp.array([0.1, 0.6, 0.4, 0.9]), jnp.array([False, False, True, True])).item()
        0.75
    """
    accepted_attacks, rejected_live = _count_errors(scores, live)
    return 1 - jnp.trapezoid(rejected_live / rejected_live[0], accepted_attacks / accepted_attacks[-1])


@jax.jit
def compute_error_rates(
    scores: Scores,
    live: Labels,
    threshold: ArrayLike,
    attack_types: Integer[Array | np.ndarray, "samples"] | None = None,
) -> ThresholdRates:
    """Compute the error rates of accepting each sample with `score >= threshold`.

    Args:
        scores: A score for each sample.
        live: Whether each sample is live.
        threshold: A scalar on the scale of `scores`.
        attack_types: An integer that identifies each attack's type. It is ignored for live samples. The
            default is one type.

    Returns:
        The rates.

    Raises:
        ValueError: If `scores` and `live` are not vectors of one length.

    Examples:
        >>> scores = jnp.array([0.1, 0.6, 0.9])
        >>> rates = compute_error_rates(scores, jnp.array([0, 0, 1]), 0.5, attack_types=jnp.array([1, 2, 0]))
        >>> rates.far.item(), rates.apcer.item(), rates.bpcer.item()
        (0.5, 1.0, 0.0)
    """
    is_attack, is_live = _create_class_masks(scores, live)
    is_accepted = scores >= threshold
    far = jnp.mean(is_accepted, where=is_attack)
    frr = jnp.mean(~is_accepted, where=is_live)
    apcer = far
    if attack_types is not None:
        _, type_indices = jnp.unique(attack_types, return_inverse=True, size=len(scores))
        counts = jnp.stack([is_attack & is_accepted, is_attack], axis=1).astype(jnp.float32)
        accepted_counts, attack_counts = jax.ops.segment_sum(counts, type_indices, len(scores)).T
        apcer = jnp.nanmax(accepted_counts / attack_counts)
    return ThresholdRates(far, frr, (far + frr) / 2, apcer, frr, (apcer + frr) / 2)


def _create_class_masks(
    scores: Scores, live: Labels
) -> tuple[Bool[Array, "samples"], Bool[Array, "samples"]]:
    """Return the masks of attacks and of live samples. The mask of a class with no score is all False."""
    if scores.ndim != 1 or live.shape != scores.shape:
        raise ValueError(
            f"scores and live must both have shape (samples,), not {scores.shape} and {live.shape}. "
            "For (spoof, live) logits, pass logits[:, 1] - logits[:, 0]."
        )
    is_live = jnp.asarray(live) > 0
    has_score = ~jnp.isnan(scores)
    return ~is_live & (~is_live & has_score).any(), is_live & (is_live & has_score).any()


def _count_errors(scores: Scores, live: Labels) -> tuple[Float[Array, "points"], Float[Array, "points"]]:
    """Count accepted attacks and rejected live samples above the top score, and then at each score."""
    is_attack, is_live = _create_class_masks(scores, live)
    sort_keys = jnp.where(jnp.isnan(scores), jnp.inf, -jnp.asarray(scores, float))
    order = jnp.argsort(sort_keys)
    # `side="right"` assigns the same cumulative count to tied scores, because a threshold accepts all tied
    # scores or none.
    accepted_counts = jnp.pad(jnp.searchsorted(sort_keys[order], sort_keys[order], side="right"), (1, 0))

    def count_accepted_samples(mask: Array) -> Array:
        return jnp.cumulative_sum(mask[order], include_initial=True)[accepted_counts].astype(jnp.float32)

    return count_accepted_samples(is_attack), is_live.sum() - count_accepted_samples(is_live)
