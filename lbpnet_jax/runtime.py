"""Process-wide JAX settings, which are applied by explicit calls and never on import."""

import ctypes
import functools
import logging
import os
import re
import signal
import warnings
from collections.abc import Callable
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple

import jax

# JAX has no public API for `backends_are_initialized` and `global_thread_pool`.
from jax._src.interpreters.mlir import global_thread_pool
from jax._src.xla_bridge import backends_are_initialized
from jax.experimental import multihost_utils
from jax.extend.backend import backends

from lbpnet_jax.errors import STOP_SIGNALS, UserError
from lbpnet_jax.system.allocator import disable_heap_shrinking
from lbpnet_jax.system.caches import create_writable_directory, get_cache_directory
from lbpnet_jax.system.cluster import get_local_gpu_ids, is_multitask_slurm_step, is_possible_tpu_pod
from lbpnet_jax.system.platforms import is_cpu_only
from lbpnet_jax.system.threads import get_thread_count, limit_native_threads

# Each CPU device holds a replica of the training state. XLA's intra-op threads use the remaining cores.
MAX_CPU_DEVICES = 4
HEARTBEAT_SECONDS = 30  # If a host sends no heartbeat for `HEARTBEAT_SECONDS`, the other hosts exit.

_logger = logging.getLogger(__name__)
_is_backend_inherited = False


class ClusterOptions(NamedTuple):
    """The flags of a multi-host job. Without them, Slurm's or Cloud TPU's environment defines the job.

    Attributes:
        coordinator: The HOST:PORT of process 0.
        process_count: The number of processes.
        process_id: This process's index.
    """

    coordinator: str | None = None
    process_count: int | None = None
    process_id: int | None = None


def initialize_runtime(platform: str | None, cluster: ClusterOptions | None = None) -> None:
    """Configure JAX and start its backend. Call this once, before any computation.

    Args:
        platform: "cpu", "cuda" or "tpu", or None for JAX's default.
        cluster: How to join the other hosts. With None, the job runs on this host alone.

    Raises:
        UserError: If `platform` is unavailable, or the hosts cannot connect or differ in device count.
    """
    if platform:
        jax.config.update("jax_platforms", platform if platform == "cpu" else f"{platform},cpu")
    _configure_cpu()
    if cluster is not None:
        _initialize_distributed_runtime(cluster)
    _require_platform()
    _enable_compilation_cache()
    device_counts = {len(jax.local_devices(process_id)) for process_id in range(jax.process_count())}
    if len(device_counts) > 1:
        raise UserError(
            "The hosts have unequal numbers of devices. On CPUs, set the same JAX_NUM_CPU_DEVICES on all."
        )
    # Synchronize the hosts now: Gloo connects at the first collective operation, and times out if the hosts
    # reach that operation at different times.
    if jax.process_count() > 1:
        multihost_utils.sync_global_devices("start")


def configure_jax_if_uninitialized() -> None:
    """Apply the commands' performance settings, unless the calling program has already started JAX."""
    if not backends_are_initialized():
        _configure_cpu()
        _enable_compilation_cache()


def is_backend_inherited() -> bool:
    """Return whether this process was forked after JAX started, so that JAX would deadlock."""
    return _is_backend_inherited


def _leak_inherited_thread_pools() -> None:
    """Leak JAX's thread pools in a forked child, where their destructors would join missing threads."""
    global _is_backend_inherited
    if backends_are_initialized():
        _is_backend_inherited = True
        for pool_owner in (*backends().values(), global_thread_pool):
            ctypes.pythonapi.Py_IncRef(ctypes.py_object(pool_owner))


os.register_at_fork(after_in_child=_leak_inherited_thread_pools)


def _configure_cpu() -> None:
    """Set the thread count, the allocator and the CPU device count, unless the environment sets them."""
    limit_native_threads()
    if is_cpu_only(jax.config.values["jax_platforms"]):
        disable_heap_shrinking()
    has_xla_flag = "device_count" in os.environ.get("XLA_FLAGS", "")
    if jax.config.values["jax_num_cpu_devices"] < 0 and not has_xla_flag:
        # Data parallelism across cores is faster than XLA's intra-op parallelism.
        jax.config.update("jax_num_cpu_devices", min(get_thread_count(), MAX_CPU_DEVICES))


