"""Telling the host what cargo has chosen. Its downloads show only what it compiles."""

import os
import re
from pathlib import Path

from . import paths, relay

_IN_ONE_ASK = 50


def report_choices() -> None:
    with relay.ask("cargo", "chosen/") as (head, _):
        if head["status"] != 200:
            return
    checksums: list[str] = []
    for parent, _folders, files in os.walk(paths.PROJECT):
        if "Cargo.lock" in files and (lock := Path(parent, "Cargo.lock")).is_file():
            given, content = Path(paths.SOURCE, lock.relative_to(paths.PROJECT)), lock.read_bytes()
            if not given.is_file() or given.read_bytes() != content:
                checksums += re.findall(r'"([0-9a-f]{64})"', content.decode(errors="replace"))
    for start in range(0, len(checksums), _IN_ONE_ASK):
        with relay.ask("cargo", f"chosen/{' '.join(checksums[start : start + _IN_ONE_ASK])}"):
            pass
