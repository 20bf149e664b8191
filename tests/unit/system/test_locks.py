"""Leases, which replace `flock` in GCS and on file systems without it."""

import errno
import fcntl
import os
import time
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import pytest

from lbpnet_jax.errors import WorkdirConflictError
from lbpnet_jax.experiments.run_directory import lock_workdir
from lbpnet_jax.system import gcs, locks
from tests.helpers.object_store import install_object_store

pytestmark = pytest.mark.unit


@pytest.fixture(autouse=True)
def store(monkeypatch):
    return install_object_store(monkeypatch)


@pytest.fixture(params=["gcs", "local"])
def workdir(request, monkeypatch, tmp_path):
    monkeypatch.setattr(fcntl, "flock", mock.Mock(side_effect=OSError(errno.ENOSYS, "Not implemented")))
    return gcs.resolve_path("gs://b/run") if request.param == "gcs" else tmp_path


def test_renewed_lease_excludes_another_job(workdir):
    with lock_workdir(workdir, ()), pytest.raises(WorkdirConflictError), lock_workdir(workdir, ()):
        pass


def test_lease_of_a_killed_process_expires(workdir):
    with lock_workdir(workdir, ()):
        stale_files = {path: path.read_bytes() for path in workdir.iterdir()}
    for path, content in stale_files.items():
        path.write_bytes(content)
    with lock_workdir(workdir, ()):
        assert (workdir / ".lock.lease").exists()


@pytest.mark.parametrize("stale_leases", [{}, {"b/.lock.lease": b"stale", "b/.lock.lease.next": b"stale 2"}])
def test_lease_is_exclusive_with_slow_writes(store, stale_leases):
    events = []
    delays = iter([0.1, 0.2] * 2)

    def run_critical_section(_):
        with locks.acquire_lock(gcs.resolve_path("gs://b/.lock"), wait=True):
            events.append("enter")
            time.sleep(0.2)
            events.append("exit")

    store.objects.update(stale_leases)
    store.before_write = lambda name: time.sleep(next(delays, 0))
    with ThreadPoolExecutor(3) as executor:
        list(executor.map(run_critical_section, range(3)))
    assert events == ["enter", "exit"] * 3
    assert not store.objects


def test_job_exits_without_writing_after_losing_its_lease(workdir, monkeypatch):
    exit_process = mock.Mock(side_effect=RuntimeError)
    monkeypatch.setattr(os, "_exit", exit_process)
    deadline = time.monotonic() + 5
    with lock_workdir(workdir, ()):
        while not exit_process.called and time.monotonic() < deadline:
            (workdir / ".lock.lease").write_text("another job")
            time.sleep(0.05)
    exit_process.assert_called_with(1)
    assert (workdir / ".lock.lease").read_text() == "another job"
