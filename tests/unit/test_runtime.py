"""Multi-host detection and backend errors, with `jax.distributed.initialize` mocked."""

import logging
from unittest import mock

import jax
import pytest

from lbpnet_jax import runtime
from lbpnet_jax.errors import UserError
from lbpnet_jax.system.cluster import is_possible_tpu_pod

pytestmark = pytest.mark.unit


def get_distributed_options(monkeypatch, environment, platform=""):
    """Return the keyword arguments of `jax.distributed.initialize`, or None if it is not called."""
    initialize = mock.Mock()
    monkeypatch.setattr(jax.distributed, "initialize", initialize)
    monkeypatch.setattr(runtime, "_get_requested_platform", lambda: platform)
    for name, value in environment.items():
        monkeypatch.setenv(name, str(value))
    runtime._initialize_distributed_runtime(runtime.ClusterOptions())
    return initialize.call_args.kwargs if initialize.called else None


@pytest.mark.parametrize(
    ("visible_devices", "tasks_per_node", "other_variables", "expected"),
    [
        ("0,1,2,3", "4(x2)", {}, [1]),
        ("0", "4(x2)", {"SLURM_GPUS_PER_TASK": 1}, [0]),
        ("GPU-a1", "4(x2)", {}, [0]),  # `srun --gpu-bind` sets `CUDA_VISIBLE_DEVICES` to a GPU UUID.
        ("2,3", "2(x2)", {"SLURM_GPUS_PER_TASK": "a100:2"}, [0, 1]),
        # `srun --gpus-per-task=2` sets `CUDA_VISIBLE_DEVICES` to two of the node's four GPUs.
        ("2,3", "2(x2)", {"SLURM_GPUS_ON_NODE": 4}, [0, 1]),
        ("0,1,2,3", "4,2", {}, [2, 3]),
        ("0,1,2,3", "1(x2)", {"SLURM_LOCALID": 0}, [0, 1, 2, 3]),
        ("0,1,2,3", "4(x2)", {"JAX_LOCAL_DEVICE_IDS": 3}, None),
    ],
)
def test_slurm_task_selects_its_gpus(monkeypatch, visible_devices, tasks_per_node, other_variables, expected):
    environment = {
        "CUDA_VISIBLE_DEVICES": visible_devices,
        "SLURM_STEP_TASKS_PER_NODE": tasks_per_node,
        "SLURM_STEP_NUM_TASKS": 8,
        "SLURM_NODEID": 1,
        "SLURM_LOCALID": 1,
    }
    assert get_distributed_options(monkeypatch, environment | other_variables)["local_device_ids"] == expected


@pytest.mark.parametrize(
    ("platform", "environment", "is_distributed"),
    [
        ("", {"TPU_WORKER_HOSTNAMES": "a,b"}, True),
        ("tpu", {"TPU_PROCESS_ADDRESSES": "a:8471,b:8471"}, True),
        ("tpu", {"TPU_WORKER_HOSTNAMES": "a", "MEGASCALE_NUM_SLICES": 2}, True),
        ("tpu", {"TPU_PROCESS_ADDRESSES": "local"}, False),
        ("cpu", {"TPU_WORKER_HOSTNAMES": "a,b"}, False),
        ("", {}, False),
    ],
)
def test_tpu_job_is_distributed_only_in_a_pod(monkeypatch, platform, environment, is_distributed):
    assert (get_distributed_options(monkeypatch, environment, platform) is not None) == is_distributed


def test_tpu_vm_without_a_worker_list_defers_to_jax():
    assert is_possible_tpu_pod({}, has_libtpu=True)
    assert not is_possible_tpu_pod({"TPU_SKIP_MDS_QUERY": "1"}, has_libtpu=True)


@pytest.mark.parametrize("is_logged", [True, False])
def test_platform_error_includes_the_plugin_error(monkeypatch, is_logged):
    def raise_backend_error():
        plugin_error = RuntimeError("CUDA driver version\nis insufficient")
        if not is_logged:
            raise plugin_error
        logging.getLogger("jax._src.xla_bridge").error("Plugin error", exc_info=plugin_error)
        raise RuntimeError("Unknown backend")

    monkeypatch.setattr(jax, "default_backend", raise_backend_error)
    monkeypatch.setattr(runtime, "_get_requested_platform", lambda: "cuda")
    with pytest.raises(UserError, match="driver version is insufficient"):
        runtime._require_platform()
