"""Naming the frames of a crash, from the symbols that the repair has split off."""

import re
import subprocess
from pathlib import Path

from .. import messages, paths
from ..formats import repairer_of
from ..formats.wheel import files_of, unpack
from ..shell import only_wheel


def run(request: messages.Symbolize) -> list[list[str]]:
    tree, kind = unpack(only_wheel(paths.WHEELS), Path(paths.JOB, "unpacked")), repairer_of(request.format)
    binaries = {re.sub(r"^[^/]+\.data/\w+/", "", str(it.relative_to(tree))): it for it in files_of(tree)}
    names: dict[tuple[str, int], list[str]] = {}
    for path in {path for path, _ in request.frames}:
        if binary := next((it for member, it in binaries.items() if path.endswith(f"/{member}")), None):
            identity, base = kind.identify(binary)
            symbols = Path(paths.BUILT_JOB, Path(paths.DEBUG_SYMBOLS).name, f"{identity}.debug")
            offsets = sorted({offset for other, offset in request.frames if other == path})
            argv = [
                "addr2line",
                "-aCfie",
                str(symbols if symbols.exists() else binary),
                *(hex(base + it) for it in offsets),
            ]
            answers = re.split(
                r"(?m)^0x\w+\n", subprocess.run(argv, capture_output=True).stdout.decode(errors="replace")
            )
            names |= {(path, offset): text.splitlines() for offset, text in zip(offsets, answers[1:], strict=False)}
    return [names.get((path, offset), []) for path, offset in request.frames]
