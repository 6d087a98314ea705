"""The safetensors format, as a stream: a header's length, the header in JSON, and then each tensor's bytes.

The library of that name takes only paths and whole byte strings, and has no release for free-threaded Python.
"""

from __future__ import annotations

import json
import math
import zlib
from collections.abc import Container, Mapping
from typing import IO, Any, NamedTuple

from tapegrad import _core, _files
from tapegrad._core import Tensor

_CODES = {"float64": "F64", "int64": "I64", "float32": "F32", "int32": "I32", "bool": "BOOL"}
# The format itself stops at C64, so other readers refuse a file with C128.
_CODES |= {"complex64": "C64", "complex128": "C128"}
# How NumPy reads each code, and the dtype that holds all of its values.
_READABLE = {code: (name, name) for name, code in _CODES.items()}
_READABLE |= {"F16": ("float16", "float32"), "BF16": ("uint16", "float32"), "U32": ("uint32", "int64")}
_READABLE |= {"I8": ("int8", "int32"), "U8": ("uint8", "int32"), "I16": ("int16", "int32"), "U16": ("uint16", "int32")}
_READABLE |= {"U64": ("uint64", "int64")}
_METADATA = "__metadata__"
# The format has no checksum. Other readers ignore this key, whose name is its version.
_CHECKSUM = "tapegrad.crc32"
# The format's own limit.
_LARGEST_HEADER = 100_000_000


class _Entry(NamedTuple):
    start: int
    end: int
    name: str
    code: str
    shape: list[int]


class Damage(Exception):
    """What is wrong with a file. The caller knows its name."""


def _checksum(entries: list[_Entry], sums: list[int], metadata: Mapping[str, str]) -> str:
    tensors = sorted((entry.name, entry.code, entry.shape, crc) for entry, crc in zip(entries, sums, strict=True))
    return f"{zlib.crc32(json.dumps([tensors, sorted(metadata.items())]).encode()):08x}"


def _bytes_of(tensor: Tensor) -> memoryview:
    array = tensor.numpy()
    little = array.astype(array.dtype.newbyteorder("<"), order="C", copy=False)
    return little.reshape(-1).view("u1").data


def write(tensors: Mapping[str, Tensor], metadata: Mapping[str, str], file: _files.File) -> None:
    if _METADATA in tensors:
        raise ValueError(f"a tensor cannot be called '{_METADATA}', which the format keeps for itself")
    entries: list[_Entry] = []
    # Wide items first, so that every tensor is aligned.
    for name, tensor in sorted(tensors.items(), key=lambda item: -item[1].dtype.itemsize):
        start, size = entries[-1].end if entries else 0, tensor.numpy().nbytes
        entries.append(_Entry(start, start + size, name, _CODES[tensor.dtype.name], list(tensor.shape)))
    metadata = {key: value for key, value in metadata.items() if key != _CHECKSUM}
    checksum = _checksum(entries, [zlib.crc32(_bytes_of(tensors[entry.name])) for entry in entries], metadata)
    described = {it.name: {"dtype": it.code, "shape": it.shape, "data_offsets": [it.start, it.end]} for it in entries}
    fields = {_METADATA: {**metadata, _CHECKSUM: checksum}} | {name: described[name] for name in tensors}
    header = json.dumps(fields, separators=(",", ":"), ensure_ascii=False).encode()
    header += b" " * (-len(header) % 8)
    if len(header) > _LARGEST_HEADER:
        raise ValueError(f"the names and metadata take {len(header):,} bytes; the format allows {_LARGEST_HEADER:,}")
    with _files.writing(file) as target:
        _files.write_all(target, memoryview(len(header).to_bytes(8, "little") + header))
        for entry in entries:
            _files.write_all(target, _bytes_of(tensors[entry.name]))


def _read(file: IO[bytes], size: int, what: str) -> bytearray:
    data = _files.read_up_to(file, size)
    if len(data) < size:
        raise Damage(f"is truncated: {what} has {len(data):,} of its {size:,} bytes")
    return data


def _unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(fields := dict(pairs)) != len(pairs):
        raise ValueError("a key is repeated")
    return fields


