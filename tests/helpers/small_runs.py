"""Generated captures and small configs, for the tests that train."""

import csv
import os
import subprocess
import sys
from typing import ClassVar

import flax.linen as nn
import numpy as np
from PIL import Image, ImageFilter

from lbpnet_jax.config import apply_overrides, load_config
from lbpnet_jax.models.backbone import Backbone
from lbpnet_jax.models.layers import Conv, Dense, Dropout
from lbpnet_jax.models.model import Architecture
from lbpnet_jax.models.network import Network

SMALL_OVERRIDES = {
    "data.name": "folder",
    "data.size": 34,
    "train.steps": 30,
    "train.batch_size": 10,
    "report.stress_sample": 0,
}
DROPOUT_OVERRIDES = {"model.network": "tiny", "augment.mirror": True}
SIAMESE_OVERRIDES = DROPOUT_OVERRIDES | {
    "model.embedding": 5,
    "train.sampling": "pairs",
    "threshold.rule": "equal_error",
}
PROBE_OVERRIDES = {
    "model.network": "shallow",
    "model.mirror_average": True,
    "augment.mirror": True,
    "train.equalized_copies": False,
    "optimizer.name": "ridge",
    "optimizer.weight_decay": 0.1,
}


class TinyNetwork(Network):
    classifiers: ClassVar = {"head": 1.0}

    @nn.compact
    def __call__(self, images, keys=None):
        x = Conv(8, 3, name="conv")(images / 16 - 8)
        x = Dropout(0.2, name="drop")(x * x, keys)
        return (Dense(self.outputs, name="head")(x.mean(axis=(1, 2)) / 4),)


class ShallowBackbone(Backbone):
    reach: ClassVar = 0.8

    @nn.nowrap
    def maps(self, x):
        return [nn.relu(Conv(12, 3, name="conv")(x))]


# conftest.py adds `TEST_NETWORKS` to `NETWORKS` for the session. Child processes do not inherit the entries.
TEST_NETWORKS = {
    "tiny": Architecture("Tiny", lambda **options: TinyNetwork(), window=30),
    "shallow": Architecture("Shallow", lambda **options: ShallowBackbone()),
}


def generate_texture(seed, live, size=34):
    """Return grayscale noise, which is sharp if `live` and blurred otherwise."""
    image = Image.fromarray(np.random.default_rng(seed).integers(0, 256, (size, size), np.uint8))
    return image if live else image.filter(ImageFilter.GaussianBlur(1.5))


def write_captures(directory):
    """Write 4 training and 3 test subjects, each with 5 live and 4 spoof images. Return the manifest."""
    rows = [("path", "label", "split", "subject", "finger", "attack_type")]
    for subject in range(7):
        split = "train" if subject < 4 else "test"
        for index in range(9):
            live = index < 5
            label = "live" if live else "spoof"
            attack_type = "" if live else ("print", "replay")[index % 2]
            path = directory / split / label / attack_type / f"{subject}-{index}.png"
            path.parent.mkdir(parents=True, exist_ok=True)
            generate_texture([subject, index], live).save(path)
            rows.append((path.relative_to(directory), label, split, subject, f"{subject}-thumb", attack_type))
    with (directory / "captures.csv").open("w", newline="") as file:
        csv.writer(file).writerows(rows)
    return directory / "captures.csv"


def create_small_config(captures, changes=None):
    return apply_overrides(
        load_config("nlbpnet"), SMALL_OVERRIDES | {"data.source": str(captures)} | (changes or {})
    )


def create_small_flags(captures, workdir, changes=None):
    fields = SMALL_OVERRIDES | {"data.source": captures} | (changes or {})
    overrides = [f"--config.{name}={value}" for name, value in fields.items()]
    return ["--config=nlbpnet", f"--workdir={workdir}", *overrides]


def start_process(*argv, devices=1, program=("-m", "lbpnet_jax.main"), environment=None, **options):
    """Start a Python process on `devices` CPU devices, with its output piped."""
    variables = (
        os.environ | {"JAX_NUM_CPU_DEVICES": str(devices), "JAX_PLATFORMS": "cpu"} | (environment or {})
    )
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    return subprocess.Popen([sys.executable, *program, *map(str, argv)], env=variables, **pipes, **options)


def wait_for_exit(process, status=0):
    """Assert the process's exit status, and return its stdout and stderr."""
    try:
        stdout, stderr = process.communicate(timeout=600)
    finally:
        process.kill()
    assert process.returncode == status, stderr
    return stdout, stderr


def read_csv_rows(path):
    with path.open(newline="") as file:
        return list(csv.DictReader(file))


def read_test_scores(workdir):
    return {row["test_label"]: float(row["score"]) for row in read_csv_rows(workdir / "scores-eval.csv")}
