import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from lbpnet_jax.fingerprint import augmentation

pytestmark = pytest.mark.unit

CROP_SIDE = 48
FOREGROUND_AREA = 16 * 16
SAMPLE_COUNT = 200


@pytest.fixture(scope="module")
def crops():
    """Crops of an off-center bright square by label, with the same keys for both labels."""
    image = np.full((96, 96, 1), 255, np.float32)
    image[4:20, 70:86] = 250
    keys = jax.random.split(jax.random.key(0), SAMPLE_COUNT)
    extract_crop = functools.partial(augmentation.extract_distorted_fingerprint, side=CROP_SIDE)
    extract_crops = jax.jit(jax.vmap(extract_crop, in_axes=(0, None, None)))
    return {
        label: np.asarray(extract_crops(keys, jnp.asarray(image), jnp.asarray(label == "live")))[..., 0]
        for label in ("live", "spoof")
    }


def compute_foreground_areas(crops):
    return (crops < 255).sum(axis=(1, 2))


def test_foreground_never_reaches_background_level(crops):
    foreground = crops["live"][crops["live"] < 255]
    assert foreground.max() == 254


def test_crop_is_centered_on_foreground_within_jitter(crops):
    unoccluded = crops["live"][compute_foreground_areas(crops["live"]) == FOREGROUND_AREA]
    centroids = np.array([np.argwhere(crop < 255).mean(axis=0) + 0.5 for crop in unoccluded])
    assert np.abs(centroids - CROP_SIDE / 2).max() <= CROP_SIDE / 6
    assert centroids.std(axis=0).min() > 2


def test_live_image_is_never_enlarged(crops):
    assert compute_foreground_areas(crops["live"]).max() == FOREGROUND_AREA


def test_occlusion_rate_is_at_most_the_configured_probability(crops):
    occluded_fraction = (compute_foreground_areas(crops["live"]) < FOREGROUND_AREA).mean()
    assert 0.2 < occluded_fraction <= augmentation.OCCLUSION_PROBABILITY + 0.1


def test_spoof_rescale_rate_matches_the_configured_probability(crops):
    is_rescaled = (crops["spoof"] != crops["live"]).any(axis=(1, 2))
    assert is_rescaled.mean() == pytest.approx(augmentation.RESCALE_PROBABILITY, abs=0.1)


def test_spoof_scale_is_bounded(crops):
    max_scale = np.sqrt(compute_foreground_areas(crops["spoof"]).max() / FOREGROUND_AREA)
    assert max_scale == pytest.approx(np.exp(augmentation.MAX_LOG_SCALE), abs=0.1)
