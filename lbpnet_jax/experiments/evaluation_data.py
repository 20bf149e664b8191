"""The labeled data of `evaluate` and `calibrate`, and its checks against a detector's training data."""

import contextlib
import dataclasses
import itertools
import logging
from collections.abc import Iterable, Iterator, Sequence

import numpy as np
from jaxtyping import UInt64
from PIL import Image

from lbpnet_jax.data import near_duplicates
from lbpnet_jax.data.audit.image_statistics import describe_distribution_shift
from lbpnet_jax.data.datasets.registry import open_labeled_dataset
from lbpnet_jax.data.images import read_image
from lbpnet_jax.data.messages import format_truncated_list
from lbpnet_jax.data.readers.readability import check_readability
from lbpnet_jax.data.readers.reader_options import ReaderOptions
from lbpnet_jax.data.readers.verification import annotate_near_duplicates
from lbpnet_jax.data.records import Dataset, Record, subsample_records
from lbpnet_jax.errors import Unassessable, UserError
from lbpnet_jax.inference.detector import Detector

OVERLAP_SAMPLE_SIZE = 300
SHIFT_SAMPLE_SIZE = 100

_logger = logging.getLogger(__name__)


def load_split(
    source: str, splits: Sequence[str], reader_options: ReaderOptions, skip_corrupt: bool
) -> Dataset:
    """Open `source`, apply `select_split`, and check that each selected file can be decoded."""
    dataset = select_split(open_labeled_dataset(source, reader_options), splits)
    return check_readability(dataset, skip_corrupt=skip_corrupt)


def select_split(dataset: Dataset, splits: Sequence[str]) -> Dataset:
    """Filter each source in `dataset` to the first split in `splits` that the source contains.

    Args:
        dataset: The data of one or more sources.
        splits: Split names in order of preference. "all" matches every record, and "" those without a split.

    Raises:
        UserError: If a source has none of `splits`.
    """
    records = []
    notes = list(dataset.notes)
    dataset_splits = {record.split for record in dataset.records}
    for source in dict.fromkeys(record.source for record in dataset.records):
        source_records = [record for record in dataset.records if record.source == source]
        available_splits = {record.split for record in source_records} | {"all"}
        split = next((name for name in splits if name in available_splits), None)
        if split is None:
            raise UserError(
                f"{source or 'The source'} has no {' or '.join(filter(None, splits))} split. "
                f"Give --split one of: {', '.join(sorted(available_splits - {''}))}."
            )
        selected = [record for record in source_records if split in ("all", record.split)]
        if len(selected) < len(source_records):
            split_name = f"{split} split of {source}" if source else f"{split} split"
            note = f"Using the {split_name} (see --split): {len(selected)} of {len(source_records)} images."
            _logger.info("%s", note)
            notes.append(note)
        elif split == "all" and splits[0] in dataset_splits and any(record.split for record in selected):
            notes.append(
                f"{source} has no {splits[0]} split, so its other splits are included. "
                f"For {splits[0]} data alone, remove it from --source."
            )
        records += selected
    return dataclasses.replace(dataset, records=records, notes=notes)


def truncate_digests(digests: Iterable[str]) -> UInt64[np.ndarray, "images"]:
    """Return the first 64 bits of each hexadecimal digest, as in `Detector.exact_hashes`."""
    return np.array([int(digest[:16], 16) for digest in digests], np.uint64)


def find_training_images(detector: Detector, records: Sequence[Record]) -> list[Record]:
    """Return the records that have a `digest` and match a training image's exact or perceptual hash."""
    hashed_records = [record for record in records if record.digest]
    is_match = np.zeros(len(hashed_records), bool)
    if detector.exact_hashes is not None:
        is_match |= np.isin(
            truncate_digests(record.digest for record in hashed_records), detector.exact_hashes
        )
    if detector.perceptual_hashes is not None and hashed_records:
        hashes = near_duplicates.compute_perceptual_hashes([record.thumbnail for record in hashed_records])
        is_match |= near_duplicates.match_perceptual_hashes(hashes, detector.perceptual_hashes)
    return list(itertools.compress(hashed_records, is_match))


def require_no_training_images(detector: Detector, records: Sequence[Record]) -> None:
    """Raise `UserError` if `find_training_images` matches a record."""
    matches = find_training_images(detector, records)
    if matches:
        paths = format_truncated_list((record.path for record in matches), 3)
        raise UserError(
            f"The detector was trained on {len(matches):,} of these {len(records):,} images, or on "
            f"near-duplicates: {paths}. A threshold from them would not generalize. "
            "Give new captures, or a --split that it was not trained on."
        )


def check_training_overlap(detector: Detector, dataset: Dataset) -> list[str]:
    """Return a warning if a sample of `dataset` contains training images, or an empty list."""
    if detector.exact_hashes is None:
        return []
    sample = dataclasses.replace(dataset, records=subsample_records(dataset.records, OVERLAP_SAMPLE_SIZE))
    sample = annotate_near_duplicates(sample).dataset
    matches = find_training_images(detector, sample.records)
    if not matches:
        return []
    return [
        f"The detector was trained on {len(matches)} of {len(sample.records)} images checked, or on "
        f"near-duplicates, such as {matches[0].path}. The metrics are optimistic. Use other images."
    ]


def check_distribution_shift(detector: Detector, records: Sequence[Record]) -> list[str]:
    """Return a warning if a sample's image statistics differ from the training data's, or an empty list."""
    images = _read_decodable_images(subsample_records(records, SHIFT_SAMPLE_SIZE))
    differences = describe_distribution_shift(detector.image_statistics, images)
    if not differences:
        return []
    return [
        f"Distribution shift from the training data: {'; '.join(differences)}. "
        "The training run's metrics do not apply to this source. Calibrate or train on its images."
    ]


def _read_decodable_images(records: Iterable[Record]) -> Iterator[Image.Image]:
    for record in records:
        with contextlib.suppress(Unassessable):
            yield read_image(record.load())
