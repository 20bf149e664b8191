"""The interface of an inference backend, and the batching of frames for it."""

import abc
from collections.abc import Iterable, Iterator

import numpy as np
from jaxtyping import Float

from lbpnet_jax.data.views import ViewBatch, Views, stack_views
from lbpnet_jax.inference.frames import FrameOutput, PreprocessedFrame
from lbpnet_jax.models.outputs import Outputs
from lbpnet_jax.system.streams import tee_iterator

ActivationMap = Float[np.ndarray, "_rows _columns"]


class InferenceBackend(abc.ABC):
    """Runs one network on batches of views.

    Attributes:
        title: The network's display name.
        is_siamese: Whether the outputs are embeddings, and not class logits.
        view_names: The views that the network takes of each region.
        batch_size: The preferred number of regions in a batch.
    """

    title: str
    is_siamese: bool
    view_names: tuple[str, ...]
    batch_size: int

    @abc.abstractmethod
    def run(self, batches: Iterable[ViewBatch]) -> Iterator[Outputs]:
        """Yield the outputs of each batch as NumPy arrays. An implementation may prefetch several batches."""

    def get_source_backend(self) -> "InferenceBackend":
        """Return the backend from which `self` was converted, or `self` if there was no conversion."""
        return self

    def compute_class_activation_maps(self, batch: ViewBatch) -> list[ActivationMap] | None:
        """Return maps of each location's contribution to the logit of the one region in `batch`.

        Returns None unless the network has a linear head on pooled features.
        """
        return None


def infer_frame_outputs(
    backend: InferenceBackend, frames: Iterable[PreprocessedFrame]
) -> Iterator[FrameOutput]:
    """Yield the output of each frame in order. The regions of consecutive frames share a batch."""
    input_groups, output_groups = tee_iterator(_group_frames(frames, backend.batch_size))
    view_groups = filter(None, map(_collect_views, input_groups))
    batch_outputs = backend.run(stack_views(views, backend.view_names) for views in view_groups)
    for group in output_groups:
        outputs = next(batch_outputs) if _collect_views(group) else None
        start = 0
        for frame in group:
            end = start + len(frame.crops)
            regions = [crops.region for crops in frame.crops]
            frame_outputs = outputs.slice_rows(start, end) if outputs and regions else None
            yield FrameOutput(regions, frame_outputs, frame.frame_index, frame.rejection)
            start = end


def _group_frames(frames: Iterable[PreprocessedFrame], max_regions: int) -> Iterator[list[PreprocessedFrame]]:
    """Group whole frames into batches of at most `max_regions`, unless one frame alone has more."""
    # `max_frames` bounds the buffering of rejected frames, which do not count toward `max_regions`.
    max_frames = 4 * max_regions
    group: list[PreprocessedFrame] = []
    region_count = 0
    for frame in frames:
        if group and (region_count + len(frame.crops) > max_regions or len(group) >= max_frames):
            yield group
            group = []
            region_count = 0
        group.append(frame)
        region_count += len(frame.crops)
    if group:
        yield group


def _collect_views(frames: list[PreprocessedFrame]) -> list[Views]:
    return [crops.views for frame in frames for crops in frame.crops]
