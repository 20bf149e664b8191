"""The interface of a data set reader, and the selection of the reader that recognizes a source."""

import dataclasses
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from lbpnet_jax.data.readers.files import SourceFile
from lbpnet_jax.data.readers.reader_options import ReaderOptions
from lbpnet_jax.data.records import Dataset, sort_records_by_path
from lbpnet_jax.errors import UserError


class DatasetReader(NamedTuple):
    """The functions that read one data set. Each returns None for a source that it does not recognize.

    Attributes:
        read_tree: Reads the listing of a directory or a zip.
        read_subset: Reads a path inside the data set that selects a subset, such as a protocol's list.
    """

    read_tree: Callable[[Sequence[SourceFile], ReaderOptions], Dataset | None]
    read_subset: Callable[[Path, ReaderOptions], Dataset | None] | None = None


def detect_subset(source: Path, options: ReaderOptions, readers: Iterable[DatasetReader]) -> Dataset | None:
    """Return the result of the first `read_subset` that recognizes `source`, sorted by path, or None."""
    for reader in readers:
        dataset = reader.read_subset(source, options) if reader.read_subset else None
        if dataset is not None:
            return dataclasses.replace(dataset, records=sort_records_by_path(dataset.records))
    return None


def detect_tree(
    files: Sequence[SourceFile], options: ReaderOptions, readers: Iterable[DatasetReader]
) -> Dataset | None:
    """Read a source with the reader that recognizes it.

    Args:
        files: The source's files.
        options: Supplies `live_label`.
        readers: The readers to try.

    Returns:
        The data set, sorted by path, or None unless a reader accounts for more than half of the captures.
        Each unused capture has a skip reason. Annotations and documentation have none.

    Raises:
        UserError: If several readers recognize the source, or its files violate the layout of one.
    """
    datasets = list(filter(None, (reader.read_tree(files, options) for reader in readers)))
    if not datasets:
        return None
    if len(datasets) > 1:
        raise UserError(
            f"{files[0].parts[0]} contains several data sets: {', '.join(item.name for item in datasets)}. "
            "Pass the directory of one, or the directories of several with commas between them."
        )
    (dataset,) = datasets
    known_paths = {record.path for record in dataset.records} | dataset.skip_reasons.keys()
    other_files = [
        file
        for file in files
        if (file.is_image or file.is_video or file.skip_reason) and file.path not in known_paths
    ]
    # If `is_video_dataset`, exclude still images from the count, because they are usually extracted video
    # frames.
    is_video_dataset = any(record.is_clip for record in dataset.records)
    other_count = sum(file.is_video or (file.is_image and not is_video_dataset) for file in other_files)
    if other_count >= len(known_paths):
        return None
    skip_reasons = {file.path: file.skip_reason or f"not listed in {dataset.name}" for file in other_files}
    return dataclasses.replace(
        dataset,
        records=sort_records_by_path(dataset.records),
        skip_reasons={**skip_reasons, **dataset.skip_reasons},
    )


def match_videos(
    files: Iterable[SourceFile], pattern: re.Pattern[str]
) -> Iterator[tuple[SourceFile, re.Match[str]]]:
    """Yield each video with the match of `pattern` in "/SOURCE_NAME/PATH", which omits the suffix."""
    for file in files:
        if file.is_video:
            match = pattern.search("/" + "/".join(file.parts).rpartition(".")[0])
            if match:
                yield file, match
