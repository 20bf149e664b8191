"""Caffe 1.0's recorded outputs (see fixtures/caffe/make_vectors.py), and a writer of .caffemodel files."""

import numpy as np

from tests.helpers.paths import FIXTURES_DIRECTORY

CAFFE_VECTORS = dict(np.load(FIXTURES_DIRECTORY / "caffe/vectors.npz"))
TINY_CAFFEMODEL = FIXTURES_DIRECTORY / "caffe/tiny.caffemodel"


def compute_relative_error(actual, expected, reduce=np.max):
    """Return the reduced absolute error, as a fraction of the largest magnitude in `expected`."""
    return float(reduce(np.abs(np.asarray(actual) - expected)) / np.abs(expected).max())


def write_v1_caffemodel(path, blobs_by_layer):
    """Write a file in the V1 format, where every blob has four dimensions, and return `path`."""
    content = _encode_field(1, b"net")
    for name, blobs in blobs_by_layer.items():
        content += _encode_field(2, _encode_field(4, name.encode()) + b"".join(map(_encode_blob, blobs)))
    path.write_bytes(content)
    return path


def _encode_blob(array):
    shape = (1, 1, 1, *array.shape)[-4:]
    dimensions = b"".join(_encode_field(number, size) for number, size in enumerate(shape, start=1))
    return _encode_field(6, dimensions + _encode_field(5, array.astype("<f4").tobytes()))


def _encode_field(number, value):
    """Encode an integer or bytes field in protobuf's wire format."""
    if isinstance(value, int):
        return _encode_varint(number << 3) + _encode_varint(value)
    return _encode_varint(number << 3 | 2) + _encode_varint(len(value)) + value


def _encode_varint(value):
    return bytes([value]) if value < 128 else bytes([value & 127 | 128]) + _encode_varint(value >> 7)
