"""The TFDS builder of a benchmark data set.

TFDS's public writer imports TensorFlow for a split of over 1 GB. To avoid that, this module (and no other)
writes shards through private TFDS methods. tests/unit/data/datasets/test_builders.py fails when those methods
change, and when the workaround becomes unnecessary.
"""

import dataclasses
import functools
from collections import Counter
from contextlib import closing, redirect_stdout
from pathlib import Path
from typing import Any, ClassVar

import tensorflow_datasets as tfds
from array_record.python.array_record_module import ArrayRecordReader, ArrayRecordWriter
from tensorflow_datasets.core import file_adapters
from tensorflow_datasets.core.dataset_builder import FileReaderBuilder
from tensorflow_datasets.proto import tf_example_pb2

from lbpnet_jax.data.codecs.pixels import serialize_image
from lbpnet_jax.data.datasets.benchmark_dataset import BenchmarkDataset
from lbpnet_jax.data.datasets.image_encoding import encode_image
from lbpnet_jax.data.datasets.record_index import RecordIndex
from lbpnet_jax.data.images import read_image
from lbpnet_jax.data.readers import decoding
from lbpnet_jax.data.records import Record, get_distinct_values, sort_records_by_path
from lbpnet_jax.errors import UserError
from lbpnet_jax.stored_keys import RECORD_KEYS

_ARRAY_RECORD = tfds.core.FileFormat.ARRAY_RECORD
_TFRECORD = tfds.core.FileFormat.TFRECORD
_TEXT_FEATURES = [key for key in RECORD_KEYS if key not in ("live", "split")]
# Compress with Zstandard. TFDS's default ArrayRecord options select Brotli, whose compression would be the
# bottleneck of the build.
_WRITER_OPTIONS = "group_size:1,zstd:1,max_parallelism:2"


class BenchmarkBuilder(FileReaderBuilder, skip_registration=True):  # type: ignore[call-arg]
    """Writes each split as one ArrayRecord shard, sorted by path, and writes index.json.

    Subclass it as `class Builder(BenchmarkBuilder, benchmark=NUAA)`.

    Args:
        source: The zip or directory to read. Defaults to TFDS's `manual_dir`, which cannot be a zip.
        skip_corrupt: Whether to skip undecodable images instead of raising `UserError`.
        **kwargs: Arguments of `tfds.core.DatasetBuilder`. With `file_format="tfrecord"`, which needs
            TensorFlow, each shard is also written as a TFRecord file, for `tfds.load`.

    Attributes:
        BENCHMARK: The data set that the subclass builds.
    """

    BENCHMARK: ClassVar[BenchmarkDataset]

    def __init_subclass__(cls, benchmark: BenchmarkDataset, **kwargs: Any) -> None:
        cls.BENCHMARK = benchmark
        cls.name = benchmark.name
        cls.VERSION = tfds.core.Version(benchmark.version)
        cls.MANUAL_DOWNLOAD_INSTRUCTIONS = (
            f"See {benchmark.homepage}. As manual_dir, pass {benchmark.source_description}."
        )
        cls.BUILDER_CONFIGS = [
            tfds.core.BuilderConfig(name=name, description=config.description)
            for name, config in benchmark.configs.items()
        ]
        super().__init_subclass__(**kwargs)

    def __init__(self, *, source: Path | None = None, skip_corrupt: bool = False, **kwargs: Any) -> None:
        self._source = source
        self._skip_corrupt = skip_corrupt
        file_format = tfds.core.FileFormat.from_value(kwargs.pop("file_format", None) or _ARRAY_RECORD)
        if file_format not in (_ARRAY_RECORD, _TFRECORD):
            raise UserError(f"file_format must be array_record or tfrecord, not {file_format.value}.")
        super().__init__(file_format=file_format, **kwargs)

    @property
    def _channels(self) -> int:
        return self.BENCHMARK.configs[self.builder_config.name].channels

    def _info(self) -> tfds.core.DatasetInfo:
        features = {
            "image": tfds.features.Image(shape=(None, None, self._channels)),
            "label": tfds.features.ClassLabel(names=["spoof", "live"]),
            **{key: tfds.features.Text() for key in _TEXT_FEATURES},
        }
        return self.dataset_info_from_configs(
            description=self.BENCHMARK.description,
            homepage=self.BENCHMARK.homepage,
            citation=self.BENCHMARK.citation,
            features=tfds.features.FeaturesDict(features),
            supervised_keys=("image", "label"),
            disable_shuffling=True,
        )

    def _download_and_prepare(self, dl_manager: Any, download_config: Any = None) -> None:
        source = self._source or Path(dl_manager.manual_dir).absolute()
        config = self.builder_config.name
        index = RecordIndex(self.BENCHMARK.hash_source_metadata(config, source))
        listing = self.BENCHMARK.list_source_records(config, source)
        split_infos = [
            self._write_split(split, [record for record in listing.records if record.split == split], index)
            for split in sorted(get_distinct_values(listing.records, "split"))
        ]
        decoding.check_corrupt_files(index.corrupt_files, skip_corrupt=self._skip_corrupt)
        for split_info in split_infos:
            if not split_info.num_examples:
                raise UserError(
                    f"No image of the {split_info.name} split in {source} can be read. Download it again."
                )
        counts = Counter(zip(index.columns["split"], index.columns["live"], strict=True))
        index.notes += [*listing.notes, *self.BENCHMARK.describe_count_mismatches(config, counts)]
        index.write_json(Path(self.data_dir))
        self.info.set_splits(tfds.core.SplitDict(split_infos))
        if self.info.file_format == _TFRECORD:
            self.info.add_alternative_file_format(_ARRAY_RECORD)

    def _write_split(self, split: str, records: list[Record], index: RecordIndex) -> tfds.core.SplitInfo:
        """Write the shard of `split`, and add its records and corrupt files to `index`."""
        template = self._get_filename_template(split_name=split)
        array_record_template = template.replace(filetype_suffix=_ARRAY_RECORD.file_suffix)
        shard_path = Path(array_record_template.sharded_filepath(shard_index=0, num_shards=1))
        encode = functools.partial(encode_image, channels=self._channels)
        example_count = 0
        try:
            with closing(ArrayRecordWriter(str(shard_path), _WRITER_OPTIONS)) as writer:
                for record, image in decoding.decode_records(
                    sort_records_by_path(records), encode, index.corrupt_files
                ):
                    record = dataclasses.replace(record, digest=image.digest)
                    writer.write(_serialize_example(record, image.content))
                    index.add_record(record)
                    example_count += 1
        except RuntimeError as error:  # ArrayRecord reports a full disk as a RuntimeError.
            raise OSError(str(error)) from error
        if self.info.file_format == _TFRECORD:
            _copy_to_tfrecord(shard_path, Path(template.sharded_filepath(shard_index=0, num_shards=1)))
        return tfds.core.SplitInfo(
            split,
            shard_lengths=[example_count],
            num_bytes=shard_path.stat().st_size,
            filename_template=template,
        )


