"""Presentation attack detection for faces and fingerprints, in JAX and Flax."""

import importlib
import os
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from lbpnet_jax.config import load_config
    from lbpnet_jax.detector_io.loading import load
    from lbpnet_jax.errors import ReasonCode, UserError
    from lbpnet_jax.experiments.model_loading import load_model
    from lbpnet_jax.inference.detector import Detector
    from lbpnet_jax.inference.verdicts import Prediction
    from lbpnet_jax.workflows.train import train

# Disable third-party telemetry before any dependency is imported. Child processes inherit these environment
# variables.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
os.environ["GCSFS_NO_TELEMETRY"] = "1"
# libtpu reads this variable, which JAX sets to 1 on a TPU VM.
os.environ["ENABLE_RUNTIME_UPTIME_TELEMETRY"] = "0"

__version__ = "0.2.0"

__all__ = ["Detector", "Prediction", "ReasonCode", "UserError", "load", "load_config", "load_model", "train"]

_DEFINING_MODULES = {
    "Detector": "inference.detector",
    "Prediction": "inference.verdicts",
    "ReasonCode": "errors",
    "UserError": "errors",
    "load": "detector_io.loading",
    "load_config": "config",
    "load_model": "experiments.model_loading",
    "train": "workflows.train",
}


def __getattr__(name: str) -> Any:
    """Import a public name on first use, so that `lbpnet --help` does not import JAX."""
    if name not in _DEFINING_MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_DEFINING_MODULES[name]}"), name)
