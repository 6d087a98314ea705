"""Runs when a build's Python starts, and has each file that Cython translates cached and recorded like a compile.

Cython runs within setup.py as often as in a process of its own, so it is followed from the inside.
"""

import marshal
import os
import sys
import time

from _truewheel_patching import after_import

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterator
    from typing import Any

_PLAIN = (str, bytes, int, float, bool, type(None))
_NEWEST = float("inf")
_LISTINGS = ("os.listdir", "os.scandir")
# While Cython translates: the letters of preloads/reads.c, with names.
_logs: "list[dict[tuple[str, str], None]]" = []


def install(records: str, cache: "str | None") -> None:
    def patch(main: "Any") -> None:
        translate = main.run_pipeline

        def run_pipeline(source: "Any", options: "Any", *args: "Any", **more: "Any") -> "Any":
            start, cpu, name = time.time(), time.process_time(), os.path.abspath(source)

            def run() -> "Any":
                return translate(source, options, *args, **more)

            facts = (options, [it for it in (*args, *more.values()) if isinstance(it, str)])
            result, miss = _cached(main, run, name, facts, cache) if cache and not _logs else (run(), "")
            call = {"source": name, "start": start, "end": time.time(), "cpu": time.process_time() - cpu}
            call |= {"failed": bool(result.num_errors), "cached": miss is None, "miss": miss or "", "pid": os.getpid()}
            if os.path.isdir(records):
                with open(record := f"{records}/{time.time_ns()}-{os.getpid()}", "wb") as file:
                    marshal.dump(call, file, 4)
                os.rename(record, f"{record}.cython")
            return result

        main.run_pipeline = run_pipeline
        if cache:
            sys.addaudithook(_audit)

    after_import("Cython.Compiler.Main", patch)
    # Sources have one age, so a generated file would seem up to date. setuptools overrules CYTHON_FORCE_REGEN.
    after_import("Cython.Build.Dependencies", lambda it: setattr(it.DependencyTree, "timestamp", lambda *_: _NEWEST))
    after_import("Cython.Distutils.old_build_ext", lambda it: setattr(it, "newer_group", lambda *_, **__: True))


def _cached(main: "Any", run: "Callable[[], Any]", source: str, facts: object, cache: str) -> "tuple[Any, str | None]":
    """The result, and why it was a miss if it was one."""
    from _truewheel_entries import Shelf, States, digest

    states, shelf = States(os.environ), Shelf(cache, "cython", source)
    settings = [vars(sys.modules[f"Cython.Compiler.{it}"]) for it in ("Options", "DebugFlags")]
    variables = sorted(it for it in os.environ.items() if it[0].startswith("CYTHON"))
    scripts = [(it, states.of(("r", it))) for it in _code()]
    command = digest(os.getcwd(), sys.path, _plain([facts, settings]), variables, scripts)
    if (said := shelf.restore(command, states)) is not None:
        vars(result := main.CompilationResult()).update(said[0])
        sys.stderr.write(said[1])
        return result, None
    miss = shelf.why_missed(command, states)
    result, log, messages = _followed(run)
    written = {name for kind, name in log if kind == "w"}
    own = os.path.dirname(os.__file__)
    # Imports are among the `scripts`, or are the interpreter's own.
    inputs = [(kind, it) for kind, it in log if it not in written and not it.startswith(own) and ".pyc" not in it]
    if not result.num_errors:
        fields = {name: it for name, it in vars(result).items() if type(it) in _PLAIN}
        shelf.keep(command, inputs, States({}), filter(os.path.isfile, written), (fields, messages))
    return result, miss


def _code() -> "Iterator[str]":
    """The files that make Cython what it is here. A project's scripts may have patched it."""
    top = os.path.dirname(sys.modules["Cython"].__file__ or "")
    if os.access(top, os.W_OK):
        yield from sorted(f"{at}/{it}" for at, _, files in os.walk(top) for it in files if not it.endswith(".pyc"))
    else:
        # It is as its wheel had it.
        yield from sorted(f"{it.path}/RECORD" for it in os.scandir(os.path.dirname(top)) if it.name.endswith("-info"))
    files = (getattr(module, "__dict__", {}).get("__file__") for module in list(sys.modules.values()))
    outside = (it for it in files if isinstance(it, str) and "/opt/truewheel/" not in it.replace("\\", "/"))
    yield from sorted({"setup.py", *(it for it in outside if "_truewheel_" not in it and "sitecustomize" not in it)})


def _plain(value: object, depth: int = 0) -> object:
    """Without the addresses and the orders that differ from one process to the next."""
    if isinstance(value, _PLAIN):
        return value
    if depth > 8 or callable(value) or isinstance(value, type(os)):
        return getattr(value, "__name__", "")
    if isinstance(value, (list, tuple)):
        return [_plain(it, depth + 1) for it in value]
    if isinstance(value, (set, frozenset)):
        return sorted(ascii(_plain(it, depth + 1)) for it in value)
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    items = value.items() if isinstance(value, dict) else getattr(value, "__dict__", {"": repr(value)}).items()
    return sorted(ascii((key, _plain(it, depth + 1))) for key, it in items if not str(key).startswith("__"))


def _followed(run: "Callable[[], Any]") -> "tuple[Any, list[tuple[str, str]], str]":
    """What it returns, what it looks at and writes, and what it says."""
    said: list[str] = []
    errors = sys.stderr

    class Copying:
        def write(self, text: str) -> int:
            said.append(text)
            return errors.write(text)

        def __getattr__(self, name: str) -> object:
            return getattr(errors, name)

    def noting(function: "Any") -> "Any":
        def look(path: "Any", *args: "Any", **more: "Any") -> "Any":
            _note("r", path)
            return function(path, *args, **more)

        return look

    # What it remembers of an earlier file, it would not look for again.
    sys.modules["Cython.Utils"].clear_function_caches()
    places = [(os, "stat"), (os, "lstat"), *((os.path, it) for it in ("exists", "lexists", "isfile", "isdir"))]
    originals = {place: getattr(*place) for place in places} | {(sys, "stderr"): errors}
    for (module, name), function in originals.items():
        setattr(module, name, Copying() if name == "stderr" else noting(function))
    log: dict[tuple[str, str], None] = {}
    _logs.append(log)
    try:
        return run(), list(log), "".join(said)
    finally:
        _logs.clear()
        for (module, name), function in originals.items():
            setattr(module, name, function)


def _audit(event: str, args: "tuple[Any, ...]") -> None:
    if not (_logs and (event == "open" or event in _LISTINGS)):
        return
    if "importlib" in (caller := sys._getframe(1).f_code.co_filename):
        return
    if event == "open":
        _note("w" if args[2] & (os.O_WRONLY | os.O_RDWR) else "r", args[0])
    else:
        _note("c" if caller.endswith("glob.py") else "d", args[0] or ".")


def _note(kind: str, path: "Any") -> None:
    if _logs and not isinstance(path, int):
        _logs[0][kind, os.path.abspath(os.fsdecode(path))] = None
