"""The names and entry points that the stable ABIs ask of a module for Linux."""

import re
from collections.abc import Collection, Iterator
from pathlib import PurePosixPath

from truewheel.audit.findings import Finding
from truewheel.audit.formats.elf.binary import Binary
from truewheel.audit.formats.stable_abi import Promise
from truewheel.pythons import FIRST_ABI3T

# What may follow a module's name: the first Python that looks for it, and whether free-threaded ones do.
_SUFFIXES = {
    r"so": (2, True),
    r"abi3\.so": (2, False),
    r"abi3-[\w-]+\.so": (FIRST_ABI3T, False),
    r"abi3t(-[\w-]+)?\.so": (FIRST_ABI3T, True),
}


def _all_find(promise: Promise, member: str) -> bool:
    suffix = PurePosixPath(member).name.partition(".")[2]
    return any(
        re.fullmatch(pattern, suffix) and since <= promise.oldest and (for_all or not promise.free_threaded)
        for pattern, (since, for_all) in _SUFFIXES.items()
    )


def check_module(binary: Binary, promise: Promise, members: Collection[str]) -> Iterator[Finding]:
    """Its file's name and its entry point. Loading shows neither fault on the Python that built it."""
    if not (binary.is_module and binary.hooks):
        return
    path = PurePosixPath(member := binary.member)
    name, has_abi3t = path.name.partition(".")[0], promise.free_threaded and promise.oldest >= FIRST_ABI3T
    if not _all_find(promise, member):
        # A wheel may have a variant for one Python beside the module for all.
        if not any(it.startswith(f"{path.with_name(name)}.") and _all_find(promise, it) for it in members):
            right = f"{name}{'.abi3t' if has_abi3t else '' if promise.free_threaded else '.abi3'}.so"
            message = "not every Python that the wheel's tag promises will import a file of this name"
            # Some abi3 wheels have a module that only speeds up one Python.
            yield Finding("abi3", member, message, f"name it {right}", warning=not promise.free_threaded)
    elif has_abi3t and "PyModExport" not in binary.hooks:
        hint = "define Py_TARGET_ABI3T as the version in the wheel's tag, and export the module's slots (PEP 793)"
        yield Finding("abi3", member, f"it lacks PyModExport_{name}, the entry point that abi3t needs", hint)
    elif promise.oldest < FIRST_ABI3T and "PyInit" not in binary.hooks:
        message = f"it lacks PyInit_{name}, which Python 3.{promise.oldest} needs"
        yield Finding("abi3", member, message, f"tag the wheel cp3{FIRST_ABI3T}, or define that function too")
