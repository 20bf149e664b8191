import dataclasses
import json

import numpy as np
import pytest
from PIL import Image

from lbpnet_jax.data import registry
from lbpnet_jax.data.preprocessing import InputCheck, Preprocessing, RegionDetector, preprocess
from lbpnet_jax.data.preprocessing_fit import fit_preprocessing
from lbpnet_jax.errors import UserError
from lbpnet_jax.fingerprint.quality import DEFAULT_LIMITS
from tests.helpers.drawings import draw_face, draw_portrait, draw_scene
from tests.helpers.preprocessing import create_live_records, get_rejection_reason

pytestmark = pytest.mark.unit

FACE_CROP_CHECKS = {"max_side": 64, "needs_colour": True, "face_check": "cascade"}
COLOR_GRADIENT = draw_portrait((64, 64), faces=[])
COLOR_GRADIENT.paste("red", (0, 0, 64, 8))
COLOR_GRADIENT.paste("white", (0, 56, 64, 64))


@pytest.mark.parametrize(("channels", "mode"), [(1, "L"), (3, "RGB")])
def test_default_crop_equals_full_frame_resize(channels, mode):
    image = Image.fromarray(np.random.default_rng(0).integers(0, 256, (90, 70, 3), np.uint8))
    expected = np.atleast_3d(image.convert(mode).resize((66, 66), Image.Resampling.BILINEAR))
    np.testing.assert_array_equal(preprocess(image, Preprocessing(66, channels)), expected, strict=True)


def test_fitted_preprocessing_round_trips_through_json():
    records = create_live_records(draw_face(side) for side in (110, 160, 250))
    fitted = fit_preprocessing(Preprocessing(66), records)
    assert fitted.max_side == 250
    assert Preprocessing(**json.loads(json.dumps(dataclasses.asdict(fitted)))) == fitted


@pytest.mark.parametrize("fields", [{"crop": "Face"}, {"channels": 2}, {"size": 0}, {"margin": -0.1}])
def test_invalid_field_raises_user_error(fields):
    with pytest.raises(UserError, match=next(iter(fields))):
        Preprocessing(**{"size": 66} | fields)


@pytest.mark.parametrize(
    ("image", "expected_prefix"),
    [
        (Image.new("L", (60, 20)), "too small"),
        (Image.new("L", (120, 40)), "blank image"),
        (draw_scene((120, 40), faces=[]), "whole photo"),
        (COLOR_GRADIENT.convert("L"), "no colour"),
        (COLOR_GRADIENT, "no face found"),
        (draw_portrait((64, 64), [(32, 32, 60)], noise_sigma=0), "no print found"),
    ],
)
def test_first_failing_check_determines_rejection_reason(image, expected_prefix):
    preprocessing = Preprocessing(32, print_limits=dict(DEFAULT_LIMITS), **FACE_CROP_CHECKS)
    assert get_rejection_reason(image, preprocessing).startswith(expected_prefix)


@pytest.mark.parametrize(
    ("fields", "needs_cascade"),
    [
        ({}, False),
        ({"crop": "ridges"}, False),
        ({"crop": "face", "finder": "stub"}, False),
        ({"crop": "face"}, True),
        ({"max_side": 64}, True),
        ({"face_check": "cascade"}, True),
    ],
)
def test_cascade_is_embedded_only_if_a_stage_reads_it(fields, needs_cascade):
    assert bool(Preprocessing(32, **fields).embed_resources().cascade) == needs_cascade


@pytest.mark.parametrize(("crop", "keeps_limits"), [("none", False), ("foreground", False), ("ridges", True)])
def test_only_masked_crop_retains_content_checks(crop, keeps_limits):
    preprocessing = Preprocessing(32, crop=crop, print_limits=dict(DEFAULT_LIMITS))
    assert bool(preprocessing.disable_content_checks().print_limits) == keeps_limits


def test_registry_entries_implement_their_interfaces():
    for entry in registry.CROPS.values():
        assert isinstance(registry.get_shared_instance(entry), RegionDetector)
    for spec in registry.INPUT_CHECKS.values():
        assert isinstance(registry.get_shared_instance(spec.check_class), InputCheck)
