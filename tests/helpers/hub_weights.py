"""Random state dicts with the tensor names and shapes of pretrained Hugging Face models."""

import numpy as np


def create_dinov2_state_dict(rng):
    """Return the embeddings and one block of facebook/dinov2-small, in the layout of transformers."""
    block_shapes = {
        "attention.attention.query": (384, 384),
        "attention.attention.key": (384, 384),
        "attention.attention.value": (384, 384),
        "attention.output.dense": (384, 384),
        "mlp.fc1": (1536, 384),
        "mlp.fc2": (384, 1536),
        "norm1": (384,),
        "norm2": (384,),
    }
    layer_shapes = {f"encoder.layer.0.{name}": shape for name, shape in block_shapes.items()}
    layer_shapes["embeddings.patch_embeddings.projection"] = (384, 3, 14, 14)
    shapes = {"embeddings.cls_token": (1, 1, 384), "embeddings.position_embeddings": (1, 1370, 384)}
    for name, shape in layer_shapes.items():
        shapes |= {f"{name}.weight": shape, f"{name}.bias": shape[:1]}
    shapes |= {f"encoder.layer.0.layer_scale{number}.lambda1": (384,) for number in (1, 2)}
    return {
        name: rng.normal(0, 0.5 if len(shape) == 1 else 0.1, shape).astype(np.float32)
        for name, shape in shapes.items()
    }


def create_resnet50_state_dict(rng):
    """Return ResNet-50's stem and first two stages, in timm's layout."""
    kernel_shapes = {("conv1", "bn1"): (64, 3, 7, 7)}
    for stage, depth, width, input_width in (("layer1", 3, 64, 64), ("layer2", 4, 128, 256)):
        kernel_shapes[f"{stage}.0.downsample.0", f"{stage}.0.downsample.1"] = (4 * width, input_width, 1, 1)
        for block in range(depth):
            block_shapes = (
                (width, 4 * width if block else input_width, 1, 1),
                (width, width, 3, 3),
                (4 * width, width, 1, 1),
            )
            for number, shape in enumerate(block_shapes, start=1):
                kernel_shapes[f"{stage}.{block}.conv{number}", f"{stage}.{block}.bn{number}"] = shape
    tensors = {}
    for (conv_name, norm_name), shape in kernel_shapes.items():
        tensors[f"{conv_name}.weight"] = rng.normal(0, np.prod(shape[1:]) ** -0.5, shape)
        for name in ("weight", "running_var"):
            tensors[f"{norm_name}.{name}"] = rng.uniform(0.5, 1.5, shape[0])
        for name in ("bias", "running_mean"):
            tensors[f"{norm_name}.{name}"] = rng.normal(0, 0.2, shape[0])
    return {name: array.astype(np.float32) for name, array in tensors.items()}


def normalize_rgb_image(image):
    """Apply the ImageNet normalization that both models expect to an RGB image from 0 to 255."""
    return (image / 255 - np.array([0.485, 0.456, 0.406])) / np.array([0.229, 0.224, 0.225])
