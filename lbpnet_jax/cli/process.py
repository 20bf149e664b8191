"""Process setup for a command: signal handlers, background exception hooks and the exit status."""

import contextlib
import gc
import io
import os
import signal
import sys
import threading
import traceback
from argparse import Namespace
from typing import Any, NoReturn

from absl import app, logging
from tqdm import tqdm

from lbpnet_jax.cli import dispatch, logs
from lbpnet_jax.errors import STOP_SIGNALS, Interrupted
from lbpnet_jax.system import caches


def run_cli_process(arguments: Namespace) -> NoReturn:
    """Configure the interpreter, run the command that `arguments` names, and exit with its status."""
    # Raise the garbage collection threshold: imports create about a million long-lived objects, whose
    # traversal costs seconds of CPU time.
    gc.set_threshold(100_000)
    for signal_number in STOP_SIGNALS:
        signal.signal(signal_number, _handle_stop_signal)
    if isinstance(sys.stdout, io.TextIOWrapper):
        # "surrogateescape" allows printing file names that are not valid UTF-8.
        sys.stdout.reconfigure(errors="surrogateescape")
    app.run(
        lambda _: _run_command_with_error_handling(arguments),
        ["lbpnet", f"--verbosity={arguments.verbosity}"],
    )


def _run_command_with_error_handling(arguments: Namespace) -> int:
    logs.configure_logging()
    # tqdm's default multiprocessing lock starts a resource tracker process, which reports a leaked semaphore
    # after `os._exit`.
    tqdm.set_lock(threading.RLock())
    background_exceptions = _collect_background_exceptions()
    try:
        status = dispatch.run_command(arguments)
        is_error_reported = status == 1
    except Exception:
        logging.exception("lbpnet: unexpected error")
        status = 1
        is_error_reported = False
    # After a one-line error message, omit the tracebacks of `background_exceptions`.
    if not is_error_reported:
        for exception in background_exceptions:
            traceback.print_exception(exception)
    if status:
        _terminate_process(status)
    gc.freeze()  # `gc.freeze` exempts existing objects from garbage collection at interpreter shutdown.
    return 0


def _handle_stop_signal(signal_number: int, frame: object) -> NoReturn:
    raise Interrupted(signal_number)


def _collect_background_exceptions() -> list[BaseException]:
    """Return a list that receives the exceptions raised in callbacks and other threads from now on."""
    exceptions: list[BaseException] = []

    def record_exception(event: Any) -> None:
        # A callback cannot propagate `Interrupted` to the main thread, so exit the process here.
        if isinstance(event.exc_value, Interrupted):
            _terminate_process(event.exc_value.exit_status)
        exceptions.append(event.exc_value)

    sys.unraisablehook = record_exception
    threading.excepthook = record_exception
    return exceptions


def _terminate_process(status: int) -> NoReturn:
    """Exit with `status`, skipping interpreter shutdown, which would block on other hosts and threads."""
    with contextlib.suppress(OSError):
        sys.stdout.flush()
    caches.remove_temporary_directories()
    os._exit(status)
