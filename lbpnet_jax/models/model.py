"""The model registry: one entry for each value of `config.model.network`.

Entries name their classes by import path, so that reading the registry imports no JAX.
"""

import fnmatch
import functools
import pkgutil
from collections.abc import Callable
from typing import Any, NamedTuple

from lbpnet_jax.errors import UserError


class Architecture(NamedTuple):
    """A registry entry, with a model's constructor and metadata.

    A subclass of a registered network inherits that entry's `recipe`, `imagenet_weights` and `hub_family`.

    Attributes:
        title: The name shown in reports.
        build: A callable, or its "module:name" path. It takes `config.model.options` as keyword arguments,
            and returns a `Network` or any other Flax module.
        window: The side of the square crop that the network takes, or 0 for the whole image. The crop is
            random in training and central in scoring.
        recipe: The "module:name" path of the `Recipe` subclass that trains it, or "" for the generic one.
        imagenet_weights: The key of the download that `model.weights="imagenet"` selects.
        hub_family: The Hugging Face model type whose config.json supplies the network's options.
        onnx_on_cpu: Whether onnxruntime scores it on a CPU, in place of JAX.
        options_class: The "module:name" path of the dataclass whose fields are the valid `model.options`.
            It is needed only if `build` is a function, whose options are otherwise not validated.
        image_shape: The (height, width, channels) that `create_model`'s network accepts by default. None
            accepts any height or width, and 1 or 3 channels.
        graph_template: The path in this package of its ONNX graph without weights, or "". With one, it runs
            on a CPU without JAX. `export/graph_templates.py` writes the file.
    """

    title: str
    build: Callable[..., Any] | str
    window: int = 0
    recipe: str = ""
    imagenet_weights: str = ""
    hub_family: str = ""
    onnx_on_cpu: bool = False
    options_class: str = ""
    image_shape: tuple[int | None, int | None, int | None] = (None, None, None)
    graph_template: str = ""

    def resolve_constructor(self) -> Callable[..., Any]:
        """Return `build` as a callable."""
        return pkgutil.resolve_name(self.build) if isinstance(self.build, str) else self.build


_LBPNET_FIELDS: dict[str, Any] = {
    "options_class": "lbpnet_jax.ops.lbp:LBPConvention",
    "image_shape": (66, 66, 1),
}

NETWORKS: dict[str, Architecture] = {
    "lbpnet": Architecture("LBPnet", "lbpnet_jax.models.lbpnet:create_lbpnet", **_LBPNET_FIELDS),
    "nlbpnet": Architecture("n-LBPnet", "lbpnet_jax.models.lbpnet:create_nlbpnet", **_LBPNET_FIELDS),
    "nlbpnet_pixelwise": Architecture(
        "n-LBPnet with a pixel-wise head",
        "lbpnet_jax.models.lbpnet:create_pixelwise_nlbpnet",
        **_LBPNET_FIELDS,
    ),
    "caffenet": Architecture(
        "CaffeNet",
        "lbpnet_jax.models.caffenet:CaffeNet",
        window=227,
        imagenet_weights="caffenet",
        image_shape=(227, 227, None),
    ),
    "googlenet": Architecture(
        "GoogLeNet",
        "lbpnet_jax.models.googlenet:GoogLeNet",
        window=224,
        imagenet_weights="googlenet",
        image_shape=(224, 224, None),
    ),
    "resnet": Architecture(
        "Truncated ResNet",
        "lbpnet_jax.models.resnet:ResNet",
        imagenet_weights="timm/resnet50.a1_in1k",
        hub_family="resnet",
    ),
    "dinov2": Architecture(
        "Truncated DINOv2", "lbpnet_jax.models.dinov2:DINOv2", hub_family="dinov2", onnx_on_cpu=True
    ),
    "ridges": Architecture(
        "Truncated ResNet with foreground pooling",
        "lbpnet_jax.fingerprint.model:ForegroundResNet",
        recipe="lbpnet_jax.fingerprint.recipe:FingerprintRecipe",
    ),
    "silent_face": Architecture(
        "Silent-Face",
        "lbpnet_jax.face.silent_face:SilentFace",
        onnx_on_cpu=True,
        graph_template="face/graphs/silent_face.onnx",
    ),
    "face_ensemble": Architecture(
        "Silent-Face, facenox and mn3",
        "lbpnet_jax.face.ensemble:FaceEnsemble",
        onnx_on_cpu=True,
        graph_template="face/graphs/face_ensemble.onnx",
    ),
    "face_fusion": Architecture(
        "DINOv2 with Silent-Face, facenox and mn3",
        "lbpnet_jax.face.fusion_model:EnsembleFusionModel",
        recipe="lbpnet_jax.face.recipe:FaceRecipe",
        onnx_on_cpu=True,
    ),
    "face": Architecture(
        "DINOv2 with Silent-Face",
        "lbpnet_jax.face.fusion_model:FaceFusionModel",
        recipe="lbpnet_jax.face.recipe:FaceRecipe",
        onnx_on_cpu=True,
    ),
}
"""The registered models, by `config.model.network`. `register_model` adds one."""

