"""Grouped, stratified cross-validation folds."""

from collections.abc import Sequence

import numpy as np
from jaxtyping import Int

from lbpnet_jax.data.records import Record
from lbpnet_jax.data.splits.partition import (
    has_multiple_groups,
    partition_records,
    split_records_contiguously,
)

FOLD_COUNT = 5


def assign_folds(records: Sequence[Record], fold_count: int = FOLD_COUNT) -> Int[np.ndarray, "records"]:
    """Return each record's fold, keeping subjects, clips and near-duplicates together.

    A simulated record follows its original. Live-only records without several known subjects or clips are
    split into contiguous runs of paths.
    """
    originals = [record for record in records if not record.original_path]
    fractions = [1 / fold_count] * fold_count
    if not has_multiple_groups(originals) and all(record.live for record in originals):
        folds = split_records_contiguously(originals, fractions)
    else:
        folds = partition_records(originals, fractions, seed=None)
    fold_by_path = {record.path: index for index, fold in enumerate(folds) for record in fold}
    return np.array([fold_by_path[record.original_path or record.path] for record in records])
