"""A run directory's lock, its config.json and metrics.json, and the checks that protect its files."""

import hashlib
import importlib.metadata
import json
import platform
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from ml_collections import ConfigDict

from lbpnet_jax import __version__, migrations
from lbpnet_jax.config import flatten_fields, get_identifying_fields, serialize_config
from lbpnet_jax.config_validation import select_used_fields
from lbpnet_jax.errors import UserError, WorkdirConflictError
from lbpnet_jax.inference import image_hashes
from lbpnet_jax.reporting import html_report
from lbpnet_jax.stored_keys import WeightProvenance
from lbpnet_jax.system import atomic, gcs, locks

RESULT_FILES = ("detector.safetensors", "scores-dev.csv", "scores-eval.csv", "report.html", "metrics.json")
REPORT_FILES = ("metrics.json", *html_report.OUTPUT_FILES)
RUN_FILES = (*RESULT_FILES, *html_report.OUTPUT_FILES, "checkpoints", image_hashes.FILE_NAME)

_PACKAGES = ("jax", "jaxlib", "flax", "optax", "orbax-checkpoint", "numpy", "pillow")
_OWNED_FILES_NAME = ".written-by-lbpnet"
_NO_READERS_MARKER_NAME = ".no-dataset-readers"


class _RunMetadata(NamedTuple):
    config: dict[str, Any]
    content_hash: str
    weight_files: list[WeightProvenance]
    is_legacy: bool
    uses_dataset_readers: bool


def get_default_workdir(name: str, config: ConfigDict) -> Path:
    """Return runs/NAME-HASH, so that repeating a command resumes its run."""
    fields = migrations.remove_added_defaults(flatten_fields(serialize_config(config)))
    # Exclude `seeds` from the hash, so that a study with added seeds reuses its finished trials.
    fields.pop("seeds", None)
    fields.pop("train.checkpoint_seconds", None)
    text = json.dumps(fields, sort_keys=True, default=lambda value: None if callable(value) else str(value))
    return Path("runs") / f"{name}-{hashlib.sha256(text.encode()).hexdigest()[:8]}"


@contextmanager
def lock_workdir(workdir: Path, names: Sequence[str]) -> Iterator[None]:
    """Create and lock a directory for the block, and delete the partial files of a killed job.

    Args:
        workdir: The directory, local or in GCS.
        names: The files that the caller will write in it.

    Raises:
        WorkdirConflictError: If another job holds the lock, or one of `names` is another program's file.
        UserError: If the directory is not writable.
    """
    with ExitStack() as stack:
        try:
            gcs.create_directory(workdir)
            stack.enter_context(locks.acquire_lock(workdir / ".lock", wait=False))
        except locks.LockBusyError:
            raise WorkdirConflictError(
                f"Another job is using {workdir}. Wait for it, or choose another --workdir."
            ) from None
        except OSError as error:
            raise UserError(
                f"Cannot write in {workdir}: {error.strerror}. Choose another --workdir."
            ) from error
        register_output_files(workdir, names)
        for partial_path in workdir.glob(".*.partial"):
            # Do not delete a partial lease file, because the lease renewal thread may be writing that file.
            if ".lease." not in partial_path.name:
                partial_path.unlink()
        yield


def register_output_files(workdir: Path, names: Sequence[str]) -> None:
    """Add `names` to the directory's list of files that this package may overwrite.

    A directory with a run's config.json needs no list.

    Raises:
        WorkdirConflictError: If one of `names` exists and is not in the list.
    """
    list_path = workdir / _OWNED_FILES_NAME
    owned_names = list_path.read_text().splitlines() if list_path.exists() else []
    new_names = [name for name in names if name not in owned_names]
    if not new_names or _read_run_metadata(workdir):
        return
    for name in new_names:
        if (workdir / name).exists():
            raise WorkdirConflictError(
                f"Refusing to overwrite {workdir / name}: lbpnet did not write it. Choose another --workdir."
            )
    atomic.write_atomic(list_path, "\n".join([*owned_names, *new_names]))


def require_same_config(workdir: Path, config: ConfigDict) -> None:
    """Raise `WorkdirConflictError` if `workdir` holds a run whose config would give other results."""
    metadata = _read_run_metadata(workdir)
    if metadata is None:
        return
    fields = get_identifying_fields(config)
    stored_fields = migrations.migrate_code_descriptions(get_identifying_fields(metadata.config), fields)
    # Compare only `used_fields`, so that a run still resumes after an unused field is removed.
    used_fields = select_used_fields(stored_fields) | select_used_fields(fields)
    differences = [
        f"{name} was {stored_fields.get(name)!r} and is now {fields.get(name)!r}"
        for name in used_fields
        if stored_fields.get(name) != fields.get(name)
    ]
    if differences:
        raise WorkdirConflictError(
            f"{workdir} holds a run of another config: {'; '.join(differences)}. Choose another --workdir, "
            f"or resume that run with --config={workdir / 'config.json'}."
        )


