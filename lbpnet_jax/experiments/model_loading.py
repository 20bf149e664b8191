"""Loads a detector's or a checkpoint's network as a Flax module and its variables."""

import json
import logging
import os
from pathlib import Path
from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
from ml_collections import ConfigDict

from lbpnet_jax import runtime
from lbpnet_jax.detector_io.loading import is_pretrained_name, read_any_detector
from lbpnet_jax.errors import UserError
from lbpnet_jax.inference.jax_backend import get_jax_backend
from lbpnet_jax.models.flax_adapter import MODULE, FlaxAdapter
from lbpnet_jax.models.params import Params
from lbpnet_jax.models.spec import ModelSpec
from lbpnet_jax.system import gcs
from lbpnet_jax.training.checkpoints import list_checkpoint_steps, read_checkpoint
from lbpnet_jax.training.recipe import create_model_spec
from lbpnet_jax.training.state import Checkpoint
from lbpnet_jax.training.train_step import TrainState

_logger = logging.getLogger(__name__)


class LoadedModel(NamedTuple):
    """A module and the variables for its `apply`.

    Attributes:
        model: The module, as `create_model` returns it for the stored options and input size.
        variables: Its collections of JAX arrays, such as {"params": {"conv1": {"kernel": ...}}}.
    """

    model: nn.Module
    variables: dict[str, Any]


def load_model(path: str | os.PathLike[str]) -> LoadedModel:
    """Load the network of a detector or a checkpoint, without its preprocessing and threshold.

    Args:
        path: A detector.safetensors file, a pretrained detector's name, a run directory, its `checkpoints`
            directory or one step in that, local or `gs://`. A run directory stands for its detector or, if
            the run is unfinished, for its newest checkpoint.

    Returns:
        The pair (model, variables), for `model.apply(variables, images)`.

    Raises:
        UserError: If `path` is none of these, is damaged or is an ONNX export, or if its network is not
            registered.
    """
    location = gcs.resolve_path(path)
    with gcs.translate_errors(location):
        is_run = location.is_dir() and (location / "config.json").exists()
        if not location.is_dir() or (is_pretrained_name(path) and not is_run):
            return _load_detector_model(location)
        if (location / "detector.safetensors").exists():
            return _load_detector_model(location / "detector.safetensors")
        return _load_checkpoint_model(_find_checkpoint(location))


def _load_detector_model(path: Path) -> LoadedModel:
    detector = read_any_detector(path, use_onnx=False)
    backend = get_jax_backend(detector.backend)
    preprocessing = detector.preprocessing
    return _create_loaded_model(backend.model, backend.params, preprocessing.size, preprocessing.channels)


def _find_checkpoint(directory: Path) -> Path:
    """Return the directory of one step, given that directory, its parent or the run directory."""
    directory = directory if gcs.is_gcs_path(directory) else directory.resolve()
    if directory.parent.name == "checkpoints" and directory.name.isdecimal():
        return directory
    checkpoints = directory if directory.name == "checkpoints" else directory / "checkpoints"
    steps = list_checkpoint_steps(checkpoints)
    if not steps:
        raise UserError(
            f"{directory} has no detector.safetensors and no checkpoint. Give a run directory, or "
            "RUN/checkpoints/STEP."
        )
    return checkpoints / str(steps[0])


def _load_checkpoint_model(path: Path) -> LoadedModel:
    config_path = path.parent.parent / "config.json"
    try:
        config = ConfigDict(json.loads(config_path.read_bytes())["config"])
    except (FileNotFoundError, ValueError, KeyError, TypeError) as error:
        raise UserError(
            f"A checkpoint needs its run's {config_path}, which is missing or damaged."
        ) from error
    if config.optimizer.name == "ridge":
        _logger.warning("A linear probe's checkpoint has an untrained head. Its detector has the solved one.")
    runtime.configure_jax_if_uninitialized()
    spec = create_model_spec(config.model)
    shapes = spec.compute_param_shapes(config.data.size, config.data.channels)
    checkpoint = read_checkpoint(path, Checkpoint(None, TrainState(shapes, None)))
    return _create_loaded_model(spec, checkpoint.state.params, config.data.size, config.data.channels)


def _create_loaded_model(spec: ModelSpec, params: Params, size: int, channels: int) -> LoadedModel:
    network = spec.create_network()
    params = jax.tree.map(jnp.asarray, params)
    if isinstance(network, FlaxAdapter):
        return LoadedModel(network.create_module(), params[MODULE])
    side = spec.window or size
    return LoadedModel(network.clone(image_shape=(side, side, channels)), {"params": params})
