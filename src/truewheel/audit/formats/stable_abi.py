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


def check_symbols(wheel: Path, promise: Promise, members: Collection[str]) -> Iterator[Finding]:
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
