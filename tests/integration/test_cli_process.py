"""The `lbpnet` program as a process: imports, logs, the compilation cache, and the installed wheel."""

import json
import shutil
import zipfile

import pytest
from hatchling.builders.wheel import WheelBuilder

from lbpnet_jax import __version__
from tests.helpers.paths import REPOSITORY_ROOT
from tests.helpers.small_runs import generate_texture, start_process, wait_for_exit

pytestmark = pytest.mark.integration


@pytest.fixture(scope="module")
def cache_home(tmp_path_factory):
    return tmp_path_factory.mktemp("cache")


@pytest.fixture(scope="module")
def run_predict(finished_run, captures, cache_home):
    """A function that scores one image in a process with its own compilation cache."""
    argv = ["predict", finished_run / "detector.safetensors", captures.parent / "test/live/4-0.png"]
    environment = {"XDG_CACHE_HOME": str(cache_home), "JAX_COMPILATION_CACHE_DIR": ""}
    return lambda *flags: wait_for_exit(start_process(*argv, *flags, environment=environment))


@pytest.fixture(scope="module")
def default_output(run_predict):
    return run_predict()


@pytest.mark.parametrize(
    ("argv", "status"), [(["--help"], 0), (["--confg=demo"], 2), (["--config=demo", "--config.sed=1"], 1)]
)
def test_help_or_usage_error_does_not_import_jax(argv, status):
    process = start_process(*argv, program=("-X", "importtime", "-m", "lbpnet_jax.main"))
    _, import_log = wait_for_exit(process, status)
    assert " lbpnet_jax.cli.arguments\n" in import_log
    assert " jax\n" not in import_log


def test_default_verbosity_logs_only_the_summary(default_output):
    _, stderr = default_output
    assert stderr == "1 live, 0 spoof, 0 unassessed.\n"


def test_debug_verbosity_logs_source_locations(run_predict):
    _, stderr = run_predict("--verbosity=1")
    assert "commands.py:" in stderr
    assert len(stderr.splitlines()) > 1


def test_warning_verbosity_omits_the_summary(run_predict):
    _, stderr = run_predict("--verbosity=-1")
    assert stderr == ""


def test_truncated_compilation_cache_entry_is_replaced(run_predict, default_output, cache_home):
    """`runtime` matches the text of JAX's warning, so this test fails if that text changes."""
    entry_path = max(cache_home.rglob("*-cache"), key=lambda path: path.stat().st_size)
    entry_path.write_bytes(entry_path.read_bytes()[:100])
    assert run_predict() == default_output
    assert entry_path.stat().st_size > 100


def test_unavailable_platform_is_an_error(tmp_path):
    environment = {"CUDA_VISIBLE_DEVICES": ""}
    process = start_process("--config=demo", "--platform=cuda", cwd=tmp_path, environment=environment)
    _, stderr = wait_for_exit(process, 1)
    assert "asked for cuda" in stderr


def test_predict_output_matches_for_zip_archive_and_directory(detector, tmp_path):
    directory = tmp_path / "photos"
    directory.mkdir()
    generate_texture(0, live=True).save(directory / "a.png")
    (directory / "dump.raw").write_bytes(bytes(99))
    archive = shutil.make_archive(str(directory), "zip", directory)
    stdout, stderr = wait_for_exit(
        start_process("predict", detector, directory, archive, "--out=/dev/stdout")
    )
    _, directory_row, archive_row = stdout.splitlines()
    assert archive_row.replace("photos.zip", "photos") == directory_row
    assert stderr.count("1 file") == stderr.count("dump.raw") == 2


def extract_wheel(project_directory, output_directory):
    (wheel_path,) = WheelBuilder(str(project_directory)).build(
        directory=str(output_directory), versions=["standard"]
    )
    with zipfile.ZipFile(wheel_path) as wheel:
        wheel.extractall(output_directory / "site")
    return output_directory / "site"


@pytest.fixture(scope="module")
def site_directory(tmp_path_factory):
    return extract_wheel(REPOSITORY_ROOT, tmp_path_factory.mktemp("wheel"))


@pytest.fixture(scope="module")
def slim_site_directory(tmp_path_factory):
    return extract_wheel(REPOSITORY_ROOT / "slim", tmp_path_factory.mktemp("slim-wheel"))


def test_both_wheels_include_the_version_and_license(site_directory, slim_site_directory):
    for directory in (site_directory, slim_site_directory):
        (license_path,) = directory.glob(f"*-{__version__}.dist-info/licenses/LICENSE")
        assert license_path.read_bytes() == (REPOSITORY_ROOT / "LICENSE").read_bytes()


def test_slim_wheel_omits_only_the_configs(site_directory, slim_site_directory):
    full_paths, slim_paths = (
        {path.relative_to(directory) for path in directory.glob("lbpnet_jax/**")}
        for directory in (site_directory, slim_site_directory)
    )
    assert slim_paths == {path for path in full_paths if "configs" not in path.parts}


def test_wheel_has_one_top_level_package(site_directory):
    assert {path.name.split("-")[0] for path in site_directory.iterdir()} == {"lbpnet_jax"}


def test_wheel_trains_the_demo_outside_the_checkout(site_directory, tmp_path):
    environment = {"PYTHONPATH": str(site_directory)}
    flags = [
        "--config=demo",
        "--config.train.steps=30",
        "--config.train.batch_size=12",
        "--config.report.stress_sample=0",
    ]
    process = start_process("train", *flags, cwd=tmp_path, devices=2, environment=environment)
    stdout, _ = wait_for_exit(process)
    (report_path,) = tmp_path.glob("runs/demo-*/report.html")
    assert "Synthetic" in stdout
    assert str(report_path.relative_to(tmp_path)) in stdout
    assert json.loads(report_path.with_name("metrics.json").read_text())["test"]["eer"] < 0.1
