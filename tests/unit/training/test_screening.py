import pytest

from lbpnet_jax.data.records import Splits
from lbpnet_jax.errors import ReasonCode, Unassessable, UserError
from lbpnet_jax.training.screening import drop_unusable_records
from tests.helpers.score_sets import REASON_MESSAGE_PAIRS, create_score_set

pytestmark = pytest.mark.unit

SPLITS = Splits(create_score_set([0, 0], replay=[0, 0]).records, [], [])


@pytest.mark.parametrize("messages", REASON_MESSAGE_PAIRS)
def test_skip_reasons_use_the_reason_code(messages):
    errors = [Unassessable(ReasonCode.TOO_SMALL, message) for message in messages]
    splits = drop_unusable_records(SPLITS, [None, *errors, None])
    assert [record.path for record in splits.train] == ["0.png", "3.png"]
    assert splits.skip_reasons == dict.fromkeys(["1.png", "2.png"], "cannot be trained on, too_small")


def test_excluding_every_record_of_a_class_raises_user_error():
    error = Unassessable(ReasonCode.BLANK, "blank image")
    with pytest.raises(UserError, match=r"2 of 4 training images, such as 2\.png.*blank: 2"):
        drop_unusable_records(SPLITS, [None, None, error, error])
