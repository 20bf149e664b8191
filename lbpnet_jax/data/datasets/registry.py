"""Loads data sets by name or by source. A new one is an entry in `BENCHMARKS` or in `DATASET_READERS`."""

import dataclasses
import os
from collections.abc import Callable
from functools import partial
from pathlib import Path

from lbpnet_jax.data.codecs.formats import VIDEO_SUFFIXES
from lbpnet_jax.data.dataset_readers import (
    casia_fasd,
    celeba_spoof,
    imagefolder,
    msu_mfsd,
    oulu_npu,
    replay_attack,
    roboflow,
)
from lbpnet_jax.data.dataset_readers.dataset_reader import detect_subset, detect_tree
from lbpnet_jax.data.datasets import synthetic
from lbpnet_jax.data.datasets.benchmark_detection import detect_benchmarks
from lbpnet_jax.data.datasets.livdet import LIVDET
from lbpnet_jax.data.datasets.nuaa import NUAA
from lbpnet_jax.data.datasets.prepared import open_prepared_dataset
from lbpnet_jax.data.readers.files import SourceFile
from lbpnet_jax.data.readers.reader_options import DEFAULT_READER_OPTIONS, ReaderOptions
from lbpnet_jax.data.readers.source_merging import merge_sources, normalize_metadata_spellings
from lbpnet_jax.data.readers.source_names import resolve_named_sources
from lbpnet_jax.data.readers.source_reader import open_source
from lbpnet_jax.data.readers.verification import verify_dataset
from lbpnet_jax.data.records import Dataset, Record, merge_datasets
from lbpnet_jax.errors import UserError, get_choice

BENCHMARKS = (NUAA, LIVDET)
"""The data sets that are prepared with TFDS."""

DATASET_READERS = (
    oulu_npu.READER,
    replay_attack.READER,
    casia_fasd.READER,
    msu_mfsd.READER,
    celeba_spoof.READER,
    imagefolder.READER,
    roboflow.READER,
)
"""The data sets and export formats that are recognized in a source and read in place."""


def load_dataset(
    name: str,
    source: str | Path = "",
    *,
    skip_corrupt: bool = False,
    reader_options: ReaderOptions = DEFAULT_READER_OPTIONS,
) -> Dataset:
    """Load a data set for training. A benchmark is prepared first if necessary.

    Args:
        name: "folder" for the user's own data, "synthetic/faces", "synthetic/prints", or a benchmark config
            such as "nuaa/normalized". Comma-separated names are merged, and share `source`.
        source: A manifest, directory or zip. Optional for a benchmark that is already prepared.
        skip_corrupt: Whether to move undecodable files to `skip_reasons` instead of raising.
        reader_options: The layout and the live label, for "folder".

    Returns:
        A data set whose records are all decodable and have digests.

    Raises:
        UserError: If `name` is unknown, or `source` is missing, invalid or unused by `name`.
    """
    loaders: dict[str, Callable[[], Dataset]] = {
        "folder": partial(_load_user_dataset, source, skip_corrupt, reader_options),
        "synthetic/faces": synthetic.create_face_dataset,
        "synthetic/prints": synthetic.create_fingerprint_dataset,
    }
    for benchmark in BENCHMARKS:
        for config in benchmark.configs:
            load = partial(open_prepared_dataset, benchmark, config, str(source), skip_corrupt=skip_corrupt)
            loaders[f"{benchmark.name}/{config}"] = load
    dataset_names = dict.fromkeys(item.strip().lower() for item in name.split(","))
    selected_loaders = [get_choice("data.name", dataset_name, loaders) for dataset_name in dataset_names]
    if source and all(dataset_name.startswith("synthetic/") for dataset_name in dataset_names):
        raise UserError(f"{name} is generated and would ignore {source}. Set --config.data.name as well.")
    return merge_datasets([load() for load in selected_loaders])


def open_labeled_dataset(
    source: str | Path, reader_options: ReaderOptions = DEFAULT_READER_OPTIONS
) -> Dataset:
    """List labeled samples for scoring, without decoding or copying any.

    Args:
        source: A manifest, directory or zip, or several separated by commas. Benchmarks are detected.
        reader_options: The layout and the live label.

    Returns:
        A data set without digests. It may have only one class, and may include undecodable records.

    Raises:
        UserError: If a source is missing or empty, or its labels, splits or subjects are invalid.
    """
    paths = resolve_named_sources(source)
    datasets = {name: _open_single_source(path, reader_options) for name, path in paths.items()}
    dataset = merge_sources(datasets, paths)
    if dataset.is_benchmark:
        return dataset
    records = [_mark_video_as_clip(record) for record in dataset.records]
    return dataclasses.replace(dataset, records=normalize_metadata_spellings(records))


def _open_single_source(path: Path, options: ReaderOptions) -> Dataset:
    readers = DATASET_READERS if options.uses_dataset_readers else ()

    def detect_dataset(files: list[SourceFile]) -> Dataset | None:
        return detect_tree(files, options, readers) or detect_benchmarks(files, BENCHMARKS)

    return detect_subset(path, options, readers) or open_source(path, options, detect_dataset)


def _mark_video_as_clip(record: Record) -> Record:
    _, suffix = os.path.splitext(record.path)  # noqa: PTH122 (`splitext` is 10 times faster than `Path.suffix`)
    if suffix.lower() not in VIDEO_SUFFIXES:
        return record
    return dataclasses.replace(record, clip=record.clip or record.path, is_clip=True)


def _load_user_dataset(source: str | Path, skip_corrupt: bool, reader_options: ReaderOptions) -> Dataset:
    if not source:
        raise UserError(
            "Pass your images as --config.data.source=PATH: a manifest, or a directory with live and spoof "
            "subdirectories. Or try the demo, which needs no data: lbpnet train --config=demo"
        )
    return verify_dataset(open_labeled_dataset(source, reader_options), skip_corrupt=skip_corrupt)
