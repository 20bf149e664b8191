"""An optimization barrier that applies only on a CPU."""

import jax

from lbpnet_jax.ops.platform import override_on_cpu


@override_on_cpu(jax.lax.optimization_barrier)
def apply_optimization_barrier[T](tree: T) -> T:
    """Return `tree` unchanged. On a CPU, the barrier prevents fusion, so XLA can update `tree` in place."""
    return tree
