"""The outputs of a network. This module imports no JAX, because the ONNX backend uses it too."""

from typing import Any, NamedTuple

from jaxtyping import Float

SPOOF = 0  # The index of the spoof logit.
LIVE = 1  # The index of the live logit.


class Outputs(NamedTuple):
    """NumPy or JAX arrays with one row for each region.

    Attributes:
        values: Two logits, or a Siamese network's embedding.
        features: A backbone's features for each test-time augmentation. None for other networks.
    """

    values: Float[Any, "regions outputs"]
    features: Float[Any, "regions augmentations features"] | None = None

    def slice_rows(self, start: int, stop: int) -> "Outputs":
        features = None if self.features is None else self.features[start:stop]
        return Outputs(self.values[start:stop], features)
