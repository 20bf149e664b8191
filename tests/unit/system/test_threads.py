import math
import os

import pytest

from lbpnet_jax.errors import UserError
from lbpnet_jax.system import threads

pytestmark = pytest.mark.unit

V2_MOUNT = "30 25 0:26 / /sys/fs/cgroup rw shared:4 - cgroup2 cgroup2 rw"
V1_MOUNT = "31 25 0:27 /docker/1f /sys/fs/cgroup/cpu,cpuacct ro - cgroup cgroup rw,cpu,cpuacct"


@pytest.fixture(autouse=True)
def large_host(monkeypatch):
    monkeypatch.setattr(os, "environ", {})
    monkeypatch.setattr(os, "process_cpu_count", lambda: 64)
    monkeypatch.setattr(threads, "threadpool_limits", lambda limit: None)


@pytest.mark.parametrize(
    ("cgroup", "mount", "files", "expected"),
    [
        ("0::/", V2_MOUNT, {"cpu.max": "150000 100000"}, 1.5),
        ("0::/", V2_MOUNT, {"cpu.max": "max 100000"}, math.inf),
        ("0::/pod/app", V2_MOUNT, {"pod/cpu.max": "200000 100000", "pod/app/cpu.max": "max 100000"}, 2),
        (
            "3:cpu,cpuacct:/docker/1f",
            V1_MOUNT,
            {"cpu,cpuacct/cpu.cfs_quota_us": "50000", "cpu,cpuacct/cpu.cfs_period_us": "100000"},
            0.5,
        ),
        (
            "3:cpu,cpuacct:/docker/1f",
            V1_MOUNT,
            {"cpu,cpuacct/cpu.cfs_quota_us": "-1", "cpu,cpuacct/cpu.cfs_period_us": "100000"},
            math.inf,
        ),
    ],
)
def test_cpu_quota_is_read_from_cgroup_files(cgroup, mount, files, expected, tmp_path):
    contents = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
    contents |= {"proc/self/cgroup": cgroup, "proc/self/mountinfo": mount}
    for name, text in contents.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    assert threads.read_cpu_quota(tmp_path) == expected


def test_cpu_quota_is_infinite_without_cgroups(tmp_path):
    assert threads.read_cpu_quota(tmp_path) == math.inf


@pytest.mark.parametrize(("quota", "expected"), [(0.1, 1), (2.5, 3), (100.0, 64), (math.inf, 64)])
def test_thread_count_is_the_quota_capped_by_the_affinity(quota, expected, monkeypatch):
    monkeypatch.setattr(threads, "read_cpu_quota", lambda: quota)
    assert threads.get_thread_count() == expected


@pytest.mark.parametrize("text", ["0", "-1", "two", "1.5", "99999"])
def test_invalid_thread_count_is_rejected(text):
    os.environ["LBPNET_THREADS"] = text
    with pytest.raises(UserError, match="LBPNET_THREADS"):
        threads.get_thread_count()


def test_native_libraries_receive_the_thread_count():
    os.environ["LBPNET_THREADS"] = "3"
    threads.limit_native_threads()
    assert os.environ["PJRT_NPROC"] == os.environ["OMP_NUM_THREADS"] == "3"


def test_omp_num_threads_overrides_lbpnet_threads():
    os.environ.update(LBPNET_THREADS="3", OMP_NUM_THREADS="1")
    threads.limit_native_threads()
    assert os.environ["OMP_NUM_THREADS"] == "1"


def test_threads_flag_overrides_environment_variable(lbpnet):
    os.environ["LBPNET_THREADS"] = "3"
    lbpnet("predict", "missing.onnx", "image.png", "--threads=5", status=1)
    assert threads.get_thread_count() == 5
