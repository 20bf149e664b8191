"""The workload description and task helpers that all contenders share. It must run on Caffe's Python 3.6."""

import json
from typing import NamedTuple

import numpy as np


class Workload(NamedTuple):
    """The values of a shipped config that a peer needs in order to do the same computation.

    Attributes:
        config_name: The config's name.
        network: `model.network`.
        options: `model.options`.
        embedding: The embedding size of a Siamese network, or 0 for a classifier.
        mirror_average: Whether outputs are averaged with those of the horizontally flipped image.
        size: The side of the input images.
        channels: The channel count of the input images.
        crop_size: The side of the crop that the network takes.
        step_count: The number of training steps.
        epoch_count: The number of augmentation passes for a linear probe.
        batch_size: The training batch size.
        is_frozen: Whether only a linear probe is fitted, so that there is no training step to time.
        learning_rate: The initial learning rate.
        weight_decay: The L2 coefficient.
    """

    config_name: str
    network: str
    options: dict
    embedding: int
    mirror_average: bool
    size: int
    channels: int
    crop_size: int
    step_count: int
    epoch_count: int
    batch_size: int
    is_frozen: bool
    learning_rate: float
    weight_decay: float


class WorkerSettings(NamedTuple):
    """The arguments of a contender's process.

    Attributes:
        contender: "ours", "eager", "compiled" or "caffe".
        workload: The network and its training settings.
        device: "cpu" or "cuda".
        precision: The value of `train.precision`.
        use_fast_lrn: Whether PyTorch uses `BandedLRN` instead of its own LRN.
    """

    contender: str
    workload: Workload
    device: str
    precision: str
    use_fast_lrn: bool


def parse_settings(text):
    """Return the `WorkerSettings` that `json.dumps` serialized to `text`."""
    settings = WorkerSettings(*json.loads(text))
    return settings._replace(workload=Workload(*settings.workload))


def create_random_images(workload, *batch_shape):
    shape = (*batch_shape, workload.size, workload.size, workload.channels)
    return np.random.RandomState(0).randint(0, 256, shape, np.uint8)


def create_task(function):
    """Return a task that calls `function` once per iteration.

    A task takes a minimum iteration count, blocks until its work is complete, and returns the actual count.
    """

    def run_iterations(count):
        for _ in range(count):
            function()
        return count

    return run_iterations
