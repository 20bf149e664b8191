"""A training run with the face recipe's capture rules, on n-LBPnet, which compiles much faster."""

import pytest

import lbpnet_jax
from lbpnet_jax.evaluation.capture_perturbations import CAPTURE_PERTURBATIONS
from lbpnet_jax.face.capture_rules import CLIP_RULE
from lbpnet_jax.face.recipe import FaceRecipe
from lbpnet_jax.training.recipe import Recipe
from tests.helpers.faces import stub_face_networks, write_frames
from tests.helpers.small_runs import create_small_config

pytestmark = pytest.mark.integration


@pytest.fixture(scope="module")
def workdir(tmp_path_factory):
    return tmp_path_factory.mktemp("run")


@pytest.fixture(scope="module")
def metrics(tmp_path_factory, workdir):
    directory = tmp_path_factory.mktemp("frames")
    write_frames(directory / "train", 8, ["live", "spoof"])
    write_frames(directory / "test", 2, ["live", "spoof"], seed=1)
    overrides = {"data.crop": "face", "train.steps": 1, "report.stress_sample": 1}
    with stub_face_networks([(16, 0.95, 102, 102, 100, 120)]), pytest.MonkeyPatch.context() as patch:
        patch.setattr(Recipe, "uses_ensemble", True, raising=False)
        for name in ("fit_scoring_checks", "get_clip_rule"):
            patch.setattr(Recipe, name, getattr(FaceRecipe, name))
        patch.setattr(
            "lbpnet_jax.face.quality_check.DEFAULT_LIMITS",
            {"max_face_saturation": 0.8, "min_top_margin": 0.9},
        )
        return lbpnet_jax.train(create_small_config(directory, overrides), workdir)


def test_detector_file_stores_the_clip_rule_and_the_fitted_quality_limits(metrics, workdir):
    detector = lbpnet_jax.load(workdir / "detector.safetensors")
    assert detector.clip_rule == CLIP_RULE
    assert detector.preprocessing.capture_limits == {"max_face_saturation": 0.8}


def test_stress_tests_include_the_capture_perturbations(metrics):
    assert metrics["stress"].keys() >= {"as_is_capture", *CAPTURE_PERTURBATIONS}
