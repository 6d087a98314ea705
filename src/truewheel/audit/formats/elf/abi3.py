"""Asking abi3audit, through its command line, which is its stable interface."""

import json
import subprocess
import sys
from collections.abc import Collection, Iterator
from pathlib import Path, PurePosixPath

from truewheel.audit.findings import Finding


def check_stable_abi(wheel: Path, members: Collection[str]) -> Iterator[Finding]:
    # By a path that it cannot take for the name of a package to download.
    argv = [sys.executable, "-P", "-m", "abi3audit", "--report", str(wheel.absolute())]
    done = subprocess.run(argv, capture_output=True, text=True, start_new_session=True)
    if not done.stdout:
        yield Finding("abi3", "", f"abi3audit cannot read the wheel: {' '.join(done.stderr.split())[-200:]}")
        return
    by_name = {PurePosixPath(member).name: member for member in members}
    hint = "define Py_LIMITED_API as the version in the wheel's tag, so that the compiler refuses such calls"
    for entry in (entry for spec in json.loads(done.stdout)["specs"].values() for entry in spec["wheel"]):
        member, result = by_name.get(entry["name"], entry["name"]), entry["result"]
        for symbol in sorted(result["non_abi3_symbols"]):
            yield Finding("abi3", member, f"{symbol} is not in the stable ABI", hint, symbol)
        for symbol, version in sorted(result["future_abi3_objects"].items()):
            message = f"{symbol} joined the stable ABI in {version}, but the wheel's tag says {result['baseline']}"
            yield Finding("abi3", member, message, hint, symbol)
