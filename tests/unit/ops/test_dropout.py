import jax
import jax.numpy as jnp
import numpy as np
import pytest

from lbpnet_jax.ops.dropout import apply_dropout

pytestmark = pytest.mark.unit


@pytest.fixture(scope="module")
def example_keys():
    return jax.random.split(jax.random.key(0), 4)


@pytest.fixture(scope="module")
def dropout_outputs(example_keys):
    return np.asarray(apply_dropout(jnp.ones((4, 5000)), 0.75, example_keys))


def test_dropout_rescales_retained_values(dropout_outputs):
    assert set(dropout_outputs.ravel()) == {0, 4}


def test_dropped_fraction_equals_rate(dropout_outputs):
    assert (dropout_outputs == 0).mean() == pytest.approx(0.75, abs=0.02)


def test_mask_depends_only_on_example_key(example_keys, dropout_outputs):
    np.testing.assert_array_equal(
        apply_dropout(jnp.ones((2, 5000)), 0.75, example_keys[2:]), dropout_outputs[2:]
    )
