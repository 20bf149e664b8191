"""Selection of live references of the same finger, for Siamese networks."""

import itertools
from collections import defaultdict
from collections.abc import Sequence

from lbpnet_jax.data.records import Record

MAX_REFERENCES = 16


def find_same_finger_references(records: Sequence[Record]) -> list[list[int]]:
    """Return, for each record, the indices of live records with the same finger and sensor.

    The record itself and frames of its clip are excluded. Only the first MAX_REFERENCES are returned.
    """
    live_indices = defaultdict(list)
    for index, record in enumerate(records):
        if record.live and record.finger:
            live_indices[record.sensor, record.finger].append(index)
    captures = [record.clip or record.path for record in records]

    def find_references(probe: Record, capture: str) -> list[int]:
        indices = (index for index in live_indices[probe.sensor, probe.finger] if captures[index] != capture)
        return list(itertools.islice(indices, MAX_REFERENCES))

    return list(map(find_references, records, captures, strict=True))
