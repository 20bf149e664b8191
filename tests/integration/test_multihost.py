"""Multi-host training, with real processes that connect on loopback."""

import contextlib
import os
import signal
import socket

import pytest

import lbpnet_jax
from lbpnet_jax.training.checkpoints import list_checkpoint_steps
from tests.helpers.hosts import LONG_RUN_OVERRIDES, wait_for_checkpoint
from tests.helpers.multihost_job import TRAINING_METHODS
from tests.helpers.paths import REPOSITORY_ROOT
from tests.helpers.small_runs import (
    SMALL_OVERRIDES,
    create_small_config,
    create_small_flags,
    read_test_scores,
    start_process,
    wait_for_exit,
)

pytestmark = pytest.mark.integration

STUDY_CONFIG = """
from lbpnet_jax.workflows.grid import Row, Run, base_study
def get_config():
    return base_study("Title", lambda study: [Row("Net", Run("net", "nlbpnet", {!r}))])
"""


def find_free_address():
    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        return f"127.0.0.1:{listener.getsockname()[1]}"


@contextlib.contextmanager
def start_host_processes(flags, directories, **options):
    """Start one process in each of `directories`."""
    cluster_flags = [f"--coordinator={find_free_address()}", f"--processes={len(directories)}"]
    processes = [
        start_process(*flags, *cluster_flags, f"--process-id={index}", cwd=directory, **options)
        for index, directory in enumerate(directories)
    ]
    try:
        yield processes
    finally:
        for process in processes:
            process.kill()


@pytest.fixture
def host_directories(tmp_path):
    """Two working directories, which represent the hosts' separate disks."""
    directories = [tmp_path / "a", tmp_path / "b"]
    for directory in directories:
        directory.mkdir()
    return directories


@pytest.fixture(scope="module")
def two_host_runs(captures, tmp_path_factory):
    """The directory with a run of each training method on two hosts with two devices each."""
    directory = tmp_path_factory.mktemp("two-hosts")
    environment = {
        "PYTHONPATH": os.fspath(REPOSITORY_ROOT),
        "XDG_CACHE_HOME": str(directory / "cache"),
        "JAX_COMPILATION_CACHE_DIR": "",
    }
    flags = create_small_flags(captures, directory)
    program = ("-m", "tests.helpers.multihost_job")
    with start_host_processes(
        flags, [directory] * 2, devices=2, program=program, environment=environment
    ) as processes:
        for process in processes:
            wait_for_exit(process)
    return directory


@pytest.mark.parametrize("method", TRAINING_METHODS)
def test_two_host_run_matches_single_host_run(method, two_host_runs, captures, tmp_path):
    """The batch of 10 does not divide among four devices, nor the 27 test images between two hosts."""
    lbpnet_jax.train(create_small_config(captures, TRAINING_METHODS[method]), tmp_path)
    actual = read_test_scores(two_host_runs / method)
    assert len(actual) == 27
    assert actual == pytest.approx(read_test_scores(tmp_path), abs=2e-5)


def test_two_host_run_matches_single_device_run(two_host_runs, captures, tmp_path):
    wait_for_exit(start_process(*create_small_flags(captures, tmp_path, TRAINING_METHODS["lbp"]), devices=1))
    assert read_test_scores(two_host_runs / "lbp") == pytest.approx(read_test_scores(tmp_path), abs=2e-5)


def test_multihost_job_uses_no_default_compilation_cache(two_host_runs):
    """A compilation cache that is populated on only one host can deadlock the next job."""
    assert (two_host_runs / "cache/lbpnet-jax").exists()
    assert not (two_host_runs / "cache/lbpnet-jax/compiled").exists()


def test_study_resumes_after_hosts_swap_ranks(captures, host_directories, tmp_path):
    """Process 1 is the leader after the swap, so a nonzero rank writes the checkpoints."""
    overrides = SMALL_OVERRIDES | LONG_RUN_OVERRIDES | {"data.source": str(captures)}
    (tmp_path / "study.py").write_text(STUDY_CONFIG.format(overrides))
    flags = ["study", f"--config={tmp_path / 'study.py'}", "--workdir=s", "--config.seeds=0"]
    with start_host_processes(flags, host_directories) as (leader, follower):
        wait_for_checkpoint(host_directories[0] / "s/runs/net/seed-0", leader)
        leader.send_signal(signal.SIGTERM)
        wait_for_exit(leader, 143)
        wait_for_exit(follower, 143)
    with start_host_processes(flags, host_directories[::-1]) as (follower, leader):
        table, log = wait_for_exit(leader)
        assert "Resuming from step" in log
        assert "| Net" in table
        assert "INCOMPLETE" not in table
        assert "| Net" not in wait_for_exit(follower)[0]
    assert not list(host_directories[1].iterdir())


def test_run_resumes_on_one_host_after_follower_sigterm(captures, host_directories, tmp_path, caplog):
    workdir = host_directories[0] / "stopped"
    flags = create_small_flags(captures, "stopped", LONG_RUN_OVERRIDES)
    with start_host_processes(flags, host_directories) as (leader, follower):
        wait_for_checkpoint(workdir, leader)
        follower.send_signal(signal.SIGTERM)
        assert "Rerun the command to resume" in wait_for_exit(leader, 143)[1]
        wait_for_exit(follower, 143)
    step = list_checkpoint_steps(workdir / "checkpoints")[0]
    assert not list(host_directories[1].iterdir())

    config = create_small_config(captures, LONG_RUN_OVERRIDES | {"train.checkpoint_seconds": 60})
    with caplog.at_level("INFO", "lbpnet_jax"):
        lbpnet_jax.train(config, workdir)
    assert f"Resuming from step {step}." in caplog.text
    lbpnet_jax.train(config, tmp_path / "uninterrupted")
    assert read_test_scores(workdir) == pytest.approx(read_test_scores(tmp_path / "uninterrupted"), abs=1e-3)


def test_leader_exits_when_follower_is_killed(captures, host_directories):
    with start_host_processes(create_small_flags(captures, "run", LONG_RUN_OVERRIDES), host_directories) as (
        leader,
        follower,
    ):
        wait_for_checkpoint(host_directories[0] / "run", leader)
        follower.kill()
        assert "Lost the connection to another host" in wait_for_exit(leader, 1)[1]
    assert not (host_directories[0] / "run/detector.safetensors").exists()


def test_every_host_reports_checkpoint_save_failure(captures, host_directories):
    program = (
        "from lbpnet_jax import main; from lbpnet_jax.training import trainer; "
        "trainer.save_checkpoint = lambda *_: open('/nowhere/checkpoint'); main.run()"
    )
    flags = create_small_flags(captures, "run", LONG_RUN_OVERRIDES)
    with start_host_processes(flags, host_directories, program=("-c", program)) as processes:
        assert all("/nowhere/checkpoint" in wait_for_exit(process, 1)[1] for process in processes)