def require_same_data(workdir: Path, content_hash: str) -> None:
    """Raise `WorkdirConflictError` if `workdir` holds a run whose data set had another hash."""
    metadata = _read_run_metadata(workdir)
    if metadata and metadata.content_hash != content_hash:
        raise WorkdirConflictError(
            f"The images or labels differ from those of the run in {workdir}, which had "
            f"data.source={metadata.config['data']['source']!r}. Choose another --workdir."
        )


def require_no_training_run(workdir: Path) -> None:
    """Raise `UserError` if `workdir` holds a training run."""
    if (workdir / "config.json").exists():
        raise UserError(f"Refusing to overwrite the training run in {workdir}. Choose another --workdir.")


def write_run_metadata(
    workdir: Path, config: ConfigDict, content_hash: str, devices: list[str], weights: list[WeightProvenance]
) -> None:
    """Write config.json.

    Args:
        workdir: The run directory.
        config: The run's config.
        content_hash: The data set's hash.
        devices: The kind of each device.
        weights: The descriptions of the pretrained weight files.
    """
    package_versions = {name: importlib.metadata.version(name) for name in _PACKAGES}
    content = {
        "config": serialize_config(config),
        "data_fingerprint": content_hash,
        "versions": {"python": platform.python_version(), "lbpnet-jax": __version__, **package_versions},
        "devices": devices,
        "weights": weights,
        "began_in_0_1": is_legacy_run(workdir),
        "dataset_readers": uses_dataset_readers(workdir),
    }
    atomic.write_atomic(workdir / "config.json", json.dumps(content, indent=2) + "\n")


def read_weight_files(workdir: Path) -> list[WeightProvenance] | None:
    """Return the descriptions of the weight files that initialized the run, or None without a run."""
    metadata = _read_run_metadata(workdir)
    return metadata.weight_files if metadata else None


def is_legacy_run(workdir: Path) -> bool:
    """Return whether release 0.1.0 started the run in `workdir`."""
    metadata = _read_run_metadata(workdir)
    return bool(metadata and metadata.is_legacy)


def uses_dataset_readers(workdir: Path) -> bool:
    """Return whether `DATASET_READERS` apply to the run or the SVM baseline in `workdir`.

    They do not if a release before 0.2.0 started it, because they may assign other subjects and splits.
    """
    metadata = _read_run_metadata(workdir)
    if metadata:
        return metadata.uses_dataset_readers
    job = read_baseline_job(workdir)
    if job:
        return job["dataset_readers"]
    return not (workdir / _NO_READERS_MARKER_NAME).exists()


def disable_dataset_readers(workdir: Path) -> None:
    """Make `uses_dataset_readers` return False for a run that has not started in `workdir`."""
    gcs.create_directory(workdir)
    atomic.write_atomic(workdir / _NO_READERS_MARKER_NAME, "")


def read_baseline_job(workdir: Path) -> dict[str, Any] | None:
    """Return the `job` that identifies the SVM baseline in `workdir`, or None without one."""
    job = (read_metrics(workdir) or {}).get("job")
    return migrations.migrate_baseline_job(job) if job else None


def read_finished_metrics(workdir: Path) -> dict[str, Any] | None:
    """Return the content of metrics.json if every result file exists, or else None."""
    is_finished = all((workdir / name).exists() for name in RESULT_FILES)
    return read_metrics(workdir) if is_finished else None


def read_metrics(workdir: Path) -> dict[str, Any] | None:
    """Return the content of metrics.json, or None if it is missing or invalid."""
    try:
        return json.loads((workdir / "metrics.json").read_bytes())
    except FileNotFoundError, ValueError:
        return None


def write_metrics(workdir: Path, metrics: dict[str, Any]) -> None:
    """Write metrics.json. Callers must write the other result files first, as it marks a finished run."""
    atomic.write_atomic(workdir / "metrics.json", json.dumps(metrics, indent=2, allow_nan=False) + "\n")


def _read_run_metadata(workdir: Path) -> _RunMetadata | None:
    path = workdir / "config.json"
    if not path.exists():
        return None
    try:
        content = migrations.migrate_run_metadata(json.loads(path.read_bytes()))
        return _RunMetadata(
            content["config"],
            content["data_fingerprint"],
            content["weights"],
            content["began_in_0_1"],
            content["dataset_readers"],
        )
    except ValueError, KeyError, TypeError:
        raise WorkdirConflictError(
            f"{path} is damaged, or is not a run's config.json. Choose another --workdir."
        ) from None
