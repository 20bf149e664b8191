"""Decodes every record of a data set, to find corrupt files and exact duplicates."""

import hashlib
from collections.abc import Callable, Iterator, Mapping, Sequence

from PIL import Image
from tqdm import tqdm

from lbpnet_jax.data.messages import format_truncated_list
from lbpnet_jax.data.records import Record
from lbpnet_jax.errors import Unassessable, UserError
from lbpnet_jax.system.streams import map_images


def compute_pixel_digest(image: Image.Image) -> str:
    """Hash an image's size and pixels. An RGB image with equal channels has the digest of its L version."""
    if image.mode == "RGB" and image.getchannel("R") == image.getchannel("G") == image.getchannel("B"):
        image = image.getchannel("R")
    return hash_pixel_bytes(image.size, image.tobytes())


def hash_pixel_bytes(size: tuple[int, int], pixels: bytes) -> str:
    """Return the `Record.digest` of row-major `pixels`. `size` is (width, height)."""
    return hashlib.sha256(f"{size}".encode() + pixels).hexdigest()[:32]


def decode_records[T](
    records: Sequence[Record], decode: Callable[[bytes], T], corrupt_files: dict[str, str]
) -> Iterator[tuple[Record, T]]:
    """Load and decode records in order, with a progress bar.

    Args:
        records: The records to decode.
        decode: Maps a file's content to a result, or raises `Unassessable`. It must be thread-safe.
        corrupt_files: Receives the error message of each record that fails, by path.

    Yields:
        Each decodable record, with the result of `decode`.
    """

    def try_decode_record(record: Record) -> T | Unassessable:
        try:
            return decode(record.load())
        except Unassessable as error:
            return error.strip_traceback()

    progress = tqdm(records, desc="Reading images", unit="image", leave=False, disable=None, delay=1)
    for record, result in zip(progress, map_images(try_decode_record, records), strict=True):
        if isinstance(result, Unassessable):
            corrupt_files[record.path] = str(result)
        else:
            yield record, result


def check_corrupt_files(corrupt_files: Mapping[str, str], *, skip_corrupt: bool) -> dict[str, str]:
    """Convert decoding errors to skip reasons, if skipping is allowed.

    Args:
        corrupt_files: The error message of each undecodable file, by path.
        skip_corrupt: Whether the user allows such files to be skipped.

    Returns:
        The entries to add to `Dataset.skip_reasons`.

    Raises:
        UserError: If `corrupt_files` is not empty and `skip_corrupt` is false.
    """
    if corrupt_files and not skip_corrupt:
        raise UserError(
            f"{len(corrupt_files):,} of the images cannot be read: {format_file_errors(corrupt_files)}. "
            "Replace them, or skip them with --config.data.skip_corrupt=true (prepare: --skip-corrupt)."
        )
    return {
        path: f"corrupt or missing, and skipped by skip_corrupt: {message}"
        for path, message in corrupt_files.items()
    }


def format_file_errors(messages: Mapping[str, str]) -> str:
    """Return a truncated list of "path (message)" items, given the error messages by path."""
    return format_truncated_list(f"{path} ({message})" for path, message in sorted(messages.items()))
