"""The handler of each command, which maps its flags to a workflow and returns the exit status.

Handlers import their dependencies lazily, so that a command loads JAX only if it needs it.
"""

import dataclasses
import hashlib
import io
import os
import sys
from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from absl import logging

from lbpnet_jax.errors import UserError
from lbpnet_jax.system import atomic, gcs

UNASSESSED_EXIT_STATUS = 3


def handle_train_command(arguments: Namespace) -> int:
    from lbpnet_jax.config import apply_overrides, load_config

    config = apply_overrides(load_config(arguments.config), arguments.overrides)
    if "rows" in config:
        raise UserError(f"{arguments.config} is a study config. Run it with: lbpnet study.")

    _initialize_job(arguments)

    from lbpnet_jax import distributed
    from lbpnet_jax.evaluation.metrics_json import deserialize_report
    from lbpnet_jax.experiments import run_directory
    from lbpnet_jax.reporting.terminal import format_summary
    from lbpnet_jax.workflows import train

    workdir = arguments.workdir or run_directory.get_default_workdir(Path(arguments.config).stem, config)
    if not arguments.workdir and Path(arguments.config).suffix == ".json":
        workdir = gcs.resolve_path(arguments.config).parent
    metrics = train.train(config, workdir)
    if distributed.is_leader():
        print(f"\nReport: {workdir / 'report.html'}\nDetector: {workdir / 'detector.safetensors'}\n")
        print(format_summary(deserialize_report(metrics), config.published))
    return 0


def handle_study_command(arguments: Namespace) -> int:
    from lbpnet_jax.config import apply_overrides, load_config

    config = apply_overrides(load_config(arguments.config), arguments.overrides)

    _initialize_job(arguments)

    from lbpnet_jax import distributed
    from lbpnet_jax.experiments import run_directory
    from lbpnet_jax.workflows import study

    workdir = arguments.workdir or run_directory.get_default_workdir(Path(arguments.config).stem, config)
    table = study.run_study(config, workdir, arguments.shard)
    if distributed.is_leader():
        print(f"\nTables and curves: {workdir}\n\n{table}")
    return 0


def handle_prepare_command(arguments: Namespace) -> int:
    from lbpnet_jax.data.audit import dataset_audit
    from lbpnet_jax.data.datasets import registry

    dataset = registry.load_dataset(arguments.name, arguments.source, skip_corrupt=arguments.skip_corrupt)
    print(dataset_audit.format_audit(dataset_audit.audit_dataset(dataset)))
    return 0


def handle_predict_command(arguments: Namespace) -> int:
    paths = list(arguments.paths)
    for list_path in arguments.list:
        from lbpnet_jax.data.readers.tables import read_path_list

        paths += read_path_list(list_path)
    kind = "file of LivDet scores" if arguments.format == "livdet" else "file of predictions"
    reference_paths = arguments.reference or []
    _validate_output_path(arguments.out, kind, arguments.detector, *paths, *arguments.list, *reference_paths)
    detector = _load_detector(arguments.detector, arguments.platform)

    from lbpnet_jax.workflows.predict import write_predictions

    with _open_text_output(arguments.out) as output_file:
        verdict_counts = write_predictions(
            detector,
            paths,
            output_file,
            output_format=arguments.format,
            reference=arguments.reference,
            heatmap_directory=arguments.heatmaps,
            each_frame=arguments.frames,
        )
    logging.info(
        "%d live, %d spoof, %d unassessed.",
        verdict_counts["live"],
        verdict_counts["spoof"],
        verdict_counts["unassessed"],
    )
    return UNASSESSED_EXIT_STATUS if verdict_counts["unassessed"] else 0


