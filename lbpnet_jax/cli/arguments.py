"""Command-line parsing. Slow imports are excluded, so --help and usage errors return immediately."""

import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Sequence

from lbpnet_jax.cli.flags import create_parser, format_repeated_flag_error

_CONFIG_COMMANDS = ("train", "study")


def parse_arguments(argv: Sequence[str] | None = None) -> Namespace:
    """Parse a command line. If it starts with a flag, the command is `train`.

    Args:
        argv: The arguments after the program's name. The default is `sys.argv[1:]`.

    Returns:
        The flags' values. `overrides` maps each FIELD of a --config.FIELD=VALUE flag to its VALUE.

    Raises:
        SystemExit: After --help or --version, or with status 2 after a usage error.
    """
    argv = list(sys.argv[1:] if argv is None else argv) or ["--help"]
    if argv[0].startswith("-") and argv[0] not in ("-h", "--help", "--version"):
        argv.insert(0, "train")
    parser = create_parser()
    overrides: dict[str, str] = {}
    if argv[0] in _CONFIG_COMMANDS:
        overrides, argv = _extract_overrides(parser, argv)
    arguments = parser.parse_args(argv, Namespace(overrides=overrides))
    vars(arguments).pop("_seen_values", None)
    _validate_flag_combinations(parser, arguments)
    return arguments


def _extract_overrides(parser: ArgumentParser, argv: Sequence[str]) -> tuple[dict[str, str], list[str]]:
    """Return the values of the --config.FIELD flags, and the other arguments."""
    overrides: dict[str, str] = {}
    other_arguments = []
    remaining = iter(argv)
    for argument in remaining:
        if not argument.startswith("--config."):
            other_arguments.append(argument)
            continue
        field, separator, value = argument.removeprefix("--config.").partition("=")
        if not separator:
            value = next(remaining, "--")
            if value.startswith("--"):
                parser.error(f"{argument} needs a value, as in {argument}=VALUE")
        if overrides.setdefault(field, value) != value:
            parser.error(format_repeated_flag_error(f"--config.{field}"))
    return overrides, other_arguments


def _validate_flag_combinations(parser: ArgumentParser, arguments: Namespace) -> None:
    if arguments.command in _CONFIG_COMMANDS:
        values = (arguments.coordinator, arguments.processes, arguments.process_id)
        is_distributed = any(value is not None for value in values)
        if is_distributed and (None in values or not 0 <= arguments.process_id < arguments.processes):
            parser.error(
                "--coordinator, --processes and --process-id are required together, "
                "with 0 <= process-id < processes"
            )
    if arguments.command == "predict":
        if not (arguments.paths or arguments.list):
            parser.error("predict needs a path or a --list")
        if arguments.frames and arguments.format == "livdet":
            parser.error("--format=livdet writes one line per file, so it cannot be combined with --frames")
