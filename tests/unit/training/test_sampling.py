import numpy as np
import pytest

from lbpnet_jax.data.records import Record
from lbpnet_jax.data.splits.finger_references import find_same_finger_references
from lbpnet_jax.training.sampling import SAMPLERS

pytestmark = pytest.mark.unit

RECORDS = [Record(str(n), live=n % 4 > 0, finger=str(n % 5) if n < 30 else "") for n in range(37)]
LIVE = np.array([record.live for record in RECORDS])
TWO_SOURCE_RECORDS = [Record(str(n), live=n % 3 > 0, source="big" if n > 5 else "small") for n in range(60)]


def sample_epoch(name, records=RECORDS):
    return SAMPLERS[name](records, np.random.default_rng(0))


def test_balanced_batches_are_half_live():
    assert set(LIVE[sample_epoch("balanced")].reshape(-1, 2).sum(axis=1)) == {1}


def test_balanced_epoch_contains_every_record():
    assert set(sample_epoch("balanced", TWO_SOURCE_RECORDS).ravel()) == set(range(60))


def test_balanced_batches_weight_sources_equally():
    for indices in sample_epoch("balanced", TWO_SOURCE_RECORDS).reshape(-1, 4):
        records = [TWO_SOURCE_RECORDS[index] for index in indices]
        assert len({(record.live, record.source) for record in records}) == 4


def test_pair_member_order_is_reference_live_spoof():
    assert (LIVE[sample_epoch("pairs")] == [True, True, False]).all()


def test_pair_reference_differs_from_live_probe():
    examples = sample_epoch("pairs")
    assert (examples[:, 0] != examples[:, 1]).all()


def test_same_finger_probes_are_half_live():
    assert LIVE[sample_epoch("same_finger_pairs")].mean(axis=0).tolist() == [1, 0.5]


def test_same_finger_pairs_are_distinct_images_of_one_finger():
    for reference, probe in sample_epoch("same_finger_pairs"):
        assert reference != probe
        assert RECORDS[reference].finger == RECORDS[probe].finger != ""


def test_reference_is_never_from_the_probe_clip():
    frames = [Record(str(n), live=n < 3, finger="a", clip=clip) for n, clip in enumerate("xxyz")]
    assert find_same_finger_references(frames) == [[2], [2], [0, 1], [0, 1, 2]]
