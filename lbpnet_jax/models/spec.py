"""The model that a config or a detector file describes, as pure functions of its parameters."""

import dataclasses
import functools
from collections.abc import Mapping
from typing import Any

import jax
import jax.numpy as jnp
from flax.core import FrozenDict
from jaxtyping import Array, Float, Num

from lbpnet_jax.data.views import ViewBatch, get_view_shapes, mirror_views
from lbpnet_jax.errors import UserError
from lbpnet_jax.models import siamese
from lbpnet_jax.models.backbone import Backbone, average_features
from lbpnet_jax.models.flax_adapter import FlaxAdapter
from lbpnet_jax.models.model import Architecture, get_architecture, inherit_architecture
from lbpnet_jax.models.network import Network
from lbpnet_jax.models.outputs import Outputs
from lbpnet_jax.models.params import Params
from lbpnet_jax.ops.platform import get_tuning


@dataclasses.dataclass(frozen=True)
class ModelSpec:
    """A network and its scoring options, without parameters. It is hashable, so `jax.jit` can key on it.

    Attributes:
        network: A key of `NETWORKS`.
        options: Keyword arguments of the network's constructor.
        embedding: The embedding size of a Siamese network, or 0 for a classifier.
        mirror_average: Whether the outputs for an image and its horizontal flip are averaged.

    Raises:
        UserError: If `network` is not registered, or does not accept `options`.
    """

    network: str
    options: Mapping[str, Any] = FrozenDict()
    embedding: int = 0
    mirror_average: bool = False

    def __post_init__(self) -> None:
        options = {
            name: tuple(value) if isinstance(value, list) else value for name, value in self.options.items()
        }
        object.__setattr__(self, "options", FrozenDict(options))
        try:
            self.create_network()
        except TypeError:
            raise UserError(
                f"model.network={self.network} does not accept model.options ({', '.join(self.options)})."
            ) from None

    @property
    def architecture(self) -> Architecture:
        """The registry entry, with the fields that it inherits from its network's base classes."""
        return inherit_architecture(get_architecture(self.network), type(self.create_network()))

    @property
    def title(self) -> str:
        return ("Siamese " if self.embedding else "") + get_architecture(self.network).title

    @property
    def window(self) -> int:
        return get_architecture(self.network).window

    @property
    def view_names(self) -> tuple[str, ...]:
        return self.create_network().views

    @property
    def is_backbone(self) -> bool:
        return isinstance(self.create_network(), Backbone)

    def create_network(self, dtype: Any = jnp.float32) -> Network:
        """Return the Flax module, which computes in `dtype`."""
        constructor = get_architecture(self.network).resolve_constructor()
        create_module = functools.partial(constructor, **self.options)
        module = create_module()
        network = module if isinstance(module, Network) else FlaxAdapter(create_module=create_module)
        return network.clone(outputs=self.embedding or 2, dtype=dtype)

    def init_params(
        self, seed: int, size: int, channels: int, layers: tuple[str, ...] | None = None
    ) -> Params:
        """Return random parameters.

        Args:
            seed: The random seed.
            size: The side of the input images.
            channels: The channel count of the input images.
            layers: The top-level layers to initialize. The default is all of them.
        """
        options = get_tuning().single_use_options
        compiled = jax.jit(ModelSpec._init_params, static_argnums=(0, 2, 3, 4), compiler_options=options)
        return compiled(self, seed, size, channels, layers)

    def compute_param_shapes(self, size: int, channels: int) -> Params:
        """Return a `jax.ShapeDtypeStruct` for each parameter, without allocating it.

        Raises:
            UserError: If the network cannot take images of `size` x `size` x `channels`.
        """
        message = f"{self.network} cannot take images of {size} x {size} pixels"
        try:
            shapes = jax.eval_shape(functools.partial(self._init_params, 0, size, channels))
        except (TypeError, ValueError, ZeroDivisionError) as error:
            raise UserError(f"{message}: {str(error).splitlines()[0]}") from error
        if not all(leaf.size for leaf in jax.tree.leaves(shapes)):
            raise UserError(f"{message}.")
        return shapes

    def create_tta_views(self, views: ViewBatch) -> list[ViewBatch]:
        """Return the test-time augmentations: the center crop and, with `mirror_average`, its flip."""
        batches = [views, mirror_views(views)] if self.mirror_average else [views]
        return [{name: self._crop_center(images) for name, images in batch.items()} for batch in batches]

    def compute_features(self, params: Params, views: ViewBatch) -> Float[Array, "regions features"]:
        """Return a backbone's pooled features."""
        return self._apply_method(params, views, "extract_features")

    def compute_feature_maps(self, params: Params, views: ViewBatch) -> list[Array]:
        """Return a backbone's weighted feature maps, whose spatial sums are its pooled features."""
        return self._apply_method(params, views, "extract_feature_maps")

    def compute_outputs(self, params: Params, views: ViewBatch) -> Outputs:
        """Return the main head's outputs, averaged over the test-time augmentations, and any features."""
        network = self.create_network()
        tta_views = self.create_tta_views(views)
        if not isinstance(network, Backbone):
            values = [self._apply_method(params, batch, "__call__")[0] for batch in tta_views]
            return Outputs(average_features(values))
        features = [self.compute_features(params, batch) for batch in tta_views]
        with jax.default_matmul_precision("highest"):
            logits = network.apply_head(params, features)
        return Outputs(logits, jnp.concatenate([vectors[:, None] for vectors in features], axis=1))

    @functools.partial(jax.jit, static_argnames=("self", "size", "channels", "layers"))
    def _init_params(
        self, seed: int | Array, size: int, channels: int, layers: tuple[str, ...] | None = None
    ) -> Params:
        view_shapes = get_view_shapes(self.view_names, size, channels)
        views = {name: jnp.zeros((1, *shape), jnp.uint8) for name, shape in view_shapes.items()}
        inputs = self._select_inputs(self.create_tta_views(views)[0])
        network = self.create_network()
        params = network.init(jax.random.key(seed), inputs)["params"]
        if self.embedding:
            for head in network.classifiers.keys() & params.keys():
                params[head]["kernel"] *= siamese.INITIAL_SCALE
        return {name: params[name] for name in layers or params}

    def _apply_method(self, params: Params, views: ViewBatch, method: str) -> Any:
        # Inference uses full float32 matrix multiplication on every device.
        with jax.default_matmul_precision("highest"):
            return self.create_network().apply({"params": params}, self._select_inputs(views), method=method)

    def _select_inputs(self, views: ViewBatch) -> Any:
        return views["image"] if self.view_names == ("image",) else views

    def _crop_center(
        self, images: Num[Any, "batch size size channels"]
    ) -> Num[Any, "batch _side _side channels"]:
        if not self.window:
            return images
        size = images.shape[1]
        if size < self.window:
            raise UserError(f"{self.network} needs a data.size of at least {self.window}, not {size}.")
        start = (size - self.window) // 2
        return images[:, start : start + self.window, start : start + self.window]
