"""Separates samples that were never presented to a detector from samples that it refused.

An undecodable file is not a detector decision. Counting it as rejected would lower APCER.
"""

from collections.abc import Mapping, Sequence

from lbpnet_jax.data.images import read_evenly_spaced_frames
from lbpnet_jax.data.readers import decoding
from lbpnet_jax.data.records import Dataset, Record
from lbpnet_jax.errors import ReasonCode, UserError

# The reason codes for decoding failures, which occur before inference. Every other reason code is classified
# as a non-response (ISO/IEC 30107-3).
NOT_PRESENTED_CODES = frozenset(
    {ReasonCode.UNREADABLE, ReasonCode.AMBIGUOUS, ReasonCode.NOT_A_CAPTURE, ReasonCode.TOO_LARGE}
)


def find_unreadable_files(records: Sequence[Record]) -> dict[str, str]:
    """Decode every record as scoring does, and return the error message of each failure by path."""
    messages: dict[str, str] = {}
    for _ in decoding.decode_records(records, _count_decoded_frames, messages):
        pass
    return messages


def check_readability(dataset: Dataset, *, skip_corrupt: bool) -> Dataset:
    """Check that every record can be decoded.

    Args:
        dataset: The samples that are about to be scored.
        skip_corrupt: Whether to move undecodable files to `skip_reasons` instead of raising.

    Returns:
        `dataset` without the undecodable records.

    Raises:
        UserError: If a file is undecodable and `skip_corrupt` is false, or no file is decodable.
    """
    messages = find_unreadable_files(dataset.records)
    dataset = dataset.exclude_files(decoding.check_corrupt_files(messages, skip_corrupt=True))
    if messages and not dataset.records:
        raise UserError(f"{format_unreadable_files(messages)} Correct the paths, or replace the files.")
    if messages and not skip_corrupt:
        raise UserError(
            f"{format_unreadable_files(messages)} Correct the paths, replace the files, "
            "or exclude them from every rate with --skip-corrupt."
        )
    return dataset


def format_unreadable_files(messages: Mapping[str, str]) -> str:
    """Return one sentence that names the files, given the error message of each by path."""
    names = decoding.format_file_errors(messages)
    return (
        f"{len(messages):,} of the samples could not be read, "
        f"so they were not presented to the detector: {names}."
    )


def _count_decoded_frames(content: bytes) -> int:
    return sum(1 for _ in read_evenly_spaced_frames(content))
