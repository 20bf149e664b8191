"""The index.json of a TFDS build, which lets a protocol split the records without reading a shard."""

import dataclasses
import json
from pathlib import Path

from lbpnet_jax.data.records import Record
from lbpnet_jax.stored_keys import INDEX_KEYS, RECORD_KEYS, serialize_attributes
from lbpnet_jax.system import atomic

INDEX_FILE_NAME = "index.json"


@dataclasses.dataclass
class RecordIndex:
    """The metadata of a build's examples, in shard order.

    Attributes:
        source_hash: A hash of the source files, to detect a stale build.
        columns: The values of each key of `RECORD_KEYS`, with one value for each example.
        corrupt_files: The error message of each skipped file, by path.
        notes: Warnings about the source, for the report.
    """

    source_hash: str
    columns: dict[str, list] = dataclasses.field(default_factory=lambda: {key: [] for key in RECORD_KEYS})
    corrupt_files: dict[str, str] = dataclasses.field(default_factory=dict)
    notes: list[str] = dataclasses.field(default_factory=list)

    @classmethod
    def from_json(cls, text: bytes) -> "RecordIndex":
        """Parse the content of an index.json."""
        content = json.loads(text)
        return cls(**{attribute: content[key] for key, attribute in INDEX_KEYS.items()})

    def add_record(self, record: Record) -> None:
        """Append the stored fields of `record` to the columns."""
        for key, column in self.columns.items():
            column.append(getattr(record, RECORD_KEYS[key]))

    def write_json(self, directory: Path) -> None:
        """Write index.json in `directory` atomically."""
        atomic.write_atomic(directory / INDEX_FILE_NAME, json.dumps(serialize_attributes(self, INDEX_KEYS)))
