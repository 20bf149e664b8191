"""Checks that every field of a study and of its runs' changes has an effect."""

import contextlib
import inspect
import re
from collections.abc import Mapping, Sequence
from typing import Any

from ml_collections import ConfigDict

from lbpnet_jax import config_validation
from lbpnet_jax.config import flatten_fields
from lbpnet_jax.config_schema import DEFAULTS
from lbpnet_jax.errors import UserError
from lbpnet_jax.workflows.grid import Row, Run, base_study

_FIELD_TYPES = {"title": str, "note": str, "seeds": tuple, "columns": tuple}
_STUDY_FIELDS = (*_FIELD_TYPES, "rows", "mean_row", "select_by")
_BASELINE_FIELDS = re.compile(
    r"published|protocol\..*|report\.(stress_.*|clip_pooling|group_by)"
    r"|data\.(name|source|layout|live_label|skip_corrupt|crop|margin)"
)


def create_rows(study: ConfigDict) -> list[Row]:
    """Return the rows that `study.rows` generates.

    Raises:
        UserError: If a field has the wrong type, or `study.rows` does not use a custom field.
    """
    for name, expected_type in _FIELD_TYPES.items():
        value = study.get(name)
        if not config_validation.has_type(value, expected_type):
            raise UserError(f"The study's {name} must be of type {expected_type.__name__}, not {value!r}.")

    read_names = set()

    class RecordingConfigDict(ConfigDict):
        def __getitem__(self, key: str) -> Any:
            read_names.add(key)
            return super().__getitem__(key)

    recording_study = RecordingConfigDict(study.to_dict())
    read_names.clear()
    rows = list(study.rows(recording_study))
    # Also mark every attribute name in the source code of `study.rows` as accessed, to include conditional
    # accesses.
    with contextlib.suppress(OSError, TypeError):
        read_names.update(re.findall(r"\.(\w+)", inspect.getsource(study.rows)))
    for name, value in study.to_dict().items():
        if name not in read_names and name not in _STUDY_FIELDS and not isinstance(value, Mapping):
            suggestion = config_validation.suggest_name(name, (*_STUDY_FIELDS, *(DEFAULTS.keys() - {"seed"})))
            hint = f"Did you mean {suggestion}?" if suggestion else "Remove it."
            raise UserError(
                f"The study's field {name} has no effect: its rows function never reads it. {hint}"
            )
    return rows


def get_shared_fields(study: ConfigDict) -> dict[str, Any]:
    """Return the flat fields that the study overrides in every run."""
    sections = {name: fields for name, fields in study.to_dict().items() if isinstance(fields, Mapping)}
    default_fields = flatten_fields(base_study("", lambda _: ()))
    optional_names = {name for name in default_fields if not name.startswith("report.")}
    fields = flatten_fields(sections)
    return {name: value for name, value in fields.items() if value or name not in optional_names}


def validate_run(study: ConfigDict, run: Run) -> None:
    """Raise `UserError` for an entry of `run.changes` that the study overwrites or a baseline ignores."""
    shared_fields = get_shared_fields(study)
    for name, value in run.changes.items():
        prefix = f"{name} has no effect in the run {run.name}"
        if name == "seed":
            raise UserError(f"{prefix}: the study sets it. Set the study's seeds instead.")
        if name.startswith("report.") and shared_fields.get(name, value) != value:
            raise UserError(f"{prefix}: the study sets it. Set the study's {name} instead.")
        if run.baseline and not _BASELINE_FIELDS.fullmatch(name):
            raise UserError(f"{prefix}: the baseline {run.baseline} does not read it. Remove it.")


def validate_shared_fields(study: ConfigDict, runs: Sequence[tuple[Run, ConfigDict]]) -> None:
    """Raise `UserError` for a non-default shared field that has no effect in any run."""
    for name, value in get_shared_fields(study).items():
        reasons = [_find_unused_reason(name, run, config) for run, config in runs]
        if reasons and all(reasons) and value != DEFAULTS.get(name):
            raise UserError(f"{name} has no effect in any run of the study: {reasons[0]}. Remove it.")


def _find_unused_reason(name: str, run: Run, config: ConfigDict) -> str | None:
    if run.baseline and not _BASELINE_FIELDS.fullmatch(name):
        return f"the baseline {run.baseline} does not read it"
    return config_validation.find_unused_fields(flatten_fields(config)).get(name)