_INHERITED_FIELDS = ("recipe", "imagenet_weights", "hub_family")
_SHIPPED_NAMES = frozenset(NETWORKS)


def list_models(pattern: str = "*") -> list[str]:
    """Return the sorted names of the registered models that match the glob `pattern`.

    Examples:
        >>> list_models("*lbpnet")
        ['lbpnet', 'nlbpnet']
    """
    return sorted(fnmatch.filter(NETWORKS, pattern))


def register_model(
    name: str | Callable[..., Any], build: Callable[..., Any] | None = None, **fields: Any
) -> Callable[..., Any]:
    """Register a model for `create_model`, `config.model.network` and detector files.

    Call it as `register_model("name", Module)`, or decorate with `@register_model("name")`. A bare
    `@register_model` takes the name of the class or function. Registering a name again replaces its entry, so
    that a notebook cell or a config file can run twice.

    Args:
        name: The model's name.
        build: A Flax module's class, or a function from options to a module.
        **fields: Other fields of `Architecture`, such as `title` and `window`.

    Returns:
        `build` or, without it, a decorator.

    Raises:
        UserError: If `name` is a shipped model's, or `build` is not a class or a function.
    """
    if not isinstance(name, str):
        return register_model(name.__name__, name, **fields)
    if build is None:
        return functools.partial(register_model, name, **fields)
    if name in _SHIPPED_NAMES:
        raise UserError(f"{name} is a shipped model, which detector files refer to. Choose another name.")
    if hasattr(build, "apply") and not isinstance(build, type):
        raise UserError(
            f"register_model expects a class or a function, not a {type(build).__name__} instance."
        )
    NETWORKS[name] = Architecture(fields.pop("title", name), build, **fields)
    return build


def get_architecture(name: str) -> Architecture:
    """Return the registry entry of a network.

    Raises:
        UserError: If `name` is not registered.
    """
    if name not in NETWORKS:
        raise UserError(
            f"Unknown network {name!r}: expected one of {', '.join(NETWORKS)}. For your own network, pass "
            "--code=FILE with the config or module that registers it. In Python, import that module first."
        )
    return NETWORKS[name]


def inherit_architecture(architecture: Architecture, network_class: type) -> Architecture:
    """Fill an entry's unset inheritable fields from the entries of its network's base classes.

    Args:
        architecture: The network's own entry.
        network_class: The class of the module that the entry builds.

    Returns:
        The entry, with each unset field taken from the nearest registered base class that sets it.
    """
    entries_by_path = {entry.build: entry for entry in NETWORKS.values() if isinstance(entry.build, str)}
    for base_class in network_class.__mro__:
        base_entry = entries_by_path.get(f"{base_class.__module__}:{base_class.__qualname__}", architecture)
        unset_fields = [name for name in _INHERITED_FIELDS if not getattr(architecture, name)]
        architecture = architecture._replace(**{name: getattr(base_entry, name) for name in unset_fields})
    return architecture
