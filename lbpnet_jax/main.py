"""The entry point of the `lbpnet` program."""

from typing import NoReturn

from lbpnet_jax.cli.arguments import parse_arguments


def run() -> NoReturn:
    """Run the command in `sys.argv`, and exit with its status."""
    # Parse the arguments before the slow imports, so that --help and usage errors return immediately.
    arguments = parse_arguments()

    from lbpnet_jax.cli.process import run_cli_process

    run_cli_process(arguments)


if __name__ == "__main__":
    run()
