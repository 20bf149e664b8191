"""The compute thread count of the current process."""

import functools
import math
import os
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

from threadpoolctl import threadpool_limits

from lbpnet_jax.errors import UserError

THREAD_COUNT_VARIABLE = "LBPNET_THREADS"
MAX_THREAD_COUNT = 4096


def get_thread_count() -> int:
    """Return LBPNET_THREADS, or else the smaller of the CPU affinity and the cgroup's CPU quota.

    Raises:
        UserError: LBPNET_THREADS is not an integer from 1 to `MAX_THREAD_COUNT`.
    """
    text = os.environ.get(THREAD_COUNT_VARIABLE, "").strip()
    if text:
        return _parse_thread_count(text)
    cpu_count = os.process_cpu_count() or 1
    return math.ceil(min(cpu_count, read_cpu_quota()))


def limit_native_threads() -> None:
    """Apply `get_thread_count` to XLA, BLAS and OpenMP, which by themselves follow only the CPU affinity.

    A library's own environment variable takes precedence. Call this before JAX starts its backend.
    """
    thread_count = get_thread_count()
    if thread_count >= (os.process_cpu_count() or 1):
        return
    os.environ.setdefault("PJRT_NPROC", str(thread_count))
    os.environ.setdefault("VECLIB_MAXIMUM_THREADS", str(thread_count))
    if os.environ.keys().isdisjoint({"OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"}):
        # Native libraries that are loaded later read OMP_NUM_THREADS.
        os.environ["OMP_NUM_THREADS"] = str(thread_count)
        threadpool_limits(thread_count)


@functools.cache
def read_cpu_quota(root: Path = Path("/")) -> float:
    """Return the smallest CPU quota of this process's cgroups and their ancestors, in CPUs.

    Args:
        root: The directory that holds `proc` and the cgroup mount points.

    Returns:
        The quota, or infinity if there is none or the system has no cgroups.
    """
    try:
        directories = list(_find_cgroup_directories(root))
    except OSError:
        return math.inf
    return min(map(_read_directory_quota, directories), default=math.inf)


def _parse_thread_count(text: str) -> int:
    if not (text.isdecimal() and len(text) < 10 and 1 <= int(text) <= MAX_THREAD_COUNT):
        raise UserError(
            f"--threads or {THREAD_COUNT_VARIABLE} is {text!r}: "
            f"expected an integer from 1 to {MAX_THREAD_COUNT}."
        )
    return int(text)


def _find_cgroup_directories(root: Path) -> Iterator[Path]:
    """Yield the directory of each cgroup that can limit this process's CPU time, in cgroup v1 and v2."""
    cgroup_paths = {}
    for line in (root / "proc/self/cgroup").read_text(errors="surrogateescape").splitlines():
        _, controllers, path = line.split(":", maxsplit=2)
        if not controllers:
            cgroup_paths["cgroup2"] = PurePosixPath(path)
        elif "cpu" in controllers.split(","):
            cgroup_paths["cgroup"] = PurePosixPath(path)

    for line in (root / "proc/self/mountinfo").read_text(errors="surrogateescape").splitlines():
        mount_fields, _, filesystem_fields = line.partition(" - ")
        cgroup_path = cgroup_paths.get(filesystem_fields.partition(" ")[0])
        if cgroup_path is None:
            continue
        mount_root, mount_point = mount_fields.split()[3:5]
        mount_directory = root / mount_point.lstrip("/")
        yield mount_directory
        if cgroup_path.is_relative_to(mount_root):
            relative_path = cgroup_path.relative_to(mount_root)
            yield from (mount_directory / path for path in (relative_path, *relative_path.parents))


def _read_directory_quota(directory: Path) -> float:
    """Return a cgroup's quota in CPUs. An unlimited quota is stored as "max" in v2 and as -1 in v1."""
    try:
        if (directory / "cpu.max").exists():
            quota, period = (directory / "cpu.max").read_text().split()
        else:
            quota = (directory / "cpu.cfs_quota_us").read_text().strip()
            period = (directory / "cpu.cfs_period_us").read_text()
    except OSError:
        return math.inf
    return math.inf if quota in ("max", "-1") else int(quota) / int(period)
