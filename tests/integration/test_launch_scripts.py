"""launch.sh and test.sh, with stubs of Python, Slurm and nvidia-smi that record their arguments."""

import os
import shutil
import signal
import subprocess
from pathlib import Path

import pytest

from tests.helpers.paths import REPOSITORY_ROOT

pytestmark = pytest.mark.integration

FAILING_STUB = "exit 1"
STUBS = {
    "python3.14": """\
echo "$*" >> "$CALLS"
case "$2" in
    venv) mkdir -p "$3/bin" && cp "$0" "$3/bin/python" ;;
    lbpnet_jax.main) [ -z "$WAIT" ] || { trap 'exit 77' TERM; echo ready; while :; do sleep 0.05; done; } ;;
esac
""",
    "pyenv": FAILING_STUB,
    "srun": """\
echo "srun $*" >> "$CALLS"
[ -z "$WAIT" ] || { echo ready; until grep -q scancel "$CALLS"; do sleep 0.05; done; exit 77; }
""",
    "scancel": 'echo "scancel $*" >> "$CALLS"',
    "nvidia-smi": '[ -n "$GPUS" ] && echo "$GPUS"',
}


def write_stub_executable(path, script):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!/bin/sh\n{script}")
    path.chmod(0o755)


def start_script(*argv, script=REPOSITORY_ROOT / "launch.sh", **variables):
    directory = Path.cwd()
    environment = {
        "PATH": f"{directory}:{os.environ['PATH']}",
        "CALLS": directory / "calls",
        "LBPNET_VENV": directory / "venv",
    }
    return subprocess.Popen(["bash", script, *argv], env=environment | variables, stdout=subprocess.PIPE)


def read_stub_calls():
    return Path("calls").read_text().splitlines() if Path("calls").exists() else []


def run_script(*argv, status=0, **options):
    """Run a script to completion, and return all recorded calls of the stubs."""
    process = start_script(*argv, **options)
    process.communicate()
    assert process.returncode == status
    return read_stub_calls()


def count_installs(calls):
    return sum(" -e " in call for call in calls)


@pytest.fixture(autouse=True)
def stub_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, script in STUBS.items():
        write_stub_executable(tmp_path / name, script)


@pytest.fixture
def checkout(tmp_path):
    """A copy of the files that the scripts read, under a path with a space."""
    directory = tmp_path / "my checkout"
    (directory / "lbpnet_jax").mkdir(parents=True)
    for name in ("launch.sh", "test.sh", "pyproject.toml", "constraints.txt"):
        shutil.copy(REPOSITORY_ROOT / name, directory)
    return directory


def test_second_launch_does_not_reinstall():
    run_script("configs/demo.py")
    assert count_installs(run_script("configs/demo.py")) == 1


def test_flags_are_forwarded_from_any_directory():
    expected = f"train --config={REPOSITORY_ROOT}/configs/demo.py --config.seed=2 --platform=cpu"
    assert run_script("configs/demo.py", "--config.seed=2")[-1] == f"-m lbpnet_jax.main {expected}"


@pytest.mark.parametrize(
    ("flags", "variables", "extra"),
    [
        ([], {"SLURM_JOB_GPUS": "0"}, "cuda12"),
        ([], {"TPU_ACCELERATOR_TYPE": "v4-8"}, "tpu"),
        ([], {"JAX_PLATFORMS": "gpu"}, "cuda12"),
        ([], {"CUDA_VISIBLE_DEVICES": "0", "GPUS": "580.65.06, 9.0"}, "cuda13"),
        ([], {"GPUS": "590.44, 10.0"}, "cuda13"),
        ([], {"GPUS": "575.57.08, 9.0"}, "cuda12"),
        ([], {"GPUS": "580.65.06, 8.0\n580.65.06, 7.0"}, "cuda12"),
        (["--platform", "cuda"], {"LBPNET_CUDA": "13"}, "cuda13"),
    ],
)
def test_accelerator_selects_the_jax_build(flags, variables, extra):
    *_, install_call, main_call = run_script("demo", *flags, **variables)
    assert install_call.endswith(f"[{extra}]")
    assert main_call.endswith(f"--platform={extra.rstrip('123')}")


