"""Grouped cross-validation folds."""

import numpy as np
import pytest

from lbpnet_jax.data.records import Record
from lbpnet_jax.data.splits.folds import assign_folds
from tests.helpers.record_grids import create_record_grid

pytestmark = pytest.mark.unit


def test_subject_is_assigned_to_one_fold():
    folds = assign_folds(create_record_grid(range(10)))
    np.testing.assert_array_equal(folds[::2], folds[1::2])


def test_folds_have_equal_sizes():
    assert np.bincount(assign_folds(create_record_grid(range(9)), fold_count=3)).tolist() == [6, 6, 6]


def test_simulated_record_shares_fold_of_original():
    originals = create_record_grid(range(10))
    simulated = [Record(f"{record.path}#print", False, original_path=record.path) for record in originals]
    folds = assign_folds(originals + simulated)
    np.testing.assert_array_equal(folds[:20], folds[20:])


def test_ungrouped_live_records_form_contiguous_folds():
    records = [Record(f"{index}.png", True) for index in range(10)]
    assert assign_folds(records).tolist() == [0, 0, 1, 1, 2, 2, 3, 3, 4, 4]
