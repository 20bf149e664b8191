"""The TFDS entry point for `tfds build datasets/livdet --config=2013_biometrika --manual_dir=PATH`."""

from lbpnet_jax.data.datasets.builders import BenchmarkBuilder
from lbpnet_jax.data.datasets.livdet import LIVDET


class Builder(BenchmarkBuilder, benchmark=LIVDET):
    pass
