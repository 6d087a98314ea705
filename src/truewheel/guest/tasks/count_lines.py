"""Reading the counters that compiled code has left in the tests, with the notes that its compiler left."""

import json
import os
import re
import shutil
import subprocess
import tempfile
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from .. import messages, paths
from ..shell import StepFailed

_NOTES = Path(paths.BUILT_JOB, Path(paths.COUNTERS).name)


def run(request: messages.CountLines) -> dict[str, dict[int, int]]:
    counts: dict[str, dict[int, int]] = {}
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        for unit in pool.map(lambda notes: list(_count(request.gcov, notes)), sorted(_NOTES.rglob("*.gcno"))):
            for file, line, count in unit:
                lines = counts.setdefault(file, {})
                lines[line] = lines.get(line, 0) + count
    return counts


def _count(gcov: Sequence[str], notes: Path) -> Iterator[tuple[str, int, int]]:
    """A unit without counters was never loaded, and all its lines count as missed."""
    folder = os.fsdecode(Path(f"{notes}.folder").read_bytes())
    (copy := Path(paths.COUNTERS, notes.relative_to(_NOTES))).parent.mkdir(parents=True, exist_ok=True)
    shutil.copyfile(notes, copy)
    with tempfile.TemporaryDirectory() as scratch:
        done = subprocess.run([*gcov, copy], cwd=scratch, capture_output=True, text=True, errors="replace")
        text = "".join(path.read_text(errors="replace") for path in Path(scratch).glob("*.gcov"))
    if done.returncode:
        raise StepFailed(f"{gcov[0]} cannot read the counters of {notes.stem}: {done.stderr.strip()[-300:]}")
    # GCC's form, and LLVM's.
    files = [it for line in done.stdout.splitlines() if line[:1] == "{" for it in json.loads(line)["files"]]
    found = [(it["file"], [(line["line_number"], line["count"]) for line in it["lines"]]) for it in files]
    for name, body in re.findall(r"(?m)^file:(.*)\n((?:(?!file:).*\n)*)", text):
        found.append((name, re.findall(r"(?m)^lcount:(\d+),(\d+)", body)))
    for name, lines in found:
        if (path := os.path.normpath(os.path.join(folder, name))).startswith(f"{paths.PROJECT}/"):
            yield from ((path, int(line), int(count)) for line, count in lines)
