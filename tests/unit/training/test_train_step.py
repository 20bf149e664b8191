from collections.abc import Callable
from typing import ClassVar

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

from lbpnet_jax.errors import UserError
from lbpnet_jax.models.network import Network
from lbpnet_jax.training import data_parallel
from lbpnet_jax.training.augmentation import Augmentation
from lbpnet_jax.training.input_pipeline import Batch
from lbpnet_jax.training.losses import cross_entropy_loss
from lbpnet_jax.training.tensor_parallel import ColumnSharding
from lbpnet_jax.training.train_step import TrainState, create_train_step

pytestmark = pytest.mark.unit

LOGITS = np.array([0.0, 1.0], np.float32)
LIVE = np.arange(7) < 5
EXPECTED_LOSS = np.where(LIVE, np.log1p(np.exp(-1)), np.log1p(np.exp(1))).mean()


class TwoHeads(Network):
    """Outputs its one parameter for every image, arranged by `arrange_heads`."""

    arrange_heads: Callable = None

    classifiers: ClassVar = {"head": 1.0, "pixels": 0.5}
    # The batch size of 7 is not a multiple of `cpu_chunk`, so a microbatch is padded.
    cpu_chunk: ClassVar = 3

    @nn.compact
    def __call__(self, images, keys=None):
        logits = self.param("logits", lambda key: LOGITS)
        return self.arrange_heads(jnp.broadcast_to(logits, (*images.shape[:3], 2)))


def compute_step_loss(arrange_heads):
    params = {"logits": jnp.asarray(LOGITS)}
    optimizer = optax.with_extra_args_support(optax.sgd(0.1))
    train_step = create_train_step(
        TwoHeads(arrange_heads=arrange_heads),
        Augmentation(),
        cross_entropy_loss,
        optimizer,
        {"logits": False},
        ColumnSharding(),
    )
    batch = Batch(
        images=np.zeros((1, 7, 1, 4, 4, 1), np.uint8),
        live=LIVE.reshape(1, 7, 1),
        weight=np.full((1, 7), 1 / 7, np.float32),
        seeds=np.zeros((1, 7, 2), np.uint32),
    )
    mapped_step = jax.vmap(train_step, in_axes=(None, 0), axis_name=data_parallel.AXIS_NAME)
    _, losses = jax.jit(mapped_step)(TrainState(params, optimizer.init(params)), batch)
    return losses[0]


def test_pixel_wise_head_has_a_weighted_loss_for_each_pixel():
    assert compute_step_loss(lambda maps: (maps[:, 0, 0], maps)) == pytest.approx(1.5 * EXPECTED_LOSS)


@pytest.mark.parametrize(
    ("arrange_heads", "message"),
    [
        (lambda maps: (maps, maps), r"Head head of TwoHeads .* expected \(batch, 2\)"),
        (lambda maps: (maps[:, 0, 0], maps[..., :1]), "Head pixels of TwoHeads has shape"),
        (lambda maps: (maps[:, 0, 0], maps.transpose(0, 3, 1, 2)), "Head pixels of TwoHeads has shape"),
        (lambda maps: (maps[:, 0, 0], maps.reshape(len(maps), -1)), "Head pixels of TwoHeads has shape"),
        (lambda maps: (maps[:, 0, 0], maps.reshape(-1, 2)), "Head pixels of TwoHeads has shape"),
        (lambda maps: (maps[:, 0, 0],), "one array for each of its classifiers"),
        (lambda maps: maps[:, 0, 0], "must return a tuple"),
    ],
    ids=["spatial_main", "one_logit", "channels_first", "flattened", "merged_batch", "missing", "bare_array"],
)
def test_head_with_an_unsupported_shape_is_rejected(arrange_heads, message):
    with pytest.raises(UserError, match=message):
        compute_step_loss(arrange_heads)
