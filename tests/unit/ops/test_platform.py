"""Dispatch between the CPU implementations and the plain definitions, and their JAX transformations."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from lbpnet_jax.ops.convolution import convolve
from lbpnet_jax.ops.lrn import lrn
from lbpnet_jax.ops.platform import plain_definitions, tuned_definitions
from lbpnet_jax.ops.pooling import max_pool
from tests.helpers.op_checks import assert_close, sample_normal

pytestmark = pytest.mark.unit


def is_plain_definition_traced():
    return "reduce_window" in str(jax.make_jaxpr(lambda x: max_pool(x, 2, 2))(sample_normal(1, 4, 4, 1)))


def apply_conv_block(x, kernel, pool_size):
    return max_pool(lrn(convolve(x, kernel, padding=1)), pool_size, 2)


def test_cpu_override_applies_only_within_tuned_definitions():
    with tuned_definitions():
        assert is_plain_definition_traced() == (jax.default_backend() != "cpu")
    assert is_plain_definition_traced()


@pytest.mark.parametrize(
    ("outer", "inner"), [(plain_definitions, tuned_definitions), (tuned_definitions, plain_definitions)]
)
def test_plain_definitions_take_precedence_over_tuned_definitions(outer, inner):
    with outer(), inner():
        assert is_plain_definition_traced()


def test_default_definitions_support_forward_mode_differentiation():
    x = jnp.arange(4.0).reshape(1, 2, 2, 1)
    _, tangent = jax.jvp(lambda x: max_pool(x, 2, 2), (x,), (10 * x,))
    assert tangent.item() == 30


@tuned_definitions()
def test_tuned_gradients_support_vmap():
    def compute_kernel_gradient(x, kernel):
        return jax.grad(lambda kernel: apply_conv_block(x, kernel, 3).sum())(kernel)

    batches = sample_normal(2, 8, 12, 12, 16)
    kernels = sample_normal(2, 3, 3, 16, 4, seed=3) / 12
    with jax.default_matmul_precision("highest"):
        expected = np.stack(list(map(jax.jit(compute_kernel_gradient), batches, kernels, strict=True)))
        actual = jax.jit(jax.vmap(compute_kernel_gradient))(batches, kernels)
    assert_close(actual, expected, 1e-4)


@tuned_definitions()
def test_tuned_operations_preserve_bfloat16():
    compiled = jax.jit(apply_conv_block, static_argnums=2)
    x = sample_normal(8, 12, 12, 16)
    kernel = sample_normal(3, 3, 16, 4, seed=3) / 12
    actual = compiled(x.astype(jnp.bfloat16), kernel.astype(jnp.bfloat16), 2)
    assert actual.dtype == jnp.bfloat16
    assert_close(actual.astype(np.float32), compiled(x, kernel, 2), 0.03)
