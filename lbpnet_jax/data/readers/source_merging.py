"""Combines a user's sources into one data set with consistent metadata."""

import dataclasses
import os
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from lbpnet_jax.data.name_aliases import fold_case, normalize_name
from lbpnet_jax.data.readers.directory_names import find_split_alias, resolve_split_names
from lbpnet_jax.data.records import Dataset, Record, merge_datasets

_NORMALIZER_BY_FIELD: dict[str, Callable[[str], str]] = {
    "subject": fold_case,
    "finger": fold_case,
    "session": fold_case,
    "sensor": normalize_name,
    "attack_type": normalize_name,
}


def merge_sources(datasets: Mapping[str, Dataset], paths: Mapping[str, Path]) -> Dataset:
    """Merge sources and set `Record.source`. Sources named like train.csv and test.csv define the splits.

    Args:
        datasets: The opened sources, by name.
        paths: The path of each source, by name.

    Returns:
        The merged data set, or a single source unchanged. A file that any source uses has no skip reason.
    """
    if len(datasets) == 1:
        return next(iter(datasets.values()))
    splits = resolve_split_names(filter(find_split_alias, datasets))
    if "train" not in splits.values() or len(set(splits.values())) < 2:
        splits = {}
    used_paths = {
        os.path.normpath(paths[name].parent / record.path)
        for name, dataset in datasets.items()
        for record in dataset.records
    }
    named_datasets = []
    for name, dataset in datasets.items():
        records = [
            dataclasses.replace(record, source=name, split=record.split or splits.get(name, ""))
            for record in dataset.records
        ]
        skip_reasons = {
            path: reason
            for path, reason in dataset.skip_reasons.items()
            if os.path.normpath(paths[name].parent / path) not in used_paths
        }
        named_datasets.append(
            dataclasses.replace(dataset, name=name, records=records, skip_reasons=skip_reasons)
        )
    return merge_datasets(named_datasets)


def normalize_metadata_spellings(records: Sequence[Record]) -> Sequence[Record]:
    """Replace each metadata value with its first spelling, so that "Alice" and "alice" are one subject."""
    for field, normalize in _NORMALIZER_BY_FIELD.items():
        first_spellings: dict[str, str] = {}
        replacements: dict[str, Any] = {}
        for value in dict.fromkeys(getattr(record, field) for record in records):
            replacements[value] = first_spellings.setdefault(normalize(value), value)
        if len(first_spellings) < len(replacements):
            records = [
                dataclasses.replace(record, **{field: replacements[getattr(record, field)]})
                for record in records
            ]
    return records
