"""The papers' networks as lists of layer specs, from which the PyTorch and Caffe peers build their models."""

from typing import NamedTuple

RELU = "relu"
AUXILIARY_LOSS_WEIGHT = 0.3

# Each LBP neighbor's (row, column) in a 3 x 3 window, clockwise from the most significant bit.
_LBP_NEIGHBORS = ((0, 0), (0, 1), (0, 2), (1, 2), (2, 2), (2, 1), (2, 0), (1, 0))


class Conv(NamedTuple):
    features: int
    size: int
    stride: int = 1
    padding: int = 0
    groups: int = 1


class Dense(NamedTuple):
    features: int


class Pool(NamedTuple):
    size: int  # The window's side length in pixels. A size of 0 selects global pooling.
    stride: int
    padding: int = 0
    average: bool = False


class LRN(NamedTuple):
    alpha: float


class Dropout(NamedTuple):
    rate: float


class Concat(NamedTuple):
    """Parallel lists of layers, whose outputs are concatenated along the channel axis."""

    branches: list


class AuxiliaryHead(NamedTuple):
    """A classifier that runs only in training."""

    layers: list


def list_layers(workload):
    """Return the layer specs of a `Workload`'s network."""
    if is_lbp_network(workload):
        layers = _list_lbpnet_layers(normalize=workload.network == "nlbpnet")
    else:
        layers = {"caffenet": _list_caffenet_layers, "googlenet": _list_googlenet_layers}[workload.network]()
    return [*layers, Dense(workload.embedding or 2)]


def is_lbp_network(workload):
    return workload.network.endswith("lbpnet")


def generate_lbp_bits(pixels):
    """Yield each neighbor's bit value and its neighbor > center mask, for an NHWC array or tensor."""
    height = pixels.shape[1] - 2
    width = pixels.shape[2] - 2
    for index, (row, column) in enumerate(_LBP_NEIGHBORS):
        yield 128 >> index, pixels[:, row : row + height, column : column + width] > pixels[:, 1:-1, 1:-1]


def crop_center(images, size):
    start = (images.shape[1] - size) // 2
    return images[:, start : start + size, start : start + size]


def _list_lbpnet_layers(normalize):
    normalization = [RELU, LRN(1.0)] if normalize else []
    return [Conv(20, 5), Pool(2, 2), Conv(50, 5), *normalization, Pool(2, 2), Dense(500), RELU]


def _list_caffenet_layers():
    return [
        *(Conv(96, 11, 4), RELU, Pool(3, 2), LRN(1e-4)),
        *(Conv(256, 5, 1, 2, 2), RELU, Pool(3, 2), LRN(1e-4)),
        *(Conv(384, 3, 1, 1), RELU, Conv(384, 3, 1, 1, 2), RELU, Conv(256, 3, 1, 1, 2), RELU, Pool(3, 2)),
        *(Dense(4096), RELU, Dropout(0.5), Dense(4096), RELU, Dropout(0.5)),
    ]


def _create_conv_relu(features, size, stride=1):
    return [Conv(features, size, stride, size // 2), RELU]


def _create_inception_block(conv_1x1, reduce_3x3, conv_3x3, reduce_5x5, conv_5x5, pool_projection):
    branches = [
        _create_conv_relu(conv_1x1, 1),
        _create_conv_relu(reduce_3x3, 1) + _create_conv_relu(conv_3x3, 3),
        _create_conv_relu(reduce_5x5, 1) + _create_conv_relu(conv_5x5, 5),
        [Pool(3, 1, 1), *_create_conv_relu(pool_projection, 1)],
    ]
    return Concat(branches)


def _list_googlenet_layers():
    auxiliary_head = AuxiliaryHead(
        [Pool(5, 3, average=True), *_create_conv_relu(128, 1), Dense(1024), RELU, Dropout(0.7), Dense(2)]
    )
    return [
        *(*_create_conv_relu(64, 7, 2), Pool(3, 2), LRN(1e-4)),
        *(*_create_conv_relu(64, 1), *_create_conv_relu(192, 3), LRN(1e-4), Pool(3, 2)),
        _create_inception_block(64, 96, 128, 16, 32, 32),
        _create_inception_block(128, 128, 192, 32, 96, 64),
        Pool(3, 2),
        _create_inception_block(192, 96, 208, 16, 48, 64),
        auxiliary_head,
        _create_inception_block(160, 112, 224, 24, 64, 64),
        _create_inception_block(128, 128, 256, 24, 64, 64),
        _create_inception_block(112, 144, 288, 32, 64, 64),
        auxiliary_head,
        _create_inception_block(256, 160, 320, 32, 128, 128),
        Pool(3, 2),
        _create_inception_block(256, 160, 320, 32, 128, 128),
        _create_inception_block(384, 192, 384, 48, 128, 128),
        Pool(0, 1, average=True),
        Dropout(0.4),
    ]
