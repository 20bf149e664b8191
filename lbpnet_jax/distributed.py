"""Collective operations across the processes of a multi-host job.

Every process must make these calls in the same order. One process, the leader, prepares the data and is the
only one that writes to the workdir. On a single host, each collective is the identity.
"""

import json
import re
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import jax
import numpy as np
from jax.experimental import multihost_utils

from lbpnet_jax.data.records import Record
from lbpnet_jax.errors import UserError, WorkdirConflictError, format_error
from lbpnet_jax.system import gcs

_leader_index = 0


def is_multihost() -> bool:
    return jax.process_count() > 1


def is_leader() -> bool:
    return jax.process_index() == _leader_index


def elect_leader(priority: int) -> None:
    """Make the process with the highest `priority` the leader. A tie keeps the current leader."""
    global _leader_index
    priorities = all_gather(priority)
    if max(priorities) > priorities[_leader_index]:
        _leader_index = priorities.index(max(priorities))


def all_gather(value: Any) -> list[Any]:
    """Return every process's `value`, which must be JSON-serializable."""
    if not is_multihost():
        return [value]
    encoded = json.dumps(value).encode()
    # Pad the JSON bytes to a power-of-two length, to limit the number of shapes that XLA compiles.
    padded_length = 2 ** all_reduce_max(len(encoded)).bit_length()
    padded = np.frombuffer(encoded.ljust(padded_length), np.uint8)
    return [json.loads(row.tobytes()) for row in multihost_utils.process_allgather(padded)]


def all_reduce_sum(array: np.ndarray) -> np.ndarray:
    return multihost_utils.process_allgather(array).sum(axis=0) if is_multihost() else array


def all_reduce_max(number: int) -> int:
    return int(multihost_utils.process_allgather(np.int32(number)).max()) if is_multihost() else number


def broadcast_arrays[T](tree: T) -> T:
    """Return the leader's pytree. The other processes pass a pytree of the same shapes."""
    return multihost_utils.broadcast_one_to_all(tree, is_leader()) if is_multihost() else tree


def is_equal_across_hosts(value: Any) -> bool:
    first, *others = all_gather(value)
    return all(other == first for other in others)


def is_assigned_to_host(record: Record) -> bool:
    """Return whether `record` is assigned to this process. A path hash keeps per-host caches valid."""
    return _compute_host_index(record) == jax.process_index()


def map_across_hosts(
    function: Callable[[Sequence[Record]], Iterable[Any]], records: Sequence[Record]
) -> list[Any]:
    """Compute `function(records)`, with each process handling the records that are assigned to it.

    Args:
        function: Yields one JSON-serializable result for each record, in order.
        records: The same sequence in every process.

    Returns:
        All results, in the order of `records`, in every process.
    """
    if not is_multihost():
        return list(function(records))
    local_results = list(function([record for record in records if is_assigned_to_host(record)]))
    results_by_host = [iter(results) for results in all_gather(local_results)]
    return [next(results_by_host[_compute_host_index(record)]) for record in records]


def run_on_leader[T, **P](action: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T | None:
    """Call `action` on the leader while the other processes wait.

    Returns:
        The result on the leader, and None elsewhere.

    Raises:
        UserError: In every process, if `action` raises `UserError` or `OSError`.
    """
    result = None
    failure = None
    try:
        with gcs.translate_errors():
            result = action(*args, **kwargs) if is_leader() else None
    except (UserError, OSError) as error:
        failure = error
    local_status = [failure and format_error(failure), isinstance(failure, WorkdirConflictError)]
    message, is_workdir_conflict = all_gather(local_status)[_leader_index]
    if isinstance(failure, UserError):
        raise failure
    if message:
        raise WorkdirConflictError(message) if is_workdir_conflict else UserError(message)
    return result


def run_leader_first[T, **P](action: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
    """Call `action` on the leader and then, if it succeeded, on the other processes."""
    result: Any = run_on_leader(action, *args, **kwargs)
    return result if is_leader() else action(*args, **kwargs)


def broadcast_from_leader[T, **P](action: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
    """Call `action` on the leader, and return its JSON-serializable result in every process."""
    return all_gather(run_on_leader(action, *args, **kwargs))[_leader_index]


@contextmanager
def translate_host_failures() -> Iterator[None]:
    """Convert the Gloo or NCCL error that a dead host causes in the other processes to a `UserError`."""
    try:
        yield
    except (ValueError, jax.errors.JaxRuntimeError) as error:
        if not is_multihost() or not re.search("Gloo|NCCL", str(error)):
            raise
        raise UserError(
            "Lost the connection to another host. Rerun the command to resume from the last checkpoint."
        ) from error


def _compute_host_index(record: Record) -> int:
    return zlib.crc32(record.path.encode(errors="replace")) % jax.process_count()
