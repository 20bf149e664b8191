"""Loading of a score file, with its decision threshold from flags or from the adjacent files."""

import json
import logging
from pathlib import Path
from typing import NamedTuple

from lbpnet_jax.data.readers.reader_options import ReaderOptions
from lbpnet_jax.evaluation import thresholds
from lbpnet_jax.evaluation.metrics_json import deserialize_report
from lbpnet_jax.evaluation.results import DataDescription, EvaluationReport
from lbpnet_jax.evaluation.score_csv import read_scores
from lbpnet_jax.evaluation.scores import ScoreSet, require_readable_samples
from lbpnet_jax.experiments import run_directory

_logger = logging.getLogger(__name__)


class ScoreFile(NamedTuple):
    """A score file and its context.

    Attributes:
        test: The file's scores, higher for live.
        threshold: The decision threshold, on the same scale.
        dev: The development scores, if a file was given or found.
        data: The data set of the run that wrote the file, if known.
        warnings: Warnings about the threshold, and those that the run stored.
        is_threshold_from_test: Whether `threshold` was fitted to `test`, which makes the rates optimistic.
    """

    test: ScoreSet
    threshold: float
    dev: ScoreSet | None
    data: DataDescription | None
    warnings: list[str]
    is_threshold_from_test: bool


def load_score_file(
    path: Path,
    reader_options: ReaderOptions,
    *,
    threshold: float | None = None,
    dev_path: Path | None = None,
    low_is_live: bool = False,
) -> ScoreFile:
    """Read a score file, and determine its threshold.

    The threshold is the first available of: `threshold`; the equal error threshold of `dev_path`; that of an
    adjacent metrics.json; the equal error threshold of an adjacent "dev" file; 0.5 if the scores are
    probabilities; and the equal error threshold of the scores themselves.

    Args:
        path: The score file.
        reader_options: How to interpret its labels.
        threshold: The decision threshold, on the file's scale.
        dev_path: A file of development scores.
        low_is_live: Whether low scores mean live. If so, the scores and the threshold are negated.

    Raises:
        UserError: If a file is invalid or lists undecodable samples, or a threshold cannot be fitted.
    """
    sign = -1 if low_is_live else 1

    def read_oriented_scores(file_path: Path) -> ScoreSet:
        score_set = require_readable_samples(read_scores(file_path, reader_options), str(file_path))
        return score_set.negate_scores() if low_is_live else score_set

    test = read_oriented_scores(path)
    run_report = None if low_is_live else _read_adjacent_report(path)
    if threshold is not None:
        threshold = sign * threshold
    elif run_report and dev_path is None:
        threshold = run_report.threshold
        _logger.info("Using the threshold in %s.", path.with_name("metrics.json"))
    dev_path = dev_path or _find_adjacent_dev_file(path)
    dev = read_oriented_scores(dev_path) if dev_path else None

    warnings = []
    if path.name == "scores-dev.csv":
        warnings.append("These are development scores, so the rates are optimistic.")
    if low_is_live:
        warnings.append("With --low-is-live, the scores and the threshold are shown negated.")
    is_threshold_from_test = False
    if threshold is None:
        if dev is not None:
            threshold = thresholds.compute_eer_threshold(dev)
            _logger.info("Using the equal-error threshold of %s.", dev_path)
        elif thresholds.are_probabilities(sign * test.select_assessed().scores):
            threshold = sign * 0.5
            warnings.append("The threshold is 0.5, since neither --threshold nor --dev was given.")
        else:
            threshold = thresholds.compute_eer_threshold(test)
            is_threshold_from_test = True
            warnings.append(
                "The threshold is fitted to the test scores, so the rates are optimistic. Give --dev."
            )
    if run_report and path.name == "scores-eval.csv" and threshold == run_report.threshold:
        warnings += run_report.warnings
    data = run_report.data if run_report else None
    return ScoreFile(test, threshold, dev, data, warnings, is_threshold_from_test)


def _find_adjacent_dev_file(path: Path) -> Path | None:
    """Return the development score file, named as in bob: "dev" replaces the last "eval" in the name."""
    dev_path = path.with_name("dev".join(path.name.rsplit("eval", 1)))
    return dev_path if dev_path != path and dev_path.exists() else None


def _read_adjacent_report(path: Path) -> EvaluationReport | None:
    """Return the report of the run that wrote the score file `path`, or None for another tool's file."""
    if path.name not in run_directory.RESULT_FILES:
        return None
    try:
        report = deserialize_report(json.loads(path.with_name("metrics.json").read_bytes()))
    except OSError, ValueError, TypeError, AttributeError:
        return None
    # `stress` is None if `evaluate` computed the report from a score file instead of a detector.
    return None if report.stress is None else report
