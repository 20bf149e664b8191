import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy.special import log_softmax

from lbpnet_jax.training.losses import (
    compute_head_loss,
    contrastive_loss,
    cross_entropy_loss,
    reference_contrastive_loss,
)
from tests.fixtures.caffe.seeded_inputs import create_embedding_pairs
from tests.helpers.caffe_reference import CAFFE_VECTORS, compute_relative_error

pytestmark = pytest.mark.unit


@pytest.mark.parametrize("spatial_shape", [(), (5,), (3, 4)])
def test_head_loss_is_the_mean_of_per_pixel_cross_entropies(spatial_shape):
    logits = np.random.default_rng(0).normal(size=(4, *spatial_shape, 2)).astype(np.float32)
    live = np.array([True, False, False, True])
    log_probabilities = log_softmax(logits, axis=-1)
    expected = [-log_probabilities[index, ..., int(label)].mean() for index, label in enumerate(live)]
    actual = compute_head_loss(cross_entropy_loss, jnp.asarray(logits), live[:, None])
    np.testing.assert_allclose(actual, expected, rtol=1e-5)


def test_contrastive_loss_has_caffe_parity():
    first, second, is_similar = map(jnp.asarray, create_embedding_pairs())
    loss = jax.jit(contrastive_loss)(first, second, is_similar).mean()
    assert compute_relative_error(loss, CAFFE_VECTORS["contrastive:loss"]) < 1e-6


def test_contrastive_loss_gradient_has_caffe_parity():
    first, second, is_similar = map(jnp.asarray, create_embedding_pairs())
    compute_gradient = jax.jit(jax.grad(lambda pair: contrastive_loss(*pair, is_similar).mean()))
    gradient = compute_gradient(np.stack([first, second]))
    # Caffe's contrastive loss gradient divides by the distance plus 1e-4.
    assert compute_relative_error(gradient, CAFFE_VECTORS["contrastive:gradient"]) < 5e-4


def test_reference_contrastive_loss_labels_live_probes_as_similar():
    references, probes, is_live = create_embedding_pairs()
    embeddings = np.stack([references, probes], axis=1)
    labels = np.stack([np.ones_like(is_live), is_live], axis=1)
    loss = jax.jit(reference_contrastive_loss)(embeddings, labels).mean()
    assert compute_relative_error(loss, CAFFE_VECTORS["contrastive:loss"]) < 1e-6
