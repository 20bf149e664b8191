"""Runs jit, vmap, grad, jvp and hessian on every shipped model, and compares forward with reverse mode.

python -m tests.manual.transformations [NAME...]
"""

import functools
import math
import sys

import jax
import numpy as np

from lbpnet_jax.models import create_model, list_models
from tests.integration.test_plain_jax import CASES, VIEWS


def sample_parameter(rng, leaf):
    fan_in = math.prod(leaf.shape[:-1]) if leaf.ndim > 1 else 25
    return rng.standard_normal(leaf.shape, np.float32) / math.sqrt(fan_in)


def check_model(name):
    options, image_shape = CASES[name]
    model = create_model(name, **options)
    rng = np.random.default_rng(0)
    template = np.zeros((1, *image_shape)) if image_shape else VIEWS
    if name in ("face", "face_fusion"):
        template = VIEWS | {"image": template}
    batches = jax.tree.map(lambda leaf: rng.integers(0, 255, (2, *leaf.shape), np.uint8), template)
    shapes = jax.eval_shape(model.init, jax.random.key(0), template)
    variables = jax.tree.map(functools.partial(sample_parameter, rng), shapes)

    def compute_loss(scale, variables, images):
        """Scale every bias, so that the derivatives pass through every layer."""
        variables = jax.tree.map(lambda leaf: scale * leaf if leaf.ndim == 1 else leaf, variables)
        logits = model.apply(variables, images)[0]
        return (logits**2).sum()

    def compute_derivatives(variables, images):
        def compute_scaled_loss(scale):
            return compute_loss(scale, variables, images)

        return (
            jax.grad(compute_scaled_loss)(1.0),
            jax.jvp(compute_scaled_loss, (1.0,), (1.0,))[1],
            jax.hessian(compute_scaled_loss)(1.0),
        )

    compiled = jax.jit(jax.vmap(compute_derivatives, in_axes=(None, 0)))
    gradient, tangent, hessian = compiled(variables, batches)
    assert np.isfinite(hessian).all() and np.all(hessian)
    np.testing.assert_allclose(tangent, gradient, rtol=1e-2)
    print(f"{name}: grad {gradient}, jvp {tangent}, hessian {hessian}", flush=True)


if __name__ == "__main__":
    for model_name in sys.argv[1:] or list_models():
        check_model(model_name)
