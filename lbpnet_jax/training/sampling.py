"""Samplers, which draw one epoch of examples as indices into the training records."""

from collections import defaultdict
from collections.abc import Callable, Sequence

import numpy as np
from jaxtyping import Int

from lbpnet_jax.data.records import Record
from lbpnet_jax.data.splits.finger_references import find_same_finger_references

Indices = Int[np.ndarray, "_images"]
ExampleIndices = Int[np.ndarray, "examples members"]
Sampler = Callable[[Sequence[Record], np.random.Generator], ExampleIndices]


def sample_shuffled_indices(records: Sequence[Record], rng: np.random.Generator) -> ExampleIndices:
    return rng.permutation(len(records))[:, None]


def sample_balanced_indices(records: Sequence[Record], rng: np.random.Generator) -> ExampleIndices:
    """Alternate live and spoof images, and the sources within each class, oversampling the smaller groups."""
    return np.stack(_shuffle_classes(records, rng), axis=1).reshape(-1, 1)


def sample_pairs(records: Sequence[Record], rng: np.random.Generator) -> ExampleIndices:
    """Draw triplets (live reference, live image, spoof), which give one similar and one dissimilar pair."""
    live, spoof = _shuffle_classes(records, rng)
    return np.stack([np.roll(live, 1), live, spoof], axis=1)


def sample_same_finger_pairs(records: Sequence[Record], rng: np.random.Generator) -> ExampleIndices:
    """Draw pairs (live reference, probe of the same finger), alternating live and spoof probes."""
    references = find_same_finger_references(records)
    candidates = np.flatnonzero([bool(indices) for indices in references])
    probes = candidates[sample_balanced_indices([records[index] for index in candidates.tolist()], rng)[:, 0]]
    return np.array([(rng.choice(references[probe]), probe) for probe in probes])


SAMPLERS: dict[str, Sampler] = {
    "shuffled": sample_shuffled_indices,
    "balanced": sample_balanced_indices,
    "pairs": sample_pairs,
    "same_finger_pairs": sample_same_finger_pairs,
}
PAIR_SAMPLERS = ("pairs", "same_finger_pairs")


def _shuffle_classes(records: Sequence[Record], rng: np.random.Generator) -> list[Indices]:
    """Return equally long live and spoof index arrays, each with its sources interleaved."""
    strata = defaultdict(list)
    for index, record in enumerate(records):
        strata[record.live, record.source].append(index)

    def interleave_sources(live: bool) -> Indices:
        sources = [rng.permutation(strata[key]) for key in sorted(strata) if key[0] == live]
        return np.stack(_oversample_to_max_length(sources), axis=1).ravel()

    return _oversample_to_max_length([interleave_sources(live=True), interleave_sources(live=False)])


def _oversample_to_max_length(arrays: list[np.ndarray]) -> list[np.ndarray]:
    max_length = max(map(len, arrays))
    return [np.resize(array, max_length) for array in arrays]
