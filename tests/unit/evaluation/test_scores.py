import pytest

from lbpnet_jax.errors import ReasonCode, UserError
from lbpnet_jax.evaluation.scores import require_readable_samples
from tests.helpers.score_sets import REASON_MESSAGE_PAIRS, create_score_set, create_set_with_reasons

pytestmark = pytest.mark.unit


@pytest.mark.parametrize("messages", REASON_MESSAGE_PAIRS)
def test_quality_rejection_passes_the_readability_check(messages):
    score_set = create_set_with_reasons(ReasonCode.TOO_SMALL, messages)
    assert require_readable_samples(score_set) is score_set


@pytest.mark.parametrize("messages", REASON_MESSAGE_PAIRS)
def test_unreadable_file_raises_user_error(messages):
    with pytest.raises(UserError, match=r"1\.png"):
        require_readable_samples(create_set_with_reasons(ReasonCode.UNREADABLE, messages))


def test_attack_type_group_includes_live_samples():
    score_set = create_score_set([0.9], latex=[0.1], wax=[0.2])
    assert score_set.select_group("attack_type", "wax").scores.tolist() == [0.9, 0.2]
