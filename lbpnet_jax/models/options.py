"""Validates `model.options` against the fields of the network's class."""

import dataclasses
import pkgutil
from collections.abc import Mapping
from typing import Any

from lbpnet_jax.config_validation import has_type, suggest_name
from lbpnet_jax.errors import UserError
from lbpnet_jax.models.model import NETWORKS, Architecture
from lbpnet_jax.models.network import Network

_FLAX_FIELDS = ("parent", "name")


def validate_options(network: str, options: Mapping[str, Any]) -> None:
    """Validate the names and the scalar types of a network's options.

    Args:
        network: The value of `model.network`. Nothing is checked if it is not registered, or if its entry
            has a factory function and no `options_class`.
        options: The value of `model.options`.

    Raises:
        UserError: If an option is unknown, is reserved, or has the wrong type.
    """
    option_types = get_option_types(NETWORKS[network]) if network in NETWORKS else None
    if option_types is None:
        return
    for name, value in options.items():
        if name not in option_types:
            suggestion = suggest_name(name, option_types)
            valid_names = ", ".join(option_types) or "none"
            hint = f"Did you mean {suggestion}?" if suggestion else f"Valid options: {valid_names}."
            raise UserError(f"Invalid model.options: {network} has no option {name}. {hint}")
        expected_type = option_types[name]
        if not _is_valid_value(value, expected_type):
            raise UserError(f"model.options.{name} must be of type {expected_type.__name__}, not {value!r}.")


def get_option_types(architecture: Architecture) -> dict[str, Any] | None:
    """Return each option's annotation, or None if no dataclass declares the options."""
    if architecture.options_class:
        options_class = pkgutil.resolve_name(architecture.options_class)
    else:
        options_class = architecture.resolve_constructor()
    if not (isinstance(options_class, type) and dataclasses.is_dataclass(options_class)):
        return None
    reserved_names = set(_FLAX_FIELDS)
    if issubclass(options_class, Network):  # `ModelSpec.create_network` overwrites the base class's fields.
        reserved_names.update(field.name for field in dataclasses.fields(Network))
    fields = dataclasses.fields(options_class)
    return {field.name: field.type for field in fields if field.name not in reserved_names}


def _is_valid_value(value: Any, expected_type: Any) -> bool:
    if value is None or expected_type not in (bool, int, float, str):
        return True
    return (expected_type is bool and value in (0, 1)) or has_type(value, expected_type)
