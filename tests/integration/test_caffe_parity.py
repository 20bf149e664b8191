"""Full-size networks, the loss and the solver against Caffe 1.0's recorded training steps."""

import contextlib
from typing import NamedTuple

import jax
import numpy as np
import optax
import pytest

from lbpnet_jax.config import load_config
from lbpnet_jax.models.caffenet import CaffeNet
from lbpnet_jax.models.googlenet import GoogLeNet
from lbpnet_jax.models.lbpnet import LBPNet
from lbpnet_jax.models.pretrained.caffemodel import convert_layer, read_caffemodel
from lbpnet_jax.ops.lbp import LBPConvention
from lbpnet_jax.ops.platform import compiler_options, tuned_definitions
from lbpnet_jax.training.losses import cross_entropy_loss
from lbpnet_jax.training.optimizers import create_optimizer
from tests.fixtures.caffe import seeded_inputs
from tests.helpers.caffe_reference import CAFFE_VECTORS, compute_relative_error

pytestmark = pytest.mark.integration

# The side length of the feature maps that each dense layer flattens, by layer name.
FLATTENED_MAP_SIZES = {"ip1": 13, "fc6": 6, "loss1/fc": 4, "loss2/fc": 4}


class ParityErrors(NamedTuple):
    """Relative errors against Caffe. Each is the maximum over all heads, steps or parameter arrays."""

    logits: float
    losses: float
    median_update: float
    max_update: float


@pytest.fixture(autouse=True)
def full_precision():
    """Force float32 matmul precision, which is not the default on accelerators."""
    with jax.default_matmul_precision("float32"):
        yield


def create_initial_params(name):
    params = {}
    layer_names = CAFFE_VECTORS[f"{name}:layers"].tolist()
    for layer, padded_shape in zip(layer_names, CAFFE_VECTORS[f"{name}:shapes"], strict=True):
        kernel, bias = seeded_inputs.create_layer_params(layer, tuple(padded_shape[padded_shape > 0]))
        params[layer] = convert_layer(layer, kernel, bias)
    return params


def convert_kernel_to_caffe_layout(layer, kernel):
    if kernel.ndim == 2:
        size = FLATTENED_MAP_SIZES.get(layer, 1)
        kernel = kernel.reshape(size, size, -1, kernel.shape[1])
    return kernel.transpose(3, 2, 0, 1)


def sample_updates(initial_params, final_params):
    """Return the parameter changes at the indices that Caffe's run recorded, in Caffe's layer order."""

    def sample_params(params):
        for layer in initial_params:
            kernel = convert_kernel_to_caffe_layout(layer, np.asarray(params[layer]["kernel"]))
            yield seeded_inputs.sample_elements(kernel)
            yield seeded_inputs.sample_elements(np.asarray(params[layer]["bias"]))

    return list(map(np.subtract, sample_params(final_params), sample_params(initial_params), strict=True))


def measure_parity_errors(name, network, solver, batches):
    """Train on `batches` and compare with Caffe. The shipped config `name` supplies the multipliers."""
    config = load_config(name).optimizer
    config.update(solver)
    initial_params = create_initial_params(name)
    optimizer = create_optimizer(config, initial_params, heads=network.classifiers, steps=10)

    def compute_loss(params, images, labels):
        heads = network.apply({"params": params}, images, jax.random.split(jax.random.key(0), len(images)))
        loss = 0
        for weight, logits in zip(network.classifiers.values(), heads, strict=True):
            loss += weight * cross_entropy_loss(logits[:, None], labels[:, None] == 1).mean()
        return loss, heads

    @jax.jit
    def train_step(params, state, images, labels):
        (loss, heads), gradients = jax.value_and_grad(compute_loss, has_aux=True)(params, images, labels)
        updates, state = optimizer.update(gradients, state, params)
        return optax.apply_updates(params, updates), state, loss, heads

    params = initial_params
    state = jax.jit(optimizer.init)(params)
    losses = []
    heads_by_step = []
    for images, labels in batches:
        params, state, loss, heads = train_step(params, state, images, labels)
        losses.append(loss)
        heads_by_step.append(heads)

    updates = sample_updates(initial_params, params)
    split_indices = np.cumsum([len(update) for update in updates])[:-1]
    update_pairs = list(zip(updates, np.split(CAFFE_VECTORS[f"{name}:moves"], split_indices), strict=True))
    expected_logits = [CAFFE_VECTORS[f"{name}:logits:{head}"] for head in network.classifiers]
    errors = ParityErrors(
        logits=max(map(compute_relative_error, heads_by_step[0], expected_logits, strict=True)),
        losses=compute_relative_error(losses, CAFFE_VECTORS[f"{name}:losses"]),
        median_update=max(compute_relative_error(*pair, np.median) for pair in update_pairs),
        max_update=max(compute_relative_error(*pair) for pair in update_pairs),
    )
    print(name, errors)  # The parity table in docs/papers.md reports these errors.
    return errors


