"""Holding a wheel to the stable ABIs that its tags name: abi3, and PEP 803's abi3t for free-threaded Pythons."""

import json
import re
import subprocess
import sys
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Self

from packaging.tags import Tag

from truewheel.audit.findings import Finding
from truewheel.audit.formats.elf.binary import Binary
from truewheel.pythons import FIRST_ABI3T

# What may follow a module's name: the first Python that looks for it, and whether free-threaded ones do.
_SUFFIXES = {
    r"so": (2, True),
    r"abi3\.so": (2, False),
    r"abi3-[\w-]+\.so": (FIRST_ABI3T, False),
    r"abi3t(-[\w-]+)?\.so": (FIRST_ABI3T, True),
}


@dataclass(frozen=True)
class Promise:
    """The Pythons that a wheel says it works on."""

    oldest: int
    free_threaded: bool

    @classmethod
    def of(cls, tags: Iterable[Tag]) -> Self | None:
        stable = [tag for tag in tags if tag.abi in ("abi3", "abi3t")]
        minors = [int(match[1]) if (match := re.fullmatch(r"cp3(\d+)", tag.interpreter)) else 2 for tag in stable]
        return cls(min(minors), any(tag.abi == "abi3t" for tag in stable)) if stable else None

    def all_find(self, member: str) -> bool:
        suffix = PurePosixPath(member).name.partition(".")[2]
        return any(
            re.fullmatch(pattern, suffix) and since <= self.oldest and (for_all or not self.free_threaded)
            for pattern, (since, for_all) in _SUFFIXES.items()
        )


def check_module(binary: Binary, promise: Promise, members: Collection[str]) -> Iterator[Finding]:
    """Its file's name and its entry point. Loading shows neither fault on the Python that built it."""
    if not (binary.is_module and binary.hooks):
        return
    path = PurePosixPath(member := binary.member)
    name, has_abi3t = path.name.partition(".")[0], promise.free_threaded and promise.oldest >= FIRST_ABI3T
    if not promise.all_find(member):
        # A wheel may have a variant for one Python beside the module for all.
        if not any(it.startswith(f"{path.with_name(name)}.") and promise.all_find(it) for it in members):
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


def check_stable_abi(wheel: Path, promise: Promise, members: Collection[str]) -> Iterator[Finding]:
    """By abi3audit's command line, which is its stable interface. abi3t has the same symbols, but is unknown to it."""
    # By a path that it cannot take for the name of a package to download.
    argv = [
        sys.executable,
        "-P",
        "-m",
        "abi3audit",
        "--report",
        f"--assume-minimum-abi3=3.{promise.oldest}",
        str(wheel.absolute()),
    ]
    done = subprocess.run(argv, capture_output=True, text=True, start_new_session=True)
    if not done.stdout:
        yield Finding("abi3", "", f"abi3audit cannot read the wheel: {' '.join(done.stderr.split())[-200:]}")
        return
    by_name = {PurePosixPath(member).name: member for member in members}
    macro = "Py_TARGET_ABI3T" if promise.free_threaded else "Py_LIMITED_API"
    hint = f"define {macro} as the version in the wheel's tag, so that the compiler refuses such calls"
    for entry in (entry for spec in json.loads(done.stdout)["specs"].values() for entry in spec["wheel"]):
        member, result = by_name.get(entry["name"], entry["name"]), entry["result"]
        for symbol in sorted(it for it in result["non_abi3_symbols"] if not it.startswith("PyModExport")):
            yield Finding("abi3", member, f"{symbol} is not in the stable ABI", hint, symbol)
        for symbol, version in sorted(result["future_abi3_objects"].items()):
            message = f"{symbol} joined the stable ABI in {version}, but the wheel's tag says {result['baseline']}"
            yield Finding("abi3", member, message, hint, symbol)
