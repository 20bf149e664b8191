"""The `serve` command's output of the request log, which never blocks the event loop."""

import contextlib
import json
import logging
import os
import queue
import threading
from collections.abc import Iterator

from lbpnet_jax.serving.request_log import REQUEST_LOGGER

MAX_PENDING_LINES = 10_000
_FLUSH_TIMEOUT_SECONDS = 1.0


@contextlib.contextmanager
def write_request_log(descriptor: int) -> Iterator[None]:
    """Send the request log only to the file `descriptor` until the block ends."""
    handler = _BackgroundHandler(descriptor)
    REQUEST_LOGGER.addHandler(handler)
    REQUEST_LOGGER.propagate = False
    try:
        yield
    finally:
        REQUEST_LOGGER.propagate = True
        REQUEST_LOGGER.removeHandler(handler)
        handler.stop_writer()


class _BackgroundHandler(logging.Handler):
    """Writes lines in a thread. While the reader is stalled, it drops lines, and later logs their count.

    `logging.handlers.QueueListener` would block the process's exit on a full pipe.
    """

    def __init__(self, descriptor: int) -> None:
        super().__init__()
        self._descriptor = descriptor
        self._lines: queue.Queue[str] = queue.Queue(MAX_PENDING_LINES)
        self._dropped_count = 0
        self._writer = threading.Thread(target=self._write_lines, name="lbpnet-request-log", daemon=True)
        self._writer.start()

    def emit(self, record: logging.LogRecord) -> None:
        try:
            if self._dropped_count:
                self._lines.put_nowait(json.dumps({"dropped_lines": self._dropped_count}))
                self._dropped_count = 0
            self._lines.put_nowait(record.getMessage())
        except queue.Full, queue.ShutDown:
            self._dropped_count += 1

    def stop_writer(self) -> None:
        self._lines.shutdown()
        self._writer.join(_FLUSH_TIMEOUT_SECONDS)

    def _write_lines(self) -> None:
        with contextlib.suppress(queue.ShutDown):
            while True:
                self._write_line(self._lines.get())

    def _write_line(self, line: str) -> None:
        try:
            # Use `os.write`, because a blocked write to `sys.stdout` would hold its buffer lock and deadlock
            # interpreter shutdown.
            os.write(self._descriptor, f"{line}\n".encode())
        except OSError as error:
            logging.getLogger(__name__).warning("The request log has stopped: %s.", error.strerror)
            self._lines.shutdown(immediate=True)
