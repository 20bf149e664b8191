import inspect
import sys
from unittest import mock

import pytest

from lbpnet_jax.system import onnx_sessions

pytestmark = pytest.mark.unit


def test_telemetry_is_disabled_in_an_already_imported_onnxruntime(monkeypatch):
    stub = mock.Mock()
    monkeypatch.setitem(sys.modules, "onnxruntime", stub)
    inspect.unwrap(onnx_sessions.import_onnxruntime)()
    stub.disable_telemetry_events.assert_called_once_with()
