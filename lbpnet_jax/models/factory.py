"""Creates a registered model as a Flax module."""

from typing import Any

import flax.linen as nn

from lbpnet_jax.errors import UserError
from lbpnet_jax.models.model import get_architecture
from lbpnet_jax.models.network import Network
from lbpnet_jax.models.options import get_option_types, validate_options

_NETWORK_FIELDS = ("outputs", "dtype", "image_shape")


def create_model(name: str, **options: Any) -> nn.Module:
    """Create the Flax module of a registered model. It holds no parameters: call its `init` and `apply`.

    A shipped model is a `Network`. It takes NHWC pixels from 0 to 255, and returns a tuple of heads, of which
    the first holds the (spoof, live) logits. Any other module is returned as it was registered.

    Args:
        name: One of `list_models()`.
        **options: The model's options, as in `config.model.options`. A `Network` also takes `outputs`,
            `dtype` and `image_shape`.

    Returns:
        The module, which supports `jit`, `vmap`, `grad`, `jvp` and `hessian`.

    Raises:
        UserError: If `name` is not registered, or an option is unknown or has the wrong type.

    Examples:
        >>> import jax
        >>> model = create_model("nlbpnet", circular=True)
        >>> images = jax.numpy.zeros((4, *model.image_shape))
        >>> (logits,), variables = jax.eval_shape(model.init_with_output, jax.random.key(0), images)
        >>> logits.shape, list(variables["params"])
        ((4, 2), ['conv1', 'conv2', 'ip1', 'ip2'])
    """
    architecture = get_architecture(name)
    declared_names = get_option_types(architecture) or {}
    fields = {
        key: options.pop(key) for key in _NETWORK_FIELDS if key in options and key not in declared_names
    }
    validate_options(name, options)
    module = architecture.resolve_constructor()(**options)
    if not isinstance(module, Network):
        if fields:
            raise UserError(f"{name} has no option {', '.join(fields)}: only a Network subclass does.")
        return module
    if not any(module.image_shape):
        fields.setdefault("image_shape", architecture.image_shape)
    return module.clone(**fields)
