"""Checks that every config field is known, has a valid value and has an effect.

All functions take flat fields, such as {"train.steps": 100}.
"""

import difflib
import numbers
import os
from collections.abc import Collection, Iterator, Mapping
from typing import Any

from lbpnet_jax.config_schema import DEFAULTS, FIELDS, TYPE_NAMES
from lbpnet_jax.errors import UserError, get_choice

Fields = Mapping[str, Any]

_OPTIONS = "model.options"
_ACCEPTED_TYPES: Mapping[type, Any] = {int: numbers.Integral, float: numbers.Real, tuple: tuple | list}

_INVERSE_SCHEDULE_FIELDS = ("optimizer.gamma", "optimizer.power")
_SCHEDULE_FIELDS = ("optimizer.learning_rate", "optimizer.schedule", *_INVERSE_SCHEDULE_FIELDS)
_SCHEDULE_EXTENSION_FIELDS = ("optimizer.warmup_steps", "optimizer.custom_schedule")
_UPDATE_FIELDS = (
    "optimizer.momentum",
    "optimizer.decay_biases",
    "optimizer.bias_rate",
    "optimizer.head_rate",
)
_FUNCTION_FIELDS = ("train.loss", "augment.custom", "optimizer.custom_schedule")
_GRADIENT_FIELDS = (
    "optimizer.frozen",
    "optimizer.custom",
    "train.precision",
    "train.loss",
    "train.eval_every",
    "train.keep_best",
)


def validate_fields(fields: Fields, inherited: Fields) -> None:
    """Validate an experiment's fields.

    Args:
        fields: All of its fields.
        inherited: The values that came from the config that it extends. These may have no effect.

    Raises:
        UserError: If a field is unknown, missing, of the wrong type or out of range, or if it differs from
            both its default and its inherited value and has no effect.
    """
    for name, value in fields.items():
        if name in FIELDS:
            _validate_field_value(name, value)
        elif not _is_known_field(name) and not _is_inherited_value(name, value, inherited):
            raise UserError(describe_unknown_field(name, FIELDS))
    for name in FIELDS:
        if name not in fields and name != _OPTIONS:
            raise UserError(
                f"The config lacks {name}. Start from base_config() or load_config(), and change a section "
                "with update() instead of replacing it."
            )
    for name, reason in find_unused_fields(fields).items():
        value = fields[name]
        if value != DEFAULTS[name] and not _is_inherited_value(name, value, inherited):
            raise UserError(f"{name} has no effect: {reason}. Remove it, or set it to {DEFAULTS[name]!r}.")
    if fields["train.keep_best"] and not fields["train.eval_every"]:
        raise UserError(
            f"train.keep_best={fields['train.keep_best']} selects among validations, so train.eval_every "
            "must be above 0."
        )


def _is_known_field(name: str) -> bool:
    return name in FIELDS or name.startswith(f"{_OPTIONS}.")


def _is_inherited_value(name: str, value: Any, inherited: Fields) -> bool:
    return name in inherited and (inherited[name] is value or inherited[name] == value)


def select_used_fields(fields: Fields) -> dict[str, Any]:
    """Return the fields that are known and have an effect."""
    unused = find_unused_fields(fields)
    return {name: value for name, value in fields.items() if _is_known_field(name) and name not in unused}


def find_unused_fields(fields: Fields) -> dict[str, str]:
    """Map the name of each field that the other fields' values leave unused to the reason."""
    complete_fields = {**DEFAULTS, **fields}
    reasons: dict[str, str] = {}
    for find_fields in (
        _find_unmet_requirements,
        _find_unused_data_fields,
        _find_unused_optimizer_fields,
        _find_unused_threshold_fields,
    ):
        for names, reason in find_fields(complete_fields):
            for name in names:
                reasons.setdefault(name, reason)
    return reasons


def describe_unknown_field(name: str, known_names: Collection[str]) -> str:
    """Return an error message that suggests the closest of `known_names`, or lists the valid names."""
    message = f"The config has no field {name}."
    suggestion = suggest_name(name, known_names)
    if suggestion:
        return f"{message} Did you mean {suggestion}?"
    section = name.partition(".")[0]
    alternatives = [known for known in known_names if known.startswith(f"{section}.")]
    if not alternatives:
        alternatives = list(dict.fromkeys(known.partition(".")[0] for known in known_names))
    return f"{message} Choose from: {', '.join(alternatives)}."


def suggest_name(name: str, known_names: Collection[str]) -> str | None:
    """Return the known name that `name` most likely misspells or abbreviates."""
    leaf = _get_leaf_name(name)
    leaves = {known: _get_leaf_name(known) for known in known_names}
    close_leaves = difflib.get_close_matches(leaf, set(leaves.values()), n=1, cutoff=0.75)
    candidates = [known for known in known_names if leaves[known] in close_leaves]
    if not candidates:
        candidates = [known for known in known_names if _is_abbreviation(leaf, leaves[known])]
    closest = difflib.get_close_matches(name, candidates, n=1, cutoff=0)
    return closest[0] if closest else None


