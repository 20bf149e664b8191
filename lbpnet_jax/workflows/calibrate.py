"""The `calibrate` command."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from lbpnet_jax.data.messages import format_skip_reasons
from lbpnet_jax.data.readers.readability import check_readability
from lbpnet_jax.data.readers.reader_options import ReaderOptions
from lbpnet_jax.data.readers.unlabeled import open_unlabeled_captures
from lbpnet_jax.data.readers.verification import annotate_images, annotate_near_duplicates
from lbpnet_jax.data.records import Record
from lbpnet_jax.detector_io import detector_file
from lbpnet_jax.detector_io.loading import is_onnx_path
from lbpnet_jax.evaluation.calibration import calibrate_threshold
from lbpnet_jax.evaluation.live_calibration import calibrate_to_camera
from lbpnet_jax.evaluation.scorer import Scorer
from lbpnet_jax.experiments import evaluation_data
from lbpnet_jax.inference.captures import Captures
from lbpnet_jax.inference.detector import Detector
from lbpnet_jax.inference.onnx_file import replace_threshold
from lbpnet_jax.inference.verdicts import Prediction
from lbpnet_jax.system import atomic, gcs

_UNLABELED_NOTE = "The source has no labels, so every capture counts as live."


class CalibratedDetector(NamedTuple):
    """The detector with its new threshold, and a text summary of the expected error rates."""

    detector: Detector
    summary: str


def calibrate_detector(
    detector: Detector,
    source: str,
    *,
    apcer: float | None,
    bpcer: float | None,
    split: str | None,
    reference: Captures | None,
    reader_options: ReaderOptions,
    skip_corrupt: bool = False,
    allow_lower_threshold: bool = False,
) -> CalibratedDetector:
    """Select a new threshold on captures that the detector was not trained on.

    Args:
        detector: The detector to calibrate.
        source: Labeled data, as in `--source`, or live captures without labels.
        apcer: The target APCER. Without either target, the threshold is at the equal error rate or, if
            `source` has no attacks, follows `calibrate_to_camera`.
        bpcer: The target BPCER.
        split: The split to use. None selects the validation split, the training split, or unsplit records.
        reference: Live images for a Siamese detector to compare with.
        reader_options: How to interpret the source's layout and labels.
        skip_corrupt: Whether to skip undecodable files instead of raising an error.
        allow_lower_threshold: Whether the threshold may decrease although no attack was scored.

    Raises:
        UserError: If the data is invalid, includes training images, or cannot determine a threshold.
    """
    is_unlabeled_allowed = apcer is None and not reader_options.layout
    dataset = open_unlabeled_captures(source) if is_unlabeled_allowed else None
    if dataset:
        dataset = check_readability(dataset, skip_corrupt=skip_corrupt)
        dataset = dataclasses.replace(dataset, notes=[*dataset.notes, _UNLABELED_NOTE])
    else:
        splits = (split,) if split else ("validation", "train", "")
        dataset = evaluation_data.load_split(source, splits, reader_options, skip_corrupt)
    is_camera_calibration = apcer is None and bpcer is None and all(record.live for record in dataset.records)
    # Only `Scorer` uses near-duplicate groups. `annotate_near_duplicates` requires SciPy, which is not
    # included in a slim install.
    annotate_dataset = annotate_images if is_camera_calibration else annotate_near_duplicates
    dataset = annotate_dataset(dataset).dataset
    evaluation_data.require_no_training_images(detector, dataset.records)
    if is_camera_calibration:
        frames = _predict_frames(detector, dataset.records, reference)
        calibration = calibrate_to_camera(
            frames, detector.threshold, allow_lower_threshold=allow_lower_threshold
        )
    else:
        scorer = Scorer(detector, dataset.records, reference)
        calibration = calibrate_threshold(
            scorer(scorer.probes),
            detector.threshold,
            apcer=apcer,
            bpcer=bpcer,
            allow_lower_threshold=allow_lower_threshold,
        )
    lines = [
        *calibration.summary_lines,
        *dataset.notes,
        *format_skip_reasons(dataset.skip_reasons),
        "The threshold is fitted to these images, so evaluate it on others.",
    ]
    return CalibratedDetector(
        dataclasses.replace(detector, threshold=calibration.threshold), "\n".join(lines)
    )


def write_calibrated_detector(detector: Detector, original_path: Path, output_path: Path) -> None:
    """Write `detector` as an export if `output_path` ends in .onnx, and otherwise as a detector file.

    Args:
        detector: The detector at `original_path`, with a new threshold.
        original_path: The argument of `load`.
        output_path: The file to write. It must end in .onnx if `original_path` does.
    """
    if is_onnx_path(original_path):
        content = gcs.resolve_path(original_path).read_bytes()
        atomic.write_atomic(output_path, replace_threshold(content, detector.threshold, str(original_path)))
    elif is_onnx_path(output_path):
        # Import `export_onnx` lazily, because its module imports JAX.
        from lbpnet_jax.export.onnx_export import export_onnx

        atomic.write_atomic(output_path, export_onnx(detector).content)
    else:
        detector_file.write_detector(detector, output_path)


def _predict_frames(
    detector: Detector, records: Sequence[Record], reference: Captures | None
) -> list[Prediction]:
    """Return a prediction for each still image, and for each sampled frame of a clip."""
    captures = (record.load() for record in records)
    results = detector.score_captures(captures, detector.enroll_references(reference))
    return [frame for result in results for frame in result.frames.values()]
