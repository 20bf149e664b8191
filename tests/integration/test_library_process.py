"""The library in a caller's process: pickling, forking, global state and telemetry."""

import copy
import os
import pickle
import subprocess
import sys

import pytest

import lbpnet_jax
from lbpnet_jax.detector_io.detector_file import read_detector, write_detector
from lbpnet_jax.detector_io.onnx_cache import ConvertedBackend
from lbpnet_jax.export.onnx_export import export_onnx
from lbpnet_jax.models.model import NETWORKS
from lbpnet_jax.system.threads import get_thread_count
from tests.helpers.paths import FIXTURES_DIRECTORY, REPOSITORY_ROOT
from tests.helpers.small_runs import generate_texture, start_process, wait_for_exit
from tests.helpers.untrained_detectors import create_tiny_detector

pytestmark = pytest.mark.integration

DETECTOR_PATH = FIXTURES_DIRECTORY / "formats" / "detector-1.safetensors"

FORK_PROGRAM = """
import os, signal, sys, threading
import lbpnet_jax

def score_in_child_process():
    process_id = os.fork()
    if process_id == 0:
        signal.alarm(60)
        print(detector.predict(image_path)[0].score)
        sys.exit()
    assert os.waitpid(process_id, 0)[1] == 0

detector_path, image_path = sys.argv[1:]
uses_jax = detector_path.endswith(".safetensors")
if uses_jax:
    from lbpnet_jax.models.model import NETWORKS, Architecture
    from tests.helpers.small_runs import TinyNetwork
    NETWORKS["tiny"] = Architecture("Tiny", TinyNetwork, window=30)
detector = lbpnet_jax.load(detector_path)
assert threading.active_count() == 1
score_in_child_process()
print(detector.predict(image_path)[0].score, flush=True)
if uses_jax:  # Lowering a module with several functions starts MLIR's thread pool.
    import jax
    jax.jit(lambda x: jax.numpy.sort(x) + jax.numpy.cumsum(x)).lower(jax.numpy.ones(3))
score_in_child_process()
"""

JAX_CONFIGURATION_PROGRAM = """
import sys, jax, lbpnet_jax
lbpnet_jax.load(sys.argv[1])
assert jax.device_count() == int(sys.argv[2])
assert "lbpnet-jax" in jax.config.jax_compilation_cache_dir
"""

GLOBAL_STATE_PROGRAM = """
import logging, os, signal, sys, jax, numpy

def get_global_state():
    return dict(jax.config.values), dict(os.environ), list(logging.root.handlers), signal.getsignal(15)

jax.devices()
expected = get_global_state()
from lbpnet_jax import load, train
load(sys.argv[1]).predict(numpy.eye(40, dtype="uint8") * 255)
assert get_global_state() == expected
"""


@pytest.fixture(scope="module")
def detector_paths(tmp_path_factory):
    directory = tmp_path_factory.mktemp("detectors")
    paths = {"jax": directory / "detector.safetensors", "onnx": directory / "detector.onnx"}
    write_detector(create_tiny_detector(), paths["jax"])
    paths["onnx"].write_bytes(export_onnx(create_tiny_detector()).content)
    return paths


@pytest.mark.parametrize("backend", ["jax", "onnx", "converted"])
def test_copied_detector_returns_identical_prediction(backend, detector_paths, monkeypatch):
    if backend == "converted":
        monkeypatch.setitem(NETWORKS, "tiny", NETWORKS["tiny"]._replace(onnx_on_cpu=True))
        detector = read_detector(detector_paths["jax"], use_onnx=True)
        assert isinstance(detector.backend, ConvertedBackend)
    else:
        detector = lbpnet_jax.load(detector_paths[backend])
    image = generate_texture(0, live=True)
    expected = detector.predict(image)
    assert pickle.loads(pickle.dumps(detector)).predict(image) == expected
    assert copy.deepcopy(detector).predict(image) == expected


@pytest.mark.parametrize("backend", ["jax", "onnx"])
def test_forked_child_exits_after_scoring(backend, detector_paths, tmp_path):
    image_path = tmp_path / "image.png"
    generate_texture(0, live=True).save(image_path)
    environment = {"PYTHONPATH": str(REPOSITORY_ROOT), "LBPNET_THREADS": "2"}
    process = start_process(
        detector_paths[backend], image_path, program=("-c", FORK_PROGRAM), environment=environment
    )
    stdout, _ = wait_for_exit(process)
    scores = [float(line) for line in stdout.split()]
    assert scores == [scores[1]] * 3


def test_load_configures_uninitialized_jax():
    environment = {name: value for name, value in os.environ.items() if not name.startswith("JAX")}
    expected_device_count = min(get_thread_count(), 4)
    command = [sys.executable, "-c", JAX_CONFIGURATION_PROGRAM, DETECTOR_PATH, str(expected_device_count)]
    subprocess.run(command, check=True, env=environment | {"JAX_PLATFORMS": "cpu"})


def test_load_preserves_global_state_if_jax_is_initialized():
    subprocess.run([sys.executable, "-c", GLOBAL_STATE_PROGRAM, DETECTOR_PATH], check=True)


def test_importing_the_package_disables_telemetry():
    """The child process imports no library with telemetry, so a test failure cannot send any data."""
    expected = {
        "ORT_DISABLE_TELEMETRY": "1",
        "HF_HUB_DISABLE_TELEMETRY": "1",
        "GCSFS_NO_TELEMETRY": "1",
        "ENABLE_RUNTIME_UPTIME_TELEMETRY": "0",
    }
    program = "import os, sys, lbpnet_jax; print(*map(os.getenv, sys.argv[1:]))"
    process = start_process(*expected, program=("-c", program), environment=dict.fromkeys(expected, ""))
    stdout, _ = wait_for_exit(process)
    assert stdout.split() == list(expected.values())
