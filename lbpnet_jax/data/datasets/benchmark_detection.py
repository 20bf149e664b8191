"""Detects benchmark data sets in a source that was passed without `data.name`."""

import dataclasses
from collections.abc import Iterable

from lbpnet_jax.data.datasets.benchmark_dataset import BenchmarkDataset
from lbpnet_jax.data.readers.files import SourceFile, expand_zips
from lbpnet_jax.data.records import Dataset, merge_datasets, sort_records_by_path
from lbpnet_jax.errors import UserError


def detect_benchmarks(files: list[SourceFile], benchmarks: Iterable[BenchmarkDataset]) -> Dataset | None:
    """Match a source's files against every config of every benchmark.

    Args:
        files: The source's files. Zips among them are expanded only if there is no image outside them.
        benchmarks: The data sets to detect.

    Returns:
        The matching configs, merged, or None unless they contain more than half of the images.

    Raises:
        UserError: If the source's path names a benchmark, and its files violate that benchmark's layout.
    """
    has_images = any(file.is_image for file in files)
    unmatched_files = files if has_images else expand_zips(files)
    image_count = sum(file.is_image for file in unmatched_files)
    datasets = []
    for benchmark in benchmarks:
        for config in benchmark.configs:
            try:
                listing = benchmark.list_records(unmatched_files, config)
            except UserError:
                if benchmark.name in files[0].location.lower():
                    raise
                continue  # A user's data set can contain a directory name that the benchmark also uses.
            # Benchmark file names encode subject IDs. If no record has a subject ID, only a sensor
            # directory's name matched, so the listing is ignored.
            if listing.is_identified and any(record.subject for record in listing.records):
                records = sort_records_by_path(listing.records)
                datasets.append(
                    Dataset(f"{benchmark.name}/{config}", records, listing.notes, is_benchmark=True)
                )
                matched_files = set(listing.files)
                unmatched_files = [file for file in unmatched_files if file not in matched_files]
    if 2 * sum(file.is_image for file in unmatched_files) >= image_count:
        return None
    dataset = merge_datasets(datasets)
    skip_reasons = {
        file.path: file.skip_reason or f"not part of {dataset.name}"
        for file in unmatched_files
        if has_images or file.suffix != ".zip"
    }
    return dataclasses.replace(dataset, skip_reasons=skip_reasons)
