"""Removal of unusable training records, and checks that enough data remains."""

import collections
import dataclasses
import itertools
from collections.abc import Sequence

from lbpnet_jax.data.messages import format_truncated_list
from lbpnet_jax.data.records import Splits, has_both_classes
from lbpnet_jax.data.splits.finger_references import find_same_finger_references
from lbpnet_jax.errors import Unassessable, UserError


def drop_unusable_records(splits: Splits, errors: Sequence[Unassessable | None]) -> Splits:
    """Remove the unassessable records from the training split. In other splits, they count as rejected.

    Args:
        splits: The splits to screen.
        errors: The preprocessing error of each training record, or None if it is usable.

    Returns:
        The splits, with each removed record's reason code in `skip_reasons`.

    Raises:
        UserError: If fewer than half of the training records, or only one class, would remain.
    """
    usable_records = []
    code_by_path = {}
    for record, error in zip(splits.train, errors, strict=True):
        if error:
            code_by_path[record.path] = error.code
        else:
            usable_records.append(record)
    if not code_by_path:
        return splits
    if len(usable_records) < len(errors) / 2 or not has_both_classes(usable_records):
        code_counts = collections.Counter(error.code for error in errors if error)
        causes = format_truncated_list(f"{code}: {count}" for code, count in code_counts.most_common())
        raise UserError(
            f"{code_counts.total()} of {len(errors)} training images, such as {next(iter(code_by_path))}, "
            f"cannot be used ({causes}). Too few are left. Check the images and data.crop."
        )
    skip_reasons = {path: f"cannot be trained on, {code}" for path, code in code_by_path.items()}
    return dataclasses.replace(
        splits, train=usable_records, skip_reasons={**splits.skip_reasons, **skip_reasons}
    )


def require_references(splits: Splits) -> None:
    """Raise `UserError` unless each non-empty split has same-finger pairs of both classes."""
    for name in ("train", "validation", "test"):
        records = getattr(splits, name)
        probes = list(itertools.compress(records, find_same_finger_references(records)))
        if records and not has_both_classes(probes):
            raise UserError(
                "same_finger_pairs needs fingers with two live captures, and spoofs of those fingers. "
                f"The {name} split has none. A manifest names fingers in its finger column."
            )
