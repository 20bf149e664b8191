"""Stores each trial's outcome, and aggregates the stored outcomes into the study's table."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from ml_collections import ConfigDict

from lbpnet_jax import migrations
from lbpnet_jax.errors import UserError, format_error
from lbpnet_jax.evaluation.metrics import compute_error_curve
from lbpnet_jax.evaluation.metrics_json import deserialize_report
from lbpnet_jax.evaluation.reference_results import REFERENCE_RESULTS
from lbpnet_jax.evaluation.score_csv import read_scores
from lbpnet_jax.experiments import study_selection
from lbpnet_jax.experiments.study_plan import Trial
from lbpnet_jax.reporting import comparison
from lbpnet_jax.system import atomic, locks
from lbpnet_jax.workflows.grid import Row


class TrialOutcome(NamedTuple):
    """The result of a trial. Both fields are empty if the trial has not run.

    Attributes:
        failure: The error message, if it failed.
        metrics: The content of its metrics.json, if it succeeded.
    """

    failure: str = ""
    metrics: dict[str, Any] | None = None


def write_trial_outcome(trial: Trial, outcome: TrialOutcome) -> None:
    """Write seed-N.json beside the trial's run directory."""
    content = {"config": trial.identifying_fields, "failure": outcome.failure, "metrics": outcome.metrics}
    atomic.write_atomic(trial.workdir.with_suffix(".json"), json.dumps(content, indent=2))


def read_trial_outcome(trial: Trial) -> TrialOutcome:
    """Return the trial's stored outcome, or an empty outcome if none is stored for this config."""
    path = trial.workdir.with_suffix(".json")
    if not path.exists():
        return TrialOutcome()
    content = json.loads(path.read_bytes())
    stored_fields = migrations.migrate_code_descriptions(content["config"], trial.identifying_fields)
    if stored_fields != trial.identifying_fields:
        return TrialOutcome()
    return TrialOutcome(content["failure"], content["metrics"])


def write_table(study: ConfigDict, rows: Sequence[Row], trials: Sequence[Trial], workdir: Path) -> str:
    """Write the tables and ROC curves of the trials that have finished.

    Args:
        study: The study's config.
        rows: The rows of the table.
        trials: The trials of all shards.
        workdir: The study's directory.

    Returns:
        The table as Markdown.
    """
    # Read the trial outcomes while holding the lock, so that a shard never overwrites the table with a less
    # complete table.
    with locks.acquire_lock(workdir / ".table.lock", wait=True):
        table_rows = [
            _aggregate_trial_outcomes(row, [trial for trial in trials if trial.run == row.run])
            for row in rows
        ]
        columns = study.columns
        note = study.note
        if study.get("select_by"):
            columns = tuple(dict.fromkeys((study.select_by, *columns)))
            table_rows = study_selection.mark_best_row(table_rows, study.select_by)
            note = f"{study_selection.describe_selection(table_rows, study.select_by)} {note}".strip()
        if study.get("mean_row"):
            measured_rows = [row for row in table_rows if row.planned_seed_count]
            table_rows.append(comparison.compute_mean_row(measured_rows, columns))
        return comparison.write_comparison(workdir, study.title, columns, table_rows, note)


def _aggregate_trial_outcomes(row: Row, trials: Sequence[Trial]) -> comparison.ComparisonRow:
    results = []
    errors = []
    for trial in trials:
        outcome = read_trial_outcome(trial)
        if outcome.failure:
            errors.append(f"{trial.name} failed: {outcome.failure}")
        elif outcome.metrics:
            try:
                results.append(_create_seed_result(row, trial, outcome.metrics))
            except (UserError, OSError) as error:
                errors.append(f"{trial.name}: {format_error(error)}")
    reference_key = row.published
    if trials and not reference_key:
        reference_key = trials[0].config.published + (f"/{row.part[1]}" if row.part else "")
    reference = REFERENCE_RESULTS.get(reference_key)
    return comparison.ComparisonRow(row.label, len(trials), results, errors, reference, row.figure)


def _create_seed_result(row: Row, trial: Trial, metrics: dict[str, Any]) -> comparison.SeedResult:
    report = deserialize_report(metrics)
    assert report.data is not None
    rates = comparison.collect_report_rates(report, row.part)
    curve = None
    if row.figure and rates["eer"] is not None:
        scores = read_scores(trial.workdir / "scores-eval.csv")
        curve = compute_error_curve(scores.select_group(*row.part) if row.part else scores)
    clip_pooling = report.clips.pooling if report.clips else ""
    return comparison.SeedResult(rates, report.data, curve, report.warnings, clip_pooling)
