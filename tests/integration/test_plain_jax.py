"""JAX's transformations and the shape errors, with no context manager and no run-time type checks."""

import re

import jax
import numpy as np
import pytest

from lbpnet_jax.config import apply_overrides, load_config
from lbpnet_jax.inference.jax_backend import ShardedFunction
from lbpnet_jax.models import create_model, list_models
from lbpnet_jax.ops.lbp import lbp
from lbpnet_jax.ops.metrics import compute_eer
from lbpnet_jax.training.input_pipeline import Batch
from lbpnet_jax.training.recipe import create_recipe
from lbpnet_jax.training.state import Checkpoint
from tests.helpers.small_runs import TEST_NETWORKS

pytestmark = pytest.mark.integration

VIEWS = {
    name: np.zeros((1, side, side, 3), np.float32)
    for name, side in {"near": 80, "wide": 80, "portrait": 128, "box": 128}.items()
}
SMALL_RESNET = {"stages": 1, "depths": (1,)}
# Maps each model name to (options, image shape). The pretrained detectors accept only `VIEWS`.
CASES = {
    "lbpnet": ({}, (66, 66, 1)),
    "nlbpnet": ({}, (66, 66, 1)),
    "nlbpnet_pixelwise": ({}, (66, 66, 1)),
    "caffenet": ({}, (227, 227, 3)),
    "googlenet": ({"auxiliary": False}, (224, 224, 3)),
    "resnet": (SMALL_RESNET, (32, 32, 3)),
    "ridges": (SMALL_RESNET, (32, 32, 1)),
    "dinov2": ({"blocks": 1}, (28, 28, 3)),
    "face": ({"blocks": 1}, (28, 28, 3)),
    "face_fusion": ({"blocks": 1}, (28, 28, 3)),
    "silent_face": ({}, None),
    "face_ensemble": ({}, None),
}


def test_every_listed_model_has_a_test_case():
    assert set(list_models()) - TEST_NETWORKS.keys() == CASES.keys()


@pytest.mark.parametrize("name", CASES)
def test_model_has_no_custom_vjp(name):
    """A custom VJP would prevent `jvp` and `hessian`. tests/manual/transformations.py runs each model."""
    options, image_shape = CASES[name]
    model = create_model(name, **options)
    images = np.zeros((1, *image_shape), np.float32) if image_shape else VIEWS
    program = jax.make_jaxpr(model.init_with_output)(jax.random.key(0), images)
    assert program.out_avals[0].shape == (1, 2)
    assert "custom_vjp" not in str(program)


@pytest.mark.skipif(jax.default_backend() != "cpu", reason="The tuned forms are for a CPU.")
def test_trainer_and_backend_use_the_tuned_definitions():
    """The plain definition of max pooling is `reduce_window`, and the tuned one has no such primitive."""
    recipe = create_recipe(apply_overrides(load_config("nlbpnet"), {"data.size": 18}))
    leading_shape = (jax.local_device_count(), 1, 1)
    batch = Batch(
        images=np.zeros((*leading_shape, 1, 18, 18, 1), np.uint8),
        live=np.zeros((*leading_shape, 1), bool),
        weight=np.ones(leading_shape, np.float32),
        seeds=np.zeros((*leading_shape, 2), np.uint32),
    )
    state = jax.eval_shape(lambda params: recipe.trainer.init_state(params, 1).state, recipe.shapes)
    state = jax.tree.map(lambda leaf: np.zeros(leaf.shape, leaf.dtype), state)
    sharded_state = recipe.trainer.shard_state(Checkpoint(0, state)).state
    assert "reduce_window" not in str(
        jax.make_jaxpr(recipe.trainer.create_step_function(1))(sharded_state, batch)
    )

    programs = []

    def record_program(model, params, views):
        programs.append(str(jax.make_jaxpr(model.compute_outputs)(params, views)))
        return views

    ShardedFunction(record_program, recipe.model, state.params)({"image": batch.images[0, 0, 0]}, 1)
    assert "reduce_window" not in programs[0]
    assert "reduce_window" in str(
        jax.make_jaxpr(recipe.model.compute_outputs)(state.params, {"image": batch.images[0, 0, 0]})
    )


def test_hessian_of_vmapped_nlbpnet_matches_finite_differences():
    model = create_model("nlbpnet", image_shape=(18, 18, 1))
    rng = np.random.default_rng(0)
    images = rng.integers(0, 256, (2, 1, 18, 18, 1), np.uint8)
    shapes = jax.eval_shape(model.init, jax.random.key(0), images[0])["params"]
    params = jax.tree.map(lambda leaf: rng.normal(0, 0.1, leaf.shape).astype(np.float32), shapes)

    def compute_loss(scale):
        # Scaling conv2 preserves the signs of its outputs, so the loss is smooth near 1.
        scaled_params = params | {"conv2": jax.tree.map(lambda leaf: scale * leaf, params["conv2"])}
        (logits,) = jax.vmap(model.apply, in_axes=(None, 0))({"params": scaled_params}, images)
        return jax.nn.logsumexp(logits)

    compute_derivatives = jax.jit(
        lambda scale: (jax.grad(compute_loss)(scale), jax.hessian(compute_loss)(scale))
    )
    step = 1e-3
    expected = (compute_derivatives(1 + step)[0] - compute_derivatives(1 - step)[0]) / (2 * step)
    assert abs(expected) > 0.01
    assert float(compute_derivatives(1.0)[1]) == pytest.approx(float(expected), rel=0.02)


@pytest.mark.parametrize(
    ("name", "shape", "expected"),
    [
        ("nlbpnet", (66, 66, 1), "(batch, 66, 66, 1), not (66, 66, 1)"),
        ("nlbpnet", (2, 64, 64, 1), "(batch, 66, 66, 1), not (2, 64, 64, 1)"),
        ("lbpnet", (2, 66, 66, 3), "(batch, 66, 66, 1)"),
        ("caffenet", (2, 256, 256, 3), "(batch, 227, 227, 1 or 3)"),
        ("googlenet", (2, 3, 224, 224), "(batch, 224, 224, 1 or 3)"),
        ("resnet", (2, 3, 32, 32), "(batch, height, width, 1 or 3)"),
        ("ridges", (2, 32, 32, 3), "(batch, size, size, 1)"),
        ("dinov2", (2, 28, 56, 3), "(batch, size, size, 1 or 3)"),
        ("face", (28, 28, 3), "(batch, height, width, 1 or 3)"),
        ("silent_face", (2, 80, 80, 3), "no view near of shape (batch, 80, 80, 3)"),
    ],
)
def test_shape_error_reports_the_expected_shape(name, shape, expected):
    with pytest.raises(ValueError, match=re.escape(expected)):
        jax.eval_shape(create_model(name).init, jax.random.key(0), np.zeros(shape, np.uint8))


def test_lbp_rejects_an_image_without_channels():
    with pytest.raises(ValueError, match=re.escape("(..., height, width, channels)")):
        lbp(np.zeros((8, 8)))


def test_metric_rejects_two_logits_per_sample():
    with pytest.raises(ValueError, match=re.escape("(samples,), not (4, 2)")):
        compute_eer(np.zeros((4, 2)), np.ones(4, bool))
