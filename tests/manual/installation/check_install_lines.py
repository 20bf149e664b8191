"""Run the install lines of docs/installation.md outside the checkout, from a git URL and from built wheels.

    python -m tests.manual.installation.check_install_lines PHOTO [--only=slim|full] [--export=detector.onnx]

It installs the checkout's last commit. PHOTO shows a face. The timings need an idle machine.
"""

import argparse
import os
import re
import shlex
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import uv

from lbpnet_jax import __version__
from tests.helpers.paths import REPOSITORY_ROOT

PLACEHOLDER_URL = "https://git.example.com/YOUR-COPY@REVISION"
MAX_SLIM_MEGABYTES = 250
UV = uv.find_uv_bin()
# Without PYTHONPATH, only the installed package can be imported.
ENVIRONMENT = {name: value for name, value in os.environ.items() if name not in ("PYTHONPATH", "VIRTUAL_ENV")}


def run_command(*argv, cwd: Path, status: int = 0) -> str:
    """Return the command's stdout and stderr, or exit if its status is not `status`."""
    process = subprocess.run(argv, cwd=cwd, env=ENVIRONMENT, text=True, capture_output=True)
    output = process.stdout + process.stderr
    if process.returncode != status:
        sys.exit(f"{shlex.join(map(str, argv))} exited with {process.returncode}:\n{output}")
    return output


def read_install_lines() -> list[tuple[str, str]]:
    """Return the installer and the requirement of each documented line, with the checkout's git URL."""
    revision = run_command("git", "rev-parse", "HEAD", cwd=REPOSITORY_ROOT).strip()
    page = (REPOSITORY_ROOT / "docs/installation.md").read_text()
    page = page.replace(PLACEHOLDER_URL, f"{REPOSITORY_ROOT.as_uri()}@{revision}")
    return re.findall(r'^    (pip|uv) (?:install|add) "(.+)"$', page, re.MULTILINE)


def build_wheel(project_directory: Path, output_directory: Path) -> str:
    run_command(UV, "build", "--wheel", f"--out-dir={output_directory}", cwd=project_directory)
    (path,) = output_directory.glob("*.whl")
    return str(path)


def install_requirement(
    installer: str, requirement: str, directory: Path, python: str, status: int = 0
) -> str:
    """Install into a new `directory`/.venv, and return the installer's output."""
    if installer == "uv":
        run_command(UV, "init", "--bare", "--name=application", f"--python={python}", cwd=directory)
        return run_command(UV, "add", f"--python={python}", requirement, cwd=directory, status=status)
    run_command(python, "-m", "venv", ".venv", cwd=directory)
    return run_command(directory / ".venv/bin/pip", "install", requirement, cwd=directory, status=status)


def measure_megabytes(directory: Path) -> float:
    return int(run_command("du", "-sk", ".", cwd=directory).split()[0]) * 1024 / 1e6


def measure_seconds(*argv, cwd: Path) -> float:
    """Return the median wall time of five runs."""
    durations = []
    for _ in range(5):
        start = time.perf_counter()
        run_command(*argv, cwd=cwd)
        durations.append(time.perf_counter() - start)
    return statistics.median(durations)


def check_installation(venv: Path, is_slim: bool, arguments: argparse.Namespace) -> None:
    megabytes = measure_megabytes(venv)
    assert not is_slim or megabytes < MAX_SLIM_MEGABYTES, megabytes
    assert is_slim != any(venv.glob("lib/*/site-packages/jax"))
    directory = venv.parent
    lbpnet = ["env", f"XDG_CACHE_HOME={directory}/cache", venv / "bin/lbpnet"]
    assert run_command(*lbpnet, "--version", cwd=directory) == f"lbpnet {__version__}\n"
    row = run_command(*lbpnet, "predict", "face", arguments.photo, cwd=directory).splitlines()[1]
    print(f"  {megabytes:.0f} MB; {row}", flush=True)
    if not is_slim:
        program = "import lbpnet_jax; lbpnet_jax.train; lbpnet_jax.load_config('demo')"
        run_command(venv / "bin/python", "-c", program, cwd=directory)
        return
    for detector in ("face", "silent_face", *arguments.export):
        seconds = measure_seconds(*lbpnet, "predict", detector, arguments.photo, cwd=directory)
        print(f"  {seconds:.2f} s for one photo with {detector}", flush=True)


def check_unsupported_python(installer: str, requirement: str, directory: Path, python: str) -> None:
    output = install_requirement(installer, requirement, directory, python, status=1)
    assert re.search(r"3\.14|cp314", output), output
    print(f"  With {python}: {output.strip().splitlines()[-1]}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photo", type=os.path.abspath)
    parser.add_argument("--only", choices=["slim", "full"])
    parser.add_argument("--export", type=os.path.abspath, action="append", default=[], help="also time this")
    arguments = parser.parse_args()
    unsupported_python = shutil.which("python3.15")
    for installer, git_requirement in read_install_lines():
        is_slim = git_requirement.startswith("lbpnet-jax-slim")
        if arguments.only == ("full" if is_slim else "slim"):
            continue
        with tempfile.TemporaryDirectory() as root:
            wheel_path = build_wheel(REPOSITORY_ROOT / ("slim" if is_slim else ""), Path(root, "dist"))
            for requirement in (git_requirement, wheel_path):
                print(installer, requirement, flush=True)
                directory = Path(tempfile.mkdtemp(dir=root))
                install_requirement(installer, requirement, directory, sys.executable)
                check_installation(directory / ".venv", is_slim, arguments)
                shutil.rmtree(directory)
            if unsupported_python:
                directory = Path(tempfile.mkdtemp(dir=root))
                check_unsupported_python(installer, git_requirement, directory, unsupported_python)


if __name__ == "__main__":
    main()
