"""Reading, writing and naming truewheel's own files."""

import fcntl
import hashlib
import os
import re
import shutil
import subprocess
import time
import tomllib
import unicodedata
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from decimal import Decimal
from functools import cache
from pathlib import Path
from typing import Any, BinaryIO

import msgspec

from truewheel.errors import SettingsError
from truewheel.limits import MOST_TOML
from truewheel.redaction import redact

_FEW_FOLDERS, _DEEPEST_IN_PARALLEL = 100, 12
_PARTIAL = ".partial"
PARTIAL_GLOB = f".{'[0-9a-f]' * 12}{_PARTIAL}"


@cache
def bundled(name: str) -> Path:
    """A folder that ships inside the package, and stands at the top of a checkout."""
    package = Path(__file__).resolve().parent
    return package / name if (package / name).is_dir() else package.parents[1] / name


def read_toml(path: Path, shown_as: str | None = None) -> dict[str, Any]:
    try:
        if path.stat().st_size > MOST_TOML:
            raise SettingsError(f"{shown_as or path} is larger than {MOST_TOML >> 20} MiB, which is the limit")
        # Decimal keeps the zero of `python = 3.10`.
        return tomllib.loads(text := path.read_text(encoding="utf-8-sig"), parse_float=Decimal)
    except OSError as error:
        raise SettingsError(f"cannot read {shown_as or path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise SettingsError(f"{shown_as or path} is not UTF-8 text", hint="save it as UTF-8") from None
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        place = re.search(r"line (\d+), column (\d+)", str(error))
        line, at = (text.split("\n")[int(place[1]) - 1], int(place[2]) - 1) if place else ("", 0)
        # Such as the quotes and spaces that come with text copied from a web page.
        odd = "" if line[at : at + 1].isascii() else unicodedata.name(line[at], "strange character").lower()
        message = f"{shown_as or path} is not valid TOML: {error}"
        raise SettingsError(message, excerpt=redact(line)[:200], hint=odd and f"there is a {odd} there") from None


def toml_files(folder: Path, project: Path) -> list[Path]:
    """Of one of a project's folders of settings. Editors and macOS leave hidden companions of files."""
    found = sorted(path for path in folder.glob("[!.]*.toml") if path.is_file())
    for path in found:
        if not path.resolve().is_relative_to(project.resolve()):
            raise SettingsError(f"{path} is a link that leaves the project, and those are never followed")
    return found


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A name to write a file or a folder to, which becomes `path` only if the block completes."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{os.urandom(6).hex()}{_PARTIAL}")
    folder = os.open(path.parent, os.O_RDONLY)
    try:
        # Each writer shares a lock on the folder. While none does, a partial file there is that of a killed one.
        with suppress(OSError):
            fcntl.flock(folder, fcntl.LOCK_EX | fcntl.LOCK_NB)
            for abandoned in path.parent.glob(PARTIAL_GLOB):
                remove_tree(abandoned)
        _share(folder)
        yield partial
        partial.replace(path)
    except OSError as error:
        if error.filename in (None, str(partial)) or error.filename2 == str(partial):
            error.filename = str(path)
        raise
    finally:
        remove_tree(partial)
        os.close(folder)


def refuse_foreign(path: Path, is_ours: Callable[[Path], bool], hint: str = "give --force to replace it") -> None:
    """For a file that the user names. It may be missing, empty, a stream, or one that truewheel wrote."""
    if path.exists() and not _is_stream(path):
        if not path.is_file():
            raise SettingsError(f"{path} is not a file")
        if path.stat().st_size and not is_ours(path):
            raise SettingsError(f"{path} exists, and is not as truewheel wrote it", hint=hint)


@contextmanager
def writing(path: Path) -> Iterator[BinaryIO]:
    """To a file that the user names. A stream or a link stays what it is, and a file keeps its permissions."""
    if _is_stream(path):
        with path.open("ab") as stream:
            yield stream
        return
    with replacing(target := Path(os.path.realpath(path))) as partial, partial.open("wb") as file:
        if os.path.lexists(target):
            shutil.copymode(target, partial)
        yield file


def _is_stream(path: Path) -> bool:
    """A name such as /dev/stdout stands for an open descriptor, even one that leads to a plain file."""
    is_descriptor = re.fullmatch(r"/dev/std(out|err)|/(dev|proc/\w+)/fd/\d+", os.path.abspath(path))
    return bool(is_descriptor) or path.is_fifo() or path.is_char_device()


def _share(descriptor: int) -> None:
    """It gives up on a file system without locks, or under `flock FOLDER truewheel`. No one can clear there either."""
    for _ in range(100):
        try:
            return fcntl.flock(descriptor, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            time.sleep(0.01)
        except OSError:
            break
    return None


def remove_tree(path: Path) -> None:
    """A file, a link or a folder, as far as it can be removed. Builds leave folders that forbid writing."""
    with suppress(OSError):
        if path.is_symlink() or not path.is_dir():
            path.unlink()
            return
        with suppress(OSError, RuntimeError):
            _remove_subfolders(path)
        shutil.rmtree(path, ignore_errors=True)
        if path.exists():
            subprocess.run(["chmod", "-R", "u+rwX", "--", path], capture_output=True)
            subprocess.run(["rm", "-rf", "--", path], capture_output=True)


def _remove_subfolders(top: Path) -> None:
    """Side by side, the deepest first. Some disks make each removal wait, and a build's crates have thousands."""
    levels = [[str(top)]]
    while levels[-1] and len(levels) < _DEEPEST_IN_PARALLEL:
        levels.append([it.path for at in levels[-1] for it in os.scandir(at) if it.is_dir(follow_symlinks=False)])
    if sum(map(len, levels)) > _FEW_FOLDERS:
        from concurrent.futures import ThreadPoolExecutor

        with ThreadPoolExecutor(16) as pool:
            for level in reversed(levels):
                list(pool.map(lambda folder: shutil.rmtree(folder, ignore_errors=True), level))


def write_json(path: Path, document: object) -> None:
    with replacing(path) as partial:
        partial.write_bytes(msgspec.json.format(msgspec.json.encode(document)) + b"\n")


def digest(*values: object) -> str:
    """A short name for plain data."""
    return hashlib.sha256(msgspec.json.encode(values, order="deterministic")).hexdigest()[:24]


def sha256_of(path: Path | str) -> str:
    # hashlib.file_digest takes a large buffer for each file, and most are small.
    with open(path, "rb", buffering=0) as file:
        hashed = hashlib.sha256()
        while chunk := file.read(1 << 16):
            hashed.update(chunk)
        return hashed.hexdigest()


def check_version(origin: object, document: Mapping[str, Any], newest: int) -> None:
    """Of any file whose format has versions. One that states none has the newest."""
    if (version := document.get("version", newest)) not in (newest, str(newest)):
        maker = f", as it was made by truewheel {document['truewheel']}" if "truewheel" in document else ""
        message = f"{origin} has format version {version}, and this truewheel reads version {newest}"
        raise SettingsError(message, hint=f"upgrade truewheel{maker}")
