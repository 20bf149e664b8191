"""Loads and splits the data set that a config names, for networks and baselines."""

import dataclasses
import os
from collections.abc import Sequence

from ml_collections import ConfigDict

from lbpnet_jax.data.datasets.registry import load_dataset
from lbpnet_jax.data.readers.reader_options import ReaderOptions
from lbpnet_jax.data.records import Dataset, Record, Splits
from lbpnet_jax.data.splits.protocols import split_dataset
from lbpnet_jax.evaluation.groups import parse_column_list, validate_group_columns


def load_experiment_data(config: ConfigDict, uses_dataset_readers: bool) -> Dataset:
    """Load the data set that `config.data` describes.

    Args:
        config: The experiment's config.
        uses_dataset_readers: The result of `run_directory.uses_dataset_readers`.
    """
    data = config.data
    options = ReaderOptions(data.layout, data.live_label, uses_dataset_readers=uses_dataset_readers)
    return load_dataset(
        data.name, os.fspath(data.source), skip_corrupt=data.skip_corrupt, reader_options=options
    )


def split_experiment_data(dataset: Dataset, config: ConfigDict, allow_live_only: bool = False) -> Splits:
    """Split a data set by `config.protocol`.

    Args:
        dataset: The records to split.
        config: The experiment's config.
        allow_live_only: Whether the training data may lack attacks.

    Raises:
        UserError: If the protocol is invalid for this data set, or `report.group_by` for its test split.
    """
    splits = split_dataset(
        dataset, seed=config.seed, allow_live_only=allow_live_only, **config.protocol.to_dict()
    )
    validate_group_columns(splits.test, parse_column_list(config.report.group_by))
    return splits


def split_legacy_run_data(dataset: Dataset, config: ConfigDict, allow_live_only: bool) -> Splits:
    """Like `split_experiment_data`, for a run that release 0.1.0 started.

    That release ignored near-duplicate groups and had no `protocol.hold_out`. Any other split would move some
    of the checkpoint's training images into the test split.
    """
    groups = {record.path: record.near_duplicate_group for record in dataset.records}

    # Restore `near_duplicate_group` after splitting, because `audit_dataset` reads that field.
    def restore_groups(records: Sequence[Record]) -> list[Record]:
        return [dataclasses.replace(record, near_duplicate_group=groups[record.path]) for record in records]

    ungrouped_records = [dataclasses.replace(record, near_duplicate_group="") for record in dataset.records]
    ungrouped_dataset = dataclasses.replace(dataset, records=ungrouped_records)
    protocol = config.protocol.to_dict() | {"hold_out": ""}
    splits = split_dataset(ungrouped_dataset, seed=config.seed, allow_live_only=allow_live_only, **protocol)
    return dataclasses.replace(
        splits,
        train=restore_groups(splits.train),
        validation=restore_groups(splits.validation),
        test=restore_groups(splits.test),
    )
