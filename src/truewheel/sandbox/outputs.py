"""Reading what a sandbox wrote, which nothing may trust."""

import os
from pathlib import Path
from typing import TypeVar

import msgspec

from truewheel.errors import JobError
from truewheel.guest import protocol
from truewheel.limits import MOST_OUTPUT

_T = TypeVar("_T")


def output_path(tree: Path, name: str) -> Path:
    """A path within a tree that the sandbox wrote. A link there could lead anywhere on the host."""
    path = tree / name
    if os.path.realpath(path) != str(path) or (path.exists() and not (path.is_file() or path.is_dir())):
        raise JobError(f"the sandbox left {name} as a link or a special file")
    if path.exists() and path.stat().st_size > protocol.MOST_BYTES:
        raise JobError(f"the sandbox left {name} larger than {protocol.MOST_BYTES >> 30} GiB, which is the limit")
    return path


def report_path(tree: Path, name: str) -> Path:
    """The same, for a file that the host reads whole."""
    if (path := output_path(tree, name)).exists() and path.stat().st_size > MOST_OUTPUT:
        raise JobError(f"the sandbox left {name} larger than {MOST_OUTPUT >> 20} MiB, which is the limit")
    return path


def read_output(tree: Path, name: str, kind: type[_T]) -> _T | None:
    """Nothing, if it left no such file."""
    try:
        return msgspec.json.decode(report_path(tree, name).read_bytes(), type=kind)
    except FileNotFoundError:
        return None
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise JobError(f"the sandbox left {name} unreadable: {error}") from None
