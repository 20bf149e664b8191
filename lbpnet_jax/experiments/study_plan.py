"""Expands a study's rows into trials, and validates every trial before any of them runs."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from ml_collections import ConfigDict

from lbpnet_jax.config import (
    apply_overrides,
    flatten_fields,
    get_identifying_fields,
    load_config,
    mark_fields_inherited,
)
from lbpnet_jax.errors import UserError, get_choice
from lbpnet_jax.experiments import study_validation
from lbpnet_jax.training.recipe import validate_recipe_config
from lbpnet_jax.workflows.grid import Row, Run


class Trial(NamedTuple):
    """One run of a study with one seed.

    Attributes:
        run: The study's entry.
        config: The complete config, including the seed.
        workdir: The run directory, STUDY/runs/RUN/seed-N.
        identifying_fields: The result of `get_identifying_fields(config)`.
    """

    run: Run
    config: ConfigDict
    workdir: Path
    identifying_fields: Mapping[str, Any]

    @property
    def name(self) -> str:
        return f"{self.workdir.parent.name}/{self.workdir.name}"


def plan_trials(
    study: ConfigDict, rows: Sequence[Row], workdir: Path, baselines: Mapping[str, Any]
) -> list[Trial]:
    """Return the study's trials, in an order that is the same in every shard.

    Args:
        study: The study's config.
        rows: The rows of its table. Rows that share a run share its trials.
        workdir: The study's directory.
        baselines: The valid values of `Run.baseline`, as keys.

    Raises:
        UserError: If the seeds or any run's config are invalid, or two runs have the same directory name.
    """
    if not study.seeds or len(set(study.seeds)) < len(study.seeds):
        raise UserError(f"seeds must be one or more different numbers, such as 0,1,2, not {study.seeds}.")
    trials = []
    for run in _list_distinct_runs(rows):
        run_config = create_run_config(study, run)
        if run.baseline:
            get_choice("A run's baseline", run.baseline, baselines)
        for seed in (0,) if run.baseline else study.seeds:
            config = apply_overrides(run_config, {"seed": seed})
            validate_recipe_config(config)
            trial_workdir = workdir / "runs" / _get_directory_name(run) / f"seed-{seed}"
            trials.append(Trial(run, config, trial_workdir, get_identifying_fields(config)))
        study_validation.validate_run(study, run)
    study_validation.validate_shared_fields(study, [(trial.run, trial.config) for trial in trials])
    return trials


def create_run_config(study: ConfigDict, run: Run) -> ConfigDict:
    """Load the run's config, and apply `run.changes` and then the study's shared fields."""
    shared_fields = study_validation.get_shared_fields(study)
    config = apply_overrides(load_config(run.config), run.changes)
    config = apply_overrides(config, shared_fields)
    # Exempt the shared fields from the per-run unused-field check. `validate_shared_fields` requires only
    # that at least one run uses each shared field.
    fields = flatten_fields(config)
    mark_fields_inherited(config, {name: fields[name] for name in shared_fields})
    return config


def _list_distinct_runs(rows: Sequence[Row]) -> list[Run]:
    runs: dict[str, Run] = {}
    for run in (row.run for row in rows if row.run):
        directory_name = _get_directory_name(run)
        if runs.setdefault(directory_name.lower(), run) != run:
            raise UserError(f"Two different runs would share the directory {directory_name}. Rename one.")
    return list(runs.values())


def _get_directory_name(run: Run) -> str:
    return re.sub(r"[^\w-]+", "_", run.name)
