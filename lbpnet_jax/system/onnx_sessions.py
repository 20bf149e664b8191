"""Fork-safe onnxruntime sessions. No other module imports onnxruntime."""

import functools
import os
import tempfile
import threading
import weakref
from collections.abc import Mapping, Sequence
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np

from lbpnet_jax.system.onnx_models import EXTERNAL_DATA_LOCATION, OnnxModel


class Session:
    """An onnxruntime CPU session that starts on first use, and supports `os.fork`.

    A forked child lacks the threads of an inherited thread pool, and would block when it destroys the pool.
    So every multithreaded session is closed before a fork, and restarts on its next use.
    """

    def __init__(self, network: bytes | OnnxModel, thread_count: int) -> None:
        self._network = network
        self._thread_count = thread_count
        self._native_session: Any = None

    def run(self, output_names: Sequence[str] | None, inputs: Mapping[str, np.ndarray]) -> list[np.ndarray]:
        """Return the named outputs, or all outputs if `output_names` is None."""
        return self.get_native_session().run(output_names, inputs)

    def get_native_session(self) -> Any:
        """Return the `InferenceSession`.

        Holding a reference prevents the session from closing before a fork.
        """
        with _lock:
            if self._native_session is None:
                self._native_session = _create_native_session(self._network, self._thread_count)
                if self._thread_count > 1:
                    _multithreaded_sessions.add(self)
            return self._native_session

    def close(self) -> None:
        self._native_session = None


@functools.cache
def import_onnxruntime() -> ModuleType:
    """Import onnxruntime lazily, because the import is slow, and disable its telemetry."""
    import onnxruntime

    # The package's ORT_DISABLE_TELEMETRY has no effect if the caller imported onnxruntime first.
    onnxruntime.disable_telemetry_events()
    return onnxruntime


def optimize_graph(content: bytes) -> bytes:
    """Return a serialized model after onnxruntime's portable optimizations, so that sessions start faster.

    Raises:
        OSError: The temporary file cannot be written.
    """
    onnxruntime = import_onnxruntime()
    options = _create_session_options(thread_count=1)
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
    with tempfile.TemporaryDirectory(prefix="lbpnet-") as directory:
        path = Path(directory, "optimized.onnx")
        options.optimized_model_filepath = str(path)
        try:
            _open_session(content, options)
        except Exception as error:  # onnxruntime's errors have no narrower base class.
            raise OSError(f"onnxruntime could not write {path}: {error}") from error
        return path.read_bytes()


def _create_session_options(thread_count: int) -> Any:
    options = import_onnxruntime().SessionOptions()
    options.intra_op_num_threads = thread_count
    # Log only errors, because onnxruntime warns about every unused initializer.
    options.log_severity_level = 3
    # Stop the thread pool from spin-waiting after each run, which would occupy the CPU cores.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    options.add_session_config_entry("session.prepack.enable_parallel", "1")
    return options


def _create_native_session(network: bytes | OnnxModel, thread_count: int) -> Any:
    options = _create_session_options(thread_count)
    if not isinstance(network, OnnxModel):
        return _open_session(network, options)
    options.add_session_config_entry("session.use_external_initializer_file_buffers_directly", "1")
    options.add_external_initializers_from_files_in_memory(
        [EXTERNAL_DATA_LOCATION], [network.external_data], [network.external_data.nbytes]
    )
    session = _open_session(network.content, options)
    session.network = network  # onnxruntime borrows the external data, which must outlive the session.
    return session


def _open_session(content: bytes, options: Any) -> Any:
    # `enable_fallback=True` would print an invalid graph's error to stdout, and retry with the same provider.
    return import_onnxruntime().InferenceSession(
        content, options, ["CPUExecutionProvider"], enable_fallback=False
    )


def _close_multithreaded_sessions() -> None:
    """Close the sessions, holding `_lock` until the fork returns so that no thread restarts a session."""
    _lock.acquire()
    for session in _multithreaded_sessions:
        session.close()


_lock = threading.Lock()
_multithreaded_sessions: weakref.WeakSet[Session] = weakref.WeakSet()
os.register_at_fork(
    before=_close_multithreaded_sessions, after_in_parent=_lock.release, after_in_child=_lock.release
)
