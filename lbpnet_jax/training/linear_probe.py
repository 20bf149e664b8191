"""A linear probe: ridge regression on the features of a frozen backbone.

Each step adds one batch of features to their running mean and covariance. The head is solved in closed form
after the last step.
"""

import functools
from collections.abc import Callable, Iterator
from typing import NamedTuple

import jax
import numpy as np
from jax.typing import ArrayLike
from jaxtyping import Array, Float
from ml_collections import ConfigDict

from lbpnet_jax import distributed
from lbpnet_jax.data.views import get_view_shapes
from lbpnet_jax.errors import UserError
from lbpnet_jax.models.linear_head import HEAD, create_linear_head
from lbpnet_jax.models.params import Params
from lbpnet_jax.models.spec import ModelSpec
from lbpnet_jax.training import ridge_regression
from lbpnet_jax.training.augmentation import Augmentation, augment_batch, extract_distorted_patch
from lbpnet_jax.training.feature_cache import CachedBackend, FeatureCache
from lbpnet_jax.training.input_pipeline import ExampleStream
from lbpnet_jax.training.state import Checkpoint, StepResult, TrainingResult
from lbpnet_jax.training.trainer import Trainer

# The factor that converts the regression output to a logit. `LOGIT_SCALE` affects neither the score ranking
# nor the verdicts at threshold 0.5.
LOGIT_SCALE = 10.0


class ProbeState(NamedTuple):
    """The frozen parameters, and the running moments of the features."""

    params: Params
    moments: ridge_regression.Moments


class LinearProbeTrainer(Trainer):
    """Fits the head of a frozen backbone, for `optimizer.name="ridge"`.

    Raises:
        UserError: If the config cannot train this model.
    """

    extract_patch = staticmethod(extract_distorted_patch)

    def __init__(self, config: ConfigDict, model: ModelSpec) -> None:
        _validate_config(config, model)
        self._model = model
        self._batch_size = config.train.batch_size
        self._view_shapes = get_view_shapes(model.view_names, config.data.size, config.data.channels)
        self._penalty = config.optimizer.weight_decay
        self._patch_size = config.augment.distorted_patch
        self._augmentation = Augmentation.from_config(config.augment, model.window)
        self._cache: FeatureCache | None = None

    def init_state(self, params: Params, total_steps: int) -> Checkpoint:
        return Checkpoint(0, ProbeState(params, ridge_regression.init_moments(len(params[HEAD]["kernel"]))))

    def run_steps(self, start: Checkpoint, examples: ExampleStream, total_steps: int) -> Iterator[StepResult]:
        params, moments = start.state
        for step in range(start.step, total_steps):
            rows = self._compute_regression_rows(self._get_cache(params), examples, step)
            moments = ridge_regression.update_moments(moments, rows)
            checkpoint = Checkpoint(step + 1, ProbeState(params, moments))
            yield StepResult(checkpoint.step, None, functools.partial(jax.device_get, checkpoint))

    def finalize_model(self, checkpoint: Checkpoint, examples: ExampleStream) -> TrainingResult:
        params, moments = checkpoint.state
        weights, bias = ridge_regression.solve_ridge(moments, self._penalty)
        head = create_linear_head(LOGIT_SCALE * weights, LOGIT_SCALE * bias)
        return TrainingResult(self._create_backend(params, head))

    def augment_images(self, images: ArrayLike, live: ArrayLike, seeds: ArrayLike) -> list[Array]:
        """Return the augmented batch and, with `augment.distorted_patch`, a batch of distorted patches."""
        return _augment_images(images, live, seeds, self._augmentation, self.extract_patch, self._patch_size)

    def _create_backend(self, params: Params, head: Params) -> CachedBackend:
        return CachedBackend(self._model, params | {HEAD: head}, self._get_cache(params))

    def _get_cache(self, params: Params) -> FeatureCache:
        """Return the frozen backbone's feature cache, which training and evaluation share."""
        if self._cache is None:
            self._cache = FeatureCache(self._model, params, self._view_shapes)
        return self._cache

    def _compute_regression_rows(
        self, cache: FeatureCache, examples: ExampleStream, step: int
    ) -> Float[np.ndarray, "rows columns"]:
        """Return one step's rows [features..., target]. Each host computes the rows of its own records."""
        start = step * self._batch_size
        entry_indices = examples.get_entry_indices(start, start + self._batch_size)[:, 0]
        live = examples.live[entry_indices]
        is_local = np.array([distributed.is_assigned_to_host(examples.entries[i]) for i in entry_indices])

        # Zero-fill the other hosts' rows of `views`, so that the augmentation compiles for one batch size.
        views = {name: np.zeros((len(live), *shape), np.uint8) for name, shape in self._view_shapes.items()}
        for row in np.flatnonzero(is_local):
            entry_views = examples.load_views(int(entry_indices[row]))
            for name in views:
                views[name][row] = entry_views[name]

        seeds = examples.get_seeds(np.arange(start, start + self._batch_size))
        image_batches = self.augment_images(views["image"], live, seeds)
        features = np.zeros((len(image_batches), len(live), cache.feature_count), np.float32)
        for index, images in enumerate(image_batches):
            batch = views | {"image": np.asarray(images)}
            features[index, is_local] = cache.get_features({name: batch[name][is_local] for name in batch})
        targets = np.tile(np.where(live, 1, -1), len(image_batches)).astype(np.float32)
        return np.column_stack([distributed.all_reduce_sum(features).reshape(len(targets), -1), targets])


@functools.partial(jax.jit, static_argnames=("augmentation", "extract_patch", "patch_size"))
def _augment_images(
    images: Array,
    live: Array,
    seeds: Array,
    augmentation: Augmentation,
    extract_patch: Callable[..., Array],
    patch_size: int,
) -> list[Array]:
    images, keys = augment_batch(images[:, None], seeds, augmentation)
    if not patch_size:
        return [images]
    with jax.default_matmul_precision("highest"):
        return [images, jax.vmap(functools.partial(extract_patch, side=patch_size))(keys, images, live)]


def _validate_config(config: ConfigDict, model: ModelSpec) -> None:
    optimizer = config.optimizer
    if not model.is_backbone or "image" not in model.view_names:
        raise UserError(f"optimizer.name=ridge needs a backbone, not model.network={model.network}.")
    if model.embedding:
        raise UserError(f"optimizer.name=ridge needs model.embedding=0, not {model.embedding}.")
    if optimizer.weight_decay <= 0:
        raise UserError(
            f"optimizer.name=ridge needs an optimizer.weight_decay above 0, not {optimizer.weight_decay}."
        )
    for field in ("optimizer.custom", "optimizer.custom_schedule", "optimizer.frozen", "train.loss"):
        if config[field]:
            raise UserError(
                f"optimizer.name=ridge would ignore {field}. For gradient descent, start from "
                "configs/finetune.py."
            )
    if not 0 <= config.augment.distorted_patch <= config.data.size:
        raise UserError(
            f"augment.distorted_patch must be from 0 to data.size, not {config.augment.distorted_patch}."
        )
