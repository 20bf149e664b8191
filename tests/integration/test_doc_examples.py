"""Runs the Python examples and commands in the docs."""

import re
import shutil
from pathlib import Path
from unittest import mock

import jax
import numpy as np
import pytest
from PIL import Image

import lbpnet_jax
from lbpnet_jax.config import SHIPPED_CONFIGS_DIRECTORY, load_config
from lbpnet_jax.data.registry import PRETRAINED_DETECTORS
from lbpnet_jax.export.onnx_export import export_onnx
from lbpnet_jax.models.model import NETWORKS
from lbpnet_jax.training.custom_loss import LossBatch
from lbpnet_jax.training.recipe import create_recipe
from tests.helpers.clips import encode_clip
from tests.helpers.faces import SMALL_FACE_OVERRIDES, stub_face_networks, write_frames
from tests.helpers.paths import REPOSITORY_ROOT
from tests.helpers.servers import run_server_process
from tests.helpers.small_runs import read_csv_rows, start_process, wait_for_exit
from tests.helpers.stub_server import run_server

pytestmark = pytest.mark.integration


def read_doc_page(name):
    return (REPOSITORY_ROOT / "docs" / name).read_text()


def extract_examples(page_name):
    return re.findall(r"```python\n(.*?)```", read_doc_page(page_name), re.DOTALL)


def extract_commands(page_name):
    """Return the arguments of each lbpnet command, except usage lines, which have brackets."""
    lines = re.findall(r"^    lbpnet ([^\n\[]*)$", read_doc_page(page_name), re.MULTILINE)
    return [line.split() for line in lines]


def test_python_api_examples_run(captures, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(captures.parent, "captures", ignore=shutil.ignore_patterns("*.csv"))
    shutil.copy("captures/test/spoof/print/4-6.png", "photo.png")
    namespace = {}
    for example in extract_examples("python.md"):
        exec(example, namespace)
    assert namespace["prediction"].verdict == "unassessed"


def test_onnx_examples_print_the_score_without_jax(detector, captures, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copy(captures.parent / "test/spoof/print/4-6.png", "photo.png")
    loaded_detector = lbpnet_jax.load(detector)
    Path("detector.onnx").write_bytes(export_onnx(loaded_detector)[0])
    (expected,) = loaded_detector.predict("photo.png")
    examples = extract_examples("guide.md") + extract_examples("serving.md")
    assert len(examples) == 3
    for example in examples:
        process = start_process(program=("-c", f"import sys; sys.modules['jax'] = None\n{example}"))
        stdout, _ = wait_for_exit(process)
        assert float(stdout.split()[0]) == pytest.approx(expected.score, abs=1e-5)


def run_guide_commands(lbpnet, network="face_fusion"):
    """Run the guide's commands except the final `serve`, and return the detector path that it serves."""
    write_frames(Path("captures"), 16, ["live", "spoof"], by_subject=True, seed=0)
    write_frames(Path("live-frames"), 10, ["live"], seed=3)
    write_frames(Path("fresh-captures"), 50, ["live"], by_subject=True, seed=1)
    write_frames(Path("yet-other-captures"), 4, ["live", "spoof"], by_subject=True, seed=2)
    shutil.copytree("yet-other-captures/live/p0", "new-images")
    shutil.copy("new-images/0.png", "photo.png")
    Path("clip.mp4").write_bytes(encode_clip([Image.open("photo.png")] * 2))
    overrides = SMALL_FACE_OVERRIDES | {"model.network": network}
    extra_flags = {
        "train": [f"--config.{name}={value}" for name, value in overrides.items()],
        "evaluate": ["--stress-sample=0"],
    }
    *commands, (last_command, served_path) = extract_commands("guide.md")
    assert last_command == "serve"
    for arguments in commands:
        lbpnet(*arguments, *extra_flags.get(arguments[0], []))
    return served_path


def assert_server_matches_predict(client):
    response = client.post("/v1/predict", content=Path("photo.png").read_bytes()).json()
    assert response["verdict"] != "unassessed"
    assert response["verdict"] == read_csv_rows(Path("verdicts.csv"))[0]["verdict"]


def test_guide_commands_run_with_stub_networks(lbpnet, monkeypatch):
    """Only Silent-Face has stub weights, so it stands in for the ensemble."""
    monkeypatch.setitem(PRETRAINED_DETECTORS, "face", PRETRAINED_DETECTORS["silent_face"])
    with stub_face_networks([(16, 0.9, 102, 102, 100, 120)]):
        served_path = run_guide_commands(lbpnet, network="face")
        # The server runs in this process, because a subprocess would not inherit the YuNet stub.
        with run_server(lbpnet_jax.load(served_path)) as server:
            assert_server_matches_predict(server.client)


@pytest.mark.pretrained
def test_guide_commands_run_with_pretrained_weights(lbpnet, pretrained_weights):
    with run_server_process(run_guide_commands(lbpnet)) as (client, _):
        assert_server_matches_predict(client)


def test_research_tutorial_runs(lbpnet):
    example, _ = extract_examples("research.md")
    Path("idea.py").write_text(example)
    extra_flags = {
        "train": [
            "--config.train.steps=20",
            "--config.train.batch_size=12",
            "--config.report.stress_sample=0",
        ]
    }
    for arguments in extract_commands("research.md"):
        with mock.patch.dict(NETWORKS):  # Reset `NETWORKS` after each command, as a new process would.
            lbpnet(*arguments, *extra_flags.get(arguments[0], []))
    differences = read_csv_rows(Path("runs/comparison/differences.csv"))
    assert [row["rate"] for row in differences] == ["eer", "hter", "auc"]
    assert float(read_csv_rows(Path("runs/comparison/table.csv"))[1]["auc_mean"]) > 0.9
    assert Path("idea.onnx").exists()


def test_example_loss_doubles_the_attack_weight():
    _, example = extract_examples("research.md")
    namespace = {}
    exec(example, namespace)
    loss = namespace["get_config"]().train.loss
    losses = jax.jit(loss)((np.zeros((2, 2)),), LossBatch(live=np.array([True, False])))
    np.testing.assert_allclose(losses, np.log([2, 4]), rtol=1e-6)


def test_plain_jax_examples_trace(finished_run, tmp_path, monkeypatch):
    """Abstract evaluation checks the examples' calls and shapes, without compiling the full-size network."""
    monkeypatch.chdir(tmp_path)
    Path("runs").mkdir()
    Path("runs/mine").symlink_to(finished_run)
    namespace = {}
    jax.eval_shape(lambda: exec("".join(extract_examples("jax.md")), namespace))
    assert namespace["model"].image_shape == (34, 34, 1)
    assert namespace["rates"].far.shape == (11,)


def test_documented_sweep_matches_the_shipped_config():
    (example,) = extract_examples("studies.md")
    assert example in (SHIPPED_CONFIGS_DIRECTORY / "studies/learning_rates.py").read_text()


def test_example_network_receives_model_options():
    (example,) = extract_examples("architecture.md")
    config = load_config("nlbpnet").unlock()
    config.model.network = "small"
    config.model.options = {"width": 3}
    with mock.patch.dict(NETWORKS):
        exec(example, {"__name__": __name__})
        assert create_recipe(config).shapes["head"]["kernel"].shape == (3, 2)
