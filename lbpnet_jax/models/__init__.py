"""The networks, their registry and their pretrained weights."""

import importlib
from typing import TYPE_CHECKING, Any

from lbpnet_jax.models.model import list_models, register_model

if TYPE_CHECKING:
    from lbpnet_jax.models.factory import create_model

__all__ = ["create_model", "list_models", "register_model"]


def __getattr__(name: str) -> Any:
    """Import `create_model` on first use, so that reading the registry imports no JAX."""
    if name != "create_model":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return importlib.import_module(f"{__name__}.factory").create_model
