"""Detectors with random weights, for tests that need no training."""

import functools

import jax
import numpy as np

from lbpnet_jax.data.preprocessing import Preprocessing
from lbpnet_jax.inference.detector import Detector
from lbpnet_jax.inference.jax_backend import JaxBackend
from lbpnet_jax.models.spec import ModelSpec

SMALL_DINOV2_OPTIONS = {"blocks": 2, "width": 16, "heads": 2, "hidden": 32, "trained_grid": 3}


@functools.cache
def create_tiny_detector(network="tiny", **spec_fields):
    """Return a shared detector of 34 x 34 gray images, with the network's own initial weights."""
    model = ModelSpec(network, **spec_fields)
    return Detector(JaxBackend(model, model.init_params(0, 34, 1)), Preprocessing(34))


def create_random_detector(model, size, channels, **detector_fields):
    """Return a detector with uniform NumPy weights, which avoids compiling the network's initializer."""
    generator = np.random.default_rng(0)

    def generate_weights(leaf):
        fan_in = np.prod(leaf.shape[:-1]) if leaf.ndim > 1 else 1000
        return (generator.random(leaf.shape, np.float32) - 0.5) * np.float32(np.sqrt(12 / fan_in))

    params = jax.tree.map(generate_weights, model.compute_param_shapes(size, channels))
    return Detector(JaxBackend(model, params), Preprocessing(size, channels), **detector_fields)


def get_scores(predictions):
    return [prediction.score for prediction in predictions]
