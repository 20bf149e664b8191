import pytest

from lbpnet_jax.data.messages import MAX_SKIP_REASONS, format_skip_reasons

pytestmark = pytest.mark.unit


def test_files_with_one_reason_are_grouped_in_one_message():
    (sentence,) = format_skip_reasons(dict.fromkeys(["1.png", "2.png"], "cannot be trained on, too_small"))
    assert sentence.endswith(" 2 files (cannot be trained on, too_small): 1.png, 2.png.")


def test_rare_skip_reasons_are_grouped_in_one_message():
    sentences = format_skip_reasons({f"{index}.png": f"reason {index}" for index in range(50)})
    assert len(sentences) == MAX_SKIP_REASONS + 1
    assert "40 files (other reasons)" in sentences[-1]
