"""A generated test split that is disjoint from training in subject and in source, session or sensor."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from lbpnet_jax.data.records import Record, sort_records_by_path
from lbpnet_jax.data.splits.partition import find_linked_groups, partition_records

HOLDOUT_FIELDS = ("source", "session", "sensor")
TEST_FRACTION = 0.25
TRAIN_TEST_FRACTIONS = (1 - TEST_FRACTION, TEST_FRACTION)
_MIN_TRAIN_FRACTION = 0.3
_MIN_TEST_FRACTION = 0.04
_MAX_CANDIDATES = 20


class HoldoutSplit(NamedTuple):
    """A split that holds out some values of one `Record` field.

    Attributes:
        field: One of HOLDOUT_FIELDS.
        values: The held-out values of `field`.
        train: The training subjects' records with other values.
        test: The test subjects' records with the held-out values.
    """

    field: str
    values: list[str]
    train: list[Record]
    test: list[Record]


def find_holdout_split(records: Sequence[Record], fields: Sequence[str]) -> HoldoutSplit | None:
    """Return a split in which no subject, and no value of one field, is in both training and test.

    Some records are in neither part, such as the test subjects' other sessions.

    Args:
        records: The records to split.
        fields: The fields to try, in order of preference.

    Returns:
        The first split that is large enough, trains on every attack type and tests every class, or None.
    """
    groups = None
    for field in fields:
        for values in _generate_candidate_values(records, field):
            groups = groups or find_linked_groups(records)
            split = _split_linked_groups(groups, field, values)
            if _is_valid_holdout_split(split, records):
                return split
    return None


def _generate_candidate_values(records: Sequence[Record], field: str) -> Iterator[list[str]]:
    """Yield sliding windows over the sorted values of `field`, each with TEST_FRACTION of the values.

    The last window comes first, as in a temporal split.
    """
    values = sorted({getattr(record, field) for record in records}, key=_get_natural_sort_key)
    if len(values) > 1 and "" not in values:
        window_size = max(int(TEST_FRACTION * len(values)), 1)
        for stop in range(len(values), window_size - 1, -1)[:_MAX_CANDIDATES]:
            yield values[stop - window_size : stop]


def _get_natural_sort_key(text: str) -> list[int | str]:
    parts = re.split(r"(\d{1,18})", text)
    return [int(part) if index % 2 else part for index, part in enumerate(parts)]


def _split_linked_groups(groups: list[list[Record]], field: str, values: list[str]) -> HoldoutSplit:
    held_out_values = set(values)

    def is_held_out(record: Record) -> bool:
        return getattr(record, field) in held_out_values

    train: list[Record] = []
    test: list[Record] = []
    mixed: list[Record] = []
    for group in groups:
        if all(map(is_held_out, group)):
            test += group
        elif any(map(is_held_out, group)):
            mixed += group
        else:
            train += group
    mixed_train, mixed_test = partition_records(mixed, TRAIN_TEST_FRACTIONS, seed=None)
    train += [record for record in mixed_train if not is_held_out(record)]
    test += filter(is_held_out, mixed_test)
    return HoldoutSplit(field, values, sort_records_by_path(train), sort_records_by_path(test))


def _is_valid_holdout_split(split: HoldoutSplit, records: Sequence[Record]) -> bool:
    return (
        len(split.train) >= _MIN_TRAIN_FRACTION * len(records)
        and len(split.test) >= _MIN_TEST_FRACTION * len(records)
        and _get_attack_types(split.train) == _get_attack_types(records)
        and {record.live for record in split.test} == {record.live for record in records}
    )


def _get_attack_types(records: Sequence[Record]) -> set[tuple[bool, str]]:
    return {(record.live, record.attack_type) for record in records}
