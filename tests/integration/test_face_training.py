"""The `silent_face` and `finetune` configs, with the cascade and random weights, to download nothing."""

import json
from pathlib import Path
from typing import NamedTuple
from unittest import mock

import numpy as np
import pytest

import lbpnet_jax
from lbpnet_jax.config import apply_overrides, load_config
from lbpnet_jax.export.onnx_export import export_onnx
from lbpnet_jax.face import score_fusion
from lbpnet_jax.face.source_fusion import SourceFusionTrainer
from lbpnet_jax.inference.jax_backend import get_jax_backend
from tests.helpers.faces import SMALL_FACE_OVERRIDES, load_random_silent_face, write_frames
from tests.helpers.small_runs import read_csv_rows

pytestmark = pytest.mark.integration

LABELS = ["live", "spoof"]


class FaceRun(NamedTuple):
    frames_directory: Path
    workdir: Path
    metrics: dict

    def load_detector(self):
        return lbpnet_jax.load(self.workdir / "detector.safetensors")

    def load_backend(self):
        return get_jax_backend(self.load_detector().backend)


@pytest.fixture(scope="module", autouse=True)
def training_stubs():
    """Stub the Silent-Face weights and plotting, and disable the slow conversion of detectors to ONNX."""
    chance_level_weights = load_random_silent_face(logit_scale=1e-3)
    with (
        mock.patch("lbpnet_jax.face.recipe.load_silent_face", return_value=chance_level_weights),
        mock.patch("lbpnet_jax.reporting.plots.save_figure", return_value=b"<svg/>"),
        mock.patch("lbpnet_jax.detector_io.loading.is_cpu_only", return_value=False),
    ):
        yield


def train_face_config(frames_directory, config_name="silent_face", extra_overrides=None):
    overrides = SMALL_FACE_OVERRIDES | {
        "data.source": str(frames_directory),
        "data.finder": "cascade",
        "train.batch_size": 8,
        "optimizer.weight_decay": 0.1,
    }
    config = apply_overrides(load_config(config_name), overrides | (extra_overrides or {}))
    workdir = frames_directory.with_name(f"{frames_directory.name}-run")
    return FaceRun(frames_directory, workdir, lbpnet_jax.train(config, workdir))


@pytest.fixture(scope="module")
def fusion_run(tmp_path_factory):
    return train_face_config(write_frames(tmp_path_factory.mktemp("frames"), 40, LABELS, by_subject=True))


@pytest.fixture(scope="module")
def one_subject_run(tmp_path_factory):
    directory = write_frames(tmp_path_factory.mktemp("frames"), 16, LABELS)
    lines = ["path,label,split,subject"]
    for path in directory.rglob("*.png"):
        split = "train" if int(path.stem) < 12 else "test"
        lines.append(f"{path},{path.parent.name},{split},{split} subject")
    (directory / "manifest.csv").write_text("\n".join(lines))
    return train_face_config(directory)


@pytest.fixture(scope="module")
def live_threshold_spy():
    with mock.patch.object(
        score_fusion, "compute_live_threshold", wraps=score_fusion.compute_live_threshold
    ) as spy:
        yield spy


@pytest.fixture(scope="module")
def live_only_run(tmp_path_factory, live_threshold_spy):
    return train_face_config(write_frames(tmp_path_factory.mktemp("frames"), 20, ["live"]))


@pytest.fixture(scope="module")
def finetune_run(tmp_path_factory):
    directory = write_frames(tmp_path_factory.mktemp("frames"), 16, LABELS, by_subject=True)
    overrides = {"optimizer.frozen": "near,wide,patches", "train.steps": 8, "optimizer.learning_rate": 1e-3}
    return train_face_config(directory, "finetune", overrides)


def test_fused_detector_outperforms_pretrained_detector(fusion_run):
    assert fusion_run.metrics["training"]["head_weight"] > 0
    assert fusion_run.metrics["test"]["hter"] < fusion_run.metrics["ready"]["hter"]


def test_threshold_is_fixed_with_real_attacks(fusion_run):
    assert fusion_run.metrics["threshold"] == 0.5


def test_fused_head_has_unit_pretrained_weight(fusion_run):
    kernel = fusion_run.load_backend().params["head"]["kernel"]
    assert kernel[-1].tolist() == [0, 1]
    assert kernel[:-1].any()


def test_report_includes_pretrained_baseline(fusion_run):
    report = (fusion_run.workdir / "report.html").read_text()
    assert "<th>Pretrained detector</th>" in report


def test_run_records_pretrained_weight_files(fusion_run):
    stored = json.loads((fusion_run.workdir / "config.json").read_text())
    assert stored["weights"] == [{"name": "random weights"}]


