"""The settings of a benchmark run, and the isolated environment of each contender."""

import dataclasses
import fnmatch
import functools
import json
import os
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from benchmarks import inputs
from benchmarks.processes import Measurements, Program
from benchmarks.tasks import WorkerSettings


class Row(NamedTuple):
    """A row of the results table."""

    name: str
    measurements: Measurements


@dataclasses.dataclass(frozen=True)
class BenchmarkContext:
    """The command-line settings of `benchmarks.run`, and its temporary directory.

    Attributes:
        directory: The temporary directory for inputs, outputs and caches.
        include_patterns: Glob patterns of the rows to run.
        exclude_patterns: Glob patterns of the rows to skip.
        contenders: "ours", followed by the peers.
        device: "cpu" or "cuda".
        precision: The value of `train.precision`.
        round_count: The maximum number of timings for each contender in a row.
        caffe_python: A Python executable that can import Caffe, or None.
        opencv_python: The Python executable for the "opencv" peer.
        nuaa_path: NUAA's NormalizedFace.zip, or None to use synthetic images.
        face_directories: Directories of labeled JPEG frames.
        fingerprint_directory: A directory of labeled fingerprints, or None.
        tune_peers: Whether the peers get this package's LRN algorithm and malloc settings.
    """

    directory: Path
    include_patterns: Sequence[str]
    exclude_patterns: Sequence[str]
    contenders: Sequence[str]
    device: str
    precision: str
    round_count: int
    caffe_python: str | None
    opencv_python: str
    nuaa_path: Path | None
    face_directories: Sequence[Path]
    fingerprint_directory: Path | None
    tune_peers: bool

    @functools.cached_property
    def nuaa_archive(self) -> Path:
        return self.nuaa_path or inputs.write_synthetic_nuaa(self.directory / "nuaa.zip")

    @property
    def training_contenders(self) -> list[str]:
        return [contender for contender in self.contenders if contender != "opencv"]

    def is_selected(self, row_name: str) -> bool:
        is_included = any(fnmatch.fnmatch(row_name, pattern) for pattern in self.include_patterns)
        is_excluded = any(fnmatch.fnmatch(row_name, pattern) for pattern in self.exclude_patterns)
        return is_included and not is_excluded

    def get_cache_directory(self, contender: str) -> Path:
        return self.directory / contender / "cache"

    def create_python_program(self, contender: str, *arguments: str | Path) -> Program:
        """Return a program that runs the contender's Python with its own caches and data directory."""
        contender_directory = self.directory / contender
        contender_directory.mkdir(exist_ok=True)
        environment = {
            "TFDS_DATA_DIR": contender_directory / "data",
            "JAX_COMPILATION_CACHE_DIR": "",  # An empty value selects a directory in XDG_CACHE_HOME.
            "XDG_CACHE_HOME": self.get_cache_directory(contender),
            "TORCHINDUCTOR_CACHE_DIR": self.get_cache_directory(contender),
            "MPLCONFIGDIR": self.directory / "matplotlib",
            # Disable GPU memory preallocation, because the contenders share one GPU.
            "XLA_PYTHON_CLIENT_PREALLOCATE": "false",
            "GLOG_minloglevel": "2",
            "PYTHONDONTWRITEBYTECODE": "",  # Enable bytecode caching, as in an installed package.
            "HF_HOME": os.environ.get("HF_HOME", Path.home() / ".cache/huggingface"),
        }
        if self.tune_peers and contender != "ours":
            # Configure the peer with the glibc malloc settings that lbpnet_jax.system.allocator applies.
            environment |= {"MALLOC_MMAP_MAX_": "0", "MALLOC_TRIM_THRESHOLD_": str(2**40)}
        python = {"caffe": self.caffe_python, "opencv": self.opencv_python}.get(contender, sys.executable)
        return Program([python, *arguments], environment, contender_directory / "log")

    def create_lbpnet_program(self, *arguments: str | Path) -> Program:
        """Return a program that runs the `lbpnet` command with `arguments`."""
        return self.create_python_program("ours", "-m", "lbpnet_jax.main", *arguments)

    def serialize_settings(self, contender: str, config_name: str) -> str:
        """Return the contender's `WorkerSettings` for a shipped config, as JSON."""
        workload = inputs.load_workload(config_name)
        return json.dumps(WorkerSettings(contender, workload, self.device, self.precision, self.tune_peers))
