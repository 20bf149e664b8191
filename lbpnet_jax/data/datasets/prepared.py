"""Prepares benchmark data sets under TFDS_DATA_DIR, and opens the builds through TFDS."""

import functools
import hashlib
import logging
import os
import shutil
from collections import Counter
from collections.abc import Callable, Mapping
from pathlib import Path

from lbpnet_jax.data.datasets.benchmark_dataset import BenchmarkDataset
from lbpnet_jax.data.datasets.record_index import INDEX_FILE_NAME, RecordIndex
from lbpnet_jax.data.readers import decoding, files
from lbpnet_jax.data.records import Dataset, Record
from lbpnet_jax.errors import UserError
from lbpnet_jax.stored_keys import RECORD_KEYS
from lbpnet_jax.system import caches, gcs, locks
from lbpnet_jax.system.staging import stage_directory

_DAMAGED_BUILD_ERRORS = (FileNotFoundError, LookupError, ValueError, RuntimeError)

_ImageLoader = Callable[[], bytes]

_logger = logging.getLogger(__name__)


def open_prepared_dataset(
    benchmark: BenchmarkDataset, config: str, source: str, *, skip_corrupt: bool
) -> Dataset:
    """Open the TFDS build of a benchmark's config, building it first if it is missing or stale.

    Args:
        benchmark: The data set to open.
        config: A key of `benchmark.configs`.
        source: The zip or directory with the publisher's files. If empty, any existing build is opened.
        skip_corrupt: Whether to skip undecodable images of `source` instead of raising.

    Returns:
        The data set. Its shards stay open, so a later rebuild does not affect it.

    Raises:
        UserError: If there is no intact build and no `source`, or if the build fails.
    """
    name = f"{benchmark.name}/{config}"
    data_directory = _get_data_directory(f"{name}/{benchmark.version}", may_build=bool(source))
    build_directory = data_directory / name / benchmark.version
    if not source:
        # Pass `skip_corrupt=True`, because a build lists corrupt files only if it was prepared with that
        # option.
        dataset = _open_tfds_build(name, build_directory, expected_hash=None, skip_corrupt=True)
        if dataset is None:
            status = "damaged" if build_directory.exists() else "not prepared"
            raise UserError(
                f"{name} is {status} in {data_directory}. Download it from {benchmark.homepage} and pass the "
                "zip or directory as --config.data.source=PATH, "
                "or try the demo, which needs no data: lbpnet train --config=demo"
            )
        return dataset

    source_path = files.resolve_source(source)
    # Hash the file contents, because each host's copy of the source has different timestamps.
    if gcs.is_gcs_path(data_directory):
        source_hash = benchmark.hash_source_content(config, source_path)
    else:
        source_hash = benchmark.hash_source_metadata(config, source_path)
    open_current_build = functools.partial(_open_tfds_build, name, build_directory, source_hash, skip_corrupt)
    dataset = open_current_build()
    if dataset is not None:
        return dataset
    try:
        gcs.create_directory(build_directory.parent)
        with locks.acquire_lock(build_directory.with_name(".lock"), wait=True):
            # Another process may have built the data set while this process waited for the lock.
            dataset = open_current_build()
            if dataset is None:
                _rebuild_dataset(benchmark, config, source_path, source_hash, build_directory, skip_corrupt)
                dataset = open_current_build()
    except OSError as error:
        raise UserError(
            f"Cannot prepare {name} in {data_directory}: {error}. Free some space, or change TFDS_DATA_DIR."
        ) from error
    if dataset is None:
        raise UserError(f"{source} changed while {name} was being prepared. Run the command again.")
    return dataset


def _get_data_directory(build_name: str, *, may_build: bool) -> Path:
    """Return TFDS_DATA_DIR, or TFDS's default directory, or a temporary one if the default is unusable."""
    if os.environ.get("TFDS_DATA_DIR"):
        directory = gcs.resolve_path(os.environ["TFDS_DATA_DIR"])
        return directory if gcs.is_gcs_path(directory) else directory.expanduser().absolute()
    default = caches.get_tfds_directory()
    if default is not None:
        is_read_access = not may_build or (default / build_name).exists()
        if is_read_access or caches.create_writable_directory(default, 0o777):
            return default.absolute()
    return caches.create_temporary_directory("data sets", "TFDS_DATA_DIR")


def _rebuild_dataset(
    benchmark: BenchmarkDataset,
    config: str,
    source: Path,
    source_hash: str,
    build_directory: Path,
    skip_corrupt: bool,
) -> None:
    # Import `builders` lazily, because TFDS is slow to import.
    from lbpnet_jax.data.datasets.builders import build_dataset

    _logger.info("Preparing %s/%s from %s in %s.", benchmark.name, config, source, build_directory)
    with stage_directory(
        build_directory, scratch_name=".staging", marker_name=INDEX_FILE_NAME
    ) as staging_path:
        tfds_directory = staging_path.with_name("tfds")
        build_dataset(benchmark, config, source, tfds_directory, skip_corrupt=skip_corrupt).rename(
            staging_path
        )
        # The builder stored the metadata hash in `index.source_hash`. A build on GCS needs the content hash.
        if gcs.is_gcs_path(build_directory):
            index = RecordIndex.from_json((staging_path / INDEX_FILE_NAME).read_bytes())
            index.source_hash = source_hash
            index.write_json(staging_path)


