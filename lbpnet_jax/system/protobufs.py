"""Parses selected fields of a protobuf message, without the package that defines its full schema."""

from collections.abc import Mapping
from typing import Any

from google.protobuf import descriptor_pb2, message_factory
from google.protobuf.message import DecodeError

# The layout is {message name: {field name: (field number, field type)}}.
Schema = Mapping[str, Mapping[str, tuple[int, str]]]

# The wire types of protobuf's encoding.
_VARINT = 0
_LENGTH_DELIMITED = 2
_FIXED_BYTES_BY_WIRE_TYPE = {1: 8, 5: 4}
_MAX_VARINT_BYTES = 10


def create_message_classes(schema: Schema) -> dict[str, Any]:
    """Return a class for each message of `schema`.

    Every field is declared as repeated, which also parses singular values. Undeclared fields are preserved.
    """
    file = descriptor_pb2.FileDescriptorProto(name="partial.proto")
    for message_name, fields in schema.items():
        message = file.message_type.add(name=message_name)
        for name, (number, type_name) in fields.items():
            field_type = (
                {"type_name": type_name} if type_name in schema else {"type": f"TYPE_{type_name.upper()}"}
            )
            message.field.add(name=name, number=number, label="LABEL_REPEATED", **field_type)
    return message_factory.GetMessages([file])


def split_field(message: memoryview, number: int) -> tuple[bytes, list[memoryview]]:
    """Separate a length-delimited field from a serialized message. protobuf's parser would copy its values.

    Args:
        message: The serialized message.
        number: The field number.

    Returns:
        The serialized other fields, and a view of each value of field `number`.

    Raises:
        DecodeError: `message` is truncated or has an unknown wire type.
    """
    other_fields = bytearray()
    values = []
    offset = 0
    while offset < len(message):
        tag, start = _read_varint(message, offset)
        field_number, wire_type = divmod(tag, 8)
        if wire_type == _VARINT:
            _, end = _read_varint(message, start)
        elif wire_type == _LENGTH_DELIMITED:
            length, start = _read_varint(message, start)
            end = start + length
        elif wire_type in _FIXED_BYTES_BY_WIRE_TYPE:
            end = start + _FIXED_BYTES_BY_WIRE_TYPE[wire_type]
        else:
            raise DecodeError(f"unknown wire type {wire_type} at offset {offset}")
        if end > len(message):
            raise DecodeError(f"field {field_number} at offset {offset} is truncated")
        if (field_number, wire_type) == (number, _LENGTH_DELIMITED):
            values.append(message[start:end])
        else:
            other_fields += message[offset:end]
        offset = end
    return bytes(other_fields), values


def _read_varint(message: memoryview, offset: int) -> tuple[int, int]:
    """Return the base-128 integer at `offset`, and the offset after it."""
    value = 0
    for index, byte in enumerate(message[offset : offset + _MAX_VARINT_BYTES]):
        value |= (byte & 0x7F) << 7 * index
        if byte < 0x80:
            return value, offset + index + 1
    raise DecodeError(f"the varint at offset {offset} is truncated")
