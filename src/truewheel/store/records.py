"""The small files that the store keeps. One that is missing, damaged or of another shape counts as absent."""

import os
from pathlib import Path
from typing import TypeVar

import msgspec

from truewheel.files import replacing

_T = TypeVar("_T")


def read_cached(path: Path, kind: type[_T]) -> _T | None:
    try:
        return msgspec.msgpack.decode(
            path.read_bytes(), type=kind, dec_hook=lambda _path, name: Path(os.fsdecode(name))
        )
    except (OSError, msgspec.DecodeError, UnicodeDecodeError):
        return None


def write_cached(path: Path, record: object) -> None:
    with replacing(path) as partial:
        partial.write_bytes(msgspec.msgpack.encode(record, enc_hook=os.fsencode))
