import numpy as np
import pytest

from lbpnet_jax.data.datasets.registry import load_dataset
from lbpnet_jax.data.preprocessing import Preprocessing
from lbpnet_jax.data.records import Record
from lbpnet_jax.training import view_store
from lbpnet_jax.training.input_pipeline import ExampleStream
from lbpnet_jax.training.sampling import SAMPLERS
from lbpnet_jax.training.view_store import ViewStore
from tests.helpers.small_runs import generate_texture

pytestmark = pytest.mark.unit

RECORDS = [Record(str(n), live=n % 4 > 0, finger=str(n % 5) if n < 30 else "") for n in range(37)]
VARIANTS = ["image", "equalized"]


def create_stream(sampler_name="shuffled", seed=0, records=RECORDS, variants=("image",)):
    return ExampleStream(
        ViewStore(Preprocessing(34), variants), records, variants, SAMPLERS[sampler_name], seed
    )


@pytest.fixture(scope="module")
def image_records(captures):
    return [record for record in load_dataset("folder", str(captures)).records if "/0-" in record.path]


@pytest.mark.parametrize("name", SAMPLERS)
def test_random_access_equals_sequential_access(name):
    expected = create_stream(name).get_entry_indices(0, 300)
    for start, stop in np.sort(np.random.default_rng(0).choice(300, (10, 2), replace=False)).tolist():
        np.testing.assert_array_equal(
            create_stream(name).get_entry_indices(start, stop), expected[start:stop]
        )


@pytest.mark.parametrize("name", SAMPLERS)
def test_examples_depend_on_the_seed(name):
    first, second = (create_stream(name, seed).get_entry_indices(0, 300) for seed in (3, 4))
    assert (first != second).any()


def test_each_epoch_is_a_new_permutation():
    first, second = create_stream().get_entry_indices(0, 74).reshape(2, 37)
    assert sorted(first) == sorted(second) == list(range(37))
    assert list(first) != list(second)


def test_unused_records_are_counted():
    assert create_stream().count_unused_records(10) == len(RECORDS) - 10


def test_stream_includes_equalized_variant_of_each_record(image_records):
    record = next(record for record in image_records if record.path.endswith("0-5.png"))
    original, equalized = create_stream(records=[record], variants=VARIANTS).load_images(np.arange(2))
    np.testing.assert_array_equal(original[..., 0], generate_texture([0, 5], live=False))
    assert equalized.std() > 3 * original.std()


def test_views_spilled_to_disk_are_not_preprocessed_again(image_records, monkeypatch):
    entry_indices = np.arange(2 * len(image_records))
    expected = create_stream(records=image_records, variants=VARIANTS).load_images(entry_indices)
    monkeypatch.setattr(view_store, "MAX_MEMORY_BYTES", 2 * 34 * 34)
    stream = create_stream(records=image_records, variants=VARIANTS)
    assert not any(stream.store.add_records(image_records))
    monkeypatch.delattr(view_store, "preprocess_frame")
    np.testing.assert_array_equal(stream.load_images(entry_indices), expected)
