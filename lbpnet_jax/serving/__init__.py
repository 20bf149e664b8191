"""The HTTP server and its demo page."""

import importlib
from typing import TYPE_CHECKING, Any

from lbpnet_jax.serving.config import ServerConfig

if TYPE_CHECKING:
    from lbpnet_jax.serving.app import create_app

__all__ = ["ServerConfig", "create_app"]


def __getattr__(name: str) -> Any:
    """Import `create_app` on first use, so that `lbpnet --help` does not import FastAPI."""
    if name != "create_app":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return importlib.import_module(f"{__name__}.app").create_app
