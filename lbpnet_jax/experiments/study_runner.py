"""Runs one shard of a study's trials, and writes the table of all shards."""

import logging
import os
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from ml_collections import ConfigDict

from lbpnet_jax import distributed
from lbpnet_jax.errors import UserError, WorkdirConflictError, format_error
from lbpnet_jax.experiments import job_array, run_directory, study_results, study_selection, study_validation
from lbpnet_jax.experiments.study_plan import Trial, plan_trials
from lbpnet_jax.experiments.study_results import TrialOutcome
from lbpnet_jax.reporting import comparison
from lbpnet_jax.system import gcs
from lbpnet_jax.workflows.grid import Row

# A callable that maps (config, workdir) to the content of metrics.json.
FitFunction = Callable[[ConfigDict, Path], dict[str, Any]]

_TRIAL_DIRECTORIES = "runs/*/seed-*"

_logger = logging.getLogger(__name__)


def run_study_shard(
    study: ConfigDict,
    workdir: Path,
    shard: tuple[int, int] | None,
    train: FitFunction,
    baselines: Mapping[str, FitFunction],
) -> str:
    """Validate a study, run or resume one shard's trials, and tabulate every finished trial.

    Args:
        study: The study's config.
        workdir: The study's directory.
        shard: The shard index and shard count. With None, the Slurm array task determines both values.
        train: Trains a network. Every host calls it.
        baselines: The function for each value of `Run.baseline`. Only the leader calls it.

    Returns:
        The table as Markdown.

    Raises:
        UserError: If the study is invalid, or every trial of the shard fails.
    """
    if "rows" not in study:
        raise UserError("This config describes one experiment. Train it, or choose one from configs/studies.")
    if shard is not None and not 0 <= shard[0] < shard[1]:
        raise UserError(f"shard must be (index, count) with an index from 0 to count - 1, not {shard}.")
    rows = study_validation.create_rows(study)
    comparison.validate_columns(study.columns)
    study_selection.validate_criterion(study.get("select_by", ""))
    trials = plan_trials(study, rows, workdir, baselines)

    with distributed.translate_host_failures():
        # Hosts may have separate disks and change process index after a restart, so elect the host with the
        # most trial directories.
        if distributed.is_multihost():
            distributed.elect_leader(len(list(workdir.glob(_TRIAL_DIRECTORIES))))
        distributed.run_on_leader(_prepare_workdir, workdir, rows)
        if shard is None:
            shard = distributed.broadcast_from_leader(job_array.resolve_shard, os.environ, workdir)
        shard_index, shard_count = shard
        if shard_count > 1:
            _logger.info("This is shard %d of %d.", shard_index, shard_count)
        shard_trials = trials[shard_index::shard_count]
        distributed.run_on_leader(_inherit_reader_selection, workdir, shard_trials)
        failures = []
        for number, trial in enumerate(shard_trials, start=1):
            _logger.info("Trial %d of %d: %s", number, len(shard_trials), trial.name)
            failures.append(_run_trial(trial, train, baselines).failure)
        table = distributed.broadcast_from_leader(study_results.write_table, study, rows, trials, workdir)
    if failures and all(failures):
        raise UserError(f"Every trial failed. The first: {failures[0]}")
    return table


def _prepare_workdir(workdir: Path, rows: Sequence[Row]) -> None:
    gcs.create_directory(workdir)
    # Skip the overwrite check if `workdir` has trial directories, which identify an existing study.
    if not any(workdir.glob(_TRIAL_DIRECTORIES)):
        run_directory.register_output_files(workdir, comparison.list_output_files(row.figure for row in rows))


def _inherit_reader_selection(workdir: Path, trials: Sequence[Trial]) -> None:
    """Disable the data set readers for `trials` if a stored trial has none, so that all share one split."""
    # A match with a suffix is a trial's outcome file.
    stored_workdirs = [path for path in workdir.glob(_TRIAL_DIRECTORIES) if not path.suffix]
    if not all(map(run_directory.uses_dataset_readers, stored_workdirs)):
        for trial in trials:
            run_directory.disable_dataset_readers(trial.workdir)


def _run_trial(trial: Trial, train: FitFunction, baselines: Mapping[str, FitFunction]) -> TrialOutcome:
    distributed.run_on_leader(gcs.create_directory, trial.workdir.parent)
    try:
        if trial.run.baseline:
            fit_baseline = baselines[trial.run.baseline]
            metrics = distributed.broadcast_from_leader(fit_baseline, trial.config, trial.workdir)
        else:
            metrics = train(trial.config, trial.workdir)
        outcome = TrialOutcome(metrics=metrics)
    # Re-raise `WorkdirConflictError`, because storing a failure would overwrite the other job's trial
    # outcome.
    except WorkdirConflictError:
        raise
    except (UserError, OSError) as error:
        outcome = TrialOutcome(failure=format_error(error))
        _logger.warning("%s failed: %s", trial.name, outcome.failure)
    # `Interrupted` does not subclass `Exception`, so SIGINT and SIGTERM still stop the study.
    except Exception as error:
        # Re-raise in a multi-host job, because the other hosts may be blocked in a collective operation.
        if distributed.is_multihost():
            raise
        outcome = TrialOutcome(failure=repr(error))
        _logger.exception("%s failed.", trial.name)
    distributed.run_on_leader(study_results.write_trial_outcome, trial, outcome)
    return outcome
