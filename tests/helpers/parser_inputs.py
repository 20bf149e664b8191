"""Valid inputs and structure-aware mutators for this package's binary parsers."""

import base64
import json
import pickletools
import random
import struct
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import onnx
import safetensors.numpy
from onnx import TensorProto, helper, numpy_helper

from lbpnet_jax.data.codecs import iso_record
from lbpnet_jax.errors import Unassessable, UserError
from lbpnet_jax.inference import onnx_file
from lbpnet_jax.models.pretrained.caffemodel import read_caffemodel
from lbpnet_jax.models.pretrained.torch_file import read_tensors
from tests.helpers.paths import FIXTURES_DIRECTORY

BOUNDARY_INTEGERS = (0, 1, 2, 127, 128, 255, 65_535, 2**28, 2**31 - 1, -1, -(2**31))
JSON_VALUES = (None, True, -1, 1.5, 10**400, float("nan"), "", "face", [], [[]], {}, {"name": None})
ARRAY_NAMES = ("references", "seen", "familiar_centre", "familiar_radius", "familiar_whitening")


def create_finger_record(
    data: bytes, size: tuple[int, int], compression: int = 0, image_count: int = 1, product_id: bytes = b""
) -> bytes:
    """Return an ISO/IEC 19794-4:2005 record or, with a 4-byte `product_id`, an ANSI INCITS 381-2004 one."""
    view = struct.pack(">I5BHHx", 14 + len(data), 2, 1, 1, 100, 0, *size) + data
    header = struct.pack(">HHBB4HBB2x", 0, 31, image_count, 1, 500, 500, 500, 500, 8, compression)
    body = product_id + header + view * image_count
    return b"FIR\x00010\x00" + (14 + len(body)).to_bytes(6) + body


def create_finger_record_2011(data: bytes, size: tuple[int, int]) -> bytes:
    """Return an ISO/IEC 19794-4:2011 record with one quality block and one certification block."""
    view = bytes(14) + b"\x01" + bytes(5) + b"\x01" + bytes(3)
    view += struct.pack(">3B4H3BHHI", 2, 0, 2, 197, 197, 197, 197, 8, 0, 0, *size, len(data)) + data
    return b"FIR\x00020\x00" + struct.pack(">IHBBI", 20 + len(view), 1, 1, 1, 4 + len(view)) + view


def _encode_string(text: str) -> bytes:
    return b"X" + struct.pack("<I", len(text)) + text.encode()


def _encode_integer(value: int) -> bytes:
    return b"J" + struct.pack("<i", value)


def _encode_tuple(values: tuple[int, ...]) -> bytes:
    return b"(" + b"".join(map(_encode_integer, values)) + b"t"


def create_torch_file(
    shape: tuple[int, ...] = (2, 3), strides: tuple[int, ...] = (3, 1), offset: int = 0
) -> bytes:
    """Return a legacy PyTorch file whose tensor "weight" is a view of the floats 0 to 5."""
    storage = b"(" + _encode_string("storage") + b"ctorch\nFloatStorage\n" + _encode_string("0") + b"tQ"
    arguments = storage + _encode_integer(offset) + _encode_tuple(shape) + _encode_tuple(strides)
    tensor = b"ctorch._utils\n_rebuild_tensor_v2\nq\x01(" + arguments + b"tR"
    table = b"ccollections\nOrderedDict\n)Rq\x00" + _encode_string("weight") + tensor + b"s"
    keys = b"]" + _encode_string("0") + b"a"
    pickles = b"".join(b"\x80\x02" + body + b"." for body in (b"K\x00", b"K\x00", b"}", table, keys))
    return pickles + struct.pack("<q", 6) + np.arange(6, dtype="<f4").tobytes()


