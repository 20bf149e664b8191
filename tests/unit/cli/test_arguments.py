from pathlib import Path

import pytest

from lbpnet_jax import __version__
from lbpnet_jax.cli.arguments import parse_arguments
from lbpnet_jax.cli.dispatch import COMMAND_HANDLERS

pytestmark = pytest.mark.unit


def test_default_command_is_train():
    assert parse_arguments(["--config", "demo"]).command == "train"


def test_version_flag_prints_the_package_version(capsys):
    with pytest.raises(SystemExit, match="0"):
        parse_arguments(["--version"])
    assert capsys.readouterr().out == f"lbpnet {__version__}\n"


def test_override_accepts_a_separate_or_attached_value():
    arguments = parse_arguments(["--config", "demo", "--config.seed", "-1", "--config.data.source=a=b"])
    assert arguments.overrides == {"seed": "-1", "data.source": "a=b"}


def test_list_flag_is_repeatable():
    assert parse_arguments(["predict", "face", "--list=a", "--list=b"]).list == [Path("a"), Path("b")]


@pytest.mark.parametrize("text", ["0.01", "1%"])
def test_rate_is_a_fraction_or_percentage(text):
    assert parse_arguments(["calibrate", "face", "--source=a", "--out=b", f"--apcer={text}"]).apcer == 0.01


@pytest.mark.parametrize("command", COMMAND_HANDLERS)
def test_command_prints_help_text(command, capsys):
    with pytest.raises(SystemExit, match="0"):
        parse_arguments([command, "--help"])
    assert f"lbpnet {command}" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("command_line", "message"),
    [
        ("train --config=demo --config.data.source=a --config.data.source b", "is given twice"),
        ("train --config=demo --config=face", "is given twice"),
        ("evaluate face --source=a --source=b", "is given twice"),
        ("predict face a --out=b --out=c", "is given twice"),
        ("train --config=demo --config.seed", "needs a value"),
        ("train --config=demo --processes=2", "are required together"),
        ("train --config=demo --coordinator=localhost", "expected HOST:PORT"),
        ("study --config=a --shard=2/2", "expected I/N"),
        ("predict face", "needs a path"),
        ("evaluate a.csv --threshold=nan", "expected a finite number"),
        ("calibrate face --source=a --out=b --bpcer=5", "between 0 and 1"),
        ("serve face --port=65536", "expected a port"),
        ("serve face --max-queue=0", "expected a positive integer"),
    ],
)
def test_usage_error_is_reported_in_one_line(command_line, message, capsys):
    with pytest.raises(SystemExit, match="2"):
        parse_arguments(command_line.split())
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line
