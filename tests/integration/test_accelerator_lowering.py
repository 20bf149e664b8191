"""Each shipped config's training computation lowers to StableHLO for CUDA and TPU."""

import jax
import numpy as np
import pytest
from jax import ShapeDtypeStruct

from lbpnet_jax.config import SHIPPED_CONFIGS_DIRECTORY, apply_overrides, load_config
from lbpnet_jax.data.views import get_view_shapes
from lbpnet_jax.ops.platform import plain_definitions
from lbpnet_jax.training.input_pipeline import Batch
from lbpnet_jax.training.linear_probe import LinearProbeTrainer
from lbpnet_jax.training.recipe import create_recipe
from lbpnet_jax.training.sampling import PAIR_SAMPLERS

pytestmark = pytest.mark.integration


def lower_to_stablehlo(function, *arguments):
    return jax.export.export(jax.jit(function), platforms=("cuda", "tpu"))(*arguments).mlir_module()


def lower_feature_extraction(recipe, view_shapes):
    batch_size = recipe.config.train.batch_size
    batch = {name: ShapeDtypeStruct((batch_size, *shape), np.uint8) for name, shape in view_shapes.items()}
    labels = ShapeDtypeStruct((batch_size,), bool)
    positions = ShapeDtypeStruct((batch_size, 2), np.int32)
    lower_to_stablehlo(recipe.trainer.augment_images, batch["image"], labels, positions)
    return lower_to_stablehlo(recipe.model.compute_features, recipe.shapes, batch)


def lower_train_step(recipe, view_shapes):
    train = recipe.config.train
    device_count = jax.local_device_count()
    example_shape = (device_count, 2, train.batch_size)
    member_shape = (*example_shape, 3 if train.sampling in PAIR_SAMPLERS else 1)
    batch = Batch(
        ShapeDtypeStruct((*member_shape, *view_shapes["image"]), np.uint8),
        ShapeDtypeStruct(member_shape, bool),
        ShapeDtypeStruct(example_shape, np.float32),
        ShapeDtypeStruct((*example_shape, 2), np.int32),
    )
    state = jax.eval_shape(lambda params: recipe.trainer.init_state(params, train.steps).state, recipe.shapes)
    replicated_state = jax.tree.map(
        lambda leaf: ShapeDtypeStruct((device_count, *leaf.shape), leaf.dtype), state
    )
    return lower_to_stablehlo(recipe.trainer.create_step_function(train.steps), replicated_state, batch)


@pytest.mark.parametrize("name", sorted(path.stem for path in SHIPPED_CONFIGS_DIRECTORY.glob("*.py")))
def test_config_lowers_for_accelerator_without_host_callbacks(name):
    config = apply_overrides(load_config(name), {"model.weights": "random"})
    with plain_definitions():
        recipe = create_recipe(config)
        view_shapes = get_view_shapes(recipe.model.view_names, config.data.size, config.data.channels)
        if isinstance(recipe.trainer, LinearProbeTrainer):
            module_text = lower_feature_extraction(recipe, view_shapes)
        else:
            module_text = lower_train_step(recipe, view_shapes)
            assert "all_reduce" in module_text
    assert "stablehlo.dot_general" in module_text or "stablehlo.convolution" in module_text
    assert "callback" not in module_text
