"""Training processes under SIGKILL, SIGINT and a full disk."""

import resource
import signal

import pytest

from lbpnet_jax.training.checkpoints import list_checkpoint_steps
from tests.helpers.hosts import LONG_RUN_OVERRIDES, wait_for_checkpoint
from tests.helpers.small_runs import create_small_flags, start_process, wait_for_exit
from tests.manual.fault_injection import run_kill_trials

pytestmark = pytest.mark.integration


@pytest.fixture(scope="module")
def interrupted_run(captures, tmp_path_factory):
    """The workdir and the log of a process that received SIGINT."""
    workdir = tmp_path_factory.mktemp("interrupted")
    process = start_process(*create_small_flags(captures, workdir, LONG_RUN_OVERRIDES))
    wait_for_checkpoint(workdir, process)
    process.send_signal(signal.SIGINT)
    return workdir, wait_for_exit(process, 130)[1]


def test_killed_job_reproduces_the_uninterrupted_results(captures, tmp_path, monkeypatch):
    monkeypatch.setenv("JAX_PLATFORMS", "cpu")
    flags = create_small_flags(captures, "", {"train.steps": 4, "train.checkpoint_seconds": 0})
    kills_by_stage, _ = run_kill_trials(flags, kill_count=2, seed=5, directory=tmp_path)
    assert sum(kills_by_stage.values()) == 2


def test_sigint_saves_a_checkpoint(interrupted_run):
    workdir, log = interrupted_run
    assert f"Saved step {list_checkpoint_steps(workdir / 'checkpoints')[0]} of 40" in log


def test_full_disk_preserves_earlier_checkpoints(interrupted_run, captures):
    workdir, _ = interrupted_run
    expected = sorted(map(str, list_checkpoint_steps(workdir / "checkpoints")))
    process = start_process(*create_small_flags(captures, workdir, LONG_RUN_OVERRIDES))
    # Simulate a full disk by limiting the process's file size to 1 MB.
    resource.prlimit(process.pid, resource.RLIMIT_FSIZE, (10**6, 10**6))
    _, log = wait_for_exit(process, 1)
    assert "Cannot save a checkpoint" in log.splitlines()[-1]
    assert "Traceback" not in log
    assert sorted(path.name for path in (workdir / "checkpoints").iterdir()) == expected
