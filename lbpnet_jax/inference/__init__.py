"""The pipeline from a capture to a verdict. Only `jax_backend` imports JAX."""