def _enable_compilation_cache() -> None:
    # Disable the compilation cache in multi-host jobs. Only process 0 writes the cache, so with separate
    # disks process 0 would skip a compilation in which the other processes wait for it.
    is_multihost = jax.distributed.is_initialized() and jax.process_count() > 1
    if jax.config.values["jax_compilation_cache_dir"] or is_multihost:
        return
    directory = get_cache_directory("compiled")
    if directory is None or not create_writable_directory(directory):
        return
    jax.config.update("jax_compilation_cache_dir", str(directory))
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
    warnings.showwarning = functools.partial(_handle_cache_warning, directory, warnings.showwarning)


def _handle_cache_warning(
    directory: Path, show_warning: Callable[..., None], message: Warning | str, *details: Any
) -> None:
    """Delete the corrupt compilation cache entry that `message` names. JAX never replaces such an entry."""
    entry_match = re.match(r"Error reading persistent compilation cache entry for '(\w+)'", str(message))
    if not entry_match:
        show_warning(message, *details)
        return
    for path in directory.glob(f"{entry_match[1]}-*"):
        path.unlink(missing_ok=True)


def _initialize_distributed_runtime(cluster: ClusterOptions) -> None:
    """Connect to the job's other processes, if `cluster`, Slurm or a TPU pod defines any."""
    # Disable JAX's preemption service, which would intercept SIGTERM before the training loop's handler.
    jax.config.update("jax_enable_preemption_service", False)
    options = _select_distributed_options(cluster.coordinator)
    if options is None:
        return
    _logger.info("Waiting for the job's other processes.")
    # Restore the default signal actions: Python signal handlers cannot run while `jax.distributed.initialize`
    # blocks, and there is no training state to save yet.
    handlers = {signal_number: signal.signal(signal_number, signal.SIG_DFL) for signal_number in STOP_SIGNALS}
    try:
        jax.distributed.initialize(*cluster, heartbeat_timeout_seconds=HEARTBEAT_SECONDS, **options)
    except (RuntimeError, ValueError) as error:
        raise UserError(
            f"JAX cannot join the job's other processes: {_format_error_message(error)}"
        ) from error
    for signal_number, handler in handlers.items():
        signal.signal(signal_number, handler)


def _select_distributed_options(coordinator: str | None) -> dict[str, Any] | None:
    """Return the keyword arguments of `jax.distributed.initialize`, or None for a single process."""
    if coordinator:
        is_loopback = coordinator.startswith(("localhost:", "127.", "[::1]:"))
        bind_address = coordinator if is_loopback else None
        return {"cluster_detection_method": "deactivate", "coordinator_bind_address": bind_address}
    if is_multitask_slurm_step(os.environ):
        return {"cluster_detection_method": "slurm", "local_device_ids": get_local_gpu_ids(os.environ)}
    if _get_requested_platform() in ("", "tpu") and is_possible_tpu_pod(
        os.environ, bool(find_spec("libtpu"))
    ):
        return {}
    return None


def _get_requested_platform() -> str:
    return (jax.config.values["jax_platforms"] or "").split(",")[0]


def _require_platform() -> None:
    """Start the backend, and raise `UserError` if a requested accelerator is unavailable."""
    platform = _get_requested_platform()
    needs_accelerator = platform not in ("", "cpu")
    errors: list[BaseException] = []

    def capture_plugin_error(record: logging.LogRecord) -> bool:
        """Collect the exception of a plugin that failed to initialize, which JAX logs but does not raise."""
        if needs_accelerator and record.exc_info and record.exc_info[1]:
            errors.append(record.exc_info[1])
            return False
        return True

    backend_logger = logging.getLogger("jax._src.xla_bridge")
    backend_logger.addFilter(capture_plugin_error)
    try:
        if jax.default_backend() != "cpu" or not needs_accelerator:
            return
    except (RuntimeError, AssertionError) as error:
        errors.append(error)
    finally:
        backend_logger.removeFilter(capture_plugin_error)
    cause = (
        _format_error_message(errors[0])
        if errors and str(errors[0])
        else "There is no NVIDIA device under /dev."
    )
    raise UserError(
        f"This job asked for {platform or 'an accelerator'}, but JAX can start no such device. {cause} "
        "Check the allocation, the driver and the cuda12, cuda13 or tpu extra, or pass --platform=cpu."
    )


def _format_error_message(error: BaseException) -> str:
    return " ".join(str(error).split()).rstrip(".") + "."
