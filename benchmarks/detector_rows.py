"""The rows ready/*, train/* and trained/*, which time the `face` and `fingerprint` detectors.

They need real images, because region detection finds no face or fingerprint in synthetic ones.
"""

import contextlib
import functools
import json
import shutil
import socket
import subprocess
import time
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from benchmarks import inputs
from benchmarks.context import BenchmarkContext, Row
from benchmarks.processes import (
    Measurements,
    Program,
    measure_program,
    measure_programs,
    measure_workers,
    read_peak_bytes,
    start_workers,
)
from benchmarks.server_readiness import check_health
from lbpnet_jax.data.datasets.registry import open_labeled_dataset

FRAMES_PER_ITERATION = 20


class _Server(NamedTuple):
    port: int
    process: subprocess.Popen[str]


def benchmark_pretrained_detector(context: BenchmarkContext) -> Iterator[Row]:
    """Yield the selected ready/* rows, which compare the pretrained face detector with the "opencv" peer."""
    if not context.face_directories:
        return
    contenders = [name for name in context.contenders if name in ("ours", "opencv")]
    detectors = dict.fromkeys(contenders, "face")
    for frame_count in (1, 700):
        row_name = f"ready/process/{frame_count}"
        if context.is_selected(row_name):
            measure_program(_create_predict_program(context, 1, "ours"))  # Populate the ONNX cache.
            create_program = functools.partial(_create_predict_program, context, frame_count)
            yield Row(row_name, measure_programs(context.round_count, contenders, create_program))
    if context.is_selected("ready/frame"):
        yield Row("ready/frame", _measure_frame_latency(context, detectors, is_encoded=False))
    if context.is_selected("ready/serve"):
        with _start_server(context) as server:
            measurements = _measure_frame_latency(
                context, {"server": str(server.port)} | detectors, is_encoded=True
            )
            server_measurement = measurements.pop("server")._replace(
                peak_bytes=read_peak_bytes(server.process)
            )
        yield Row("ready/file", measurements)
        yield Row("ready/serve", measurements | {"ours": server_measurement})


def benchmark_trained_detectors(context: BenchmarkContext) -> Iterator[Row]:
    """Yield the selected train/* and trained/* rows, which compare with the "eager" peer."""
    contenders = [name for name in context.contenders if name in ("ours", "eager")]
    if context.face_directories:
        needs_detector = context.is_selected("trained/frame") or context.is_selected("trained/int8")
        yield from _measure_training_time(
            context, contenders, "face", context.face_directories[0], needs_detector
        )
        yield from _benchmark_trained_face_detector(context, contenders)
    if context.fingerprint_directory:
        yield from _measure_training_time(context, contenders, "fingerprint", context.fingerprint_directory)


def _measure_training_time(
    context: BenchmarkContext,
    contenders: list[str],
    config_name: str,
    source: Path,
    needs_detector: bool = False,
) -> Iterator[Row]:
    cold_row_name = f"train/{config_name}/cold"
    cached_row_name = f"train/{config_name}/cached"
    is_timed = context.is_selected(cold_row_name) or context.is_selected(cached_row_name)
    if not (is_timed or needs_detector):
        return
    shutil.rmtree(context.get_cache_directory("ours"), ignore_errors=True)
    create_program = functools.partial(_create_train_program, context, config_name, source)
    cold_measurements = measure_programs(1, contenders if is_timed else ["ours"], create_program)
    if context.is_selected(cold_row_name):
        yield Row(cold_row_name, cold_measurements)
    if context.is_selected(cached_row_name):
        # The peer has no feature cache, so this row reuses the peer's `cold_measurements`.
        cached_measurements = measure_programs(min(3, context.round_count), ["ours"], create_program)
        yield Row(cached_row_name, cold_measurements | cached_measurements)


