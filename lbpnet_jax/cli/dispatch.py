"""Applies the flags that all commands share, calls a command's handler, and maps errors to exit statuses."""

import os
import signal
import sys
from argparse import Namespace
from collections.abc import Callable, Mapping

from lbpnet_jax import user_code
from lbpnet_jax.cli import commands
from lbpnet_jax.errors import Interrupted, UserError, format_error
from lbpnet_jax.system import gcs, threads

COMMAND_HANDLERS: Mapping[str, Callable[[Namespace], int]] = {
    "train": commands.handle_train_command,
    "study": commands.handle_study_command,
    "prepare": commands.handle_prepare_command,
    "predict": commands.handle_predict_command,
    "evaluate": commands.handle_evaluate_command,
    "calibrate": commands.handle_calibrate_command,
    "compare": commands.handle_compare_command,
    "export": commands.handle_export_command,
    "serve": commands.handle_serve_command,
    "cache": commands.handle_cache_command,
}


def run_command(arguments: Namespace) -> int:
    """Run the command that `arguments` names, and print an expected error as one line.

    Returns:
        The exit status: 0 for success, 1 for an error, 3 if `predict` left a capture unassessed, or 128 plus
        the number of the signal that stopped the command.
    """
    try:
        if arguments.threads:
            os.environ[threads.THREAD_COUNT_VARIABLE] = str(arguments.threads)
        threads.limit_native_threads()
        _resolve_path_arguments(arguments)
        for name in arguments.code or ():
            user_code.run_file_or_module(name)
        with gcs.translate_errors():
            return COMMAND_HANDLERS[arguments.command](arguments)
    except BrokenPipeError:
        return 128 + signal.SIGPIPE
    except (UserError, OSError, ModuleNotFoundError) as error:
        print(f"lbpnet: {format_error(error)}", file=sys.stderr)
        return 1
    except Interrupted as interruption:
        print(f"lbpnet: {interruption}", file=sys.stderr)
        return interruption.exit_status


def _resolve_path_arguments(arguments: Namespace) -> None:
    """Resolve gs:// URLs in run directory arguments, and raise `UserError` for unsupported URLs."""
    values = vars(arguments)
    for name in ("workdir", "detector", "file", "dev"):
        if values.get(name):
            values[name] = gcs.resolve_path(values[name])
    if "runs" in values:
        arguments.runs = [gcs.resolve_path(path) for path in arguments.runs]
    for path in (values.get("out"), values.get("heatmaps"), *values.get("list", ())):
        if path:
            gcs.require_local_path(path)
