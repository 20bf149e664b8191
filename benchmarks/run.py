"""Time this package and its peers on the same workloads, and print a Markdown table.

python -m benchmarks.run                     all rows
python -m benchmarks.run 'step/*' 'job/*'    the rows that match these patterns
"""

import argparse
import importlib.metadata
import importlib.util
import json
import os
import platform
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

from tabulate import tabulate

from benchmarks import command_rows, detector_rows, network_rows
from benchmarks.context import BenchmarkContext, Row
from benchmarks.processes import Measurement
from lbpnet_jax.system import atomic
from lbpnet_jax.system.threads import get_thread_count

CONTENDER_TITLES = {
    "ours": "Ours",
    "eager": "PyTorch",
    "compiled": "torch.compile",
    "caffe": "Caffe",
    "opencv": "Silent-Face",
}
PEERS = ("eager", "compiled", "caffe", "opencv")
ROW_GENERATORS = (
    detector_rows.benchmark_pretrained_detector,
    detector_rows.benchmark_trained_detectors,
    command_rows.measure_startup_time,
    command_rows.measure_pipeline_time,
    network_rows.measure_training_step_time,
    network_rows.measure_scoring_time,
)


def main(argv: Sequence[str] | None = None) -> None:
    arguments = _parse_arguments(argv)
    environment = _describe_environment(arguments)
    rows = []
    with tempfile.TemporaryDirectory(prefix="lbpnet-benchmarks-") as directory:
        context = _create_context(arguments, Path(directory))
        for generate_rows in ROW_GENERATORS:
            for row in generate_rows(context):
                rows.append(row)
                _print_progress(row)
                if arguments.json:
                    _write_json(arguments.json, environment, rows)
    if not rows:
        sys.exit(f"No row matches {' '.join(arguments.rows)}. docs/speed.md lists the rows.")
    print(f"{format_table(rows)}\n\n{environment}")


def format_table(rows: Sequence[Row]) -> str:
    """Tabulate median times and peak memory. The ratio is the fastest peer's time divided by ours."""
    contenders = [name for name in CONTENDER_TITLES if any(name in row.measurements for row in rows)]
    table = []
    for row_name, measurements in rows:
        peer_seconds = [measurements[peer].median_seconds for peer in PEERS if peer in measurements]
        ratio = f"{min(peer_seconds) / measurements['ours'].median_seconds:.2f}x" if peer_seconds else ""
        cells = [
            _format_measurement(measurements[name]) if name in measurements else "" for name in contenders
        ]
        table.append([f"`{row_name}`", ratio, *cells])
    return tabulate(table, ["Row", "Ratio", *(CONTENDER_TITLES[name] for name in contenders)], "github")


def _format_measurement(measurement: Measurement) -> str:
    seconds = measurement.median_seconds
    duration = f"{seconds:.3g} s" if seconds >= 0.9995 else f"{1000 * seconds:.3g} ms"
    return f"{duration}, {measurement.peak_bytes / 1e9:.2f} GB"


def _print_progress(row: Row) -> None:
    cells = [
        f"{CONTENDER_TITLES[contender]} {_format_measurement(measurement)}"
        for contender, measurement in row.measurements.items()
    ]
    print(row.name, *cells, sep=" | ", file=sys.stderr)


def _write_json(path: Path, environment: str, rows: Sequence[Row]) -> None:
    serialized_rows = {
        row.name: {contender: measurement._asdict() for contender, measurement in row.measurements.items()}
        for row in rows
    }
    atomic.write_atomic(
        path, json.dumps({"setting": environment, "rows": serialized_rows}, indent=1).encode()
    )


def _describe_environment(arguments: argparse.Namespace) -> str:
    packages = ["jax", "torch"] if {"eager", "compiled"} & set(arguments.against) else ["jax"]
    versions = ", ".join(f"{package} {importlib.metadata.version(package)}" for package in packages)
    return (
        f"{arguments.device}, {get_thread_count()} {platform.machine()} cores; "
        f"training in {arguments.precision}; "
        f"{'NUAA' if arguments.nuaa else 'generated images'}; Python {platform.python_version()}, {versions}."
        + (" Plain peers." if arguments.plain_peers else "")
    )


def _create_context(arguments: argparse.Namespace, directory: Path) -> BenchmarkContext:
    return BenchmarkContext(
        directory=directory,
        include_patterns=arguments.rows,
        exclude_patterns=arguments.skip,
        contenders=["ours", *arguments.against],
        device=arguments.device,
        precision=arguments.precision,
        round_count=arguments.rounds,
        caffe_python=arguments.caffe,
        opencv_python=arguments.opencv,
        nuaa_path=arguments.nuaa and arguments.nuaa.resolve(),
        face_directories=[path.resolve() for path in arguments.faces],
        fingerprint_directory=arguments.prints and arguments.prints.resolve(),
        tune_peers=not arguments.plain_peers,
    )


def _create_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("rows", nargs="*", default=["*"], help="glob patterns of the rows to run")
    parser.add_argument("--skip", nargs="+", default=[], metavar="PATTERN", help="rows to exclude")
    parser.add_argument("--against", nargs="*", choices=PEERS, help="default: all available peers")
    parser.add_argument("--device", choices=("cpu", "cuda"), default="cpu")
    parser.add_argument("--precision", choices=("float32", "tensorfloat32", "bfloat16"), default="float32")
    parser.add_argument("--caffe", metavar="PYTHON", help="a Python executable that can import Caffe 1.0")
    parser.add_argument("--nuaa", type=Path, metavar="ZIP", help="NormalizedFace.zip; default: synthetic")
    parser.add_argument("--plain-peers", action="store_true", help="use the peers' default LRN and malloc")
    parser.add_argument(
        "--faces", type=Path, nargs="+", default=[], metavar="DIR", help="labeled JPEG frames"
    )
    parser.add_argument("--prints", type=Path, metavar="DIR", help="labeled fingerprints")
    parser.add_argument("--opencv", default=sys.executable, metavar="PYTHON", help="runs the opencv peer")
    parser.add_argument("--rounds", type=int, default=5, help="timings for each contender in each row")
    parser.add_argument("--json", type=Path, metavar="FILE", help="also write every timing to this file")
    return parser


def _parse_arguments(argv: Sequence[str] | None) -> argparse.Namespace:
    parser = _create_parser()
    arguments = parser.parse_args(argv)
    is_cpu = arguments.device == "cpu"
    has_torch = importlib.util.find_spec("torch") is not None
    is_available = {
        "eager": has_torch,
        "compiled": has_torch,
        "caffe": arguments.caffe and is_cpu and arguments.precision == "float32",
        "opencv": arguments.faces and is_cpu,
    }
    if arguments.against is None:
        arguments.against = [peer for peer in PEERS if is_available[peer]]
        if not has_torch:
            print("PyTorch is not installed, so its columns are omitted.", file=sys.stderr)
    unavailable_peers = ", ".join(peer for peer in arguments.against if not is_available[peer])
    if unavailable_peers:
        parser.error(
            f"--against has unavailable peers: {unavailable_peers}. See docs/speed.md for their setup."
        )
    if arguments.nuaa and not arguments.nuaa.is_file():
        parser.error(f"--nuaa={arguments.nuaa} is not a file")
    if arguments.faces and not os.environ.get("LBPNET_WEIGHTS"):
        parser.error("--faces needs LBPNET_WEIGHTS, a directory with the ONNX files listed in docs/speed.md")
    if arguments.rounds < 1:
        parser.error(f"--rounds must be at least 1, not {arguments.rounds}")
    return arguments


if __name__ == "__main__":
    main()
