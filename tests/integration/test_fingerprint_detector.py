"""The `fingerprint` config, trained on synthetic fingerprints with random backbone weights."""

import json
import math
from typing import NamedTuple
from unittest import mock

import numpy as np
import pytest
from PIL import Image, ImageFilter, ImageOps

import lbpnet_jax
from lbpnet_jax.config import apply_overrides, load_config
from lbpnet_jax.data.preprocessing import detect_regions, preprocess
from lbpnet_jax.export.onnx_export import export_onnx
from lbpnet_jax.fingerprint.model import AREA_INDEX, AREA_PENALTY_KEY, AREA_UNIT, TYPICAL_AREA_KEY
from lbpnet_jax.fingerprint.recipe import SMALL_AREA_PENALTY
from lbpnet_jax.inference.attribution import compute_attribution
from lbpnet_jax.inference.detector import Detector
from lbpnet_jax.inference.jax_backend import get_jax_backend
from lbpnet_jax.training.linear_probe import LOGIT_SCALE
from tests.helpers.drawings import draw_fingerprint, draw_rings

pytestmark = pytest.mark.integration


class TrainedRun(NamedTuple):
    metrics: dict
    detector: Detector


def draw_capture(seed):
    """Return a live fingerprint for an odd `seed`, and a blurred one, as a spoof, for an even one."""
    image = draw_fingerprint(seed, (120 + seed % 7, 128), radii=(44, 52))
    return image if seed % 2 else image.filter(ImageFilter.GaussianBlur(1.5))


PROBES = [draw_capture(seed) for seed in range(100, 106)]


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    root = tmp_path_factory.mktemp("fingerprints")
    for seed in range(48):
        directory = root / "data" / ("train" if seed < 40 else "test") / ("live" if seed % 2 else "spoof")
        directory.mkdir(parents=True, exist_ok=True)
        draw_capture(seed).save(directory / f"{seed}.png")
    overrides = {
        "data.source": str(root / "data"),
        "data.size": 96,
        "augment.distorted_patch": 80,
        "model.weights": "random",
        "model.options.depths": (1, 1),
        "train.batch_size": 8,
        "train.max_epochs": 2,
        "report.stress_sample": 0,
    }
    with mock.patch("lbpnet_jax.reporting.plots.save_figure", return_value=b"<svg/>"):
        metrics = lbpnet_jax.train(apply_overrides(load_config("fingerprint"), overrides), root / "run")
    return TrainedRun(metrics, lbpnet_jax.load(root / "run/detector.safetensors"))


@pytest.fixture(scope="module")
def predictions(run):
    return run.detector.predict(PROBES)


@pytest.fixture(scope="module")
def attributions(run):
    regions = [detect_regions(image, run.detector.preprocessing)[0] for image in PROBES[:2]]
    return [
        compute_attribution(run.detector, image, region, None)
        for image, region in zip(PROBES[:2], regions, strict=True)
    ]


def test_detector_separates_the_classes(run, predictions):
    assert run.metrics["test"]["eer"] == 0
    assert [prediction.verdict for prediction in predictions] == ["spoof", "live"] * 3


def test_scores_are_flip_invariant(run, predictions):
    flipped = run.detector.predict(map(ImageOps.mirror, PROBES))
    assert [prediction.score for prediction in flipped] == [prediction.score for prediction in predictions]


def test_verdicts_are_padding_invariant(run, predictions):
    padded = run.detector.predict([ImageOps.expand(image, 64, 250) for image in PROBES])
    assert [prediction.verdict for prediction in padded] == [prediction.verdict for prediction in predictions]


def test_unseen_sensor_is_out_of_distribution(run):
    image = PROBES[0]
    noise = np.random.default_rng(0).normal(0, 25, image.size[::-1]) * (np.asarray(image) < 225)
    noisy = Image.fromarray((ImageOps.autocontrast(image) + noise).clip(0, 255).astype(np.uint8))
    assert run.detector.predict([noisy])[0].reason.startswith("unlike the training images: use the sensor")


def test_foreground_area_affects_logit_only_through_penalty(run):
    head = get_jax_backend(run.detector.backend).params["head"]
    areas = [np.count_nonzero(preprocess(image, run.detector.preprocessing) < 255) for image in PROBES]
    assert not head["kernel"][AREA_INDEX].any()
    assert head[TYPICAL_AREA_KEY].item() * AREA_UNIT == pytest.approx(np.median(areas), rel=0.1)
    assert head[AREA_PENALTY_KEY].tolist() == pytest.approx([0, LOGIT_SCALE * SMALL_AREA_PENALTY])


def test_attribution_sums_to_the_logit(attributions, predictions):
    for (contributions, _), prediction in zip(attributions, predictions[:2], strict=True):
        logit = math.log(prediction.score / (1 - prediction.score))
        assert contributions.sum() == pytest.approx(logit, abs=1e-2)


def test_attribution_excludes_the_background(attributions):
    for contributions, coverage in attributions:
        assert coverage[:2, :2].max() == 0
        assert np.abs(contributions[:2, :2]).max() < 1e-3 * np.abs(contributions).max()


def test_onnx_export_matches_the_detector(run, tmp_path):
    path = tmp_path / "detector.onnx"
    path.write_bytes(export_onnx(run.detector)[0])
    exported = lbpnet_jax.load(path)
    images = [*PROBES, ImageOps.invert(PROBES[0]), ImageOps.autocontrast(PROBES[0]), draw_rings()]
    for actual, expected in zip(exported.predict(images), run.detector.predict(images), strict=True):
        assert actual.reason == expected.reason
        assert actual.score == pytest.approx(expected.score, abs=1e-3)
    assert json.dumps(exported.image_statistics) == json.dumps(run.detector.image_statistics)
