import json
import os
import threading

import pytest

from lbpnet_jax.serving import log_writer
from lbpnet_jax.serving.request_log import REQUEST_LOGGER
from tests.helpers.stub_server import wait_until

pytestmark = pytest.mark.unit


def test_stalled_reader_drops_and_counts_lines(monkeypatch):
    written_lines = []
    resume_event = threading.Event()

    def write_after_resume(handler, line):
        written_lines.append(line)
        resume_event.wait()

    monkeypatch.setattr(log_writer, "MAX_PENDING_LINES", 2)
    monkeypatch.setattr(log_writer._BackgroundHandler, "_write_line", write_after_resume)
    with log_writer.write_request_log(descriptor=-1):
        REQUEST_LOGGER.warning("first")
        wait_until(lambda: written_lines)
        for index in range(5):
            REQUEST_LOGGER.warning("%d", index)
        resume_event.set()
        wait_until(lambda: len(written_lines) == 3)
        REQUEST_LOGGER.warning("last")
    assert written_lines == ["first", "0", "1", json.dumps({"dropped_lines": 3}), "last"]


def test_closed_pipe_is_reported_once(caplog):
    read_descriptor, write_descriptor = os.pipe()
    os.close(read_descriptor)
    with log_writer.write_request_log(write_descriptor):
        REQUEST_LOGGER.warning("first")
        REQUEST_LOGGER.warning("second")
    os.close(write_descriptor)
    assert caplog.messages == ["The request log has stopped: Broken pipe."]
