"""Watching the sandbox's processes: what they use, which of them generate sources, and where they are stuck."""

import os
import signal
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from . import paths, protocol

_SECONDS_BETWEEN = 0.05
_SECONDS_BETWEEN_SAMPLES = 0.2
_TICKS, _PAGE = os.sysconf("SC_CLK_TCK"), os.sysconf("SC_PAGE_SIZE")
# A program that uses less, or that mostly waits for others as make does, gets no span.
_LEAST_SECONDS, _LEAST_BUSY = 0.1, 0.25


class _Process(NamedTuple):
    name: str
    parent: int
    # In ticks since the machine started. With its id, this tells it from a later process.
    born: int
    cpu: float
    # Also that of the children that have ended.
    all_cpu: float
    # Pages of files do not count, since the kernel can drop those.
    memory: int


_samples: list[tuple[float, float, int]] = []
# By id and birth: the command of each busy process that is no compiler, and what was last seen of it, and when.
_commands: dict[tuple[int, int], list[str]] = {}
_last_seen: dict[tuple[int, int], tuple[_Process, float]] = {}


def start(limit: int, exceeded: Callable[[str], None]) -> None:
    """Counting needs no cgroup, which bubblewrap lacks; and a limit on address space would break the sanitizers."""
    with suppress(OSError):
        # When the machine runs out, the kernel then kills a process of the sandbox and not one of the user's.
        Path("/proc/self/oom_score_adj").write_text("1000")

    def watch() -> None:
        while True:
            found = _look()
            if limit and sum(it.memory for it in found.values()) > limit:
                exceeded(max(found.values(), key=lambda it: it.memory).name)
            time.sleep(_SECONDS_BETWEEN if limit else 2 * _SECONDS_BETWEEN)

    threading.Thread(target=watch, daemon=True).start()


def usage() -> list[tuple[float, float, int]]:
    return [*_samples, _sample(_processes())]


def generators(known: "set[int]") -> list[protocol.Compile]:
    """The programs that a build ran besides compilers and the `known` ones. Their times are good to a tenth."""
    spans, boot = [], time.time() - time.clock_gettime(time.CLOCK_BOOTTIME)
    for key, (process, end) in dict(_last_seen).items():
        start, words = boot + process.born / _TICKS, _commands[key]
        if key[0] not in known and process.cpu >= _LEAST_BUSY * (end - start):
            program, *rest = _without_interpreter(words)
            files = [it for it in rest if it[:1] != "-" and os.path.splitext(it)[1]][:1]
            sources = [os.path.basename(it) for it in files]
            spans.append(
                protocol.Compile(
                    sources, "", start, end, process.cpu, process.memory, generator=os.path.basename(program)
                )
            )
    return spans


def show_stacks() -> None:
    """Each Python of the build or the tests answers this signal, which any other program ignores."""
    for pid, process in _processes().items():
        with suppress(OSError):
            if pid != os.getpid() and process.name != "sh":
                Path(paths.STACKS).write_bytes(b"")
                os.kill(pid, signal.SIGURG)
                time.sleep(0.1 if _catches(pid, signal.SIGURG) else 0)
                if stacks := Path(paths.STACKS).read_text(errors="replace").strip():
                    print(f"\n{protocol.STUCK} {process.name} was here:\n{stacks}", flush=True)


def _catches(pid: int, number: int) -> bool:
    mask = Path(f"/proc/{pid}/status").read_bytes().partition(b"SigCgt:")[2].split()[0]
    return bool(int(mask, 16) >> (number - 1) & 1)


def _look() -> dict[int, _Process]:
    found, now = _processes(), time.time()
    if not _samples or now - _samples[-1][0] >= _SECONDS_BETWEEN_SAMPLES:
        _samples.append(_sample(found))
    for pid, process in found.items():
        if process.cpu >= _LEAST_SECONDS and os.getpid() not in (pid, process.parent):
            if (key := (pid, process.born)) not in _commands:
                _commands[key] = [] if _is_compiler(pid, found) else _command(pid)
            if _commands[key] and not any(word.startswith(paths.GUEST) for word in _commands[key]):
                _last_seen[key] = process, now
    return found


def _sample(found: dict[int, _Process]) -> tuple[float, float, int]:
    return time.time(), sum(it.all_cpu for it in found.values()), sum(it.memory for it in found.values())


def _is_compiler(pid: int, found: dict[int, _Process]) -> bool:
    """It is one of the wrappers, whose Python has these options, or below one."""
    return pid in found and (_command(pid)[1:2] in (["-IS"], ["-ISc"]) or _is_compiler(found[pid].parent, found))


def _command(pid: int) -> list[str]:
    with suppress(OSError):
        return Path(f"/proc/{pid}/cmdline").read_bytes().decode(errors="replace").split("\0")[:-1]
    return []


def _without_interpreter(words: list[str]) -> list[str]:
    """The text of a script may hold a secret."""
    if "-c" in words[:3] or "-e" in words[:3]:
        return words[:1]
    is_script = os.path.basename(words[0]).startswith(("python", "perl", "sh", "bash"))
    return [it for it in words[is_script:] if it[:1] != "-"] or words[:1]


def _processes() -> dict[int, _Process]:
    found = {}
    for pid in filter(str.isdigit, os.listdir("/proc")):
        with suppress(OSError, ValueError, IndexError), open(f"/proc/{pid}/stat", "rb") as file:
            head, _, tail = file.read().rpartition(b")")
            fields, name = tail.split(), head.partition(b"(")[2].decode(errors="replace")
            times = [int(it) / _TICKS for it in fields[11:15]]
            with open(f"/proc/{pid}/statm", "rb") as pages:
                _, resident, shared = map(int, pages.read().split()[:3])
            memory = (resident - shared) * _PAGE
            found[int(pid)] = _Process(name, int(fields[1]), int(fields[19]), sum(times[:2]), sum(times), memory)
    return found
