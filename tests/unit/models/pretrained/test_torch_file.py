"""The reader of legacy PyTorch files. Each invalid input represents a failure class that fuzzing found."""

import pickle

import numpy as np
import pytest

from lbpnet_jax.errors import UserError
from lbpnet_jax.models.pretrained.torch_file import MAX_OPCODE_COUNT, read_tensors
from tests.helpers.parser_inputs import create_torch_file

pytestmark = pytest.mark.unit


def test_strided_view_is_gathered_from_storage():
    actual = read_tensors(create_torch_file(shape=(2, 2), strides=(1, 3), offset=1))
    np.testing.assert_array_equal(actual["weight"], [[1, 4], [2, 5]])


INVALID_FILES = {
    "foreign_global": (pickle.dumps(print, protocol=2), "print is not a tensor"),
    "empty": (b"", "exhausted"),
    "truncated_storage": (create_torch_file()[:-4], "smaller than requested"),
    "not_a_dict": (b"K\x00." * 5, "not a state dict"),
    "out_of_bounds": (create_torch_file(offset=1), "out of bounds"),
    "negative_offset": (create_torch_file(offset=-1), "non-negative"),
    "zero_stride_expansion": (create_torch_file((2**14, 2**14), (0, 0)), "more elements"),
    "empty_with_huge_dimension": (create_torch_file((0, 2**28), (1, 1)), "more elements"),
    "huge_memo_index": (b"Nr\x00\x00\x00\x08.", "out of sequence"),
    "huge_claimed_length": (b"X\xff\xff\xff\x7f.", "only 1 remain"),
    "shared_tuple": (b"N\x85q\x00h\x00\x86.", "shared container"),
    "deep_nesting": (b"N" + b"\x85" * MAX_OPCODE_COUNT + b".", "opcodes"),
}


@pytest.mark.parametrize(("content", "message"), INVALID_FILES.values(), ids=INVALID_FILES)
def test_invalid_file_is_rejected(content, message):
    with pytest.raises(UserError, match=message):
        read_tensors(content)