# The optimized CPU operations need a larger `update_tolerance`: their rounding errors can change the sign
# of a ReLU input or the argmax of a pooling window.
@pytest.mark.parametrize(
    ("context", "update_tolerance"),
    [(contextlib.nullcontext, 1e-3), (tuned_definitions, 1e-2)],
    ids=["plain", "tuned"],
)
@pytest.mark.parametrize("name", ["lbpnet", "nlbpnet"])
def test_lbpnet_training_matches_caffe(name, context, update_tolerance):
    convention = LBPConvention(**load_config(name).model.options)
    network = LBPNet(normalize=name == "nlbpnet", convention=convention)
    grayscale_batches = map(seeded_inputs.create_grayscale_batch, range(seeded_inputs.LBPNET_STEP_COUNT))
    batches = [(images[..., None], labels) for images, labels in grayscale_batches]
    with context():
        errors = measure_parity_errors(name, network, seeded_inputs.LBPNET_SOLVER, batches)
    assert errors.logits < 1e-5
    assert errors.losses < 1e-5
    assert errors.max_update < update_tolerance


@pytest.mark.parametrize(
    ("name", "network", "size"),
    [("caffenet", CaffeNet(dropout=False), 227), ("googlenet", GoogLeNet(dropout=False), 224)],
    ids=["caffenet", "googlenet"],
)
def test_fine_tuning_step_matches_caffe(name, network, size):
    batches = [seeded_inputs.create_rgb_batch(size)]
    with tuned_definitions():
        errors = measure_parity_errors(name, network, seeded_inputs.FINE_TUNING_SOLVER, batches)
    assert errors.logits < 1e-5
    assert errors.losses < 1e-5
    # Update tolerances are looser, because rounding errors change a few ReLU signs and max pooling argmaxes.
    assert errors.median_update < 2e-3
    assert errors.max_update < 2e-2


@pytest.mark.real_data
def test_bvlc_googlenet_outputs_match_caffe(real_data):
    expected = np.load(real_data / "weights/bvlc_googlenet_expected.npz")
    params = read_caffemodel(real_data / "weights/bvlc_googlenet.caffemodel")
    # Appending an identity matrix to the classifier's kernel exposes its input, the pool5 activations.
    classifier = params["loss3/classifier"]
    classifier["kernel"] = np.hstack([classifier["kernel"], np.eye(1024, dtype=np.float32)])
    classifier["bias"] = np.pad(classifier["bias"], (0, 1024))
    (outputs,) = jax.jit(GoogLeNet(outputs=2024).apply)({"params": params}, expected["images_bgr"][..., ::-1])
    logits, pool5 = np.split(outputs, [1000], axis=1)
    assert compute_relative_error(logits, expected["logits"]) < 1e-5
    assert compute_relative_error(pool5, expected["pool5"]) < 1e-5
    assert logits.argmax(axis=1).tolist() == [285, 967]  # The ImageNet classes Egyptian cat and espresso.


@pytest.mark.parametrize("normalize", [False, True])
def test_lbpnet_cpu_implementation_matches_plain_definition(normalize):
    rng = np.random.default_rng(0)
    network = LBPNet(normalize=normalize)
    images = rng.integers(0, 256, (16, 66, 66, 1), np.uint8)
    images[:, :30, :30] = 255  # A saturated region creates tied maxima in the pooling windows.
    shapes = jax.eval_shape(network.init, jax.random.key(0), images)
    variables = jax.tree.map(lambda leaf: rng.normal(0, 0.05, leaf.shape).astype(np.float32), shapes)

    def compute_loss(variables):
        (logits,) = network.apply(variables, images)
        return logits[:, 0].sum(), logits

    compute_gradients = jax.jit(jax.grad(compute_loss, has_aux=True), compiler_options=compiler_options())
    with tuned_definitions():
        gradients, logits = compute_gradients(variables)
    plain_gradients, plain_logits = compute_gradients(variables)
    np.testing.assert_allclose(logits, plain_logits, atol=2e-5 * np.abs(plain_logits).max())
    # Compare gradients by norm, because rounding errors can change a few ReLU signs or pooling argmaxes.
    for actual, expected in zip(jax.tree.leaves(gradients), jax.tree.leaves(plain_gradients), strict=True):
        assert np.linalg.norm(actual - expected) < 5e-3 * np.linalg.norm(expected)