def create_onnx_model() -> onnx.ModelProto:
    """Return a minimal export without its checksum."""
    nodes = [
        helper.make_node("Cast", ["image"], ["pixels"], to=TensorProto.FLOAT),
        helper.make_node("Flatten", ["pixels"], ["flat"]),
        helper.make_node("MatMul", ["flat", "kernel"], ["values"]),
        helper.make_node("Softmax", ["values"], ["score"]),
    ]
    graph = helper.make_graph(
        nodes,
        "Minimal",
        [helper.make_tensor_value_info("image", TensorProto.UINT8, ("batch", 2, 2, 1))],
        [helper.make_tensor_value_info("score", TensorProto.FLOAT, ("batch", 2))],
        [numpy_helper.from_array(np.ones((4, 2), np.float32), "kernel")],
        value_info=[helper.make_tensor_value_info("values", TensorProto.FLOAT, ("batch", 2))],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
    metadata = {
        "architecture": json.dumps({"network": "lbpnet", "embedding": 0}),
        "preprocessing": json.dumps({"size": 2, "channels": 1, "crop": "none", "margin": 0.0}),
        "threshold": "0.5",
        "trained_on": "generated",
        "looks": "{}",
        "made_from": "[]",
        "arrays": base64.b64encode(safetensors.numpy.save({})).decode(),
    }
    helper.set_model_props(model, metadata)
    return model


def serialize_model_with_checksum(model: onnx.ModelProto, **overrides: str | None) -> bytes:
    """Return `model` with a valid checksum. `overrides` replace metadata entries; None deletes one."""
    merged = {entry.key: entry.value for entry in model.metadata_props} | overrides
    metadata = {key: value for key, value in merged.items() if value is not None}
    metadata["checksum"] = onnx_file.compute_checksum(model.graph.SerializeToString(), metadata)
    helper.set_model_props(model, metadata)
    return model.SerializeToString()


def mutate_bytes(content: bytes, generator: random.Random) -> bytes:
    """Overwrite, delete, duplicate or truncate at a random offset, with a bias toward the header."""
    start = generator.randint(0, min(len(content), generator.choice((64, len(content)))))
    end = start + generator.choice((1, 1, 2, 4, 16))
    integer = generator.choice(BOUNDARY_INTEGERS).to_bytes(16, "little", signed=True)
    replacements = (generator.randbytes(end - start), integer[: end - start], b"", content[start:end] * 2)
    if generator.random() < 0.05:
        return content[:start]
    return content[:start] + generator.choice(replacements) + content[end:]


def mutate_torch_file(content: bytes, generator: random.Random) -> bytes:
    """Mutate the bytes, insert a pickle opcode, or replace the tensor's layout."""
    kind = generator.randrange(4)
    if kind == 0:
        shape = generator.choices(BOUNDARY_INTEGERS, k=generator.randrange(3))
        strides = generator.choices(BOUNDARY_INTEGERS, k=len(shape))
        return create_torch_file(tuple(shape), tuple(strides), generator.choice((0, -1, 6)))
    if kind == 1:
        offset = generator.randint(0, len(content))
        opcode = generator.choice(pickletools.opcodes).code.encode("latin-1")
        return content[:offset] + opcode + content[offset:]
    return mutate_bytes(content, generator)


def _mutate_metadata(key: str, text: str, generator: random.Random) -> str | None:
    value = generator.choice(JSON_VALUES)
    kind = generator.randrange(5)
    if kind == 0:
        return generator.choice((None, json.dumps(value), "[" * 100_000))
    if kind > 1 and key == "arrays":
        shape = generator.choices((0, 1, 2), k=generator.randrange(3))
        array = np.zeros(shape, generator.choice(("f4", "u8", "bool")))
        content = safetensors.numpy.save(dict.fromkeys(generator.sample(ARRAY_NAMES, 2), array))
        return base64.b64encode(mutate_bytes(content, generator) if kind == 2 else content).decode()
    if kind > 1 and key in ("architecture", "preprocessing"):
        fields = json.loads(text)
        return json.dumps(fields | {generator.choice([*fields, "unknown"]): value})
    return mutate_bytes(text.encode(), generator).decode("latin-1")


def mutate_onnx_with_checksum(content: bytes, generator: random.Random) -> bytes:
    """Mutate the minimal export's graph or one metadata entry, and recompute the checksum."""
    model = create_onnx_model()
    entry = generator.choice(model.metadata_props)
    if generator.random() < 0.5:
        return serialize_model_with_checksum(
            model, **{entry.key: _mutate_metadata(entry.key, entry.value, generator)}
        )
    graph = model.graph.SerializeToString()
    for _ in range(generator.randint(1, 3)):
        graph = mutate_bytes(graph, generator)
    metadata = {entry.key: entry.value for entry in model.metadata_props}
    helper.set_model_props(model, metadata | {"checksum": onnx_file.compute_checksum(graph, metadata)})
    model.ClearField("graph")
    wrapper = TensorProto(raw_data=graph).SerializeToString()
    # Replace the wrapper's protobuf tag with 0x3a, the tag of `ModelProto.graph` (field 7).
    return model.SerializeToString() + b"\x3a" + wrapper[1:]


def _parse_caffemodel(content: bytes) -> Any:
    with tempfile.NamedTemporaryFile(suffix=".caffemodel") as file:
        file.write(content)
        file.flush()
        return read_caffemodel(Path(file.name))


def _parse_onnx(content: bytes) -> Any:
    return onnx_file.parse_onnx_detector(content, "mutated.onnx")


class Target(NamedTuple):
    """A parser, the only exception type that it may raise, its valid inputs and their mutator."""

    parse: Callable[[bytes], Any]
    expected_error: type[Exception]
    seeds: list[bytes]
    mutate: Callable[[bytes, random.Random], bytes]


_FINGER_RECORDS = [
    create_finger_record(bytes(12), (4, 3)),
    create_finger_record(bytes(12), (4, 3), product_id=b"\x00\x33\x00\x01"),
    create_finger_record_2011(bytes(12), (4, 3)),
]
_CAFFEMODEL = (FIXTURES_DIRECTORY / "caffe/tiny.caffemodel").read_bytes()
_EXPORT = serialize_model_with_checksum(create_onnx_model())

TARGETS = {
    "iso_record": Target(iso_record.parse_record, Unassessable, _FINGER_RECORDS, mutate_bytes),
    "caffemodel": Target(_parse_caffemodel, UserError, [_CAFFEMODEL], mutate_bytes),
    "torch": Target(read_tensors, UserError, [create_torch_file()], mutate_torch_file),
    "onnx": Target(_parse_onnx, UserError, [_EXPORT], mutate_bytes),
    "onnx_with_checksum": Target(_parse_onnx, UserError, [_EXPORT], mutate_onnx_with_checksum),
}
