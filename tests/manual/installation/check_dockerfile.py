"""Run the Dockerfile's commands without a container engine, and score a photo through its server.

    sudo python -m tests.manual.installation.check_dockerfile PHOTO [BUILD_ARGUMENT=VALUE...]

It needs bubblewrap, setpriv and a Python that every user can run. A temporary directory replaces /opt, this
Python the base image's, and a free loopback port the server's address. If LBPNET_WEIGHTS is set, the cache is
filled from there instead of by download.
"""

import json
import os
import re
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from string import Template

import httpx

from lbpnet_jax.models.pretrained.sources import WEIGHTS
from tests.helpers.paths import REPOSITORY_ROOT

TOKEN = "dockerfile-check"
STARTUP_TIMEOUT_SECONDS = 60


def read_instructions(root: Path, port: int) -> list[tuple[str, str]]:
    """Return each instruction's keyword and argument, with the paths and the address replaced."""
    text = (REPOSITORY_ROOT / "Dockerfile").read_text().replace("\\\n", "").replace("/opt/", f"{root}/")
    text = text.replace("--host=0.0.0.0", "--host=127.0.0.1 --port=8000").replace("8000", str(port))
    return re.findall(r"^([A-Z]+) (.+)$", text, re.MULTILINE)


def copy_build_context(directory: Path) -> None:
    """Copy the paths that .dockerignore allows."""
    directory.mkdir()
    names = re.findall(r"^!(.+)$", (REPOSITORY_ROOT / ".dockerignore").read_text(), re.MULTILINE)
    subprocess.run(["cp", "-a", *names, directory], cwd=REPOSITORY_ROOT, check=True)


def copy_local_weights(cache_home: Path) -> None:
    directory = cache_home / "lbpnet-jax/weights"
    directory.mkdir(0o700, parents=True)
    for source in WEIGHTS.values():
        path = Path(os.environ["LBPNET_WEIGHTS"], source.name)
        if path.is_file():
            shutil.copyfile(path, directory / source.name)


def run_build_steps(
    instructions: list[tuple[str, str]], root: Path, build_arguments: dict[str, str]
) -> dict[str, str]:
    """Run the ARG, ENV and RUN instructions, and return the image's environment."""
    subprocess.run([Path(sys.executable).resolve(), "-m", "venv", root / "base"], check=True)
    environment = {"PATH": f"{root}/base/bin:{os.defpath}"}
    # The host's environment variables configure pip's index and certificates.
    build_environment = {
        name: value for name, value in os.environ.items() if name not in ("PYTHONPATH", "LBPNET_WEIGHTS")
    }
    for keyword, argument in instructions:
        if keyword == "ARG":
            name, default = argument.split("=")
            build_environment[name] = build_arguments.get(name, default.strip('"'))
        elif keyword == "ENV":
            assignments = Template(argument).substitute(build_environment | environment)
            environment.update(assignment.split("=") for assignment in assignments.split())
        elif keyword == "RUN":
            subprocess.run(
                argument, shell=True, cwd=root / "source", env=build_environment | environment, check=True
            )
    return environment


def create_sandbox_command(user: str) -> list[str]:
    """Return the prefix that runs a command as `user` with every file system read-only."""
    user_id, group_id = user.split(":")
    mounts = ["--ro-bind", "/", "/", "--dev", "/dev", "--remount-ro", "/dev", "--chdir", "/"]
    return [
        "bwrap",
        "--die-with-parent",
        *mounts,
        "setpriv",
        f"--reuid={user_id}",
        f"--regid={group_id}",
        "--clear-groups",
    ]


def wait_until_healthy(health_command: list[str], environment: dict[str, str]) -> None:
    deadline = time.monotonic() + STARTUP_TIMEOUT_SECONDS
    while subprocess.run(health_command, env=environment, capture_output=True).returncode:
        assert time.monotonic() < deadline, "The health check never passed."
        time.sleep(1)


def check_server(instructions: dict[str, str], environment: dict[str, str], photo_path: Path) -> None:
    sandbox = create_sandbox_command(instructions["USER"])
    health_command = json.loads(instructions["HEALTHCHECK"].removeprefix("CMD"))
    server_command = [*sandbox, *json.loads(instructions["ENTRYPOINT"]), "--threads=2"]
    with subprocess.Popen(server_command, env=environment | {"LBPNET_TOKEN": TOKEN}) as process:
        try:
            wait_until_healthy([*sandbox, *health_command], environment)
            url = f"http://127.0.0.1:{instructions['EXPOSE']}/v1/predict"
            headers = {"Authorization": f"Bearer {TOKEN}"}
            answer = httpx.post(
                url, content=photo_path.read_bytes(), headers=headers, trust_env=False, timeout=30
            ).json()
            assert answer["verdict"] in ("live", "spoof"), answer
            print(answer)
        finally:
            # Signal the server process directly, as a container engine does: bwrap does not forward signals.
            for child_id in Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text().split():
                os.kill(int(child_id), signal.SIGTERM)
    assert process.returncode == 0, process.returncode


def main() -> None:
    photo_path, *assignments = sys.argv[1:]
    with socket.create_server(("127.0.0.1", 0)) as listener:
        _, port = listener.getsockname()
    with tempfile.TemporaryDirectory() as directory:
        root = Path(directory)
        root.chmod(0o755)
        copy_build_context(root / "source")
        if os.environ.get("LBPNET_WEIGHTS"):
            copy_local_weights(root / "lbpnet/cache")
        instructions = read_instructions(root, port)
        environment = run_build_steps(
            instructions, root, dict(assignment.split("=") for assignment in assignments)
        )
        shutil.rmtree(root / "source")  # The final stage has no source directory.
        check_server(dict(instructions), environment, Path(photo_path))


if __name__ == "__main__":
    main()
