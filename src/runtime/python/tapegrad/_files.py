"""Paths and file objects, behind one interface."""

from __future__ import annotations

import contextlib
import io
import os
import stat
from collections.abc import Iterator
from typing import IO, Any, TypeAlias

File: TypeAlias = "str | os.PathLike[str] | IO[bytes]"

# Many file objects mishandle a single call for 2 GiB or more, and some copy all that they are given.
_CHUNK = 16 << 20


@contextlib.contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[IO[bytes]]:
    """A new file, which takes the place of `path` only once it is whole and on disk."""
    old = os.stat(path).st_mode if os.path.exists(path) else None
    if old is not None and not stat.S_ISREG(old):
        # A pipe or a device cannot be replaced, and a folder gives its own error.
        with open(path, "wb") as file:
            yield file
        return
    target = os.path.realpath(os.fsdecode(path))
    partial = os.path.join(os.path.dirname(target), f".tapegrad-{os.urandom(8).hex()}.partial")
    try:
        descriptor = os.open(partial, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o666)
    except OSError as error:
        raise type(error)(error.errno, error.strerror, os.fspath(path)) from None
    try:
        with open(descriptor, "wb") as file:
            if old is not None:
                os.chmod(partial, stat.S_IMODE(old))
            yield file
            file.flush()
            os.fsync(descriptor)
        os.replace(partial, target)
    except BaseException:
        with contextlib.suppress(OSError):
            os.unlink(partial)
        raise


def _is_path(file: object, method: str) -> bool:
    if isinstance(file, io.TextIOBase):
        raise TypeError("the file must be opened in binary mode")
    if hasattr(file, method):
        return False
    if not isinstance(file, (str, os.PathLike)):
        raise TypeError(f"expected a path or an open binary file, not a {type(file).__name__}")
    return True


def writing(file: Any) -> contextlib.AbstractContextManager[IO[bytes]]:
    return replacing(file) if _is_path(file, "write") else contextlib.nullcontext(file)


def reading(file: Any) -> contextlib.AbstractContextManager[IO[bytes]]:
    return open(file, "rb") if _is_path(file, "read") else contextlib.nullcontext(file)


def name_of(file: Any) -> str:
    name = file if isinstance(file, (str, os.PathLike)) else getattr(file, "path", getattr(file, "name", None))
    return os.fsdecode(name) if isinstance(name, (str, os.PathLike)) else "the file"


def write_all(file: IO[bytes], data: memoryview) -> None:
    while data:
        chunk = bytes(data[:_CHUNK])
        written: int | None = file.write(chunk)
        if written == 0 or (written is None and isinstance(file, io.RawIOBase)):
            raise OSError("the file accepts no more bytes")
        data = data[len(chunk) if written is None else written :]


def read_up_to(file: IO[bytes], size: int) -> bytearray:
    """It grows as bytes arrive, so a size from a corrupt header takes no more memory than the file has."""
    data = bytearray()
    while len(data) < size and (chunk := file.read(min(size - len(data), _CHUNK))):
        data += chunk
    return data