def test_platform_is_cpu_when_only_tpu_name_is_set():
    assert run_script("demo", TPU_NAME="my-tpu")[-1].endswith("--platform=cpu")


def test_cuda_builds_use_separate_environments(tmp_path):
    (tmp_path / "venv/lib/python3.14/site-packages/jax_cuda13_plugin").mkdir(parents=True)
    assert f"-m venv {tmp_path}/venv" in run_script("demo", "--platform=cuda")
    assert f"-m venv {tmp_path}/venv-cuda12" in run_script("demo", GPUS="580.65.06, 7.0")


def test_venv_with_unsupported_python_is_rejected_unmodified(tmp_path, capfd):
    write_stub_executable(tmp_path / "venv/bin/python", FAILING_STUB)
    assert run_script("demo", status=1) == []
    assert f"{tmp_path}/venv does not use Python 3.14" in capfd.readouterr().err
    assert (tmp_path / "venv/bin/python").read_text().endswith(FAILING_STUB)


def test_unsupported_python3_is_skipped(tmp_path):
    write_stub_executable(tmp_path / "python3", FAILING_STUB)
    assert "lbpnet_jax.main train" in run_script("demo")[-1]


@pytest.mark.parametrize(
    ("system", "message"), [("Darwin x86_64", "Intel Macs"), ("MINGW64_NT-10.0 x86_64", "WSL 2")]
)
def test_unsupported_system_is_rejected_before_installation(tmp_path, capfd, system, message):
    write_stub_executable(tmp_path / "uname", f"echo {system}")
    run_script("demo", status=1)
    assert message in capfd.readouterr().err
    assert not (tmp_path / "venv").exists()


def test_batch_script_starts_the_tasks_with_srun(tmp_path):
    script = shutil.copy(REPOSITORY_ROOT / "launch.sh", tmp_path / "slurm_script")
    calls = run_script("demo", script=script, SLURM_NTASKS="2", SLURM_SUBMIT_DIR=REPOSITORY_ROOT)
    assert calls == [f"srun {REPOSITORY_ROOT}/launch.sh train --config=demo"]


@pytest.mark.parametrize(
    ("variables", "job_id"), [({}, "42"), ({"SLURM_ARRAY_JOB_ID": "40", "SLURM_ARRAY_TASK_ID": "2"}, "40_2")]
)
def test_batch_script_forwards_sigterm_to_its_tasks(variables, job_id):
    """`sbatch --signal=B:TERM` signals only the batch shell, which must wait while the tasks save."""
    with start_script("demo", WAIT="1", SLURM_NTASKS="2", SLURM_JOB_ID="42", **variables) as process:
        assert process.stdout.readline() == b"ready\n"
        process.send_signal(signal.SIGTERM)
        assert process.wait(10) == 77
    assert read_stub_calls()[-1] == f"scancel --signal=TERM {job_id}"


def test_sigterm_is_delivered_to_python_process():
    with start_script("demo", WAIT="1") as process:
        assert process.stdout.readline() == b"ready\n"
        process.send_signal(signal.SIGTERM)
        assert process.wait(10) == 77


@pytest.mark.parametrize("script_name", ["launch.sh", "test.sh"])
def test_install_uses_the_constraints_file(checkout, script_name):
    install_call = run_script("--help", script=checkout / script_name)[-2]
    options = install_call.replace(f"{checkout}/", "")
    assert "--constraint constraints.txt --build-constraint constraints.txt -e " in options


def test_changed_constraints_trigger_a_reinstall(checkout):
    run_script("--help", script=checkout / "launch.sh")
    (checkout / "constraints.txt").write_text("numpy==99\n")
    assert count_installs(run_script("--help", script=checkout / "launch.sh")) == 2


@pytest.mark.parametrize("interpreter", ["python3.14", "venv/bin/python"])
def test_test_script_rejects_unsupported_python_in_one_line(tmp_path, capfd, interpreter):
    write_stub_executable(tmp_path / interpreter, FAILING_STUB)
    assert run_script(script=REPOSITORY_ROOT / "test.sh", status=1) == []
    (message,) = capfd.readouterr().err.splitlines()
    assert "Python 3.14" in message