def _benchmark_trained_face_detector(context: BenchmarkContext, contenders: list[str]) -> Iterator[Row]:
    detector_path = context.directory / "ours/face/detector.safetensors"
    if context.is_selected("trained/frame"):
        detectors = dict.fromkeys(contenders, str(detector_path))
        yield Row("trained/frame", _measure_frame_latency(context, detectors, is_encoded=False))
    if context.is_selected("trained/int8"):
        onnx_path = detector_path.with_suffix(".onnx")
        flags = (f"--int8={context.face_directories[-1]}", f"--out={onnx_path}")
        measure_program(context.create_lbpnet_program("export", detector_path, *flags))
        detectors = dict.fromkeys(contenders, str(onnx_path))
        yield Row("trained/int8", _measure_frame_latency(context, detectors, is_encoded=False))


def _create_predict_program(context: BenchmarkContext, frame_count: int, contender: str) -> Program:
    list_path = _write_frame_list(context, frame_count)
    if contender == "ours":
        return context.create_lbpnet_program("predict", "face", f"--list={list_path}", "--platform=cpu")
    return context.create_python_program(contender, "-m", "benchmarks.peers.with_opencv", list_path)


def _create_train_program(
    context: BenchmarkContext, config_name: str, source: Path, contender: str
) -> Program:
    # The peer implements only the Silent-Face networks, so all contenders train the "silent_face" config.
    trained_config = "silent_face" if config_name == "face" else config_name
    if contender != "ours":
        workload = json.dumps(inputs.load_workload(trained_config))
        records_path = _copy_dataset(source, context.directory / "copies" / config_name)
        return context.create_python_program(
            contender, "-m", "benchmarks.peers.linear_probes", workload, records_path
        )
    workdir = context.directory / "ours" / config_name
    shutil.rmtree(workdir, ignore_errors=True)
    return context.create_lbpnet_program(
        f"--config={trained_config}",
        f"--config.data.source={source}",
        "--config.report.stress_sample=0",
        f"--workdir={workdir}",
        "--platform=cpu",
    )


def _copy_dataset(source: Path, output_directory: Path) -> Path:
    """Copy the images for a peer, and return the path of a JSON list of [path, is_live, is_test]."""
    output_directory.mkdir(parents=True, exist_ok=True)
    records = []
    for index, record in enumerate(open_labeled_dataset(source).records):
        path = output_directory / str(index)
        path.write_bytes(record.load())
        records.append((str(path), record.live, record.split == "test"))
    records_path = output_directory / "records.json"
    records_path.write_text(json.dumps(records))
    return records_path


def _write_frame_list(context: BenchmarkContext, frame_count: int) -> Path:
    """Write the paths of `frame_count` frames, evenly spaced over all face directories, to a text file."""
    paths = sorted(path for directory in context.face_directories for path in directory.rglob("*.jpg"))
    list_path = context.directory / f"{frame_count}.txt"
    list_path.write_text(
        "\n".join(str(paths[index * len(paths) // frame_count]) for index in range(frame_count))
    )
    return list_path


def _measure_frame_latency(
    context: BenchmarkContext, detectors: dict[str, str], is_encoded: bool
) -> Measurements:
    """Measure the latency per frame. `detectors` maps a contender, or "server", to its DETECTOR argument."""
    list_path = _write_frame_list(context, FRAMES_PER_ITERATION)
    programs = {}
    for name, detector in detectors.items():
        contender = "ours" if name == "server" else name
        arguments = ("-m", "benchmarks.frame_worker", contender, detector, list_path)
        programs[name] = context.create_python_program(contender, *arguments)
    with start_workers(programs) as workers:
        measurements = measure_workers(workers, "frames", [is_encoded], 3 * context.round_count, [is_encoded])
    return {
        name: measurement._replace(
            seconds=[seconds / FRAMES_PER_ITERATION for seconds in measurement.seconds]
        )
        for name, measurement in measurements.items()
    }


@contextlib.contextmanager
def _start_server(context: BenchmarkContext) -> Iterator[_Server]:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
    program = context.create_lbpnet_program("serve", "face", f"--port={port}", "--platform=cpu")
    with program.start_process() as process:
        try:
            while process.poll() is None:
                with contextlib.suppress(ConnectionError, TimeoutError):
                    check_health(port)
                    break
                time.sleep(0.1)
            yield _Server(port, process)
        finally:
            process.terminate()
