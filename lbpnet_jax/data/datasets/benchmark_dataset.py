"""The definition of a benchmark data set, such as NUAA or LivDet, and the listing of its source files."""

import hashlib
import importlib.resources
import itertools
import os
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from lbpnet_jax.data.readers.files import SourceFile, expand_zips, list_files
from lbpnet_jax.data.records import Record
from lbpnet_jax.errors import UserError


def read_citation(name: str) -> str:
    """Return the BibTeX entries in this package's citations/NAME.bib."""
    return importlib.resources.read_text(
        "lbpnet_jax.data.datasets", "citations", f"{name}.bib", encoding="utf-8"
    )


@dataclass(frozen=True)
class BenchmarkConfig:
    """One TFDS config of a benchmark data set.

    Attributes:
        description: The description in the TFDS metadata.
        channels: 1 for grayscale images, or 3 for RGB.
        expected_counts: The publisher's train live, train spoof, test live and test spoof counts, if known.
    """

    description: str
    channels: int = 1
    expected_counts: tuple[int, ...] = ()


@dataclass(frozen=True)
class RecordListing:
    """The records of one config, derived from file names and list files without decoding any image.

    Attributes:
        records: The records, without digests.
        files: Every source file that the records depend on.
        notes: Warnings about the source, for the report.
        is_identified: Whether the paths identify the benchmark, rather than only match its directory layout.
    """

    records: Sequence[Record]
    files: Sequence[SourceFile]
    notes: Sequence[str] = ()
    is_identified: bool = True


@dataclass(frozen=True)
class BenchmarkDataset:
    """A public data set with official splits.

    Attributes:
        name: The TFDS name. `data.name` is "name/config".
        version: The TFDS version. Increment it with any change to the records, to invalidate old builds.
        description: The description in the TFDS metadata.
        homepage: The URL from which users obtain the archives.
        configs: The configs by name.
        source_description: What a source must contain, for error messages.
        list_records: Selects the records of a config, given the files of a source and the config's name.
        citation: The BibTeX entries in the TFDS metadata.
    """

    name: str
    version: str
    description: str
    homepage: str
    configs: Mapping[str, BenchmarkConfig]
    source_description: str
    list_records: Callable[[Sequence[SourceFile], str], RecordListing]
    citation: str = ""

    def list_source_records(self, config: str, source: Path) -> RecordListing:
        """List the records of `config` in a zip, a directory or a directory of zips.

        Raises:
            UserError: If `source` has no image of `config`, or violates the benchmark's layout.
        """
        listing = self.list_records(expand_zips(list_files(source)), config)
        if not listing.records:
            raise UserError(
                f"{source} contains no images of {self.name}/{config}. "
                f"Check data.name, and pass {self.source_description}."
            )
        return listing

    def hash_source_metadata(self, config: str, source: Path) -> str:
        """Hash the paths, sizes and timestamps of the files that `config` uses, to detect any change."""
        digest = hashlib.sha256()
        for location in self._list_file_locations(config, source):
            digest.update(os.fsencode(location))
            # Skip `os.stat` if `location` is a broken symbolic link. Decoding reports the link as a corrupt
            # file.
            if os.access(location, os.F_OK):
                status = os.stat(location)  # noqa: PTH116 (`Path.stat` takes twice as long as `os.stat`)
                digest.update(f":{status.st_size}:{status.st_mtime_ns}:{status.st_ctime_ns}\n".encode())
        return digest.hexdigest()

    def hash_source_content(self, config: str, source: Path) -> str:
        """Hash the relative paths and bytes of the files that `config` uses. Copies have equal hashes."""
        digest = hashlib.sha256()
        for location in self._list_file_locations(config, source):
            digest.update(os.fsencode(os.path.relpath(location, source)))
            if os.access(location, os.R_OK):
                with Path(location).open("rb") as file:
                    digest.update(hashlib.file_digest(file, "sha256").digest())
        return digest.hexdigest()

    def describe_count_mismatches(self, config: str, counts: Counter[tuple[str, bool]]) -> list[str]:
        """Return a note for each of `counts`, keyed by (split, live), that is not the expected count."""
        keys = itertools.product(("train", "test"), (True, False))
        return [
            f"{self.name}/{config} has {counts[split, live]:,} {'live' if live else 'spoof'} {split} images; "
            f"the published count is {expected:,}."
            for (split, live), expected in zip(keys, self.configs[config].expected_counts, strict=False)
            if counts[split, live] != expected
        ]

    def _list_file_locations(self, config: str, source: Path) -> list[str]:
        if source.is_file():
            return [str(source)]
        return sorted({file.location for file in self.list_source_records(config, source).files})
