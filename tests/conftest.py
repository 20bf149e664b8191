import atexit
import gc
import os
import shutil
import tempfile
from pathlib import Path
from unittest import mock

import pytest
from jaxtyping import config as jaxtyping_config
from jaxtyping import install_import_hook

from tests.helpers import type_checks

os.environ.setdefault("JAX_NUM_CPU_DEVICES", "2")  # JAX reads this variable at import time.
if "PYTEST_XDIST_WORKER" not in os.environ:  # All workers and child processes share one compilation cache.
    os.environ["JAX_COMPILATION_CACHE_DIR"] = tempfile.mkdtemp(prefix="lbpnet-compiled-")
    os.environ["JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS"] = "0"
    atexit.register(shutil.rmtree, os.environ["JAX_COMPILATION_CACHE_DIR"], ignore_errors=True)
# Compilation dominates the duration of small training runs, so the tests skip LLVM's optimizations.
os.environ.setdefault(
    "XLA_FLAGS",
    "--xla_backend_optimization_level=0 --xla_llvm_disable_expensive_passes=true "
    "--xla_cpu_parallel_codegen_split_count=1",
)
# Raise the garbage collection threshold, as cli/process.py does, to speed up importing JAX.
gc.set_threshold(100_000)
os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # Some tests import onnxruntime before lbpnet_jax.
# Disable epath's TensorFlow backend, which would bypass the fake object store for gs:// paths.
os.environ["EPATH_USE_TF"] = "false"
install_import_hook("lbpnet_jax", f"{type_checks.__name__}.check_types")


def pytest_runtest_setup(item):
    """Enable run-time type and shape checks for unit tests only, because the checks slow down training."""
    jaxtyping_config.update("jaxtyping_disable", item.get_closest_marker("unit") is None)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_protocol(item):
    """Stub the report's figures, which take longer to draw than a small run takes to train.

    Unlike an autouse fixture, this hook also covers the setup of module-scoped and session-scoped fixtures.
    """
    if item.get_closest_marker("unit") or item.get_closest_marker("figures"):
        return (yield)
    with mock.patch("lbpnet_jax.reporting.plots.save_figure", return_value=b"<svg/>"):
        return (yield)


@pytest.fixture(scope="session", autouse=True)
def registered_test_networks():
    from lbpnet_jax.models.model import NETWORKS
    from tests.helpers.small_runs import TEST_NETWORKS

    with mock.patch.dict(NETWORKS, TEST_NETWORKS):
        yield


@pytest.fixture(scope="session")
def real_data():
    """The directory with data/NormalizedFace.zip, data/livdet-listings/ and weights/."""
    if not os.environ.get("LBPNET_TEST_DATA"):
        pytest.skip("LBPNET_TEST_DATA does not name a directory of real data")
    return Path(os.environ["LBPNET_TEST_DATA"]).resolve()


@pytest.fixture(scope="session")
def pretrained_weights():
    """The directory with YuNet, Silent-Face's two checkpoints, and third-party ONNX exports of those."""
    if not os.environ.get("LBPNET_WEIGHTS"):
        pytest.skip("LBPNET_WEIGHTS does not name a directory of pretrained weights")
    return Path(os.environ["LBPNET_WEIGHTS"]).resolve()


@pytest.fixture(scope="session", autouse=True)
def isolated_cache_directories(tmp_path_factory):
    """Redirect the TFDS and cache directories, so that tests do not access the user's files."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TFDS_DATA_DIR", str(tmp_path_factory.mktemp("tfds")))
        patch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(scope="session", autouse=True)
def reduced_resample_count():
    """Use 40 bootstrap resamples. The default of 1,000 would take a quarter of the suite's time."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("lbpnet_jax.evaluation.intervals.RESAMPLE_COUNT", 40)
        yield


@pytest.fixture
def full_intervals(monkeypatch):
    monkeypatch.setattr("lbpnet_jax.evaluation.intervals.RESAMPLE_COUNT", 1000)


@pytest.fixture(scope="session")
def captures(tmp_path_factory):
    """The manifest of a directory of generated images."""
    from tests.helpers.small_runs import write_captures

    return write_captures(tmp_path_factory.mktemp("captures"))


@pytest.fixture(scope="session")
def finished_run(captures, tmp_path_factory):
    """The run directory of a small n-LBPnet trained on `captures`."""
    import lbpnet_jax
    from tests.helpers.small_runs import create_small_config

    workdir = tmp_path_factory.mktemp("run")
    lbpnet_jax.train(create_small_config(captures, {"report.stress_sample": 16}), workdir)
    return workdir


@pytest.fixture
def lbpnet(capsys, tmp_path, monkeypatch):
    """A function that runs a command in `tmp_path`, and returns its stdout or its one-line error."""
    from lbpnet_jax.cli import dispatch
    from lbpnet_jax.cli.arguments import parse_arguments

    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("lbpnet_jax.runtime._configure_cpu", lambda: None)
    monkeypatch.setattr("lbpnet_jax.runtime._enable_compilation_cache", lambda: None)

    def run_command(*argv, status=0):
        assert dispatch.run_command(parse_arguments([str(argument) for argument in argv])) == status
        stdout, stderr = capsys.readouterr()
        assert status != 1 or len(stderr.splitlines()) == 1
        return stderr if status == 1 else stdout

    return run_command


@pytest.fixture
def detector(finished_run):
    return finished_run / "detector.safetensors"
