"""Records of simulated attacks, for the sources and splits that have only live faces."""

import dataclasses
import functools
import hashlib
import itertools
from collections.abc import Mapping, Sequence

import numpy as np

from lbpnet_jax.data.codecs.pixels import serialize_image
from lbpnet_jax.data.images import read_image
from lbpnet_jax.data.preprocessing import Preprocessing, detect_regions
from lbpnet_jax.data.records import Record, Splits, subsample_records
from lbpnet_jax.errors import Unassessable
from lbpnet_jax.face.attack_simulation import ATTACKS, Simulator, simulate_relighting
from lbpnet_jax.face.color_check import has_color
from lbpnet_jax.system.streams import map_images

MAX_ORIGINAL_COUNT = 500  # The maximum number of live images to simulate attacks from, per source and split.
# The maximum length of a frame's longer side, in pixels. Larger frames are downscaled before simulation.
MAX_FRAME_SIDE = 1280


def add_simulated_attacks(splits: Splits, preprocessing: Preprocessing) -> Splits:
    """Add simulated attacks, each to the split of its original.

    Args:
        splits: The real records.
        preprocessing: The preprocessing that locates the faces.

    Returns:
        The splits, with attacks and relit live copies for each training source that has no spoofs, and
        attacks for the validation or test split if it has no spoofs at all.
    """
    train = _create_simulated_records(splits.train, ATTACKS | {"": simulate_relighting}, preprocessing)
    validation = _simulate_evaluation_records(splits.validation, preprocessing)
    test = _simulate_evaluation_records(splits.test, preprocessing)
    if not (train or validation or test):
        return splits
    note = (
        f"Some data has no spoofs, so the counts include simulated images: {len(train):,} attacks and "
        f"relit live copies in training, and {len(validation + test):,} attacks outside it."
    )
    return dataclasses.replace(
        splits,
        train=[*splits.train, *train],
        validation=[*splits.validation, *validation],
        test=[*splits.test, *test],
        notes=[*splits.notes, note],
    )


def _simulate_evaluation_records(records: Sequence[Record], preprocessing: Preprocessing) -> list[Record]:
    is_live_only = all(record.live for record in records)
    return _create_simulated_records(records, ATTACKS, preprocessing) if is_live_only else []


def _create_simulated_records(
    records: Sequence[Record], simulators: Mapping[str, Simulator], preprocessing: Preprocessing
) -> list[Record]:
    """Apply `simulators`, which are keyed by attack type, to the records. The key "" produces live images."""
    sources = {record.source for record in records}
    sources_with_spoofs = {record.source for record in records if not record.live}
    simulated = []
    for source in sorted(sources - sources_with_spoofs):
        source_records = [record for record in records if record.source == source]
        simulated += [
            _create_simulated_record(original, attack_type, simulator, preprocessing)
            for original in _select_original_records(source_records, preprocessing)
            for attack_type, simulator in simulators.items()
        ]
    return simulated


def _select_original_records(records: Sequence[Record], preprocessing: Preprocessing) -> list[Record]:
    """Exclude unassessable frames, whose simulated attacks would count as correctly rejected."""

    def is_assessable(record: Record) -> bool:
        try:
            return bool(detect_regions(read_image(record.load()), preprocessing))
        except Unassessable:
            return False

    sample = subsample_records(records, MAX_ORIGINAL_COUNT)
    return list(itertools.compress(sample, map_images(is_assessable, sample)))


def _create_simulated_record(
    original: Record, attack_type: str, simulator: Simulator, preprocessing: Preprocessing
) -> Record:
    """Create a record seeded by the original's digest, so that runs with any seed share cached features."""
    digest = hashlib.sha256(f"{original.digest} {attack_type}".encode()).hexdigest()[:32]
    return dataclasses.replace(
        original,
        path=f"{original.path} ({attack_type or 'relit'})",
        live=not attack_type,
        attack_type=attack_type,
        digest=digest,
        original_path=original.path,
        thumbnail=b"",
        load=functools.partial(_render_jpeg, original, simulator, preprocessing, int(digest, 16)),
    )


def _render_jpeg(original: Record, simulator: Simulator, preprocessing: Preprocessing, seed: int) -> bytes:
    rng = np.random.default_rng(seed)
    frame = read_image(original.load()).convert("RGB")
    frame.thumbnail((MAX_FRAME_SIDE, MAX_FRAME_SIDE))
    region = detect_regions(frame, preprocessing)[0]
    simulated = simulator(region.orient_frame(frame), region.box, rng)
    if not has_color(frame):
        # Convert `simulated` back to grayscale, because a simulated color cast would leak the label.
        simulated = simulated.convert("L")
    return serialize_image(simulated, "JPEG", quality=int(rng.integers(75, 96)))
