"""Installed parts, adjusted for life in a read-only root."""

import ast
import pprint
import shutil
from pathlib import Path

from truewheel.fetch.inventory import write_inventory
from truewheel.files import digest
from truewheel.languages.compilers import SYSCONFIG
from truewheel.locks.model import PartLock
from truewheel.platforms.locales import extract_locale
from truewheel.store.buckets import BUCKETS

_NEVER_NEEDED = ("conda-meta", "man", "doc", "share/man", "share/doc", "share/info", "share/locale", "compiler_compat")
_UNCHECKED_HASH = (1).to_bytes(4, "little")


def prefix_name(lock: PartLock) -> str:
    return f"{lock.name}-{digest(BUCKETS['prefixes'].version, lock)}"


def adjust_prefix(lock: PartLock, folder: Path) -> None:
    """Any change to what this leaves needs a new version of the bucket."""
    write_inventory(lock, folder)
    extract_locale(folder)
    for path in [path for pattern in (*_NEVER_NEEDED, *lock.spec.omit) for path in folder.glob(pattern)]:
        # The patterns may be a project's, and a package may hold a link that leads anywhere.
        if not path.parent.resolve().is_relative_to(folder.resolve()):
            continue
        if path.is_dir() and not path.is_symlink():
            shutil.rmtree(path)
        else:
            path.unlink(missing_ok=True)
    for library in (path for path in (*folder.glob("lib/python3.*"), *folder.glob("Lib")) if not path.is_symlink()):
        for data in library.glob("_sysconfigdata_*_linux_*-*.py"):
            _clean_sysconfig(data)
        _trust_bytecode(library)


def _rewrite(path: Path, content: bytes) -> None:
    # Installed files are hard links into the package cache.
    path.unlink()
    path.write_bytes(content)


def _clean_sysconfig(path: Path) -> None:
    """conda's flags would give modules an RPATH into this prefix, and show them the headers of Python's libraries."""
    (assignment,) = (node for node in ast.parse(path.read_bytes()).body if isinstance(node, ast.Assign))
    values = ast.literal_eval(assignment.value)
    values |= SYSCONFIG
    values |= dict.fromkeys(("CPPFLAGS", "LDFLAGS", "PY_LDFLAGS", "CONFIGURE_CFLAGS", "CONFIGURE_LDFLAGS"), "")
    # Without -O: the level is the compiler wrapper's to give.
    values["OPT"] = "-DNDEBUG -Wall"
    # The same for every Python, so that they share the compiler cache.
    values["BASECFLAGS"] = "-fno-strict-overflow -Wsign-compare"
    values["CFLAGS"] = f"{values['BASECFLAGS']} {values['OPT']}"
    _rewrite(path, f"build_time_vars = {pprint.pformat(values)}\n".encode())


def _trust_bytecode(library: Path) -> None:
    """Mark the standard library's bytecode as always valid (PEP 552).

    Its recorded times do not match the installed files', and a read-only Python would recompile at every start.
    """
    for path in library.rglob("*.pyc"):
        if path.name.startswith("_sysconfigdata"):
            path.unlink()
        else:
            content = path.read_bytes()
            _rewrite(path, content[:4] + _UNCHECKED_HASH + content[8:])
