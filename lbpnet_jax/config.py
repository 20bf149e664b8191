"""Creates, loads, overrides and serializes configs. `config_schema` defines their fields."""

import ast
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from absl import flags
from ml_collections import ConfigDict, config_flags
from ml_collections.config_dict import placeholder

from lbpnet_jax import config_validation, migrations, user_code
from lbpnet_jax.config_schema import CODE_FIELDS, FIELDS
from lbpnet_jax.errors import UserError
from lbpnet_jax.system import gcs

_PACKAGE_DIRECTORY = Path(__file__).parent
# The configs directory is inside the package in a wheel, and at the repository root in a checkout.
SHIPPED_CONFIGS_DIRECTORY = _PACKAGE_DIRECTORY / "configs"
if not SHIPPED_CONFIGS_DIRECTORY.is_dir():
    SHIPPED_CONFIGS_DIRECTORY = _PACKAGE_DIRECTORY.parent / "configs"

# Fields that may change when a run resumes. The data set is identified by its content hash instead of
# `data.source`.
_NON_IDENTIFYING_FIELDS = ("data.source", "train.checkpoint_seconds")

_PROVENANCE_ATTRIBUTE = "_provenance"


class _Provenance(NamedTuple):
    """The origin of a config's values, kept in an attribute of the ConfigDict and never serialized.

    Attributes:
        inherited_fields: The flat values that came from the configs that it extends.
        file_hashes: The source hashes of the config files that returned it with a code field set.
        threshold_rule_network: The `model.network` of the file that set `threshold.rule=held_out_live`.
    """

    inherited_fields: Mapping[str, Any] = {}
    file_hashes: tuple[str, ...] = ()
    threshold_rule_network: str | None = None


class _ExperimentConfig(ConfigDict):
    """A ConfigDict that preserves its `_Provenance` attribute through `copy.deepcopy`."""

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        self.__dict__[_PROVENANCE_ATTRIBUTE] = state.get(_PROVENANCE_ATTRIBUTE, _Provenance())


def base_config() -> ConfigDict:
    """Return a config with every field of `config_schema.FIELDS` at its default.

    Returns:
        An unlocked config. `model.network` must be set before training.
    """
    tree: dict[str, Any] = {}
    for name, field in FIELDS.items():
        section, _, leaf = name.rpartition(".")
        parent = tree.setdefault(section, {}) if section else tree
        parent[leaf] = placeholder(object) if name in CODE_FIELDS else field.default
    return _ExperimentConfig(tree)


def load_config(name_or_path: str | Path) -> ConfigDict:
    """Load a config.

    Args:
        name_or_path: The name of a shipped config or study, the path of a .py file that defines
            `get_config()`, or the path of a run's config.json.

    Returns:
        The config, locked against new fields.

    Raises:
        UserError: If the file is missing or invalid, or if a config.json has a code field.
    """
    if Path(name_or_path).suffix == ".json":
        return _load_stored_config(gcs.resolve_path(name_or_path))
    path = _find_config_file(name_or_path)
    try:
        config = user_code.run_file(path)["get_config"]().lock()
    except Exception as error:
        raise UserError(f"{path} must define a get_config() that returns a ConfigDict: {error!r}") from error

    fields = flatten_fields(config)
    provenance = _get_provenance(config)
    if any(fields.get(name) is not None for name in CODE_FIELDS):
        _update_provenance(config, file_hashes=(*provenance.file_hashes, user_code.hash_source_file(path)))
    inherited_rule = provenance.inherited_fields.get("threshold.rule")
    if fields.get("threshold.rule") == "held_out_live" and inherited_rule != "held_out_live":
        _update_provenance(config, threshold_rule_network=fields.get("model.network"))
    mark_fields_inherited(config, config_validation.select_used_fields(fields))
    return config


def apply_overrides(config: ConfigDict, changes: Mapping[str, Any]) -> ConfigDict:
    """Return a locked copy of a config with some fields changed.

    Args:
        config: An experiment's or a study's config.
        changes: The new values by dotted name. A string is parsed like the value of a --config.FIELD flag.

    Raises:
        UserError: If a field is unknown, or its value has the wrong type.
    """
    provenance = _get_provenance(config)
    inherited = {name: value for name, value in provenance.inherited_fields.items() if name not in changes}
    config = config.copy_and_resolve_references()
    vars(config)[_PROVENANCE_ATTRIBUTE] = provenance._replace(inherited_fields=inherited)
    fields = flatten_fields(config)
    for name, value in changes.items():
        section, _, leaf = name.rpartition(".")
        if name in CODE_FIELDS and isinstance(value, str):
            raise UserError(f"{name} takes code, so only a config file can set it.")
        if name in fields:
            _set_field(config, name, value, fields[name])
        elif section == "model.options" and "model.network" in fields:
            # `validate_options` later checks the option name against the network constructor's parameters.
            with config.unlocked():
                config.model.options[leaf] = _parse_literal(value)
        else:
            raise UserError(config_validation.describe_unknown_field(name, fields))
    return config.lock()


def validate_config(config: ConfigDict) -> None:
    """Raise `UserError` for a field that is unknown, missing, invalid, or set but unused."""
    config_validation.validate_fields(flatten_fields(config), _get_provenance(config).inherited_fields)


def mark_fields_inherited(config: ConfigDict, fields: Mapping[str, Any]) -> None:
    """Exempt the flat `fields` from the unused-field check while `config` keeps their values.

    For example, `nlbpnet` sets `optimizer.bias_rate`, and a config that extends it with `optimizer.custom`
    need not reset that.
    """
    _update_provenance(config, inherited_fields={**_get_provenance(config).inherited_fields, **fields})


