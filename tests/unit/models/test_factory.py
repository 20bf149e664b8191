from unittest import mock

import flax.linen as nn
import jax.numpy as jnp
import pytest

from lbpnet_jax.errors import UserError
from lbpnet_jax.models import create_model, list_models, register_model
from lbpnet_jax.models.model import NETWORKS
from lbpnet_jax.models.spec import ModelSpec

pytestmark = pytest.mark.unit


class Linear(nn.Module):
    outputs: int = 2

    @nn.compact
    def __call__(self, x):
        return nn.Dense(self.outputs)(x.mean(axis=(1, 2)))


@pytest.fixture(autouse=True)
def restored_registry():
    with mock.patch.dict(NETWORKS):
        yield


def test_options_propagate_to_the_constructor_and_the_network():
    model = create_model("nlbpnet", ties=True, outputs=5, dtype=jnp.bfloat16, image_shape=(34, 34, 3))
    assert model.convention.ties
    assert (model.outputs, model.dtype, model.image_shape) == (5, jnp.bfloat16, (34, 34, 3))


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [("nlbpent", {}, "expected one of lbpnet"), ("nlbpnet", {"tie": True}, "Did you mean ties")],
)
def test_misspelled_network_name_is_rejected(name, options, message):
    with pytest.raises(UserError, match=message):
        create_model(name, **options)


@pytest.mark.parametrize(
    "register",
    [lambda build: register_model("Linear", build), register_model("Linear"), register_model],
    ids=["call", "named_decorator", "bare_decorator"],
)
def test_registered_module_is_created_unchanged(register):
    assert register(Linear) is Linear
    assert list_models("Lin*") == ["Linear"]
    assert create_model("Linear", outputs=1) == Linear(outputs=1)


def test_network_registration_sets_registry_entry_fields():
    register_model("linear", title="A linear model", window=8)(Linear)
    model = ModelSpec("linear")
    assert (model.title, model.window) == ("A linear model", 8)


@pytest.mark.parametrize(
    ("name", "build", "message"),
    [("nlbpnet", Linear, "is a shipped model"), ("linear", Linear(), "not a Linear instance")],
)
def test_invalid_registration_is_rejected(name, build, message):
    with pytest.raises(UserError, match=message):
        register_model(name, build)


def test_network_field_is_rejected_for_another_module():
    register_model("linear", Linear)
    with pytest.raises(UserError, match="linear has no option dtype"):
        create_model("linear", dtype=jnp.bfloat16)
