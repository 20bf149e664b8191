import jax
import jax.numpy as jnp
import numpy as np
import pytest

from lbpnet_jax.errors import UserError
from lbpnet_jax.training.augmentation import Augmentation

pytestmark = pytest.mark.unit

IMAGE = np.full((4, 4, 3), 100, np.uint8)


@pytest.fixture(scope="module")
def jittered_images():
    keys = jax.random.split(jax.random.key(0), 200)
    return jax.jit(jax.vmap(Augmentation(color_jitter=0.2), (0, None)))(keys, IMAGE)


def test_color_jitter_range_matches_strength(jittered_images):
    assert 72 < jittered_images.min() < 84
    assert 116 < jittered_images.max() < 130


def test_color_jitter_scales_channels_independently(jittered_images):
    assert np.ptp(jittered_images, axis=3).max() > 4


def test_custom_augmentation_must_preserve_the_shape():
    with pytest.raises(UserError, match=r"augment\.custom must keep"):
        Augmentation(custom=lambda key, image: image[1:])(jax.random.key(0), jnp.asarray(IMAGE))
