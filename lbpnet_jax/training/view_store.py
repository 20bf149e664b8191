"""A store of the training images' preprocessed views, so that each image is decoded and cropped once."""

import os
import pickle
import tempfile
import threading
from collections.abc import Iterable, Iterator, Sequence

from lbpnet_jax.data.images import read_image
from lbpnet_jax.data.preprocessing import Preprocessing
from lbpnet_jax.data.records import Record
from lbpnet_jax.errors import Unassessable, UserError
from lbpnet_jax.inference.frames import RegionCrops, preprocess_frame
from lbpnet_jax.system.streams import map_images

MAX_MEMORY_BYTES = 2**30  # Views beyond this total size spill to a temporary file.


class ViewStore:
    """A thread-safe store of the views named `view_names` of each record's regions."""

    def __init__(self, preprocessing: Preprocessing, view_names: Sequence[str]) -> None:
        self.preprocessing = preprocessing
        self._view_names = view_names
        self._file = tempfile.SpooledTemporaryFile(MAX_MEMORY_BYTES)  # noqa: SIM115 (closed by `close`)
        # The byte offset and length of each record's data in the file, keyed by record path.
        self._extents: dict[str, tuple[int, int]] = {}
        self._lock = threading.Lock()

    def add_records(self, records: Iterable[Record]) -> Iterator[Unassessable | None]:
        """Preprocess and store `records`, yielding each record's `Unassessable` error, or None on success."""

        def add_record(record: Record) -> Unassessable | None:
            try:
                self._preprocess_record(record)
            except Unassessable as error:
                return error.strip_traceback()
            return None

        return map_images(add_record, records)

    def load_regions(self, record: Record) -> list[RegionCrops]:
        """Return the regions of a usable record, preprocessing it on demand if another host added it."""
        if record.path not in self._extents:
            try:
                return self._preprocess_record(record)
            except Unassessable as error:
                raise UserError(f"A training image changed while the job ran, and is now {error}.") from None
        offset, length = self._extents[record.path]
        with self._lock:
            self._file.seek(offset)
            # Unpickling is safe, because only this `ViewStore` writes to the file.
            return pickle.loads(self._file.read(length))

    def close(self) -> None:
        self._file.close()

    def _preprocess_record(self, record: Record) -> list[RegionCrops]:
        regions = preprocess_frame(read_image(record.load()), self.preprocessing, self._view_names)
        content = pickle.dumps(regions)
        with self._lock:
            offset = self._file.seek(0, os.SEEK_END)
            self._extents[record.path] = offset, self._file.write(content)
        return regions
