"""The native stacks that the tests' processes wrote down as they crashed. See guest/preloads/crashes.c."""

import os
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path, PurePosixPath

from truewheel.guest import paths
from truewheel.sandbox.outputs import report_path
from truewheel.text import clean

_FRAME = re.compile(r"(?m)^([01]) ([0-9a-f]+) (\S*) (.*?)\r?$")
_MOST_LINES = 24
# Beyond the wheel's last frame there is only the interpreter.
_CALLERS_SHOWN = 2
_EXCEPTIONS = {
    "0xC0000005": "an access violation",
    "0xC0000094": "a division by zero",
    "0xC00000FD": "a stack overflow",
}

# It names frames as `messages.Symbolize` does.
Symbolizer = Callable[[Sequence[tuple[str, int]]], list[list[str]]]


@dataclass(frozen=True)
class Crash:
    time: float
    cause: str
    # Under xdist, the times of a test are those at which its news arrived, so only this tells whose crash it is.
    test: str
    # The binary, the offset in it and any exported name, from the innermost frame outwards.
    frames: tuple[tuple[str, int, str], ...]


def read_crashes(folder: Path) -> list[Crash]:
    """The earliest first."""
    found = []
    for name in (path.name for path in folder.glob("*.crash")):
        text = report_path(folder, name).read_text(errors="replace")
        if head := re.match(r"(\d+\.\d+) (.*?)\r?\n(?:test (.*) \(\w+\))?", text):
            frames = _FRAME.findall(text)
            # Those before it belong to the handlers of the signal.
            start = max((number for number, frame in enumerate(frames) if frame[0] == "1"), default=0)
            kept = ((path.replace("\\", "/"), int(offset, 16), name) for _, offset, name, path in frames[start:])
            cause = _EXCEPTIONS.get(head[2].removeprefix("exception "), head[2])
            found.append(Crash(float(head[1]), cause, head[3] or "", tuple(kept)))
    return sorted(found, key=lambda it: it.time)


def describe(crashes: Sequence[Crash], symbolize: Symbolizer) -> list[tuple[str, str]]:
    """For each: its cause with the innermost place in the wheel, and its stack."""
    frames = list(dict.fromkeys(frame[:2] for crash in crashes for frame in crash.frames))
    names = dict(zip(frames, symbolize(frames), strict=False)) if frames else {}
    return [_describe(crash, names) for crash in crashes]


def _describe(crash: Crash, names: dict[tuple[str, int], list[str]]) -> tuple[str, str]:
    lines, own = list[str](), list[int]()
    for path, offset, exported in crash.frames:
        binary, named = PurePosixPath(path).name, names.get((path, offset), [])
        # The loader calls the interpreter after the script that it runs.
        binary = "Python" if "/bin/" in path and ".so" not in binary else binary
        for function, place in zip(named[::2], named[1::2], strict=False):
            place = re.sub(r" \(discriminator \d+\)", "", place)
            where = f"in {binary}" if place.startswith("?") or place.endswith("?") else f"at {_shown(place)}"
            own.append(len(lines))
            lines.append(f"{(exported or '?') if function == '??' else function} {where}")
        if not named:
            lines.append(f"{exported or '?'} in {binary}")
    places = [lines[it] for it in own if " at " in lines[it]]
    # An inlined function of a header of the system's says little.
    best = next((it for it in places if " at /" not in it), next(iter(places), ""))
    rows = [
        (line, len(list(group))) for line, group in groupby(lines[: own[-1] + 1 + _CALLERS_SHOWN] if own else lines)
    ]
    shown = [f"  {line[:300]}{f' ({count} times)' if count > 1 else ''}" for line, count in rows[:_MOST_LINES]]
    heading = "Native stack at the timeout:" if crash.cause == "timeout" else f"Native stack of {crash.cause}:"
    return clean(f"{crash.cause} in {best}" if best else crash.cause), clean("\n".join([heading, *shown]))


def _shown(place: str) -> str:
    return os.path.normpath(place).removeprefix(f"{paths.PROJECT}/")
