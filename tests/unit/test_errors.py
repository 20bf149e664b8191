import pytest

from lbpnet_jax.errors import NEXT_STEPS, ReasonCode

pytestmark = pytest.mark.unit


def test_every_reason_code_has_a_remediation_message():
    assert NEXT_STEPS.keys() == set(ReasonCode) - {ReasonCode.NONE}
