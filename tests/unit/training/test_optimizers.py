import jax
import numpy as np
import optax
import pytest
from ml_collections import ConfigDict

from lbpnet_jax.config import base_config
from lbpnet_jax.errors import UserError
from lbpnet_jax.training.optimizers import create_freeze_mask, create_optimizer, create_schedule

pytestmark = pytest.mark.unit

ADAMW_CONFIG = ConfigDict(
    base_config().optimizer.to_dict()
    | {"name": "adamw", "schedule": "cosine", "warmup_steps": 2}
    | {"weight_decay": 0.1, "head_rate": 3.0, "frozen": "a*"}
)
EXPECTED_RATES = 0.01 * np.array([0.5, 1, 1, *((1 + np.cos(np.pi * np.arange(1, 4) / 4)) / 2)])
PARAMS = {name: {"kernel": np.float32(1)} for name in ("a", "head")}


@pytest.fixture(scope="module")
def adamw_params():
    """The parameters after six steps with a constant gradient, for which Adam's direction is its sign."""
    optimizer = create_optimizer(ADAMW_CONFIG, PARAMS, heads=["head"], steps=6)
    gradients = jax.tree.map(lambda _: np.float32(5), PARAMS)
    params = PARAMS
    state = optimizer.init(params)
    for _ in range(6):
        updates, state = optimizer.update(gradients, state, params)
        params = optax.apply_updates(params, updates)
    return params


def test_cosine_decay_starts_after_linear_warmup():
    schedule = create_schedule(ADAMW_CONFIG, 6)
    np.testing.assert_allclose([schedule(step) for step in range(6)], EXPECTED_RATES, rtol=1e-5)


def test_adamw_matches_its_recurrence(adamw_params):
    expected = 1
    for rate in EXPECTED_RATES:
        expected -= 3 * rate * (1 + 0.1 * expected)
    assert adamw_params["head"]["kernel"] == pytest.approx(expected, abs=1e-5)


def test_frozen_layer_is_not_updated(adamw_params):
    assert adamw_params["a"]["kernel"] == 1


@pytest.mark.parametrize(
    ("patterns", "message"),
    [("conv9", "matches no layer. The layers are: a, head"), ("*", "nothing to train")],
)
def test_invalid_freeze_pattern_is_rejected(patterns, message):
    with pytest.raises(UserError, match=message):
        create_freeze_mask(patterns, PARAMS)
