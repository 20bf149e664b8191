"""Runs the commands of docs/clusters.md on a real Slurm cluster, with CPUs in place of GPUs.

    ./launch.sh --help
    sudo tests/manual/slurm/cluster.sh .venv/bin/python tests/manual/slurm/check_jobs.py [CASE...]

Each case must give the scores of the same job run uninterrupted and without Slurm.
"""

import csv
import functools
import json
import os
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from lbpnet_jax.system.cluster import get_local_gpu_ids

REPOSITORY_ROOT = Path(__file__).resolve().parents[3]
OUTPUT_DIRECTORY = Path(tempfile.mkdtemp(prefix="lbpnet-slurm-"))
COMMON_FLAGS = ["--platform=cpu", "--config.report.stress_sample=0"]
DEMO_ARGV = ["configs/demo.py", *COMMON_FLAGS]
TRAIN_ARGV = [*DEMO_ARGV, "--config.train.steps=60"]
STUDY_ARGV = ["configs/studies/face_table1.py", *COMMON_FLAGS, "--config.data.name=synthetic/faces"]
STUDY_ARGV += ["--config.train.steps=4", "--config.seeds=0"]
SIGNAL_OPTION = re.search(r"--signal=\S+@", (REPOSITORY_ROOT / "docs/clusters.md").read_text())[0] + "120"
SINGLE_TASK_OPTIONS = ["--gpus=1"]
MULTITASK_OPTIONS = ["--ntasks-per-node=2", "--gpus-per-node=2"]


def run_command(*argv):
    return subprocess.check_output(argv, cwd=REPOSITORY_ROOT, text=True).strip()


def wait_until(condition):
    deadline = time.monotonic() + 600
    while not condition():
        assert time.monotonic() < deadline, f"Timed out. The logs are in {OUTPUT_DIRECTORY}."
        time.sleep(0.1)


def submit_job(options, argv, workdir):
    log_options = [f"--output={OUTPUT_DIRECTORY}/%A.log", "--open-mode=append"]
    return run_command(
        "sbatch", "--parsable", *log_options, *options, "launch.sh", *argv, f"--workdir={workdir}"
    )


def wait_for_job(job_id):
    """Return the job's log once it has left the queue."""
    wait_until(lambda: not run_command("squeue", "--noheader", f"--jobs={job_id}"))
    log_path = OUTPUT_DIRECTORY / f"{job_id}.log"
    return log_path.read_text() if log_path.exists() else ""


def read_scores(workdir):
    return {
        (path.relative_to(workdir), row["test_label"]): float(row["score"])
        for path in workdir.rglob("scores-eval.csv")
        for row in csv.DictReader(path.read_text().splitlines())
    }


@functools.cache
def compute_expected_scores(*argv):
    workdir = Path(tempfile.mkdtemp(dir=OUTPUT_DIRECTORY))
    run_command("./launch.sh", *argv, "--verbosity=-2", f"--workdir={workdir}")
    return read_scores(workdir)


def measure_score_difference(workdir, argv):
    actual = read_scores(workdir)
    expected = compute_expected_scores(*argv)
    assert actual and actual.keys() == expected.keys(), f"Scores are missing. See {OUTPUT_DIRECTORY}."
    return max(abs(actual[key] - expected[key]) for key in actual)


def check_batch_job(options, workdir):
    wait_for_job(submit_job(options, TRAIN_ARGV, workdir))
    return measure_score_difference(workdir, TRAIN_ARGV)


def check_interactive_job(workdir):
    salloc = ["salloc", "--quiet", "--ntasks=2", "--gpus-per-task=1"]
    srun = ["srun", f"--output={OUTPUT_DIRECTORY}/srun.log"]
    run_command(*salloc, *srun, "./launch.sh", *TRAIN_ARGV, f"--workdir={workdir}")
    return measure_score_difference(workdir, TRAIN_ARGV)


