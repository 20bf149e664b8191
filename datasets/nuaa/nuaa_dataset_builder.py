"""The TFDS entry point for `tfds build datasets/nuaa --config=normalized --manual_dir=PATH`."""

from lbpnet_jax.data.datasets.builders import BenchmarkBuilder
from lbpnet_jax.data.datasets.nuaa import NUAA


class Builder(BenchmarkBuilder, benchmark=NUAA):
    pass
