import math

import pytest

from lbpnet_jax.errors import UserError
from lbpnet_jax.serving import ServerConfig

pytestmark = pytest.mark.unit


def test_token_defaults_to_environment_variable(monkeypatch):
    monkeypatch.setenv("LBPNET_TOKEN", "secret\n")
    assert ServerConfig().token == "secret"


def test_repr_omits_token():
    assert "secret" not in repr(ServerConfig(token="secret"))


@pytest.mark.parametrize("value", [0, -1, math.nan, math.inf])
def test_invalid_limit_is_rejected(value):
    with pytest.raises(UserError, match="max_seconds is"):
        ServerConfig(max_seconds=value)


@pytest.mark.parametrize("origin", ["*", "https://a.example", "http://[::1]:8080", "capacitor://localhost"])
def test_valid_origin_is_accepted(origin):
    assert ServerConfig(cors_origins=[origin]).cors_origins == [origin]


@pytest.mark.parametrize(
    "origin", ["a.example", "https://a.example/", "https://A.example", "https://a.example:443", "https://*.a"]
)
def test_noncanonical_origin_is_rejected(origin):
    with pytest.raises(UserError, match="CORS origin"):
        ServerConfig(cors_origins=[origin])


def test_string_is_rejected_as_origin_list():
    with pytest.raises(UserError, match="expected a list"):
        ServerConfig(cors_origins="https://a.example")
