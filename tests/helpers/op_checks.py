"""Compares an operation's CPU implementation and its plain definition with an oracle."""

import jax
import jax.numpy as jnp
import numpy as np

from lbpnet_jax.ops.platform import compiler_options, tuned_definitions


def sample_normal(*shape, seed=0):
    return jnp.asarray(np.random.default_rng(seed).standard_normal(shape, np.float32))


def assert_close(actual, expected, tolerance=2e-5):
    """Compare relative to the largest magnitude, since the rounding error of a sum scales with its terms."""
    assert actual.shape == expected.shape
    np.testing.assert_allclose(actual, expected, rtol=0, atol=tolerance * np.abs(expected).max())


def assert_implementations_match(expected, operation, *inputs):
    """Assert that both implementations of `operation` return `expected`, and have the same gradients."""
    cotangent = sample_normal(*expected.shape, seed=1)

    @jax.jit(compiler_options=compiler_options())
    def compute_values_and_gradients(cotangent, *inputs):
        with jax.default_matmul_precision("highest"):
            vjp_value, apply_vjp = jax.vjp(operation, *inputs)
            return [operation(*inputs), vjp_value], apply_vjp(cotangent)

    with tuned_definitions():
        values, gradients = compute_values_and_gradients(cotangent, *inputs)
    plain_values, plain_gradients = compute_values_and_gradients(cotangent, *inputs)
    for value in values + plain_values:
        assert_close(value, expected)
    for gradient, plain_gradient in zip(gradients, plain_gradients, strict=True):
        assert_close(gradient, plain_gradient)
