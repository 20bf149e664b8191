"""Reads tensors from PyTorch's legacy file format (before 1.6), without PyTorch."""

import collections
import dataclasses
import io
import math
import pickle
import pickletools
from typing import Any, NamedTuple

import numpy as np

from lbpnet_jax.errors import UserError

MAX_OPCODE_COUNT = 100_000  # The opcode limit per pickle. A Silent-Face state dict has under 15,000 opcodes.
MAX_DIMENSION_COUNT = 32

# The file's pickles are the magic number, format version, system information, state dict and storage keys.
_PICKLE_COUNT = 5
_MEMO_WRITES = frozenset({"BINPUT", "LONG_BINPUT"})
_MEMO_READS = frozenset({"BINGET", "LONG_BINGET"})
_ATOMS = frozenset({"BINUNICODE", "GLOBAL"})
_ALLOWED_OPCODES = frozenset().union(
    _MEMO_WRITES,
    _MEMO_READS,
    _ATOMS,
    {"PROTO", "STOP", "MARK", "REDUCE", "BUILD", "BINPERSID"},
    {"NONE", "NEWTRUE", "NEWFALSE", "BININT", "BININT1", "BININT2", "LONG1"},
    {"EMPTY_TUPLE", "TUPLE", "TUPLE1", "TUPLE2", "TUPLE3"},
    {"EMPTY_DICT", "SETITEM", "SETITEMS", "EMPTY_LIST", "APPEND", "APPENDS"},
)
# The exceptions that the unpickler and NumPy raise for valid opcodes that do not build a state dict.
_FORMAT_ERRORS = (pickle.UnpicklingError, AttributeError, LookupError, OverflowError, TypeError, ValueError)


class _StorageReference(NamedTuple):
    dtype: str
    key: str


@dataclasses.dataclass(frozen=True, slots=True, eq=False)
class _TensorLayout:
    storage: _StorageReference
    offset: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]


class _StateDictUnpickler(pickle.Unpickler):
    """Resolves only the globals that a state dict needs."""

    def find_class(self, module: str, name: str) -> Any:
        allowed_globals = {
            "collections.OrderedDict": collections.OrderedDict,
            "torch.FloatStorage": "<f4",
            "torch.LongStorage": "<i8",
            "torch._utils._rebuild_tensor_v2": lambda *fields: _TensorLayout(*fields[:4]),
        }
        if f"{module}.{name}" not in allowed_globals:
            raise pickle.UnpicklingError(f"{module}.{name} is not a tensor")
        return allowed_globals[f"{module}.{name}"]

    def persistent_load(self, persistent_id: Any) -> _StorageReference:
        _, dtype, key, *_ = persistent_id
        if dtype not in ("<f4", "<i8"):
            raise pickle.UnpicklingError("a storage is neither float32 nor int64")
        return _StorageReference(dtype, key)


def read_tensors(content: bytes) -> dict[str, np.ndarray]:
    """Return the state dict in a file's `content`. Time and memory are linear in its length.

    Args:
        content: The bytes of a file that `torch.save` wrote in the legacy format.

    Returns:
        A float32 or int64 array for each tensor name.

    Raises:
        UserError: If `content` is damaged, or holds anything but a state dict.
    """
    file = io.BytesIO(content)
    try:
        *_, layouts, storage_keys = [_load_pickle(file) for _ in range(_PICKLE_COUNT)]
        _validate_layouts(layouts, max_element_count=len(content))
        dtypes = {layout.storage.key: np.dtype(layout.storage.dtype) for layout in layouts.values()}
        storages = {key: _read_storage(file, dtypes[key]) for key in storage_keys}
        return {
            name: _gather_tensor(layout, storages[layout.storage.key]) for name, layout in layouts.items()
        }
    except _FORMAT_ERRORS as error:
        raise UserError(f"The PyTorch file is damaged or is not a state dict: {error!r}") from error


def _load_pickle(file: io.BytesIO) -> Any:
    start = file.tell()
    _validate_opcodes(file)
    file.seek(start)
    return _StateDictUnpickler(file).load()


def _validate_opcodes(file: io.BytesIO) -> None:
    """Reject a pickle whose cost is not bounded by its length.

    The unpickler allocates memory in proportion to a memo index, and hashing a tuple with shared members
    takes exponential time. So memo indices must be consecutive, and only atoms may be shared.
    """
    is_atom_by_memo_index: list[bool] = []
    previous_name = ""
    for index, (opcode, argument, _) in enumerate(pickletools.genops(file)):
        if index >= MAX_OPCODE_COUNT:
            raise ValueError(f"a pickle has over {MAX_OPCODE_COUNT} opcodes")
        if opcode.name not in _ALLOWED_OPCODES:
            raise ValueError(f"unexpected opcode {opcode.name}")
        if opcode.name in _MEMO_WRITES:
            if argument != len(is_atom_by_memo_index):
                raise ValueError(f"memo index {argument} is out of sequence")
            is_atom_by_memo_index.append(previous_name in _ATOMS)
        if opcode.name in _MEMO_READS and not is_atom_by_memo_index[int(argument or 0)]:
            raise ValueError(f"memo entry {argument} is a shared container")
        previous_name = opcode.name


def _validate_layouts(layouts: dict[str, _TensorLayout], max_element_count: int) -> None:
    """Reject negative indices, and shapes that a stride of 0 would expand beyond the file's size."""
    element_count = 0
    for layout in layouts.values():
        if len(layout.shape) > MAX_DIMENSION_COUNT:
            raise ValueError(f"a tensor has {len(layout.shape)} dimensions")
        numbers = (layout.offset, *layout.shape, *layout.strides)
        if not all(isinstance(number, int) and 0 <= number < 2**31 for number in numbers):
            raise ValueError("a tensor's offset, shape or strides are not non-negative 32-bit integers")
        element_count += math.prod(max(size, 1) for size in layout.shape)
    if element_count > max_element_count:
        raise ValueError(f"the tensors have more elements than the file has bytes ({max_element_count})")


def _read_storage(file: io.BytesIO, dtype: np.dtype) -> np.ndarray:
    element_count = int.from_bytes(file.read(8), "little")
    return np.frombuffer(file.read(element_count * dtype.itemsize), dtype, element_count)


def _gather_tensor(layout: _TensorLayout, storage: np.ndarray) -> np.ndarray:
    coordinates = np.indices(layout.shape, sparse=True)
    offsets = map(np.multiply, coordinates, layout.strides, strict=True)
    return np.asarray(storage[sum(offsets, layout.offset)])
