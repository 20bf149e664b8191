"""The checks on the listening address. The socket calls are mocked."""

import errno
import socket
from unittest import mock

import pytest

from lbpnet_jax.errors import UserError
from lbpnet_jax.serving.listener import create_listener

pytestmark = pytest.mark.unit


@pytest.fixture
def create_server_mock(monkeypatch):
    """A mock of `socket.create_server`. Every host name resolves to a non-loopback documentation address."""
    address_info = (socket.AF_INET, socket.SOCK_STREAM, 0, "", ("192.0.2.1", 0))
    monkeypatch.setattr(socket, "getaddrinfo", mock.Mock(return_value=[address_info]))
    create_server = mock.Mock(return_value=mock.Mock(spec=socket.socket))
    monkeypatch.setattr(socket, "create_server", create_server)
    return create_server


def test_remote_address_is_rejected_before_binding(create_server_mock):
    with pytest.raises(UserError, match="LBPNET_TOKEN"):
        create_listener("server.test", 0, allow_remote=False)
    create_server_mock.assert_not_called()


def test_remote_address_is_bound_when_allowed(create_server_mock):
    assert create_listener("server.test", 0, allow_remote=True) is create_server_mock.return_value


def test_bind_error_reports_address(create_server_mock):
    create_server_mock.side_effect = OSError(errno.EADDRINUSE, "Address already in use (while binding)")
    with pytest.raises(UserError, match=r"Cannot listen on server\.test:80: Address already in use\. "):
        create_listener("server.test", 80, allow_remote=True)