def _open_tfds_build(
    name: str, directory: Path, expected_hash: str | None, skip_corrupt: bool
) -> Dataset | None:
    """Open a TFDS build. Return None if it is missing or corrupt, or does not match `expected_hash`."""
    try:
        index_json = (directory / INDEX_FILE_NAME).read_bytes()
        index = RecordIndex.from_json(index_json)
        if expected_hash not in (None, index.source_hash):
            return None
        split_sizes = Counter(index.columns["split"])
        if gcs.is_gcs_path(directory):
            loaders = _open_remote_shards(directory, index_json, split_sizes)
        else:
            loaders = _open_shards(directory, split_sizes)
        # If index.json changed, another process replaced the build while its shards were being opened.
        if not _has_matching_index(directory, index_json):
            return None
    except _DAMAGED_BUILD_ERRORS:
        return None
    # `RECORD_KEYS` is in the order of `Record`'s fields, and `load` is the next field.
    columns = [index.columns[key] for key in RECORD_KEYS]
    records = list(map(Record, *columns, loaders, strict=True))
    skip_reasons = decoding.check_corrupt_files(index.corrupt_files, skip_corrupt=skip_corrupt)
    return Dataset(name, records, index.notes, is_benchmark=True, skip_reasons=skip_reasons)


def _has_matching_index(directory: Path, index_json: bytes) -> bool:
    try:
        return (directory / INDEX_FILE_NAME).read_bytes() == index_json
    except FileNotFoundError:
        return False


def _open_remote_shards(
    directory: Path, index_json: bytes, split_sizes: Mapping[str, int]
) -> list[_ImageLoader]:
    local_directory = _download_tfds_build(directory, index_json)
    try:
        return _open_shards(local_directory, split_sizes)
    # Only the local copy may be corrupt, so invalidate that copy and download the build again.
    except _DAMAGED_BUILD_ERRORS:
        (local_directory / INDEX_FILE_NAME).unlink(missing_ok=True)
        return _open_shards(_download_tfds_build(directory, index_json), split_sizes)


def _download_tfds_build(directory: Path, index_json: bytes) -> Path:
    """Return the local cache directory of a GCS build. Download the build if `index_json` differs."""
    cache_key = hashlib.sha256(os.fsencode(directory)).hexdigest()[:16]
    cache_directory = caches.get_writable_cache_directory("prepared") / cache_key
    local_directory = cache_directory / directory.name
    cache_directory.mkdir(0o700, parents=True, exist_ok=True)
    with locks.acquire_lock(cache_directory / ".lock", wait=True):
        if _has_matching_index(local_directory, index_json):
            return local_directory
        # Delete stale cached builds to free disk space before the download.
        for stale_directory in cache_directory.glob("[!.]*"):
            shutil.rmtree(stale_directory, ignore_errors=True)
        with stage_directory(
            local_directory, scratch_name=".staging", marker_name=INDEX_FILE_NAME
        ) as staging_path:
            with gcs.translate_errors(directory):
                gcs.download_path(directory, staging_path)
            if not _has_matching_index(directory, index_json):
                raise RuntimeError(f"{directory} was replaced during the download")
    return local_directory


def _open_shards(directory: Path, split_sizes: Mapping[str, int]) -> list[_ImageLoader]:
    """Return the `Record.load` of each example of each split, in the order of the index."""
    import tensorflow_datasets as tfds
    from tensorflow_datasets.proto import tf_example_pb2

    try:
        builder = tfds.builder_from_directory(directory)
    except Exception as error:  # TFDS and protobuf raise unrelated exception types for corrupt metadata.
        raise ValueError(f"TFDS cannot open {directory}") from error
    data_sources = {}
    for split, size in split_sizes.items():
        # Request raw bytes, because TFDS's example parser is slower than decoding the image.
        raw_bytes = tfds.decode.DeserializeMethod.RAW_BYTES
        data_sources[split] = builder.as_data_source(split, deserialize_method=raw_bytes)
        # Reading the last example opens the shard, and raises if the shard is truncated.
        data_sources[split][size - 1]

    def load_image(split: str, index: int) -> bytes:
        try:
            example = tf_example_pb2.Example.FromString(data_sources[split][index])
        except RuntimeError as error:
            raise UserError(f"{directory} is damaged. Delete it and prepare the data again.") from error
        return example.features.feature["image"].bytes_list.value[0]

    return [
        functools.partial(load_image, split, index)
        for split, size in split_sizes.items()
        for index in range(size)
    ]
