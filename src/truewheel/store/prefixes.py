"""Installed parts, adjusted for life in a read-only root."""

import ast
import pprint
import shutil
from pathlib import Path

from truewheel.errors import MachineError
from truewheel.files import digest
from truewheel.guest import paths
from truewheel.locks.model import PartLock
from truewheel.store.disk import Store
from truewheel.store.inventory import write_inventory
from truewheel.store.locales import extract_locale

# Raise it with any change to what `_install` leaves.
_REVISION = 5
_NEVER_NEEDED = ("conda-meta", "man", "doc", "share/man", "share/doc", "share/info", "share/locale", "compiler_compat")
_UNCHECKED_HASH = (1).to_bytes(4, "little")


def ensure_prefix(lock: PartLock, store: Store, *, offline: bool) -> Path:
    def fill(folder: Path) -> None:
        if offline:
            raise MachineError(f"'{lock.name}' is not in the store", hint="run once without --offline")
        _install(lock, folder, store)

    return store.ensure("prefixes", prefix_name(lock), fill)


def prefix_name(lock: PartLock) -> str:
    return f"{lock.name}-{digest(_REVISION, lock)}"


def _install(lock: PartLock, folder: Path, store: Store) -> None:
    from truewheel.store import conda

    conda.install(lock, folder, paths.part(lock.name), store)
    write_inventory(lock, folder)
    extract_locale(folder)
    for path in [path for pattern in (*_NEVER_NEEDED, *lock.spec.omit) for path in folder.glob(pattern)]:
        if path.is_dir() and not path.is_symlink():
            shutil.rmtree(path)
        else:
            path.unlink()
    for library in (path for path in folder.glob("lib/python3.*") if not path.is_symlink()):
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
    values |= {
        "CC": "gcc -pthread",
        "CXX": "g++ -pthread",
        "LINKCC": "gcc -pthread",
        "LDCXXSHARED": "g++ -pthread -shared",
    }
    values |= dict.fromkeys(("LDSHARED", "BLDSHARED"), "gcc -pthread -shared")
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