def check_job_array(workdir):
    """Run a study as an array. Then resubmit one task, which must run only its own trials."""
    wait_for_job(submit_job(["--array=0-2%2", *SINGLE_TASK_OPTIONS], STUDY_ARGV, workdir))
    table = (workdir / "table.md").read_text()
    assert "INCOMPLETE" not in table
    first_difference = measure_score_difference(workdir, STUDY_ARGV)
    run_command("rm", "-r", *workdir.glob("runs/nlbpnet/*"))
    log = wait_for_job(submit_job(["--array=1", *SINGLE_TASK_OPTIONS], STUDY_ARGV, workdir))
    assert "shard 1 of 3" in log and "Trial 1 of 2: nlbpnet" in log, log
    assert (workdir / "table.md").read_text() == table
    return max(first_difference, measure_score_difference(workdir, STUDY_ARGV))


def check_interrupted_job(cause, options, workdir):
    """Interrupt training. The job must save a checkpoint, and the same command must resume from it."""
    argv = [*DEMO_ARGV, f"--config.train.steps={1500 if cause == 'time limit' else 200}"]
    argv += ["--config.train.max_epochs=0", "--config.train.checkpoint_seconds=600"]
    job_id = submit_job([*options, "--time=10", SIGNAL_OPTION], argv, workdir)
    wait_until(lambda: any(workdir.glob("tensorboard/*")))
    time.sleep(2)
    if cause == "time limit":
        # Slurm signals a job two minutes before its time limit, so TimeLimit=2 triggers the signal now.
        run_command("scontrol", "update", f"job={job_id}", "TimeLimit=2")
    elif cause == "scancel":
        run_command("scancel", job_id)
    else:
        run_command("scontrol", "requeue", job_id)
    log = wait_for_job(job_id)
    if cause != "requeue":
        assert "DUE TO TIME LIMIT" not in log and not read_scores(workdir), log
        log += wait_for_job(submit_job(options, argv, workdir))
    step_match = re.search(r"Saved step (\d+)", log)
    assert step_match and f"Resuming from step {step_match[1]}." in log, log
    return measure_score_difference(workdir, argv)


def check_gpu_assignment():
    """With each of Slurm's GPU options, every allocated GPU is assigned to exactly one task."""
    program = "import json, os; print(json.dumps(dict(os.environ)), flush=True)"
    output_option = f"--output={OUTPUT_DIRECTORY}/task-%t.json"
    for option in ("--gpus-per-node=4", "--gpus-per-task=1", "--gpus-per-task=2"):
        run_command("srun", "--ntasks=2", option, output_option, sys.executable, "-c", program)
        assigned_gpus = []
        for path in OUTPUT_DIRECTORY.glob("task-*.json"):
            environment = json.loads(path.read_text())
            visible_gpus = environment["CUDA_VISIBLE_DEVICES"].split(",")
            assigned_gpus += [visible_gpus[index] for index in get_local_gpu_ids(environment)]
        assert sorted(assigned_gpus) == list("01" if option.endswith("1") else "0123"), (
            option,
            assigned_gpus,
        )


CASES = {
    "one task": functools.partial(check_batch_job, SINGLE_TASK_OPTIONS),
    "several tasks": functools.partial(check_batch_job, MULTITASK_OPTIONS),
    "srun, several tasks": check_interactive_job,
    "array with a resubmitted task": check_job_array,
} | {
    f"{cause}, {label}": functools.partial(check_interrupted_job, cause, options)
    for cause in ("time limit", "scancel", "requeue")
    for label, options in (("one task", SINGLE_TASK_OPTIONS), ("several tasks", MULTITASK_OPTIONS))
}

if __name__ == "__main__":
    os.environ["JAX_NUM_CPU_DEVICES"] = "1"
    check_gpu_assignment()
    for name in sys.argv[1:] or CASES:
        difference = CASES[name](OUTPUT_DIRECTORY / re.sub(r"\W+", "-", name))
        print(f"{name}: scores differ by at most {difference:.0e}", flush=True)
        # A multi-task job sums gradients in a different order, which changes the rounding error.
        assert difference <= (1e-3 if "several" in name else 0)
    run_command("rm", "-r", OUTPUT_DIRECTORY)
