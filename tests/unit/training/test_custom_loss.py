import functools
from typing import ClassVar

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from scipy.special import expit, softmax

from lbpnet_jax.errors import UserError
from lbpnet_jax.models.flax_adapter import FlaxAdapter
from lbpnet_jax.models.network import Network
from lbpnet_jax.training.augmentation import Augmentation
from lbpnet_jax.training.custom_loss import CustomLoss, LossBatch, focal_loss, pixelwise_loss
from lbpnet_jax.training.data_parallel import AXIS_NAME
from lbpnet_jax.training.input_pipeline import Batch
from lbpnet_jax.training.tensor_parallel import ColumnSharding
from lbpnet_jax.training.train_step import TrainState, create_train_step

pytestmark = pytest.mark.unit

BATCH_SIZE = 5  # On 2 devices, the batch is padded to 6 examples.
LIVE = np.array([True, False, False, True, True])
LOGITS = np.array([[0, 1], [0, 1], [2, -1], [30, -30], [-30, 30]], np.float32)
LIKELIHOODS = softmax(LOGITS.astype(float), axis=1)[range(BATCH_SIZE), LIVE.astype(int)]
PARAMS = {"gain": np.float32(0.5)}


class GainNetwork(Network):
    cpu_chunk: ClassVar = 1  # With microbatching, the loss would receive one example per call.

    @nn.compact
    def __call__(self, images, keys=None):
        maps = self.param("gain", nn.initializers.ones, ()) * images
        return maps[:, 0, :, 0], maps


class TwoOutputModule(nn.Module):
    @nn.compact
    def __call__(self, x):
        return nn.Dense(1)(x.mean(axis=(1, 2))), nn.Dense(1)(x)


def create_batch(member_count=1):
    indices = np.arange(6).reshape(2, 3)
    images = np.random.default_rng(0).integers(0, 9, (2, 3, member_count, 2, 2, 1), np.uint8)
    member_indices = np.repeat(indices[..., None] % BATCH_SIZE, member_count, axis=2)
    return Batch(
        images=images,
        live=LIVE[member_indices],
        weight=(indices < BATCH_SIZE) / np.float32(BATCH_SIZE),
        seeds=np.stack([0 * indices, indices], axis=-1).astype(np.uint32),
        group_ids={"subject": member_indices % 2},
    )


def create_mapped_step(loss):
    """Return a function of a batch that takes an SGD step at rate 1 on two simulated devices."""
    optimizer = optax.with_extra_args_support(optax.sgd(1.0))
    train_step = create_train_step(
        GainNetwork(),
        Augmentation(),
        CustomLoss(loss, BATCH_SIZE),
        optimizer,
        {"gain": False},
        ColumnSharding(),
    )
    return jax.vmap(
        functools.partial(train_step, TrainState(PARAMS, optimizer.init(PARAMS))), axis_name=AXIS_NAME
    )


def test_loss_that_compares_examples_receives_the_whole_batch():
    def compute_pair_loss(outputs, batch):
        totals = outputs[1].sum(axis=(1, 2, 3))
        return ((totals[:, None] - totals) ** 2 * (batch.subject[:, None] == batch.subject)).mean()

    batch = create_batch()
    state, losses = jax.jit(create_mapped_step(compute_pair_loss))(batch)
    images = batch.images.reshape(6, 2, 2, 1)[:BATCH_SIZE].astype(float)
    unit_gain_loss = compute_pair_loss((None, images), LossBatch(subject=np.arange(BATCH_SIZE) % 2))
    # The loss is gain ** 2 * unit_gain_loss, so its derivative at a gain of 0.5 is unit_gain_loss.
    np.testing.assert_allclose(losses, unit_gain_loss / 4, rtol=1e-6)
    np.testing.assert_allclose(state.params["gain"], 0.5 - unit_gain_loss, rtol=1e-6)


def test_siamese_loss_receives_a_member_axis():
    shapes = []

    def record_shapes(outputs, batch):
        shapes.extend([outputs[0].shape, batch.images.shape, batch.live.shape])
        return outputs[0].mean()

    jax.eval_shape(create_mapped_step(record_shapes), create_batch(member_count=3))
    assert shapes == [(5, 3, 2), (5, 3, 2, 2, 1), (5, 3)]


@pytest.mark.parametrize(
    ("loss", "message"),
    [
        (lambda outputs, batch: outputs[0][:, :1] * batch.live, r"float32 of shape \(5, 5\)"),
        (lambda outputs, batch: (outputs[0].mean(), {}), "a tuple"),
    ],
    ids=["broadcast", "tuple"],
)
def test_loss_with_an_invalid_result_is_rejected(loss, message):
    with pytest.raises(UserError, match=rf"shape \(\) or \(5,\), not {message}"):
        jax.eval_shape(create_mapped_step(loss), create_batch())


def test_adapter_forwards_auxiliary_outputs():
    adapter = FlaxAdapter(create_module=TwoOutputModule)
    heads, _ = jax.eval_shape(adapter.init_with_output, jax.random.key(0), np.zeros((4, 3, 3, 1)))
    assert [head.shape for head in heads] == [(4, 2), (4, 3, 3, 1)]


@pytest.mark.parametrize(("gamma", "alpha"), [(0.0, None), (2.0, 0.25)])
def test_focal_loss_matches_its_equation(gamma, alpha):
    weights = 1 if alpha is None else np.where(LIVE, alpha, 1 - alpha)
    expected = -weights * (1 - LIKELIHOODS) ** gamma * np.log(LIKELIHOODS)
    actual = jax.jit(focal_loss)((LOGITS,), LossBatch(live=LIVE), gamma, alpha)
    np.testing.assert_allclose(actual, expected, rtol=1e-5, atol=1e-12)


def test_focal_loss_has_a_finite_gradient_at_saturated_logits():
    gradient = jax.jit(jax.grad(lambda logits: focal_loss((logits,), LossBatch(live=LIVE), 0.5).sum()))
    assert jnp.isfinite(gradient(10 * LOGITS)).all()


@pytest.mark.parametrize("logit_count", [1, 2])
def test_pixelwise_loss_matches_its_equation(logit_count):
    maps = np.random.default_rng(0).normal(size=(BATCH_SIZE, 3, 4, logit_count)).astype(np.float32)
    live_probabilities = expit(maps[..., 0]) if logit_count == 1 else softmax(maps, axis=-1)[..., 1]
    pixel_likelihoods = np.where(LIVE[:, None, None], live_probabilities, 1 - live_probabilities)
    expected = -0.75 * np.log(LIKELIHOODS) - 0.25 * np.log(pixel_likelihoods).mean(axis=(1, 2))
    actual = jax.jit(pixelwise_loss)((LOGITS, maps), LossBatch(live=LIVE), 0.25)
    np.testing.assert_allclose(actual, expected, rtol=1e-5)


def test_pixelwise_loss_rejects_a_network_without_a_map():
    with pytest.raises(UserError, match="needs a second head"):
        pixelwise_loss((LOGITS,), LossBatch(live=LIVE))
