"""Reading, writing and naming truewheel's own files."""

import hashlib
import os
import tomllib
from collections.abc import Iterator
from contextlib import contextmanager
from decimal import Decimal
from pathlib import Path
from typing import Any

import msgspec

from truewheel.errors import SettingsError


def bundled(name: str) -> Path:
    """A folder that ships inside the package, and stands at the top of a checkout."""
    package = Path(__file__).resolve().parent
    return package / name if (package / name).is_dir() else package.parents[1] / name


def read_toml(path: Path, shown_as: str | None = None) -> dict[str, Any]:
    try:
        # Decimal keeps the zero of `python = 3.10`.
        return tomllib.loads(path.read_text(encoding="utf-8-sig"), parse_float=Decimal)
    except OSError as error:
        raise SettingsError(f"cannot read {shown_as or path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise SettingsError(f"{shown_as or path} is not UTF-8 text", hint="save it as UTF-8") from None
    except tomllib.TOMLDecodeError as error:
        raise SettingsError(f"{shown_as or path} is not valid TOML: {error}") from None


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A name to write to, which becomes `path` only if the block completes."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{os.urandom(6).hex()}.partial")
    try:
        yield partial
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def digest(*values: object) -> str:
    """A short name for plain data."""
    return hashlib.sha256(msgspec.json.encode(values, order="deterministic")).hexdigest()[:24]


def sha256_of(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
