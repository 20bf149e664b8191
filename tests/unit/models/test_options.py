import pytest

from lbpnet_jax.config import SHIPPED_CONFIGS_DIRECTORY, load_config
from lbpnet_jax.errors import UserError
from lbpnet_jax.models.options import validate_options

pytestmark = pytest.mark.unit


@pytest.mark.parametrize(
    ("network", "options", "message"),
    [
        ("nlbpnet", {"centered": True}, "no option centered. Did you mean centred"),
        ("dinov2", {"block": 2}, "Did you mean blocks"),
        ("caffenet", {"outputs": 3}, "no option outputs. Valid options: dropout"),
        ("caffenet", {"dropout": 0.3}, "dropout must be of type bool"),
        ("lbpnet", {"ties": "no"}, "ties must be of type bool"),
        ("resnet", {"stages": 1.5}, "stages must be of type int"),
    ],
)
def test_invalid_option_is_rejected(network, options, message):
    with pytest.raises(UserError, match=message):
        validate_options(network, options)


def test_builtin_config_options_are_valid():
    for path in SHIPPED_CONFIGS_DIRECTORY.glob("*.py"):
        model = load_config(path).model
        validate_options(model.network, model.options.to_dict())
