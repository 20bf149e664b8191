import dataclasses

import pytest
from PIL import Image

from lbpnet_jax.data.images import read_image
from lbpnet_jax.data.preprocessing import Preprocessing
from lbpnet_jax.data.records import Splits
from lbpnet_jax.face.attack_simulation import ATTACKS
from lbpnet_jax.face.simulated_records import add_simulated_attacks
from tests.helpers.drawings import draw_portrait
from tests.helpers.preprocessing import create_live_records

pytestmark = pytest.mark.unit

FRAME = draw_portrait((96, 80), [(48, 40, 50)])
LIVE, OTHER_LIVE, GRAY, BLANK = create_live_records(
    [FRAME, FRAME, FRAME.convert("L"), Image.new("L", (64, 64))]
)
SPOOF = dataclasses.replace(LIVE, path="spoof.png", live=False)


def simulate_splits(train, test=()):
    return add_simulated_attacks(Splits(train, [], test), Preprocessing(32))


def test_training_record_yields_simulated_attacks_with_relit_copy():
    simulated = simulate_splits([LIVE]).train[1:]
    assert [record.attack_type for record in simulated] == [*ATTACKS, ""]
    assert [record.live for record in simulated] == [False, False, False, True]


def test_simulated_records_inherit_their_original_split():
    splits = simulate_splits([LIVE], [OTHER_LIVE])
    assert [record.original_path for record in splits.train[1:]] == [LIVE.path] * 4
    assert [record.original_path for record in splits.test[1:]] == [OTHER_LIVE.path] * 3


def test_splits_with_real_attacks_are_unchanged():
    assert simulate_splits([LIVE, SPOOF], [OTHER_LIVE, SPOOF]) == Splits(
        [LIVE, SPOOF], [], [OTHER_LIVE, SPOOF]
    )


def test_only_live_only_sources_are_simulated():
    splits = simulate_splits([LIVE, SPOOF, dataclasses.replace(OTHER_LIVE, source="other")])
    assert {record.original_path for record in splits.train[3:]} == {OTHER_LIVE.path}


def test_unassessable_frame_is_not_simulated():
    assert simulate_splits([BLANK]).train == [BLANK]


def test_simulated_image_is_deterministic():
    assert simulate_splits([LIVE]).train[1].load() == simulate_splits([LIVE]).train[1].load()


@pytest.mark.parametrize(("original", "expected_mode"), [(LIVE, "RGB"), (GRAY, "L")])
def test_simulated_image_preserves_the_color_mode(original, expected_mode):
    assert {read_image(record.load()).mode for record in simulate_splits([original]).train} == {expected_mode}
