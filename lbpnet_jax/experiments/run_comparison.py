"""Comparison of finished runs or score files, with paired significance tests."""

import itertools
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from lbpnet_jax.data.readers.reader_options import ReaderOptions
from lbpnet_jax.errors import UserError
from lbpnet_jax.evaluation import intervals, paired_comparison
from lbpnet_jax.evaluation.metrics import compute_error_curve, compute_metrics, find_fully_unassessed_classes
from lbpnet_jax.evaluation.results import DataDescription
from lbpnet_jax.evaluation.summary import generate_score_warnings
from lbpnet_jax.experiments.score_files import ScoreFile, load_score_file
from lbpnet_jax.reporting.comparison import ComparisonRow, SeedResult, collect_rates
from lbpnet_jax.reporting.differences import DifferenceRow

MAX_RUNS = 28  # `plots` has 28 distinct combinations of line color and line style.
# With more than `MAX_RUNS_FOR_ALL_PAIRS` runs, each run is compared only with the first run.
MAX_RUNS_FOR_ALL_PAIRS = 5


class PairedResults(NamedTuple):
    """The rows of the differences table, and notes on why a difference or an interval is missing."""

    rows: list[DifferenceRow]
    notes: list[str]


def load_runs(paths: Sequence[Path], reader_options: ReaderOptions) -> dict[str, ScoreFile]:
    """Load each run directory or score file, keyed by the shortest path suffix that is unique.

    Raises:
        UserError: If the number of paths is out of range, or a path is repeated, unfinished or invalid.
    """
    if not 2 <= len(paths) <= MAX_RUNS:
        raise UserError(f"compare takes 2 to {MAX_RUNS} runs or score files, not {len(paths)}.")
    return {
        name: load_score_file(_resolve_score_file(path), reader_options)
        for name, path in zip(_derive_unique_names(paths), paths, strict=True)
    }


def create_comparison_row(name: str, run: ScoreFile) -> ComparisonRow:
    curve = compute_error_curve(run.test)
    result = SeedResult(
        rates=collect_rates(compute_metrics(run.test, run.threshold)),
        data=run.data or DataDescription("the images of a score file"),
        curve=curve if curve.has_both_classes else None,
        warnings=list(dict.fromkeys([*run.warnings, *generate_score_warnings(run.test)])),
    )
    return ComparisonRow(name, 1, [result], figure="roc")


def compare_run_pairs(runs: Mapping[str, ScoreFile]) -> PairedResults:
    """Test the differences of every pair or, above `MAX_RUNS_FOR_ALL_PAIRS`, of each run with the first."""
    pairs = list(itertools.combinations(runs, 2))
    if len(runs) > MAX_RUNS_FOR_ALL_PAIRS:
        pairs = pairs[: len(runs) - 1]
    results = [_compare_run_pair(runs, first_name, second_name) for first_name, second_name in pairs]
    rows = [row for result in results for row in result.rows]
    notes = [note for result in results for note in result.notes]
    return PairedResults(rows, notes)


def _compare_run_pair(runs: Mapping[str, ScoreFile], first_name: str, second_name: str) -> PairedResults:
    """Return the paired differences of two runs, with notes on any omitted difference or interval."""
    first_run = runs[first_name]
    second_run = runs[second_name]
    first = first_run.test
    second = paired_comparison.align_scores(first, second_run.test)
    if second is None:
        note = (
            f"{first_name} and {second_name} do not name the same images, so their scores cannot be paired."
        )
        return PairedResults([], [note])
    # If `first` has no subject or clip IDs, derive the resampling units from the second run's records.
    if not intervals.find_resampling_units(first):
        second = second_run.test
        first = paired_comparison.align_scores(second, first) or first

    thresholds = (first_run.threshold, second_run.threshold)
    differences = paired_comparison.compute_differences(first, second, thresholds, intervals.RESAMPLE_COUNT)
    significant_rates = paired_comparison.find_significant_rates(
        first, second, thresholds, intervals.RESAMPLE_COUNT, differences
    )

    notes = [
        f"{name} has no score for any {label} image, so its differences are undefined."
        for name in (first_name, second_name)
        for label in find_fully_unassessed_classes(runs[name].test)
    ]
    if any(
        difference.is_significant and name not in significant_rates
        for name, difference in differences.items()
    ):
        notes.append(
            f"Some differences between {first_name} and {second_name} depend on unassessed attacks (APNRR). "
            "They are not significant on the attacks that both scored, so they favor neither."
        )
    if first_run.is_threshold_from_test or second_run.is_threshold_from_test:
        differences.pop("hter", None)
        notes.append("HTER is omitted where a threshold was fitted to the test scores.")
    if any(difference.low is None for difference in differences.values()):
        notes.append(
            "An interval needs two or more known subjects in each class, and a difference that varies "
            "between them."
        )
    units = intervals.find_resampling_units(first)
    if units and units.field == "clip":
        notes.append("Without subjects, clips are resampled, so the intervals apply to these subjects only.")

    rows = []
    for rate_name, difference in differences.items():
        better_name = ""
        if rate_name in significant_rates:
            is_second_better = (difference.value > 0) == (rate_name in intervals.HIGHER_IS_BETTER)
            better_name = second_name if is_second_better else first_name
        rows.append(DifferenceRow(first_name, second_name, rate_name, difference, better_name))
    return PairedResults(rows, notes)


def _resolve_score_file(path: Path) -> Path:
    if not path.is_dir():
        return path
    if not all((path / name).exists() for name in ("scores-eval.csv", "metrics.json")):
        raise UserError(
            f"{path} holds no finished run. For a study, give directories such as runs/NAME/seed-0."
        )
    return path / "scores-eval.csv"


def _derive_unique_names(paths: Sequence[Path]) -> list[str]:
    # Unlike Path.resolve, abspath preserves the names of symbolic links.
    absolute_paths = [Path(os.path.abspath(path)) for path in paths]  # noqa: PTH100
    components = [(path.parent if path.name == "scores-eval.csv" else path).parts for path in absolute_paths]
    for length in range(1, max(map(len, components)) + 1):
        names = ["/".join(parts[-length:]) for parts in components]
        if len(set(names)) == len(names):
            return names
    raise UserError("One run is given twice. Give each once.")