@pytest.mark.parametrize("is_exported", [False, True])
def test_saved_detector_reproduces_test_scores(fusion_run, is_exported, tmp_path):
    detector = fusion_run.load_detector()
    if is_exported:
        (tmp_path / "face.onnx").write_bytes(export_onnx(detector)[0])
        detector = lbpnet_jax.load(tmp_path / "face.onnx")
    rows = read_csv_rows(fusion_run.workdir / "scores-eval.csv")
    predictions = detector.predict(fusion_run.frames_directory / row["test_label"] for row in rows)
    expected_scores = [float(row["score"]) for row in rows]
    assert [prediction.score for prediction in predictions] == pytest.approx(expected_scores, rel=1e-2)


def test_fusion_weight_is_zero_with_one_subject(one_subject_run):
    assert one_subject_run.metrics["test"] == one_subject_run.metrics["ready"]
    assert not one_subject_run.load_backend().params["head"]["kernel"][:-1].any()


def test_zero_fusion_weight_emits_warning(one_subject_run):
    assert "no gain over the pretrained detector" in " ".join(one_subject_run.metrics["warnings"])


def test_live_only_data_is_tested_on_simulated_attacks(live_only_run):
    metrics = live_only_run.metrics
    assert metrics["test"]["live"] == 5
    assert metrics["test"]["spoof"] == 15
    assert set(metrics["by_attack_type"]) == {"simulated print", "simulated replay", "simulated full frame"}
    assert metrics["test"]["eer"] < 0.25


def test_simulated_attacks_emit_warning(live_only_run):
    assert "simulated attacks" in " ".join(live_only_run.metrics["warnings"])


def test_live_only_fusion_weight_is_halved_with_few_images(live_only_run):
    assert live_only_run.metrics["training"]["head_weight"] == 0.5


def test_live_only_threshold_uses_out_of_fold_live_quantile(live_only_run, live_threshold_spy):
    logits, records = live_threshold_spy.call_args.args
    live_logits = logits[[not record.original_path for record in records]]
    quantile = np.quantile(live_logits, 0.1)
    expected_threshold = 1 / (1 + np.exp(-min(quantile, 0.6 * quantile)))
    # `expected_threshold` must differ from the default of 0.5, or the assertion is vacuous.
    assert abs(expected_threshold - 0.5) > 0.01
    assert live_only_run.metrics["threshold"] == pytest.approx(expected_threshold)
    assert live_only_run.load_detector().threshold == pytest.approx(expected_threshold)


def test_simulated_attacks_do_not_leak_across_splits(live_only_run):
    def read_original_paths(name):
        return {row["test_label"].split(" (")[0] for row in read_csv_rows(live_only_run.workdir / name)}

    assert not read_original_paths("scores-dev.csv") & read_original_paths("scores-eval.csv")


def test_fusion_across_sources_rescales_the_pretrained_logit(tmp_path):
    """The trainer of `face` runs on Silent-Face here, which compiles much faster than the ensemble."""
    sources = [
        write_frames(tmp_path / f"camera{seed}", 8, LABELS, by_subject=True, seed=seed) for seed in range(3)
    ]
    overrides = {"data.source": ",".join(map(str, sources)), "protocol.hold_out": "none"}
    with mock.patch("lbpnet_jax.face.recipe.FusionProbeTrainer", SourceFusionTrainer):
        run = train_face_config(sources[0], extra_overrides=overrides)
    assert run.metrics["training"]["head_weight"] == 1
    assert run.load_backend().params["head"]["kernel"][-1].tolist() == pytest.approx([0, 1 / 1.7])


def test_grayscale_data_trains_without_pretrained_logit(tmp_path):
    run = train_face_config(write_frames(tmp_path / "frames", 24, LABELS, mode="L", by_subject=True))
    assert run.metrics["test"]["eer"] == 0
    assert run.metrics["test"]["unassessed"] == 0
    assert "ready" not in run.metrics
    assert not run.load_backend().params["head"]["kernel"][-1].any()


def test_finetuning_updates_only_unfrozen_layers(finetune_run):
    backend = finetune_run.load_backend()
    initial = backend.model.init_params(0, SMALL_FACE_OVERRIDES["data.size"], 3, ("patches", "0.mlp.fc1"))
    np.testing.assert_array_equal(initial["patches"]["kernel"], backend.params["patches"]["kernel"])
    assert not np.array_equal(initial["0.mlp.fc1"]["kernel"], backend.params["0.mlp.fc1"]["kernel"])


def test_finetuning_fuses_the_pretrained_logit(finetune_run):
    kernel = finetune_run.load_backend().params["head"]["kernel"]
    assert kernel[-1].tolist() == [0, 1]
    assert kernel[:-1].any()
    assert finetune_run.metrics["test"]["auc"] == 1
