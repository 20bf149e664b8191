"""Runs and times the contenders, each in a separate process."""

import contextlib
import json
import os
import statistics
import subprocess
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

REPOSITORY_ROOT = Path(__file__).parents[1]
# Workers run round-robin in time slices, so that changes in system load affect all workers equally.
TIME_SLICE_SECONDS = 0.25
# A contender skips a row's remaining rounds once its total seconds exceed these limits, because long
# timings have low variance.
MAX_TASK_SECONDS = 4.0
MAX_PROGRAM_SECONDS = 40.0

# A child process inherits its parent's peak RSS, so a minimal script spawns and measures each program.
_TIMER_SCRIPT = """
import os, sys, time
start_time = time.perf_counter()
_, status, usage = os.wait4(os.posix_spawnp(sys.argv[2], sys.argv[2:], os.environ), 0)
with open(sys.argv[1], "w") as file:
    print(time.perf_counter() - start_time, usage.ru_maxrss, file=file)
sys.exit(os.waitstatus_to_exitcode(status))
"""


class Measurement(NamedTuple):
    """One contender's results in one row. The fields are keys in the output of --json.

    Attributes:
        seconds: The time of each round.
        peak_bytes: The process's peak resident set size, which excludes GPU memory.
    """

    seconds: list[float]
    peak_bytes: int

    @property
    def median_seconds(self) -> float:
        return statistics.median(self.seconds)


Measurements = dict[str, Measurement]  # Keyed by contender name.


class Program(NamedTuple):
    """A command line, its additional environment variables, and the file that receives its output."""

    argv: Sequence[str | Path]
    environment: Mapping[str, str | Path]
    log_path: Path

    def start_process(self, **pipes: int) -> subprocess.Popen[str]:
        environment = os.environ | {name: str(value) for name, value in self.environment.items()}
        with self.log_path.open("w") as log:
            streams = {"stdout": log, "stderr": log} | pipes
            return subprocess.Popen(self.argv, env=environment, cwd=REPOSITORY_ROOT, text=True, **streams)

    def create_failure_error(self) -> RuntimeError:
        """Return an error with the command line and the end of its log."""
        return RuntimeError(f"{' '.join(map(str, self.argv))} failed:\n{self.log_path.read_text()[-2000:]}")


def measure_program(program: Program) -> Measurement:
    """Run `program` once, and measure it from spawn to exit.

    Raises:
        RuntimeError: If the program fails.
    """
    usage_path = program.log_path.with_suffix(".usage")
    timer = program._replace(
        argv=[sys.executable, "-I", "-S", "-c", _TIMER_SCRIPT, usage_path, *program.argv]
    )
    if timer.start_process().wait() not in (0, 3):  # `predict` exits with 3 if any image is unassessed.
        raise program.create_failure_error()
    seconds, max_rss = usage_path.read_text().split()
    return Measurement([float(seconds)], int(max_rss) * (1 if sys.platform == "darwin" else 1024))


def measure_programs(
    round_count: int, contenders: Sequence[str], create_program: Callable[[str], Program]
) -> Measurements:
    """Time each contender's program in interleaved rounds.

    Args:
        round_count: The maximum number of runs for each contender.
        contenders: The contenders' names.
        create_program: A function from a contender to its program, which is called before each run.

    Returns:
        Each contender's run times, and its peak memory over all runs.
    """
    seconds: dict[str, list[float]] = {contender: [] for contender in contenders}
    peak_bytes = dict.fromkeys(contenders, 0)
    for _ in range(round_count):
        for contender in contenders:
            if sum(seconds[contender]) < MAX_PROGRAM_SECONDS:
                measurement = measure_program(create_program(contender))
                seconds[contender] += measurement.seconds
                peak_bytes[contender] = max(peak_bytes[contender], measurement.peak_bytes)
    return {contender: Measurement(seconds[contender], peak_bytes[contender]) for contender in contenders}


def read_peak_bytes(process: subprocess.Popen[str]) -> int:
    """Return a running process's peak resident set size on Linux, and 0 on other systems."""
    status_path = Path(f"/proc/{process.pid}/status")
    if not status_path.exists():
        return 0
    return 1024 * int(status_path.read_text().partition("VmHWM:")[2].split()[0])


class Worker:
    """The client of a process that runs `benchmarks.worker.serve_tasks`."""

    def __init__(self, program: Program) -> None:
        self._program = program
        self.process = program.start_process(stdin=subprocess.PIPE, stdout=subprocess.PIPE)

    def measure_task_time(self, task_name: str, arguments: Sequence[object], iteration_count: int) -> float:
        """Return the mean seconds per iteration. Raise RuntimeError if the process has exited."""
        with contextlib.suppress(BrokenPipeError):
            print(json.dumps([task_name, arguments, iteration_count]), file=self.process.stdin, flush=True)
        response = self.process.stdout.readline()
        if not response:
            raise self._program.create_failure_error()
        return float(response)


@contextlib.contextmanager
def start_workers(programs: Mapping[str, Program]) -> Iterator[dict[str, Worker]]:
    """Start a worker for each contender, and kill them all when the context exits."""
    workers = {contender: Worker(program) for contender, program in programs.items()}
    try:
        yield workers
    finally:
        for worker in workers.values():
            worker.process.kill()
            worker.process.communicate()


def measure_workers(
    workers: Mapping[str, Worker],
    task_name: str,
    arguments: Sequence[object],
    round_count: int,
    warmup_arguments: Sequence[object],
) -> Measurements:
    """Time one task on every worker, in interleaved rounds.

    Args:
        workers: The workers, by contender.
        task_name: The task to time.
        arguments: The arguments of the task's factory.
        round_count: The maximum number of rounds.
        warmup_arguments: The arguments for an initial untimed iteration, which triggers compilation.

    Returns:
        Each contender's seconds per iteration in each round, and its peak memory.
    """
    for worker in workers.values():
        worker.measure_task_time(task_name, warmup_arguments, 1)
    # Measure one iteration to compute the iteration count. Its duration is recorded only if it
    # exceeds MAX_TASK_SECONDS.
    estimates = {name: worker.measure_task_time(task_name, arguments, 1) for name, worker in workers.items()}
    seconds = {
        name: [estimate] if estimate > MAX_TASK_SECONDS else [] for name, estimate in estimates.items()
    }
    for _ in range(round_count):
        for name, worker in workers.items():
            if sum(seconds[name]) < MAX_TASK_SECONDS:
                iteration_count = max(round(TIME_SLICE_SECONDS / estimates[name]), 1)
                seconds[name].append(worker.measure_task_time(task_name, arguments, iteration_count))
    return {
        name: Measurement(seconds[name], read_peak_bytes(worker.process)) for name, worker in workers.items()
    }
