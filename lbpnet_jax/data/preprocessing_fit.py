"""Fitting the input checks to the training images."""

from collections.abc import Iterator, Sequence

from PIL import Image

from lbpnet_jax.data import registry
from lbpnet_jax.data.images import read_image
from lbpnet_jax.data.preprocessing import Preprocessing
from lbpnet_jax.data.records import Record, subsample_records


def fit_preprocessing(preprocessing: Preprocessing, records: Sequence[Record]) -> Preprocessing:
    """Return `preprocessing` with the parameters of each default check that applies to the `records`."""
    for spec in registry.INPUT_CHECKS.values():
        if spec.is_fitted_by_default:
            preprocessing = registry.get_shared_instance(spec.check_class).fit(preprocessing, records)
    return preprocessing


def read_sample_images(records: Sequence[Record], max_count: int) -> Iterator[Image.Image]:
    """Lazily decode up to `max_count` evenly spaced records."""
    return (read_image(record.load()) for record in subsample_records(records, max_count))