def is_threshold_rule_inherited(config: ConfigDict) -> bool:
    """Return whether `threshold.rule` came from a stored run, a study, or a config for another network."""
    provenance = _get_provenance(config)
    is_unchanged = provenance.inherited_fields.get("threshold.rule") == config.threshold.rule
    return is_unchanged and provenance.threshold_rule_network != config.model.network


def flatten_fields(tree: ConfigDict | Mapping[str, Any]) -> dict[str, Any]:
    """Join nested keys with dots.

    >>> flatten_fields({"a": {"b": 1}})
    {'a.b': 1}
    """
    fields: dict[str, Any] = {}
    for name, value in tree.items():
        if isinstance(value, ConfigDict | Mapping):
            fields |= {f"{name}.{key}": leaf for key, leaf in flatten_fields(value).items()}
        else:
            fields[name] = value
    return fields


def serialize_config(config: ConfigDict | Mapping[str, Any]) -> dict[str, Any]:
    """Return a config as nested dicts, with each code field replaced by its name and hash.

    The hash covers the config's files only if `config` is the ConfigDict itself, not its `to_dict()`.
    """
    file_hashes = _get_provenance(config).file_hashes if isinstance(config, ConfigDict) else ()

    def serialize_value(name: str, value: Any) -> Any:
        if isinstance(value, ConfigDict | Mapping):
            return {
                key: serialize_value(f"{name}.{key}" if name else key, item) for key, item in value.items()
            }
        if name in CODE_FIELDS and not isinstance(value, str | None):
            return user_code.describe_code_field(value, file_hashes)
        return value

    return serialize_value("", config)


def get_identifying_fields(config: ConfigDict | Mapping[str, Any]) -> dict[str, Any]:
    """Return the flat fields that determine a run's results, with the types that `json.loads` gives."""
    fields = migrations.remove_added_defaults(flatten_fields(serialize_config(config)))
    return {
        name: list(value) if isinstance(value, tuple) else value
        for name, value in fields.items()
        if name not in _NON_IDENTIFYING_FIELDS
    }


def _get_provenance(config: ConfigDict) -> _Provenance:
    return vars(config).get(_PROVENANCE_ATTRIBUTE, _Provenance())


def _update_provenance(config: ConfigDict, **changes: Any) -> None:
    vars(config)[_PROVENANCE_ATTRIBUTE] = _get_provenance(config)._replace(**changes)


def _find_config_file(name_or_path: str | Path) -> Path:
    directory = SHIPPED_CONFIGS_DIRECTORY
    for path in (
        Path(name_or_path),
        directory / f"{name_or_path}.py",
        directory / f"studies/{name_or_path}.py",
    ):
        if path.suffix == ".py" and path.is_file():
            return path
    names = ", ".join(sorted(path.stem for path in directory.rglob("*.py")))
    raise UserError(f"There is no config {name_or_path}. Give a .py file's path, or one of: {names}.")


def _load_stored_config(path: Path) -> ConfigDict:
    config = base_config()
    try:
        config.update(json.loads(path.read_bytes(), object_hook=_convert_lists_to_tuples)["config"])
    except (ValueError, KeyError, TypeError) as error:
        raise UserError(f"{path} is damaged, or is not a run's config.json.") from error
    for name in CODE_FIELDS:
        if config[name] is not None:
            raise UserError(f"{name} is code, which {path} cannot hold. Give the config's .py file.")
    # Mark every field as inherited, so that runs from earlier releases resume despite unknown or unused
    # fields in config.json.
    mark_fields_inherited(config, flatten_fields(config))
    return config.lock()


def _convert_lists_to_tuples(fields: dict[str, Any]) -> dict[str, Any]:
    return {name: tuple(value) if isinstance(value, list) else value for name, value in fields.items()}


def _set_field(config: ConfigDict, name: str, value: Any, current_value: Any) -> None:
    try:
        if not isinstance(value, str):
            config.update_from_flattened_dict({name: value})
        elif isinstance(current_value, tuple | list):
            config.update_from_flattened_dict({name: _parse_sequence(value, current_value)})
        else:
            argv = ["lbpnet", f"--config.{name}={value}"]
            # Use a private `FlagValues`, because absl's global registry would retain the flag across calls.
            flag_values = flags.FlagValues()
            config_flags.DEFINE_config_dict("config", config, flag_values=flag_values, sys_argv=argv)
            flag_values(argv)
    except KeyError, TypeError, ValueError, flags.Error:
        raise UserError(f"{name} takes a value like {current_value!r}, not {value!r}.") from None


def _parse_sequence(text: str, example: tuple | list) -> tuple | list:
    """Parse comma-separated `text` into the types of `example`. `config_flags` requires Python syntax."""
    item_type: Any = type(example[0]) if example else str
    parse_item = flags.BooleanParser().parse if item_type is bool else item_type
    items = flags.ListParser().parse(text.strip("()[]"))
    return type(example)(parse_item(item.strip("'\"")) for item in items if item)


def _parse_literal(value: Any) -> Any:
    """Parse a Python literal, `true` or `false`. Return any other value unchanged."""
    if not isinstance(value, str):
        return value
    if value in ("true", "false"):
        return value == "true"
    try:
        return ast.literal_eval(value)
    except ValueError, SyntaxError:
        return value
