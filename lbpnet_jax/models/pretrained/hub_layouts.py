"""Converts ResNet and DINOv2 .safetensors files from the layouts of timm and transformers."""

import re
from collections.abc import Mapping
from pathlib import Path

import numpy as np
import safetensors.numpy

from lbpnet_jax.data.messages import format_truncated_list
from lbpnet_jax.errors import UserError
from lbpnet_jax.models.params import Params

Tensors = Mapping[str, np.ndarray]

_BATCH_NORM_EPSILON = 1e-5  # PyTorch's default epsilon, which a .safetensors file does not store.
# Matches the tensors that are unused in feature extraction: the classifier, the final layer norm and training
# state.
_IGNORED_TENSOR_PATTERN = re.compile(r"^(fc|classifier|layernorm)\.|mask_token$|num_batches_tracked$")
_TRANSFORMERS_RESNET_PATTERN = re.compile(
    r"(?:embedder\.embedder|encoder\.stages\.(\d+)\.layers\.(\d+)\.(?:shortcut|layer\.(\d+)))"
    r"\.(convolution|normalization)\.(\w+)"
)


class _TrackedTensors(dict[str, np.ndarray]):
    """A state dict that casts tensors to float32 on access, and tracks the names not yet accessed."""

    def __init__(self, tensors: Tensors) -> None:
        super().__init__(tensors)
        self.unused_names = set(tensors)

    def __getitem__(self, name: str) -> np.ndarray:
        self.unused_names.discard(name)
        return super().__getitem__(name).astype(np.float32)


def read_safetensors(path: Path) -> Params:
    """Read a pretrained backbone, folding its normalization parameters into the adjacent layers.

    Args:
        path: A .safetensors file of a ResNet from timm or transformers, or of a DINOv2 from transformers.

    Returns:
        Parameters for `ResNet` or `DINOv2`, for every block in the file.

    Raises:
        UserError: If the file is damaged, or holds another architecture.
    """
    try:
        state_dict = safetensors.numpy.load_file(path)
    except (safetensors.SafetensorError, TypeError) as error:
        raise UserError(f"{path} is damaged or is not a .safetensors file. Download it again.") from error
    tensors = _TrackedTensors({_normalize_tensor_name(name): array for name, array in state_dict.items()})
    try:
        params = _convert_dinov2(tensors) if "embeddings.cls_token" in tensors else _convert_resnet(tensors)
    except (KeyError, ValueError) as error:
        raise UserError(f"{path} holds neither a plain ResNet nor DINOv2. Check model.weights.") from error
    unexpected_names = sorted(
        name for name in tensors.unused_names if not _IGNORED_TENSOR_PATTERN.search(name)
    )
    if unexpected_names:
        raise UserError(
            f"{path} has unexpected tensors: {format_truncated_list(unexpected_names, 3)}. "
            "Set model.weights to a plain ResNet or DINOv2."
        )
    return params


def list_batch_norms(tensors: Tensors) -> list[str]:
    """Return the names of the batch norm layers in a PyTorch state dict."""
    return [name.removesuffix(".running_var") for name in tensors if name.endswith(".running_var")]


def compute_batch_norm_affine(tensors: Tensors, norm_name: str) -> tuple[np.ndarray, np.ndarray]:
    """Return the scale and shift that the batch norm `norm_name` applies to each channel in inference."""
    scale = tensors[f"{norm_name}.weight"] / np.sqrt(
        tensors[f"{norm_name}.running_var"] + _BATCH_NORM_EPSILON
    )
    shift = tensors[f"{norm_name}.bias"] - tensors[f"{norm_name}.running_mean"] * scale
    return scale, shift


