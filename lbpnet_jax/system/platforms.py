"""Detection of the JAX platform, without importing JAX."""

import os
from importlib.util import find_spec


def is_cpu_only(platform: str | None = None) -> bool:
    """Return whether JAX would run on the CPU.

    Args:
        platform: The requested platform. It defaults to JAX_PLATFORMS. If neither is set, the result is
            whether no accelerator plugin is installed.
    """
    requested_platform = platform or os.environ.get("JAX_PLATFORMS")
    if requested_platform:
        return requested_platform == "cpu"
    return not any(map(find_spec, ("jax_plugins", "libtpu")))
