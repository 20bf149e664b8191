import pytest

from lbpnet_jax.system import platforms

pytestmark = pytest.mark.unit


@pytest.mark.parametrize(
    ("platform", "variable", "installed_plugin", "expected"),
    [
        (None, "", None, True),
        (None, "", "jax_plugins", False),
        (None, "", "libtpu", False),
        (None, "cpu", "jax_plugins", True),
        (None, "cuda", None, False),
        ("cpu", "cuda", "jax_plugins", True),
    ],
)
def test_requested_platform_takes_precedence_over_plugins(
    platform, variable, installed_plugin, expected, monkeypatch
):
    monkeypatch.setenv("JAX_PLATFORMS", variable)
    monkeypatch.setattr(platforms, "find_spec", lambda name: name == installed_plugin)
    assert platforms.is_cpu_only(platform) is expected
