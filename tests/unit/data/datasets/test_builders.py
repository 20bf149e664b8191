"""Compatibility of `BenchmarkBuilder` with TFDS, including the private TFDS methods that it uses."""

import importlib.util
import inspect
import io
import runpy
import tracemalloc

import numpy as np
import pytest
import tensorflow_datasets as tfds
from PIL import Image
from tensorflow_datasets.core import file_adapters, shuffle
from tensorflow_datasets.core.dataset_builder import FileReaderBuilder
from tensorflow_datasets.proto import tf_example_pb2

from lbpnet_jax.data.datasets.registry import load_dataset
from tests.helpers.paths import REPOSITORY_ROOT
from tests.helpers.trees import generate_noise_pixels, write_images

pytestmark = pytest.mark.unit


class PublicApiBuilder(tfds.core.GeneratorBasedBuilder, skip_registration=True):
    VERSION = tfds.core.Version("1.0.0")

    def _info(self):
        features = tfds.features.FeaturesDict({"text": tfds.features.Text()})
        return tfds.core.DatasetInfo(builder=self, features=features, disable_shuffling=True)

    def _split_generators(self, dl_manager):
        return {"train": self._generate_examples()}

    def _generate_examples(self):
        return ((key, {"text": "x" * 100}) for key in range(10))


def build_dataset_with_public_api(data_directory):
    builder = PublicApiBuilder(data_dir=data_directory, file_format="array_record")
    builder.download_and_prepare(download_config=tfds.download.DownloadConfig(try_download_gcs=False))


@pytest.mark.parametrize(
    ("method_name", "expected"),
    [
        ("_download_and_prepare", ["self", "dl_manager", "download_config"]),
        ("_get_filename_template", ["self", "split_name"]),
    ],
)
def test_private_tfds_signature_is_unchanged(method_name, expected):
    assert list(inspect.signature(getattr(FileReaderBuilder, method_name)).parameters) == expected


@pytest.mark.skipif(importlib.util.find_spec("tensorflow") is not None, reason="TensorFlow is installed")
def test_public_tfds_writer_requires_tensorflow_for_large_split(tmp_path, monkeypatch):
    """If this test fails, `BenchmarkBuilder` can subclass `GeneratorBasedBuilder` instead."""
    build_dataset_with_public_api(tmp_path / "small")
    monkeypatch.setattr(shuffle, "MAX_MEM_BUFFER_SIZE", 100)
    with pytest.raises(ModuleNotFoundError, match="tensorflow"):
        build_dataset_with_public_api(tmp_path / "large")


def test_tfds_data_source_reads_build(nuaa_source, data_directory):
    record_by_path = {record.path: record for record in load_dataset("nuaa/normalized", nuaa_source).records}
    examples = tfds.data_source("nuaa/normalized", split="train", data_dir=data_directory)
    assert len(examples) == 16
    for example in examples:
        record = record_by_path[example["path"].decode()]
        assert example["label"] == record.live
        assert example["clip"].decode() == record.clip
        np.testing.assert_array_equal(example["image"], generate_noise_pixels(record.path)[..., None])


def test_build_metadata_has_citation(nuaa_source, data_directory):
    load_dataset("nuaa/normalized", nuaa_source)
    builder = tfds.builder_from_directory(data_directory / "nuaa/normalized/1.0.0")
    assert builder.info.citation == (REPOSITORY_ROOT / "datasets/nuaa/CITATIONS.bib").read_text().strip()


def build_with_entry_point(source, data_directory, file_format=None):
    """Build nuaa/normalized as `tfds build datasets/nuaa` does."""
    entry_point = REPOSITORY_ROOT / "datasets/nuaa/nuaa_dataset_builder.py"
    with tfds.core.registered.skip_registration():
        builder_class = runpy.run_path(str(entry_point))["Builder"]
    builder_class.pkg_dir_path = tfds.core.Path(entry_point.parent)
    builder = builder_class(config="normalized", data_dir=data_directory, file_format=file_format)
    config = tfds.download.DownloadConfig(manual_dir=source, try_download_gcs=False)
    builder.download_and_prepare(download_config=config)


@pytest.fixture
def tfrecord_examples(monkeypatch):
    """The serialized examples that reach TFDS's TFRecord writer, which would import TensorFlow."""
    examples = []
    monkeypatch.setattr(
        file_adapters.TfRecordFileAdapter,
        "write_examples",
        lambda path, iterator: examples.extend(example for _, example in iterator),
    )
    return examples


@pytest.mark.parametrize("file_format", [None, "tfrecord"])
@pytest.mark.usefixtures("tfrecord_examples")
def test_load_dataset_opens_build_of_tfds_entry_point(nuaa_source, data_directory, file_format):
    build_with_entry_point(nuaa_source, data_directory, file_format)
    assert len(load_dataset("nuaa/normalized").records) == 24


def test_tfrecord_images_are_png(nuaa_source, data_directory, tfrecord_examples):
    build_with_entry_point(nuaa_source, data_directory, "tfrecord")
    assert len(tfrecord_examples) == 24
    for example in tfrecord_examples:
        features = tf_example_pb2.Example.FromString(example).features.feature
        image = Image.open(io.BytesIO(features["image"].bytes_list.value[0]), formats=["PNG"])
        np.testing.assert_array_equal(
            image, generate_noise_pixels(features["path"].bytes_list.value[0].decode())
        )


def test_build_peak_memory_is_below_dataset_size(tmp_path, nuaa_source, monkeypatch):
    monkeypatch.setenv("LBPNET_THREADS", "2")
    # Build once before measuring, so that lazy imports do not count toward the peak memory.
    load_dataset("nuaa/normalized", nuaa_source)
    image_count = 400
    side = 400
    paths = [f"Training/Hi_Scan/Live/001_1_{index}.bmp" for index in range(image_count)]
    source = write_images(tmp_path / "tree", paths, side=side)
    tracemalloc.start()
    try:
        load_dataset("livdet/2015_hi_scan", source)
        _, peak_bytes = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak_bytes < image_count * side**2 / 3
