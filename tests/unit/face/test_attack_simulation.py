import numpy as np
import pytest

from lbpnet_jax.data.regions import Box
from lbpnet_jax.face import attack_simulation
from tests.helpers.drawings import draw_portrait

pytestmark = pytest.mark.unit

FRAME = draw_portrait((240, 120), [(50, 60, 30)])
FACE = Box(50, 60, 30, 30)
SIMULATORS = [*attack_simulation.ATTACKS.values(), attack_simulation.simulate_relighting]


def simulate_attack_pixels(simulator, seed, face=FACE):
    return np.asarray(simulator(FRAME, face, np.random.default_rng(seed)))


@pytest.mark.parametrize("simulator", SIMULATORS)
def test_simulated_attack_is_deterministic_given_seed(simulator):
    np.testing.assert_array_equal(simulate_attack_pixels(simulator, 0), simulate_attack_pixels(simulator, 0))
    assert not np.array_equal(simulate_attack_pixels(simulator, 0), simulate_attack_pixels(simulator, 1))


@pytest.mark.parametrize("simulator", SIMULATORS)
@pytest.mark.parametrize("face", [FACE, Box(-2, 1, 40, 40), Box(239, 121, 40, 40), Box(120, 60, 300, 300)])
def test_output_has_frame_shape_for_any_face_position(simulator, face):
    for seed in range(4):
        assert simulate_attack_pixels(simulator, seed, face).shape == (120, 240, 3)


@pytest.mark.parametrize(
    "simulator", [attack_simulation.simulate_print_attack, attack_simulation.simulate_replay_attack]
)
def test_attack_instrument_changes_only_pixels_near_the_face(simulator):
    for seed in range(8):
        is_changed = (simulate_attack_pixels(simulator, seed) != np.asarray(FRAME)).any(axis=2)
        assert is_changed[50:70, 40:60].mean() > 0.95
        assert not is_changed[:, 180:].any()


def test_full_frame_attack_changes_the_background():
    for seed in range(8):
        pixels = simulate_attack_pixels(attack_simulation.simulate_full_frame_attack, seed)
        assert (pixels != np.asarray(FRAME)).any(axis=2)[:, 180:].mean() > 0.95


def test_relighting_preserves_face_centering():
    for seed in range(8):
        red, green, _ = np.moveaxis(simulate_attack_pixels(attack_simulation.simulate_relighting, seed), 2, 0)
        rows, columns = np.nonzero(red > green)
        assert [columns.mean(), rows.mean()] == pytest.approx([FACE.x, FACE.y], abs=2)
