"""Views, which are the square uint8 inputs of a network, and batches of them."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from jaxtyping import Num, UInt8

from lbpnet_jax.data.registry import VIEWS

View = UInt8[np.ndarray, "_size _size _channels"]
Views = dict[str, View]  # Maps each view name to that view of one region.
# Maps each view name to a NumPy or JAX array with a leading region axis.
ViewBatch = Mapping[str, Num[Any, "regions _size _size _channels"]]


def get_view_shapes(names: Sequence[str], size: int, channels: int) -> dict[str, tuple[int, int, int]]:
    """Return each view's registered shape by name. The default is (`size`, `size`, `channels`)."""
    return {name: VIEWS[name].shape or (size, size, channels) for name in names}


def stack_views(regions: Sequence[Views], names: Sequence[str]) -> ViewBatch:
    return {name: np.stack([views[name] for views in regions]) for name in names}


def count_regions(batch: ViewBatch) -> int:
    return len(next(iter(batch.values())))


def mirror_views(batch: ViewBatch) -> ViewBatch:
    return {name: views[:, :, ::-1] for name, views in batch.items()}
