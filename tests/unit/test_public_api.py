"""The import paths and call signatures that released docs show."""

import inspect
import pkgutil

import jaxtyping
import numpy as np
import pytest

from lbpnet_jax.inference.ood import OodDetector

pytestmark = pytest.mark.unit

# The released parameter names of each public callable, in order. New parameters must come last and have
# defaults.
RELEASED_PARAMETERS = {
    "load": ["path"],
    "Detector.predict": ["self", "images"],
    "train": ["config", "workdir"],
    "config.base_config": [],
    "config.load_config": ["name_or_path"],
    "data.images.read_image": ["source"],
    "data.preprocessing.preprocess": ["image", "spec"],
    "models.layers.Conv": ["features", "size"],
    "models.layers.Dense": ["features"],
    "models.model.Architecture": ["title", "build"],
    "ops.platform.compiler_options": [],
    "ops.platform.plain_definitions": [],
    "workflows.grid.Row": ["label", "run", "part", "published", "figure"],
    "workflows.grid.Run": ["name", "config", "changes", "baseline"],
    "workflows.grid.base_study": ["title", "rows"],
}


@pytest.mark.parametrize(("name", "parameter_names"), RELEASED_PARAMETERS.items())
def test_released_signature_is_compatible(name, parameter_names):
    signature = inspect.signature(pkgutil.resolve_name(f"lbpnet_jax.{name}"))
    bound_arguments = signature.bind(*parameter_names).arguments
    assert list(bound_arguments) == parameter_names


def test_unit_tests_check_array_shapes():
    with pytest.raises(jaxtyping.TypeCheckError):
        OodDetector.fit_euclidean_detector(np.ones((2, 3, 4)), 0.5)
