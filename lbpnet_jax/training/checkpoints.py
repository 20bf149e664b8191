"""Orbax checkpoints of host arrays, written by the leader process and restorable on any device count."""

import logging
import os
import shutil
import zlib
from pathlib import Path
from typing import Any

import jax
import numpy as np

from lbpnet_jax.errors import UserError
from lbpnet_jax.migrations import migrate_checkpoint_key
from lbpnet_jax.system import atomic, gcs
from lbpnet_jax.system.staging import stage_directory
from lbpnet_jax.training.state import Checkpoint

MAX_CHECKPOINTS = 2

_CHECKSUM_FILE = "crc32"
# Maps each field name of Checkpoint, TrainState, ValidationState, ProbeState and Moments to its stored key.
# The stored keys must not change. Layer names and the fields of optax's states are stored verbatim.
_STORED_FIELD_KEYS = {
    "step": "step",
    "state": "state",
    "losses": "losses",
    "params": "params",
    "opt_state": "optimizer",
    "validation": "validation",
    "history_bits": "history",
    "best_params": "best_params",
    "moments": "moments",
    "batch_count": "batches",
    "mean": "mean",
    "covariance": "covariance",
}

_logger = logging.getLogger(__name__)


def save_checkpoint(directory: Path, checkpoint: Checkpoint) -> None:
    """Write a checkpoint atomically, and then delete all but the newest `MAX_CHECKPOINTS`.

    Raises:
        UserError: If the write fails. Earlier checkpoints are kept.
    """
    if checkpoint.step in list_checkpoint_steps(directory):
        return
    try:
        _delete_incomplete_checkpoints(directory)
        if not gcs.is_gcs_path(directory):
            directory.mkdir(exist_ok=True)
        path = directory / str(checkpoint.step)
        with stage_directory(path, scratch_name="new.tmp", marker_name=_CHECKSUM_FILE) as staging_path:
            arrays = map(np.asarray, jax.tree.leaves(checkpoint))
            _create_checkpointer().save(
                staging_path, dict(zip(list_stored_keys(checkpoint), arrays, strict=True))
            )
            atomic.write_atomic(staging_path / _CHECKSUM_FILE, _compute_checksum(staging_path))
        for step in list_checkpoint_steps(directory)[MAX_CHECKPOINTS:]:
            _delete_checkpoint(directory / str(step))
    except (OSError, ValueError) as error:  # TensorStore reports a full disk as a ValueError.
        cause = getattr(error, "strerror", None) or str(error).split(" [")[0].rpartition(": ")[2]
        raise UserError(
            f"Cannot save a checkpoint in {directory}: {cause}. Earlier ones are kept."
        ) from error


def restore_checkpoint(directory: Path, target: Checkpoint) -> Checkpoint | None:
    """Read the newest intact checkpoint, and delete any damaged ones after it.

    Args:
        directory: A run's `checkpoints` directory.
        target: A pytree with the structure to restore.

    Returns:
        The checkpoint, or None if the directory has none.

    Raises:
        UserError: If every checkpoint is damaged.
    """
    steps = list_checkpoint_steps(directory)
    for index, step in enumerate(steps):
        arrays = _read_arrays(directory / str(step))
        if arrays is None:
            continue
        for damaged_step in steps[:index]:
            _logger.warning("The checkpoint of step %d is damaged. Restoring step %d.", damaged_step, step)
            _delete_checkpoint(directory / str(damaged_step))
        return _unflatten_arrays(arrays, target)._replace(step=step)
    if steps:
        raise UserError(f"Every checkpoint in {directory} is damaged. Delete that directory to start again.")
    return None


def read_checkpoint(path: Path, target: Checkpoint) -> Checkpoint:
    """Read the part of one step's checkpoint that `target` has leaves for. Nothing is deleted.

    Raises:
        UserError: If the checkpoint is damaged, or does not have the leaves of `target`.
    """
    arrays = _read_arrays(path)
    if arrays is None:
        raise UserError(f"The checkpoint {path} is damaged: its content does not match its checksum.")
    for key, leaf in zip(list_stored_keys(target), jax.tree.leaves(target), strict=True):
        if key not in arrays or arrays[key].shape != leaf.shape:
            raise UserError(
                f"The checkpoint {path} has no {key} of shape {leaf.shape}. Has the network's code changed?"
            )
    return _unflatten_arrays(arrays, target)


def list_checkpoint_steps(directory: Path) -> list[int]:
    """Return the steps of the complete checkpoints, newest first."""
    if gcs.is_gcs_path(directory):
        paths = [checksum_path.parent for checksum_path in directory.glob(f"*/{_CHECKSUM_FILE}")]
    else:
        paths = list(directory.glob("*"))
    return sorted((int(path.name) for path in paths if path.name.isdecimal()), reverse=True)


def list_stored_keys(checkpoint: Checkpoint) -> list[str]:
    """Return the stored key of each leaf, such as "state:params:conv1:kernel"."""

    def format_entry(entry: Any) -> str:
        if isinstance(entry, jax.tree_util.GetAttrKey):
            return _STORED_FIELD_KEYS.get(entry.name, entry.name)
        return jax.tree_util.keystr((entry,), simple=True).replace("/", "-")

    return [":".join(map(format_entry, path)) for path, _ in jax.tree.leaves_with_path(checkpoint)]


def _unflatten_arrays(arrays: dict[str, np.ndarray], target: Checkpoint) -> Checkpoint:
    return jax.tree.unflatten(jax.tree.structure(target), [arrays[key] for key in list_stored_keys(target)])


def _compute_checksum(path: Path) -> bytes:
    """Return the CRC-32 of every file under `path`, because Orbax does not detect corrupt array data."""
    checksum = 0
    for file in sorted(path.rglob("*")):
        if file.is_file() and file.name != _CHECKSUM_FILE and not file.name.startswith("."):
            checksum = zlib.crc32(file.read_bytes(), checksum)
    return b"%08x" % checksum


def _read_arrays(path: Path) -> dict[str, np.ndarray] | None:
    """Return the checkpoint's arrays by stored key, or None if the checkpoint is corrupt."""
    with gcs.open_local_copy(path) as local_path:
        checksum_path = local_path / _CHECKSUM_FILE
        if not checksum_path.is_file() or checksum_path.read_bytes() != _compute_checksum(local_path):
            return None
        arrays = _create_checkpointer().restore(local_path.resolve())
    return {migrate_checkpoint_key(key): array for key, array in arrays.items()}


def _delete_checkpoint(path: Path) -> None:
    """Unlist and then delete a checkpoint, so that an interrupted deletion is not reported as corruption."""
    if gcs.is_gcs_path(path):
        gcs.remove_directory(path, _CHECKSUM_FILE)
    else:
        path.rename(path.with_suffix(f".{os.getpid()}.tmp"))
        _delete_incomplete_checkpoints(path.parent)


def _delete_incomplete_checkpoints(directory: Path) -> None:
    """Delete the directories that an interrupted write or deletion left."""
    if not gcs.is_gcs_path(directory):
        for path in directory.glob("*tmp*"):
            shutil.rmtree(path, ignore_errors=True)
        return
    with gcs.translate_errors(directory):
        for path in list(directory.glob("*")):
            if path.name.isdecimal() and not (path / _CHECKSUM_FILE).exists():
                gcs.remove_directory(path, _CHECKSUM_FILE)


def _create_checkpointer() -> Any:
    # Import lazily, because Orbax is slow to import and is not needed before the first save.
    from lbpnet_jax.training import orbax_handler

    return orbax_handler.create_checkpointer()