def _copy_to_tfrecord(array_record_path: Path, tfrecord_path: Path) -> None:
    with closing(ArrayRecordReader(str(array_record_path))) as reader:
        examples = ((index, _convert_bmp_to_png(reader.read())) for index in range(reader.num_records()))
        file_adapters.TfRecordFileAdapter.write_examples(tfrecord_path, examples)


def _convert_bmp_to_png(serialized_example: bytes) -> bytes:
    """Re-encode an example's image if it is a BMP, because TensorFlow cannot decode one to grayscale."""
    example = tf_example_pb2.Example.FromString(serialized_example)
    contents = example.features.feature["image"].bytes_list.value
    if contents[0].startswith(b"BM"):
        contents[0] = serialize_image(read_image(contents[0]), "PNG", compress_level=1)
    return example.SerializeToString()


def _serialize_example(record: Record, image_content: bytes) -> bytes:
    example = tf_example_pb2.Example()
    features = example.features.feature
    for key in _TEXT_FEATURES:
        text = getattr(record, RECORD_KEYS[key])
        features[key].bytes_list.value.append(text.encode(errors="backslashreplace"))
    features["label"].int64_list.value.append(int(record.live))
    features["image"].bytes_list.value.append(image_content)
    return example.SerializeToString()


def build_dataset(
    benchmark: BenchmarkDataset, config: str, source: Path, data_directory: Path, *, skip_corrupt: bool
) -> Path:
    """Build one config of a benchmark with TFDS, without network access.

    Args:
        benchmark: The data set to build.
        config: A key of `benchmark.configs`.
        source: The zip or directory with the publisher's files.
        data_directory: TFDS's `data_dir`. It must be local.
        skip_corrupt: Whether to skip undecodable images instead of raising.

    Returns:
        The directory of the build, below `data_directory`.

    Raises:
        UserError: If `source` is invalid, or has a corrupt image and `skip_corrupt` is false.
        OSError: If a shard cannot be written.
    """

    class Builder(BenchmarkBuilder, benchmark=benchmark, skip_registration=True):
        pass

    builder = Builder(config=config, data_dir=data_directory, source=source, skip_corrupt=skip_corrupt)
    # Suppress TFDS's message with the staging path, because the caller renames that directory.
    with redirect_stdout(None):
        builder.download_and_prepare(download_config=tfds.download.DownloadConfig(try_download_gcs=False))
    return Path(builder.data_dir)
