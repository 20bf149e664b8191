"""The commands and their flags.

The default workdir of `evaluate` and `compare` is a hash of their flags' names and values, in this order.
"""

from argparse import Action, ArgumentParser, Namespace
from collections.abc import Callable
from pathlib import Path
from typing import Any, NoReturn

from lbpnet_jax import __version__
from lbpnet_jax.cli.argument_types import (
    parse_address,
    parse_count,
    parse_finite_number,
    parse_port,
    parse_positive_count,
    parse_positive_number,
    parse_rate,
    parse_score,
    parse_shard,
)
from lbpnet_jax.config_schema import DEFAULTS, FIELDS
from lbpnet_jax.serving import ServerConfig

_OVERRIDES_HELP = "Any config field can be set, as in --config.seed=1 --config.data.source=PATH."
_EXIT_STATUS_HELP = "Exits with 3 if any capture is unassessed."
_TOKEN_HELP = (
    "If LBPNET_TOKEN is set, requests must send it as a bearer token. "
    "A --host other than loopback needs LBPNET_TOKEN or --no-token."
)
_DETECTOR_HELP = "a detector file, or a pretrained face detector: face or silent_face"
_SOURCE_HELP = "a labeled directory, manifest or archive"


class _StoreOnceAction(Action):
    """An action that rejects a flag repeated with a different value. argparse would keep the last value."""

    def __call__(
        self, parser: ArgumentParser, namespace: Namespace, value: Any, flag: str | None = None
    ) -> None:
        seen_values = vars(namespace).setdefault("_seen_values", {})
        if seen_values.setdefault(self.dest, value) != value:
            parser.error(format_repeated_flag_error(str(flag)))
        setattr(namespace, self.dest, value)


class _StrictParser(ArgumentParser):
    """A parser that rejects abbreviated and repeated flags, and prints single-line usage errors."""

    def __init__(self, **options: Any) -> None:
        super().__init__(allow_abbrev=False, **options)
        self.register("action", None, _StoreOnceAction)

    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: {message}. See {self.prog} --help.\n")


def format_repeated_flag_error(flag: str) -> str:
    advice = "Join sources with commas" if flag.endswith("source") else "Keep one"
    return f"{flag} is given twice. {advice}"


def create_parser() -> ArgumentParser:
    """Return the parser of every command and flag, except --config.FIELD."""
    parser = _StrictParser(
        prog="lbpnet",
        description="Presentation attack detection for faces and fingerprints.",
        epilog="The default command is train: lbpnet --config=demo. Each command has its own --help.",
    )
    parser.add_argument("--version", action="version", version=f"%(prog)s {__version__}")
    subparsers = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def add_command(
        name: str, add_flags: Callable[[ArgumentParser], None], summary: str, epilog: str | None = None
    ) -> None:
        description = f"{summary[0].upper()}{summary[1:]}."
        command = subparsers.add_parser(name, help=summary, description=description, epilog=epilog)
        _add_common_flags(command)
        add_flags(command)

    add_command("train", _add_training_flags, "train and test a detector in a run directory", _OVERRIDES_HELP)
    add_command(
        "study", _add_study_flags, "run a grid of configs and seeds, and tabulate it", _OVERRIDES_HELP
    )
    add_command("prepare", _add_prepare_flags, "build a data set under TFDS_DATA_DIR, and print its audit")
    add_command("predict", _add_predict_flags, "score images, videos and directories", _EXIT_STATUS_HELP)
    add_command("evaluate", _add_evaluate_flags, "compute error rates of a detector or of a score file")
    add_command("calibrate", _add_calibrate_flags, "adapt the threshold to a camera, or to a target rate")
    add_command("compare", _add_compare_flags, "tabulate runs or score files, and test their differences")
    add_command("export", _add_export_flags, "convert a detector to ONNX, and verify it in onnxruntime")
    add_command("serve", _add_serve_flags, "serve a detector over HTTP, with a demo page", _TOKEN_HELP)
    add_command("cache", _add_cache_flags, "show the cache directories and their sizes")
    return parser


