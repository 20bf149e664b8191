"""The eigenface check of detectors that were trained on face crops."""

import numpy as np
import pytest
from PIL import Image

from lbpnet_jax.data.records import Record
from lbpnet_jax.errors import Unassessable
from lbpnet_jax.face.crop_check import CASCADE_CHECK, fit_face_check, has_enough_subjects, require_face
from tests.helpers.drawings import draw_face
from tests.helpers.small_runs import generate_texture

pytestmark = pytest.mark.unit


def generate_face_crop(seed):
    angle, x, y = np.random.default_rng(seed).uniform(-3, 3, 3).tolist()
    face = draw_face(64).rotate(angle, translate=(x, y), fillcolor=60)
    return Image.blend(face, generate_texture(seed, True, 64), 0.1)


@pytest.fixture(scope="module")
def face_check():
    return fit_face_check([generate_face_crop(seed) for seed in range(50, 100)], allow_eigenfaces=True)


def test_unseen_face_crop_is_accepted(face_check):
    for seed in range(40, 50):
        require_face(generate_face_crop(seed), face_check)


def test_noise_is_rejected(face_check):
    for seed in range(40, 50):
        with pytest.raises(Unassessable, match="no face found"):
            require_face(generate_texture(seed, seed % 2, 64), face_check)


def test_linear_gradient_is_rejected(face_check):
    with pytest.raises(Unassessable, match="no face found"):
        require_face(Image.linear_gradient("L").rotate(90).resize((64, 64)), face_check)


def test_training_on_noise_disables_crop_check():
    assert (
        fit_face_check([generate_texture(seed, True, 64) for seed in range(50)], allow_eigenfaces=True) == ""
    )


@pytest.mark.parametrize(("noise_count", "expected"), [(2, CASCADE_CHECK), (3, "")])
def test_cascade_check_requires_a_recall_of_80_percent(noise_count, expected):
    noise = [generate_texture(seed, True, 64) for seed in range(noise_count)]
    faces = [draw_face(64)] * (10 - noise_count)
    assert fit_face_check(noise + faces, allow_eigenfaces=False) == expected


@pytest.mark.parametrize(
    ("subjects", "expected"),
    [([""] * 10, False), ("aaaaaabcde", False), ("aabbccdd", False), ("aabbccddee", True)],
)
def test_eigenfaces_require_five_known_balanced_subjects(subjects, expected):
    records = [Record(f"{index}.png", True, subject=subject) for index, subject in enumerate(subjects)]
    assert has_enough_subjects(records) == expected