def handle_evaluate_command(arguments: Namespace) -> int:
    from lbpnet_jax.detector_io.loading import is_pretrained_name
    from lbpnet_jax.evaluation.groups import parse_column_list
    from lbpnet_jax.evaluation.summary import SummaryOptions
    from lbpnet_jax.reporting.terminal import format_summary
    from lbpnet_jax.workflows import evaluate

    workdir = _get_report_workdir(arguments)
    options = SummaryOptions(arguments.clip_pooling, parse_column_list(",".join(arguments.group_by)))
    if arguments.source:
        if arguments.threshold is not None or arguments.dev:
            raise UserError("A detector is evaluated at its stored threshold. Change that with calibrate.")
        if arguments.low_is_live:
            raise UserError("--low-is-live is for a score file. A detector's scores are high for live.")
        report = evaluate.evaluate_detector(
            _load_detector_with_hashes(arguments.file, arguments.platform),
            arguments.source,
            workdir,
            split=arguments.split,
            reference=arguments.reference,
            stress_sample=arguments.stress_sample,
            gallery_size=arguments.gallery,
            options=options,
            skip_corrupt=arguments.skip_corrupt,
            reader_options=_create_reader_options(arguments),
        )
    elif arguments.file.suffix.lower() in (".safetensors", ".onnx") or is_pretrained_name(arguments.file):
        raise UserError("Evaluating a detector needs labeled images: give --source=PATH.")
    elif arguments.skip_corrupt:
        raise UserError("--skip-corrupt applies to --source. In a score file, delete the rows instead.")
    else:
        report = evaluate.evaluate_scores(
            arguments.file,
            workdir,
            threshold=arguments.threshold,
            dev_path=arguments.dev,
            reader_options=_create_reader_options(arguments),
            low_is_live=arguments.low_is_live,
            options=options,
        )
    print(f"\nReport: {workdir / 'report.html'}\n\n{format_summary(report)}")
    return 0


def handle_calibrate_command(arguments: Namespace) -> int:
    from lbpnet_jax.detector_io.loading import is_onnx_path

    writes_export = is_onnx_path(arguments.out)
    if is_onnx_path(arguments.detector) and not writes_export:
        raise UserError(f"A calibrated export is an export too, so --out={arguments.out} must end in .onnx.")
    output_kind = "exported detector" if writes_export else "detector file"
    _validate_output_path(arguments.out, output_kind, arguments.detector)
    detector = _load_detector_with_hashes(arguments.detector, arguments.platform)

    from lbpnet_jax.workflows.calibrate import calibrate_detector, write_calibrated_detector

    calibrated, summary = calibrate_detector(
        detector,
        arguments.source,
        apcer=arguments.apcer,
        bpcer=arguments.bpcer,
        skip_corrupt=arguments.skip_corrupt,
        allow_lower_threshold=arguments.allow_lower_threshold,
        split=arguments.split,
        reference=arguments.reference,
        reader_options=_create_reader_options(arguments),
    )
    write_calibrated_detector(calibrated, arguments.detector, arguments.out)
    _print_summary(f"{summary}\nWrote {arguments.out}.", arguments.out)
    return 0


def handle_compare_command(arguments: Namespace) -> int:
    from lbpnet_jax.workflows.compare import compare_runs

    workdir = _get_report_workdir(arguments)
    tables = compare_runs(arguments.runs, workdir, _create_reader_options(arguments))
    print(f"Tables and curves: {workdir}\n\n{tables}")
    return 0


def handle_export_command(arguments: Namespace) -> int:
    _validate_output_path(arguments.out, "exported detector", arguments.detector)
    from lbpnet_jax.export import onnx_export, quantization

    detector = _load_detector(arguments.detector, arguments.platform)
    if arguments.int8:
        content, changed_count, checked_count = quantization.export_int8(detector, arguments.int8)
        verification = f"int8 changes {changed_count} of {checked_count} verdicts"
    else:
        content, difference = onnx_export.export_onnx(detector)
        verification = f"onnxruntime's logits differ from JAX's by at most {difference:.1e}"
    atomic.write_atomic(arguments.out, content)
    _print_summary(f"Wrote {arguments.out}, of {len(content) / 1e6:.1f} MB. {verification}.", arguments.out)
    return 0


