"""Training examples and batches, as pure functions of the seed and the step."""

import functools
import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int, UInt8, UInt32

from lbpnet_jax.data.records import Record
from lbpnet_jax.data.views import Views
from lbpnet_jax.ops.platform import get_tuning
from lbpnet_jax.system.streams import prefetch_map
from lbpnet_jax.system.threads import get_thread_count
from lbpnet_jax.training.data_parallel import get_local_batch_indices
from lbpnet_jax.training.sampling import ExampleIndices, Sampler
from lbpnet_jax.training.view_store import ViewStore

MAX_DISPATCH_BYTES = 2**24
GROUP_FIELDS = ("subject", "session", "sensor", "source", "attack_type")  # The record fields in `group_ids`.


class Batch(NamedTuple):
    """A batch of examples. An example has one member image, or several for a Siamese network.

    Attributes:
        images: The members' pixels, before augmentation.
        live: The members' labels.
        weight: 1 / batch size, or 0 for padding.
        seeds: The run's seed and the example's index, from which its random keys derive.
        group_ids: The members' IDs for each of `GROUP_FIELDS`. Only a custom loss needs them.
    """

    images: UInt8[Any, "*examples members size size channels"]
    live: Bool[Any, "*examples members"]
    weight: Float[Any, "*examples"]
    seeds: Int[Any, "*examples 2"]
    group_ids: dict[str, Int[Any, "*examples members"]] | None = None


class ExampleStream:
    """The infinite sequence of training examples, with random access.

    Attributes:
        store: The preprocessed views of the training records.
        entries: The records, each repeated once for each image variant.
        live: The label of each entry.
        epoch_length: The number of examples in one epoch.
    """

    def __init__(
        self,
        store: ViewStore,
        records: Sequence[Record],
        variants: Sequence[str],
        sampler: Sampler,
        seed: int,
    ) -> None:
        """Initialize the stream.

        `variants` names the views that each supply one training image per record.
        """
        self.store = store
        self.entries = [record for record in records for _ in variants]
        self.live = np.array([record.live for record in self.entries])
        self._variants = variants
        self._seed = seed

        @functools.lru_cache(maxsize=4)
        def sample_epoch(epoch: int) -> ExampleIndices:
            return sampler(self.entries, np.random.default_rng([seed, epoch]))

        self._sample_epoch = sample_epoch
        self.epoch_length = len(sample_epoch(0))

    def compute_group_ids(self) -> dict[str, Int[np.ndarray, "entries"]]:
        """Number the values of each of `GROUP_FIELDS` from 1, in sorted order. An empty value is 0."""
        group_ids = {}
        for field in GROUP_FIELDS:
            values = [getattr(record, field) for record in self.entries]
            id_by_value = {value: index for index, value in enumerate(sorted({"", *values}))}
            group_ids[field] = np.array([id_by_value[value] for value in values], np.int32)
        return group_ids

    def get_entry_indices(self, start: int, stop: int) -> ExampleIndices:
        """Return the indices into `entries` of the members of examples `start` to `stop - 1`."""
        epochs, offsets = np.divmod(np.arange(start, stop), self.epoch_length)
        return np.concatenate(
            [self._sample_epoch(epoch)[offsets[epochs == epoch]] for epoch in np.unique(epochs).tolist()]
        )

    def count_unused_records(self, example_count: int) -> int:
        """Return the number of records that are in none of the first `example_count` examples."""
        entry_indices = self.get_entry_indices(0, min(example_count, 4 * self.epoch_length))
        record_indices = np.unique(entry_indices // len(self._variants))
        return len(self.entries) // len(self._variants) - len(record_indices)

    def get_seeds(self, example_indices: Int[np.ndarray, "*shape"]) -> UInt32[np.ndarray, "*shape 2"]:
        return np.stack(np.broadcast_arrays(self._seed, example_indices), axis=-1).astype(np.uint32)

    def load_views(self, entry_index: int) -> Views:
        """Return the views of an entry's main region, with its variant as the view "image"."""
        views = self.store.load_regions(self.entries[entry_index])[0].views
        variant = self._variants[entry_index % len(self._variants)]
        return views | {"image": views[variant]}

    def load_images(
        self, entry_indices: Int[np.ndarray, "*shape"]
    ) -> UInt8[np.ndarray, "*shape size size channels"]:
        images = np.stack([self.load_views(index)["image"] for index in entry_indices.ravel().tolist()])
        return images.reshape(*entry_indices.shape, *images.shape[1:])


def iterate_batches(
    examples: ExampleStream,
    batch_size: int,
    steps: range,
    *,
    eval_every: int = 0,
    include_groups: bool = False,
) -> Iterator[Batch]:
    """Prefetch this host's part of each step's batch.

    Args:
        examples: The example sequence. Step k takes examples from k * batch_size.
        batch_size: The global batch size.
        steps: The steps to cover.
        eval_every: If positive, a dispatch ends at each of its multiples.
        include_groups: Whether the batches have `group_ids`.

    Returns:
        One batch for each dispatch, with leading axes (local devices, steps, examples).
    """
    local_indices = get_local_batch_indices(batch_size)[:, None]
    example_bytes = examples.load_images(examples.get_entry_indices(0, 1)).nbytes
    steps_per_dispatch = compute_steps_per_dispatch(steps, batch_size * example_bytes, eval_every)
    offsets = batch_size * np.arange(steps_per_dispatch)[:, None] + local_indices % batch_size
    weight = np.broadcast_to((local_indices < batch_size) / np.float32(batch_size), offsets.shape)
    group_ids = examples.compute_group_ids() if include_groups else None

    def load_batch(first_step: int) -> Batch:
        start = first_step * batch_size
        entry_indices = examples.get_entry_indices(start, start + steps_per_dispatch * batch_size)[offsets]
        return Batch(
            images=examples.load_images(entry_indices),
            live=examples.live[entry_indices],
            weight=weight,
            seeds=examples.get_seeds(start + offsets),
            group_ids=group_ids and {field: ids[entry_indices] for field, ids in group_ids.items()},
        )

    return prefetch_map(load_batch, steps[::steps_per_dispatch], min(get_thread_count(), 4))


def compute_steps_per_dispatch(steps: range, batch_bytes: int, eval_every: int = 0) -> int:
    """Return the largest allowed divisor of `len(steps)`, so that every dispatch has the same shape.

    If `eval_every` is positive, the result also makes a dispatch end at each of its multiples.
    """
    period = math.gcd(len(steps), steps.start, eval_every) if eval_every else len(steps)
    max_steps = min(get_tuning().max_steps_per_dispatch, max(MAX_DISPATCH_BYTES // batch_bytes, 1))
    return max(count for count in range(1, max_steps + 1) if period % count == 0)