def _add_common_flags(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("--platform", choices=("cpu", "cuda", "tpu"), help="the JAX platform; fails if it is unavailable")
    add(
        "--threads",
        type=parse_positive_count,
        metavar="N",
        help="CPU threads; default: LBPNET_THREADS, or else the CPU affinity and the container's quota",
    )
    add(
        "--verbosity",
        type=int,
        choices=(-2, -1, 0, 1),
        default=0,
        help="-2: errors; -1: warnings; 0, the default: progress; 1: every library's log",
    )
    add("--code", action="append", metavar="FILE", help="a config file or module that registers your network")


def _add_training_flags(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("--config", required=True, help="a config file, or the name of a shipped config")
    add("--workdir", help="a directory or gs://BUCKET/PATH; default: runs/NAME-HASH, with the config's hash")
    add("--coordinator", type=parse_address, metavar="HOST:PORT", help="multi-host: process 0's address")
    add("--processes", type=int, metavar="N", help="multi-host: the number of processes")
    add("--process-id", type=int, metavar="I", help="multi-host: this process's index, from 0")


def _add_study_flags(parser: ArgumentParser) -> None:
    _add_training_flags(parser)
    parser.add_argument(
        "--shard", type=parse_shard, metavar="I/N", help="run shard I of N, from 0; a Slurm array sets it"
    )


def _add_prepare_flags(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("name", help="such as nuaa/normalized or livdet/2013_biometrika")
    add("--source", default="", help="the archive or directory")
    add("--skip-corrupt", action="store_true", help="exclude corrupt files, and record their names")


def _add_predict_flags(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("detector", type=Path, help=_DETECTOR_HELP)
    add("paths", nargs="*", metavar="path")
    add(
        "--list",
        type=Path,
        action="append",
        default=[],
        metavar="FILE",
        help="a text file with one path per line",
    )
    add("--out", type=Path, help="default: standard output")
    add("--format", choices=("csv", "livdet"), default="csv", help="livdet: one score of 0-100 per line")
    add("--frames", action="store_true", help="follow a clip's row with a row for each frame")
    add("--heatmaps", type=Path, metavar="DIR", help="write an attribution heat map for each image")
    _add_reference_flag(parser)


def _add_evaluate_flags(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "file",
        type=Path,
        help="a detector file, face for the pretrained one, or a score file in bob's format",
    )
    add("--source", help=f"for a detector: {_SOURCE_HELP}")
    add("--workdir", type=Path, help="default: runs/evaluate-HASH")
    add(
        "--stress-sample",
        type=parse_count,
        default=DEFAULTS["report.stress_sample"],
        metavar="N",
        help="images per stress test; 0 skips",
    )
    add("--gallery", type=parse_count, default=0, metavar="N", help="show the images of the N worst errors")
    add(
        "--group-by",
        action="append",
        default=[],
        metavar="COLUMN",
        help="give error rates by this manifest or score file column; may be repeated",
    )
    add(
        "--clip-pooling",
        choices=FIELDS["report.clip_pooling"].choices,
        default=DEFAULTS["report.clip_pooling"],
        help="a clip's score from its frames' scores; default: %(default)s",
    )
    add("--low-is-live", action="store_true", help="for scores: a lower score means live")
    add_exclusive = parser.add_mutually_exclusive_group().add_argument
    add_exclusive("--threshold", type=parse_finite_number, help="for scores: the minimum accepted score")
    add_exclusive("--dev", type=Path, help="for scores: the development scores that determine the threshold")
    _add_source_flags(parser, default_split="test")


def _add_calibrate_flags(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("detector", type=Path, help=_DETECTOR_HELP)
    add("--source", required=True, help=f"a directory or clip of about 20 live frames; or {_SOURCE_HELP}")
    add("--out", type=Path, required=True, help="the new detector file; a name in .onnx gives an export")
    add_exclusive = parser.add_mutually_exclusive_group().add_argument
    add_exclusive("--apcer", type=parse_rate, help="the maximum APCER of any attack type: 0.01 or 1%%")
    add_exclusive("--bpcer", type=parse_rate, help="the maximum BPCER; needs no attack data")
    add(
        "--allow-lower-threshold",
        action="store_true",
        help="let the threshold decrease without attack data; more attacks will be accepted",
    )
    _add_source_flags(parser, default_split="validation, or else train,")


def _add_source_flags(parser: ArgumentParser, default_split: str) -> None:
    add = parser.add_argument
    splits = ("train", "validation", "test", "all")
    add("--split", choices=splits, help=f"default: {default_split} if the source has splits")
    add("--skip-corrupt", action="store_true", help="exclude missing or undecodable files from every rate")
    add("--layout", default="", help="the role of each directory level, as in label/subject")
    add("--live-label", default="", metavar="N", help="the numeric label that means live in a manifest")
    _add_reference_flag(parser)


def _add_reference_flag(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--reference", action="append", metavar="PATH", help="for a Siamese network: a live image"
    )


def _add_compare_flags(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("runs", nargs="+", type=Path, metavar="RUN", help="a run directory or a score file")
    add("--workdir", type=Path, help="default: runs/compare-HASH")
    add("--live-label", default="", metavar="N", help="the numeric label that means live in a score file")


def _add_export_flags(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("detector", type=Path, help=_DETECTOR_HELP)
    add("--out", type=Path, required=True, help="the ONNX file")
    add("--int8", metavar="PATH", help="quantize to 8 bits, if that preserves the verdicts on these images")


def _add_serve_flags(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("detector", type=Path, help=_DETECTOR_HELP)
    add("--host", default="127.0.0.1", help="default: %(default)s, the loopback interface")
    add("--port", type=parse_port, default=8000, help="default: %(default)s; 0 selects a free port")
    add("--no-token", action="store_true", help="allow unauthenticated requests on any address")
    add("--threshold", type=parse_score, help="the minimum score of a live capture; default: the detector's")
    add(
        "--cors-origin",
        action="append",
        metavar="ORIGIN",
        help="let pages of this origin call the server, as in https://app.example.com; repeatable",
    )
    defaults = ServerConfig()
    for flag, parse, default, subject in (
        ("--max-megabytes", parse_positive_number, defaults.max_megabytes, "the size of a request body"),
        ("--max-megapixels", parse_positive_number, defaults.max_megapixels, "the size of an image or frame"),
        ("--max-frames", parse_positive_count, defaults.max_frames, "the length of a clip"),
        (
            "--max-queue",
            parse_positive_count,
            defaults.max_queue,
            "requests that are waiting or being scored",
        ),
        ("--max-seconds", parse_positive_number, defaults.max_seconds, "the time from upload to response"),
    ):
        add(flag, type=parse, default=default, metavar="N", help=f"limits {subject}; default: {default}")


def _add_cache_flags(parser: ArgumentParser) -> None:
    parser.add_argument("--clear", action="store_true", help="first delete the entries that lbpnet created")
