"""What `truewheel test` and the `coverage` setting ask of the tests' Pythons.

The arguments are handed to the runner from within, so it does not matter how the command starts that.
"""

import importlib
import os
import sys

import _truewheel_tests as tests

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
    from typing import Any

_DEBUGGED = "TRUEWHEEL_DEBUGGED"
# The target's Python waits in QEMU until gdb has connected.
_EMULATED = 'count=$1; shift; QEMU_GDB=61779 "${@:count+1}" & exec "${@:1:count}" "${@:count+1:1}"'


def at_start() -> None:
    if _DEBUGGED in os.environ:
        # Or each program that the tests start would wait too.
        os.environ.pop("QEMU_GDB", None)
    if (steering := tests.wishes.get("steering")) and steering["is_unnamed"]:
        _enter_debugger()
    if (counted := tests.wishes.get("counted")) and not sys.argv[0].endswith("python_lines.py"):
        import coverage

        counter = coverage.Coverage(
            f"{tests.reports}/.coverage", True, auto_data=True, config_file=False, include=counted
        )
        counter.set_option("run:disable_warnings", ["no-data-collected", "already-imported", "no-ctracer"])
        counter.start()


def wait_for_turn() -> None:
    """A pytest that was started ahead has done all that it can without the project and its wheel."""
    if gate := tests.wishes.get("gate"):
        with open(gate, "rb", buffering=0) as file:
            file.read(1)
        tests.read_settings()
        importlib.invalidate_caches()


def keep_rewritten(rewrite: "Any", version: str) -> None:
    """pytest's own cache lies beside each file and goes by its date, so it cannot serve a new copy of the project."""
    if not (folder := tests.wishes.get("rewritten")) or not hasattr(rewrite, "_rewrite_test"):
        return
    import hashlib
    import marshal

    rewrite_test = rewrite._rewrite_test

    def rewrite_once(path: "Any", config: "Any") -> "Any":
        facts = (str(path), version, sys.version, sys.flags.optimize, config.getini("enable_assertion_pass_hook"))
        entry = os.path.join(folder, hashlib.sha256(ascii(facts).encode()).hexdigest())
        with open(path, "rb") as file:
            source = file.read()
        try:
            with open(entry, "rb") as file:
                kept, *result = marshal.load(file)
            if kept == source:
                return tuple(it or os.stat(path) for it in result)
        except (OSError, EOFError, ValueError, TypeError):
            pass
        # Besides the code, some versions give the file's status, and others its hash.
        made = rewrite_test(path, config)
        with open(partial := f"{entry}.{os.urandom(8).hex()}", "wb") as written:
            marshal.dump((source, *(None if isinstance(it, os.stat_result) else it for it in made)), written)
        os.replace(partial, entry)
        return made

    rewrite._rewrite_test = rewrite_once


def is_interactive() -> bool:
    return bool((steering := tests.wishes.get("steering")) and steering["debugger"])


def steer(given: "Sequence[str]") -> "list[str]":
    """For the outermost runner, as it starts. Returns the person's arguments, unless it was `given` them already."""
    if not (steering := tests.wishes.get("steering")):
        return []
    _enter_debugger()
    os.close(os.open(f"{tests.reports}/steered", os.O_CREAT, 0o644))
    wanted = list(steering["arguments"])
    return [] if steering["is_unnamed"] and list(given[len(given) - len(wanted) :]) == wanted else wanted


def arguments() -> "Sequence[str]":
    return steering["arguments"] if (steering := tests.wishes.get("steering")) else ()


def _enter_debugger() -> None:
    """This Python starts again, under gdb."""
    steering = tests.wishes["steering"]
    if not steering["debugger"] or _DEBUGGED in os.environ:
        return
    with open("/proc/self/cmdline", "rb") as file:
        words = getattr(sys, "orig_argv", None) or list(map(os.fsdecode, file.read().split(b"\0")[:-1]))
    env, gdb, program = {**os.environ, _DEBUGGED: "1"}, list(steering["debugger"]), [sys.executable, *words[1:]]
    if steering["is_emulated"]:
        os.execve("/bin/bash", ["bash", "-c", _EMULATED, "bash", str(len(gdb)), *gdb, *program], env)
    # A sanitizer's library is for the tests, and not for gdb.
    if preloads := env.pop("LD_PRELOAD", ""):
        gdb[1:1] = ["-iex", f"set exec-wrapper env LD_PRELOAD={preloads}"]
    os.execve(gdb[0], [*gdb, "--args", *program], env)