def fold_batch_norm(tensors: Tensors, conv_name: str, norm_name: str) -> dict[str, np.ndarray]:
    """Fold a batch norm into the preceding convolution.

    Args:
        tensors: A PyTorch state dict.
        conv_name: The name of a convolution that has no bias.
        norm_name: The name of the batch norm that follows it.

    Returns:
        The "kernel" and "bias" of an equivalent `Conv`.
    """
    scale, shift = compute_batch_norm_affine(tensors, norm_name)
    return {"kernel": tensors[f"{conv_name}.weight"].transpose(2, 3, 1, 0) * scale, "bias": shift}


def _normalize_tensor_name(name: str) -> str:
    """Remove the model prefix, and translate a ResNet tensor's name from transformers to timm."""
    name = re.sub(r"^(resnet|dinov2)\.", "", name)
    match = _TRANSFORMERS_RESNET_PATTERN.fullmatch(name)
    if not match:
        return name
    stage, block, layer, layer_type, parameter = match.groups()
    is_norm = layer_type == "normalization"
    prefix = "" if stage is None else f"layer{int(stage) + 1}.{block}."
    if stage is not None and layer is None:
        return f"{prefix}downsample.{int(is_norm)}.{parameter}"
    layer_number = int(layer or 0) + 1
    return f"{prefix}{'bn' if is_norm else 'conv'}{layer_number}.{parameter}"


def _convert_resnet(tensors: Tensors) -> Params:
    params = {}
    for norm_name in list_batch_norms(tensors):
        conv_name = norm_name.replace("bn", "conv").replace("downsample.1", "downsample.0")
        params[conv_name] = fold_batch_norm(tensors, conv_name, norm_name)
    return params


def _convert_dinov2(tensors: Tensors) -> Params:
    projection_name = "embeddings.patch_embeddings.projection"
    kernel = tensors[f"{projection_name}.weight"].transpose(2, 3, 1, 0)
    positions = tensors["embeddings.position_embeddings"][0]
    params = {
        "patches": {
            "kernel": kernel.reshape(-1, kernel.shape[-1]),
            "bias": tensors[f"{projection_name}.bias"],
        },
        "positions": {"grid": positions[1:], "class_token": tensors["embeddings.cls_token"] + positions[0]},
    }
    block_count = sum(name.endswith(".norm1.weight") for name in tensors)
    for block in range(block_count):
        params |= _convert_dinov2_block(tensors, block)
    return params


def _convert_dinov2_block(tensors: Tensors, block: int) -> Params:
    def get_tensor(name: str) -> np.ndarray:
        return tensors[f"encoder.layer.{block}.{name}"]

    def fold_layer_norm(dense_name: str, norm_name: str) -> dict[str, np.ndarray]:
        weight = get_tensor(f"{dense_name}.weight")
        bias = get_tensor(f"{dense_name}.bias") + weight @ get_tensor(f"{norm_name}.bias")
        return {"kernel": (weight * get_tensor(f"{norm_name}.weight")).T, "bias": bias}

    def fold_layer_scale(dense_name: str, scale_name: str) -> dict[str, np.ndarray]:
        scale = get_tensor(f"{scale_name}.lambda1")
        kernel = get_tensor(f"{dense_name}.weight").T * scale
        return {"kernel": kernel, "bias": get_tensor(f"{dense_name}.bias") * scale}

    use_swiglu = f"encoder.layer.{block}.mlp.fc1.weight" not in tensors
    return {
        f"{block}.attention.query": fold_layer_norm("attention.attention.query", "norm1"),
        f"{block}.attention.key": fold_layer_norm("attention.attention.key", "norm1"),
        f"{block}.attention.value": fold_layer_norm("attention.attention.value", "norm1"),
        f"{block}.attention.output": fold_layer_scale("attention.output.dense", "layer_scale1"),
        f"{block}.mlp.fc1": fold_layer_norm("mlp.weights_in" if use_swiglu else "mlp.fc1", "norm2"),
        f"{block}.mlp.fc2": fold_layer_scale("mlp.weights_out" if use_swiglu else "mlp.fc2", "layer_scale2"),
    }
