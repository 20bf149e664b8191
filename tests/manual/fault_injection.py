"""Kills a training job at random times, reruns it, and compares its files with an uninterrupted run's.

    python -m tests.manual.fault_injection --kills=50 --config=demo --config.train.checkpoint_seconds=1

Other flags go to `lbpnet train`. After a job finishes, the next starts with no run and no prepared data.
"""

import argparse
import collections
import os
import random
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

RESULT_FILES = ("scores-dev.csv", "scores-eval.csv", "metrics.json", "report.html")


def start_job(flags, directory):
    flags = [flag for flag in flags if not flag.startswith("--workdir")]
    command = [sys.executable, "-m", "lbpnet_jax.main", *flags, f"--workdir={directory / 'run'}"]
    variables = os.environ | {"TFDS_DATA_DIR": str(directory / "data")}
    return subprocess.Popen(
        command, env=variables, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True
    )


def get_stage(workdir):
    if any(workdir.glob("checkpoints/*tmp*")):
        return "saving"
    if (workdir / "detector.safetensors").exists():
        return "reporting"
    return "training or scoring" if (workdir / "config.json").exists() else "starting or preparing data"


def wait_for_stage(target_stage, job, workdir):
    while job.poll() is None and get_stage(workdir) != target_stage:
        time.sleep(0.002)


def run_kill_trials(flags, kill_count, seed, directory):
    """Return the number of kills in each stage, and the number of jobs that finished correctly."""
    start_time = time.monotonic()
    job = start_job(flags, directory / "uninterrupted")
    _, log = job.communicate()
    assert job.returncode == 0, log
    max_delays = {None: 0.8 * (time.monotonic() - start_time), "saving": 0.02, "reporting": 0.5}
    rng = random.Random(seed)
    kills_by_stage = collections.Counter()
    finished_count = 0
    workdir = directory / "killed/run"

    while True:
        job = start_job(flags, workdir.parent)
        timeout = None
        if kills_by_stage.total() < kill_count:
            # Half of the SIGKILLs target the saving and reporting stages, because their duration is short.
            target_stage = rng.choice([None, None, "saving", "reporting"])
            if target_stage:
                wait_for_stage(target_stage, job, workdir)
            timeout = rng.uniform(0, max_delays[target_stage])
        try:
            _, log = job.communicate(timeout=timeout)
            assert job.returncode == 0, log
        except subprocess.TimeoutExpired:
            job.kill()
            job.communicate()
            kills_by_stage[get_stage(workdir)] += 1
        for name in RESULT_FILES:
            # Result files are written atomically, so each must be complete even after SIGKILL.
            if job.returncode == 0 or (workdir / name).exists():
                assert (workdir / name).read_bytes() == (
                    directory / "uninterrupted/run" / name
                ).read_bytes(), name
        if job.returncode == 0:
            finished_count += 1
            shutil.rmtree(workdir.parent)
            if kills_by_stage.total() >= kill_count:
                return dict(kills_by_stage), finished_count


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("--kills", type=int, default=50)
    parser.add_argument("--seed", type=int, default=0)
    arguments, train_flags = parser.parse_known_args()
    with tempfile.TemporaryDirectory() as temporary_directory:
        kills, job_count = run_kill_trials(
            train_flags, arguments.kills, arguments.seed, Path(temporary_directory)
        )
    print(
        f"Kills by stage: {kills}. All {job_count} jobs wrote the uninterrupted run's files, byte for byte."
    )