def handle_serve_command(arguments: Namespace) -> int:
    from lbpnet_jax.serving import ServerConfig, create_app, listener

    config = ServerConfig(
        max_megabytes=arguments.max_megabytes,
        max_megapixels=arguments.max_megapixels,
        max_frames=arguments.max_frames,
        max_queue=arguments.max_queue,
        max_seconds=arguments.max_seconds,
        cors_origins=arguments.cors_origin or (),
    )
    allow_remote = bool(config.token) or arguments.no_token
    with listener.create_listener(arguments.host, arguments.port, allow_remote=allow_remote) as socket:
        detector = _load_detector(arguments.detector, arguments.platform)
        if arguments.threshold is not None:
            detector = dataclasses.replace(detector, threshold=arguments.threshold)
        listener.serve_app(create_app(detector, config), socket)
    return 0


def handle_cache_command(arguments: Namespace) -> int:
    from lbpnet_jax.workflows.cache import clear_caches, describe_caches

    if arguments.clear:
        print(f"Deleted {clear_caches() / 1e6:.1f} MB.\n")
    print(describe_caches())
    return 0


def _initialize_job(arguments: Namespace) -> None:
    from lbpnet_jax import runtime

    cluster = runtime.ClusterOptions(arguments.coordinator, arguments.processes, arguments.process_id)
    runtime.initialize_runtime(arguments.platform, cluster)

    from lbpnet_jax import distributed

    if distributed.is_multihost():  # Hosts other than the leader log only errors.
        logging.get_absl_handler().addFilter(
            lambda record: distributed.is_leader() or record.levelname == "ERROR"
        )


def _load_detector(path: Path, platform: str | None) -> Any:
    from lbpnet_jax.detector_io.loading import is_onnx_path, load
    from lbpnet_jax.system.platforms import is_cpu_only

    is_export = is_onnx_path(path)
    if is_export and platform not in (None, "cpu"):
        raise UserError(f"An exported detector runs on the CPU. For {platform}, give its .safetensors file.")
    if platform == "cpu":
        # JAX reads `JAX_PLATFORMS` on import, which may happen later, in `load`.
        os.environ["JAX_PLATFORMS"] = "cpu"
    if not (is_export or is_cpu_only(platform)):
        from lbpnet_jax import runtime

        runtime.initialize_runtime(platform)
    return load(path)


def _load_detector_with_hashes(path: Path, platform: str | None) -> Any:
    from lbpnet_jax.inference.image_hashes import attach_image_hashes

    return attach_image_hashes(_load_detector(path, platform), path.parent)


def _print_summary(summary: str, output_path: Path) -> None:
    """Print `summary` to stdout, or to stderr if `output_path` is a stream and may itself be stdout."""
    print(summary, file=sys.stderr if atomic.is_stream(output_path) else sys.stdout)


def _get_report_workdir(arguments: Namespace) -> Path:
    """Return --workdir, or else a directory named by the hash of the flags that affect the results."""
    values = {flag: value for flag, value in vars(arguments).items() if flag not in ("verbosity", "threads")}
    # Omit the default values of flags added after 0.1.0, so that default workdir names are unchanged.
    added_defaults = [("group_by", []), ("clip_pooling", "mean")]
    values = {flag: value for flag, value in values.items() if (flag, value) not in added_defaults}
    flags_hash = hashlib.sha256(repr(Namespace(**values)).encode(errors="replace")).hexdigest()[:8]
    return arguments.workdir or Path("runs") / f"{arguments.command}-{flags_hash}"


def _create_reader_options(arguments: Namespace) -> Any:
    from lbpnet_jax.data.readers.reader_options import ReaderOptions

    return ReaderOptions(vars(arguments).get("layout", ""), arguments.live_label, is_from_config=False)


def _validate_output_path(path: Path | None, kind: str, *inputs: str | Path) -> None:
    if path is not None:
        from lbpnet_jax.inference.output_files import require_replaceable_file

        require_replaceable_file(path, kind, "--out", *inputs)


@contextmanager
def _open_text_output(path: Path | None) -> Iterator[Any]:
    if path is None:
        yield sys.stdout
        return
    with atomic.open_atomic(path) as file:
        text_file = io.TextIOWrapper(file, "utf-8", errors="surrogateescape", newline="", write_through=True)
        yield text_file
        text_file.detach()