def _get_leaf_name(name: str) -> str:
    return name.rpartition(".")[2].lower()


def _is_abbreviation(text: str, name: str) -> bool:
    """Return whether `text` is a word of `name` or its initials, as `lr` is for `learning_rate`."""
    words = name.split("_")
    return text in words or text == "".join(word[:1] for word in words)


def _validate_field_value(name: str, value: Any) -> None:
    field = FIELDS[name]
    is_path = name == "data.source" and isinstance(value, os.PathLike)
    if not is_path and not has_type(value, field.value_type):
        raise UserError(f"{name} must be of type {TYPE_NAMES[field.value_type]}, not {value!r}.")
    if field.value_type is tuple and not all(isinstance(item, str) for item in value):
        raise UserError(f"{name} must be of type {TYPE_NAMES[tuple]}, not {value!r}.")
    if name in _FUNCTION_FIELDS and not (value is None or callable(value)):
        raise UserError(f"{name} must be a function, not {value!r}.")
    if field.choices and value != field.default:
        get_choice(name, value, dict.fromkeys(field.choices))
    if field.limits and not field.limits[0] <= value <= field.limits[1]:
        raise UserError(f"{name} must be from {field.limits[0]} to {field.limits[1]}, not {value}.")


def has_type(value: Any, value_type: type) -> bool:
    """Like `isinstance`, but accept an int as a float and a list as a tuple. A bool is not a number."""
    if isinstance(value, bool) and value_type in (int, float):
        return False
    return isinstance(value, _ACCEPTED_TYPES.get(value_type, value_type))


def _find_unmet_requirements(fields: Fields) -> Iterator[tuple[Collection[str], str]]:
    for name, field in FIELDS.items():
        if field.requires:
            required_name, required_value = field.requires
            if fields[required_name] != required_value:
                yield (name,), f"it needs {required_name}={required_value}, not {fields[required_name]}"


def _find_unused_data_fields(fields: Fields) -> Iterator[tuple[Collection[str], str]]:
    dataset_names = [part.strip().lower() for part in str(fields["data.name"]).split(",")]
    if "folder" not in dataset_names:
        reason = f"data.name={fields['data.name']} has its own labels and test split"
        yield ("data.layout", "data.live_label", "protocol.hold_out"), reason
    if all(name.startswith("synthetic/") for name in dataset_names):
        yield ("data.skip_corrupt",), f"data.name={fields['data.name']} reads no files"
    if not fields["data.resize"]:
        yield ("data.margin",), "data.resize=False crops a window of data.size pixels"
    if fields["protocol.name"] in ("official", "leave_source_out"):
        reason = "it needs protocol.name=leave_material_out, one_material or leave_sensor_out"
        yield ("protocol.material",), reason
    if fields["protocol.name"] != "leave_source_out":
        yield ("protocol.source",), "it needs protocol.name=leave_source_out"
    if not fields["protocol.folds"]:
        yield ("protocol.fold",), "protocol.folds is 0"
    for name in ("protocol.folds", "protocol.source", "protocol.material", "protocol.sensor"):
        if fields[name]:
            yield ("protocol.hold_out",), f"{name}={fields[name]} determines the test split"


def _find_unused_optimizer_fields(fields: Fields) -> Iterator[tuple[Collection[str], str]]:
    if fields["optimizer.name"] == "ridge":
        names = (*_SCHEDULE_FIELDS, *_SCHEDULE_EXTENSION_FIELDS, *_UPDATE_FIELDS, *_GRADIENT_FIELDS)
        yield names, "optimizer.name=ridge does not use gradient descent"
        return
    yield ("augment.distorted_patch",), "it needs optimizer.name=ridge"
    custom = fields["optimizer.custom"]
    if custom is not None:
        replaced = ("optimizer.name", "optimizer.weight_decay", *_UPDATE_FIELDS)
        yield replaced, "optimizer.custom replaces the built-in update rule"
    if custom is not None and not callable(custom):
        reason = "optimizer.custom is an optimizer with its own learning rate, not a function of the schedule"
        yield (*_SCHEDULE_FIELDS, *_SCHEDULE_EXTENSION_FIELDS), reason
    if fields["optimizer.custom_schedule"] is not None:
        yield _SCHEDULE_FIELDS, "optimizer.custom_schedule sets the learning rate"
    if fields["optimizer.schedule"] != "inv":
        yield _INVERSE_SCHEDULE_FIELDS, f"it needs optimizer.schedule=inv, not {fields['optimizer.schedule']}"
    if not fields["optimizer.weight_decay"]:
        yield ("optimizer.decay_biases",), "optimizer.weight_decay is 0"


def _find_unused_threshold_fields(fields: Fields) -> Iterator[tuple[Collection[str], str]]:
    rule = fields["threshold.rule"]
    if rule == "equal_error":
        yield ("threshold.value",), "threshold.rule=equal_error computes the threshold"
    # `validate_recipe_config` also checks that the recipe supports `held_out_live`.
    if rule == "held_out_live" and fields["optimizer.name"] != "ridge":
        yield ("threshold.rule",), "held_out_live needs optimizer.name=ridge"
