import numpy as np
import optax
import pytest

from lbpnet_jax.errors import UserError
from lbpnet_jax.training import checkpoints
from lbpnet_jax.training.linear_probe import ProbeState
from lbpnet_jax.training.ridge_regression import init_moments
from lbpnet_jax.training.state import Checkpoint
from lbpnet_jax.training.train_step import TrainState

pytestmark = pytest.mark.unit

WEIGHTS = np.random.default_rng(0).normal(size=100_000).astype(np.float32)
PARAMS = {"loss3/classifier": {"bias": np.zeros(2)}}


def create_checkpoint(step):
    return Checkpoint(step, {"weights": WEIGHTS + step}, np.zeros(5, np.float32))


def flip_one_bit(directory):
    path = max(
        (path for path in directory.rglob("*") if path.is_file()), key=lambda path: path.stat().st_size
    )
    content = bytearray(path.read_bytes())
    content[len(content) // 2] ^= 1
    path.write_bytes(content)


def test_checkpoint_round_trips(tmp_path):
    checkpoints.save_checkpoint(tmp_path, create_checkpoint(3))
    restored = checkpoints.restore_checkpoint(tmp_path, create_checkpoint(0))
    assert restored.step == 3
    np.testing.assert_array_equal(restored.state["weights"], WEIGHTS + 3)


def test_only_the_newest_two_checkpoints_are_retained(tmp_path):
    for step in (1, 2, 10):
        checkpoints.save_checkpoint(tmp_path, create_checkpoint(step))
    assert checkpoints.list_checkpoint_steps(tmp_path) == [10, 2]


def test_checkpoint_bit_flip_is_detected(tmp_path):
    checkpoints.save_checkpoint(tmp_path, create_checkpoint(3))
    flip_one_bit(tmp_path)
    with pytest.raises(UserError, match="Every checkpoint"):
        checkpoints.restore_checkpoint(tmp_path, create_checkpoint(0))


def test_train_state_keys_match_the_stored_format():
    state = TrainState(PARAMS, (optax.TraceState(PARAMS),))
    assert checkpoints.list_stored_keys(Checkpoint(0, state, np.zeros(1))) == [
        "step",
        "state:params:loss3-classifier:bias",
        "state:optimizer:0:trace:loss3-classifier:bias",
        "losses",
    ]


def test_probe_state_keys_match_the_stored_format():
    assert checkpoints.list_stored_keys(Checkpoint(0, ProbeState(PARAMS, init_moments(1)))) == [
        "step",
        "state:params:loss3-classifier:bias",
        "state:moments:batches",
        "state:moments:mean",
        "state:moments:covariance",
    ]
