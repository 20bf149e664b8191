import functools

import numpy as np
import pytest

from lbpnet_jax.ops.convolution import convolve
from tests.helpers.op_checks import assert_implementations_match, sample_normal

pytestmark = pytest.mark.unit

# Maps each CPU algorithm to a case that selects it: (input shape, kernel size, features, stride, padding,
# groups).
CASES = {
    "direct_one_channel": ((2, 16, 20, 1), 5, 20, 1, 0, 1),
    "direct_odd_size": ((2, 9, 7, 1), 5, 4, 1, 0, 1),
    "direct_few_tiles": ((1, 9, 9, 20), 5, 6, 1, 0, 1),
    "direct_stride_4": ((2, 28, 23, 3), 11, 8, 4, 0, 1),
    "direct_stride_2": ((2, 16, 13, 3), 7, 8, 2, 3, 1),
    "direct_grouped": ((2, 8, 11, 16), 3, 8, 2, 1, 2),
    "winograd_5x5": ((2, 30, 27, 20), 5, 50, 1, 0, 1),
    "winograd_chunked": ((16, 30, 30, 16), 5, 4, 1, 0, 1),
    "winograd_rematerialized": ((8, 80, 80, 16), 3, 2, 1, 1, 1),
    "winograd_grouped": ((4, 15, 18, 32), 5, 8, 1, 2, 2),
    "winograd_3x3_padded": ((8, 13, 10, 32), 3, 24, 1, 1, 1),
    "winograd_3x3_unpadded": ((8, 12, 12, 16), 3, 5, 1, 0, 1),
    "winograd_strided": ((2, 62, 55, 3), 11, 8, 4, 1, 1),
    "pointwise_strided": ((2, 7, 8, 16), 1, 8, 2, 0, 1),
    "pointwise_padded": ((2, 5, 4, 6), 1, 3, 1, 1, 1),
    "depthwise_strided": ((2, 9, 8, 13), 3, 13, 2, 1, 13),
    "depthwise_global": ((2, 5, 5, 6), 5, 6, 1, 0, 6),
}


def compute_reference_convolution(x, kernel, stride, padding, groups):
    x = np.pad(np.asarray(x, np.float64), [(0, 0), (padding, padding), (padding, padding), (0, 0)])
    patches = np.lib.stride_tricks.sliding_window_view(x, kernel.shape[:2], (1, 2))[:, ::stride, ::stride]
    patch_groups = np.split(patches, groups, axis=3)
    kernel_groups = np.split(np.asarray(kernel), groups, axis=3)
    outputs = [
        np.einsum("nhwcij,ijcf->nhwf", group_patches, group_kernel, optimize=True)
        for group_patches, group_kernel in zip(patch_groups, kernel_groups, strict=True)
    ]
    return np.concatenate(outputs, axis=3)


@pytest.mark.parametrize(
    ("shape", "size", "features", "stride", "padding", "groups"), CASES.values(), ids=CASES
)
def test_convolve_matches_numpy(shape, size, features, stride, padding, groups):
    x = sample_normal(*shape)
    kernel = sample_normal(size, size, shape[-1] // groups, features, seed=2)
    expected = compute_reference_convolution(x, kernel, stride, padding, groups)
    operation = functools.partial(convolve, stride=stride, padding=padding, groups=groups)
    assert_implementations_match(expected, operation, x, kernel)