def read_header(file: IO[bytes]) -> tuple[dict[str, Any], dict[str, str]]:
    size = int.from_bytes(_read(file, 8, "the header's length"), "little")
    if size > _LARGEST_HEADER:
        raise Damage(f"is corrupt, or not in the safetensors format: its header would take {size:,} bytes")
    try:
        fields = json.loads(_read(file, size, "the header").decode(), object_pairs_hook=_unique)
    except (ValueError, RecursionError) as error:
        raise Damage(f"is corrupt, or not in the safetensors format: its header is not JSON ({error})") from None
    if not isinstance(fields, dict):
        raise Damage("is corrupt: its header is not a JSON object")
    metadata = fields.pop(_METADATA, None) or {}
    if not isinstance(metadata, dict) or not all(isinstance(value, str) for value in metadata.values()):
        raise Damage("is corrupt: its metadata is not a table of strings")
    return fields, metadata


def without_checksum(metadata: Mapping[str, str]) -> dict[str, str]:
    return {key: value for key, value in metadata.items() if key != _CHECKSUM}


def _entry(name: str, field: Any, is_wanted: bool) -> _Entry:
    import numpy as np

    match field:
        case {"dtype": str(code), "shape": list(shape), "data_offsets": [start, end]} if all(
            type(number) is int and 0 <= number < 2**63 for number in (start, end, *shape)
        ):
            pass
        case _:
            raise Damage(f"is corrupt: tensor {name!r} lacks a valid dtype, shape or data_offsets")
    if not is_wanted and start <= end:
        return _Entry(start, end, name, code, shape)
    if code not in _READABLE:
        raise Damage(f"holds tensor {name!r} as {code!r}, but tapegrad reads only {', '.join(_READABLE)}")
    stored, dtype = _READABLE[code]
    try:
        _core.normalize_spec(shape, dtype)
    except ValueError as error:
        raise Damage(f"holds tensor {name!r}, which tapegrad cannot: {error}") from None
    if end - start != math.prod(shape) * np.dtype(stored).itemsize:
        raise Damage(f"is corrupt: tensor {name!r} is {code}{shape}, but has {end - start:,} bytes")
    return _Entry(start, end, name, code, shape)


def _tensor_of(entry: _Entry, data: bytearray) -> Tensor:
    import numpy as np

    stored, dtype = _READABLE[entry.code]
    array = np.frombuffer(data, np.dtype(stored).newbyteorder("<"))
    if entry.code == "BF16":
        # It is the upper half of a float32.
        array = np.left_shift(array, 16, dtype="uint32").view("float32")
    if entry.code == "U64" and array.max(initial=0) >= 2**63:
        raise Damage(f"holds tensor {entry.name!r} as 'U64', with a value that int64 cannot hold")
    array = array.astype(dtype, copy=False).reshape(entry.shape)
    # Nothing else has this memory, so no tape need check that it stays the same.
    array.flags.writeable = False
    return _core.from_dlpack(array)


def read(
    file: IO[bytes], verify: bool, names: Container[str] | None = None
) -> tuple[dict[str, Tensor], dict[str, str]]:
    """Given `names`, the other tensors count only for the checksum."""
    fields, metadata = read_header(file)
    wanted = fields if names is None else names
    entries = sorted(_entry(name, field, name in wanted) for name, field in fields.items())
    verify = verify and _CHECKSUM in metadata
    tensors, sums, position = {}, [], 0
    for entry in entries:
        if entry.start != position:
            raise Damage(f"is corrupt: tensor {entry.name!r} starts at byte {entry.start:,}, not {position:,}")
        data, position = _read(file, entry.end - entry.start, f"tensor {entry.name!r}"), entry.end
        sums.append(zlib.crc32(data) if verify else 0)
        if entry.name in wanted:
            tensors[entry.name] = _tensor_of(entry, data)
    if file.read(1):
        raise Damage("is corrupt: there are bytes after its last tensor")
    if verify and metadata[_CHECKSUM] != _checksum(entries, sums, without_checksum(metadata)):
        raise Damage("is corrupt: its checksum does not match; if another program has edited it, pass verify=False")
    return {name: tensors[name] for name in fields if name in tensors}, without_checksum(metadata)
