"""Scoring for a Siamese network, whose shared branch is any network with an embedding as its output."""

from typing import Any

from jaxtyping import Float

MARGIN = 1.0  # The contrastive loss's margin between a spoof and a live reference.
# Scales the embedding layer's initial kernel. Initial distances far above MARGIN cause feature collapse.
INITIAL_SCALE = 0.05
_LOGIT_SCALE = 8.0  # This scale maps embedding distances in [0, MARGIN] to scores from 0.98 down to 0.02.

Embeddings = Float[Any, "batch features"]
References = Float[Any, "... references features"]


def compute_liveness_logits(probes: Embeddings, references: References) -> Float[Any, "batch"]:
    """Convert distances from live references into logits.

        logit = 8 * (MARGIN / 2 - mean_r ||probe - reference_r||)

    Args:
        probes: The embeddings to score, as a NumPy or JAX array.
        references: Live embeddings for each probe. A batch axis that is absent or of size 1 is broadcast.

    Returns:
        A logit for each probe. Higher means live.
    """
    distances = ((probes[:, None] - references) ** 2).sum(axis=-1) ** 0.5
    return _LOGIT_SCALE * (MARGIN / 2 - distances.mean(axis=-1))
