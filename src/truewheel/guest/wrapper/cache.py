"""The compiler cache for C, C++, Fortran, CUDA, assembly and links.

`preloads/reads.c` follows the compiler and every program that it starts, so nothing here knows how a language finds
its files. A hit runs no program at all.
"""

import os

from . import compiler
from .entries import NO_EFFECT, Shelf, States, digest, read

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator

    from ..protocol import CompilerCache
    from .entries import Entry, Input

    # What a call wrote to its output, and to its errors.
    Said = tuple[bytes, bytes]

# A plugin is loaded unseen, and `native` asks the processor.
_UNSEEN = ("-fplugin", "-fpass-plugin", "-plugin", "-load", "-fmodule-mapper")
_OUTSIDE = ("/proc/", "/sys/", "/dev/")
_STREAMS = ("/dev/std", "/dev/fd/", "/proc/self/fd/")
_PLAIN_PRAGMAS = (
    rb"once|(?:GCC|clang) +(?:diagnostic|visibility|system_header|p\w+_options).*|(?:GCC +)?\w+ *\( *\"[^\"]*\" *\)"
    rb"|pack *\((?:push|pop|_CRT_PACKING|[\d, ])*\)"
)
# These reach an object only through the preprocessor's output.
_FOR_PREPROCESSOR = ("-D", "-U", "-I", "-isystem", "-iquote", "-idirafter")
_FOR_OUTPUTS = ("-o", "-MF", "-MT", "-MQ")
# Unless one of these is given.
_RECORD_MORE = ("-g3", "-ggdb3", "-frecord", "-grecord", "-fdebug-macro", "-fprofile", "--coverage", "-P", "-Wp,", "-X")
# The bytes of an object. One with hardly any code is compiled sooner than the preprocessor runs twice.
_WORTH_BORROWING = 4096


def is_cacheable(argv: list[str]) -> bool:
    words = [word for arg in argv for word in arg.split(",")]
    if "-" in argv or any(word.startswith(_UNSEEN) or word.partition("=")[2].startswith("native") for word in words):
        return False
    # CMake's probes have new names each time.
    return "native" not in argv and "/CMakeScratch/" not in f"{os.getcwd()}/"


def hides_macros(text: bytes) -> bool:
    """Whether the preprocessor's output has a pragma whose macros only the compiler expands, as it does `pack`'s."""
    import re

    return bool(re.search(rb"(?m)^\s*#\s*pragma\s+(?!\s)(?!(?:%s)\s*$)" % _PLAIN_PRAGMAS, text))


def _without(argv: list[str], options: tuple[str, ...]) -> list[str]:
    pairs = zip(["", *argv], argv, strict=False)
    return [arg for previous, arg in pairs if previous not in options and not arg.startswith(options)]


class Cache:
    """For one call. `record` is what the names of its records begin with."""

    def __init__(self, argv: list[str], env: dict[str, str], settings: "CompilerCache", record: str) -> None:
        self._argv, self._env, self._settings, self._record = argv, env, settings, record
        self._states = self._new_states()
        self._inputs = compiler.inputs(argv[1:])
        self._sources = [it for it in self._inputs if it.endswith(compiler.SOURCE_SUFFIXES)]
        unit = list(map(os.path.abspath, self._sources or [compiler.option(argv, "-o")]))
        self._shelf = Shelf(settings["folder"], unit)
        self._command = self._describe([arg.replace(record, "") for arg in argv])
        # A configure script compiles hundreds of texts with one command.
        self._content = digest([self._states.of(("r", it)) for it in self._sources])
        self._log, self._began = f"{record}.reads", 0

    def _new_states(self) -> States:
        return States(self._env, os.path.dirname(self._record))

    def _describe(self, argv: list[str]) -> str:
        return digest(self._settings["key"], os.getcwd(), argv)

    def restore(self) -> "Said | None":
        said: Said | None = self._shelf.restore(self._command + self._content, self._states, self._record)
        return said

    def why_missed(self) -> str:
        return self._shelf.why_missed(self._command, self._states)

    def follow(self) -> dict[str, str]:
        """The variables for a run that is to be kept."""
        with open(self._log, "wb") as file:
            self._began = os.fstat(file.fileno()).st_ctime_ns
        # After any other, so that it sees the files that are really opened.
        preloads = ":".join(filter(None, (self._env.get("LD_PRELOAD"), self._settings["tracer"])))
        return self._env | {"LD_PRELOAD": preloads, "TRUEWHEEL_ALL_READS": self._log}

    def keep(self, said: "Said") -> str:
        """Returns why it cannot, if so."""
        try:
            inputs, outputs = self._seen()
        except _Unseen as unseen:
            return str(unseen)
        self._keep(inputs, outputs, said)
        return ""

    def _keep(self, inputs: "list[Input]", outputs: list[str], said: "Said") -> None:
        own = {compiler.option(self._argv, name) for name in ("-o", "-MF")}
        lends = self._settings["keeps_commands"] and self._may_borrow() and own.issuperset(outputs)
        lends = lends and os.path.getsize(compiler.option(self._argv, "-o")) >= _WORTH_BORROWING
        notes = (self._describe(self._essence()), self._argv) if lends else None
        name = self._command + self._content
        self._shelf.keep(name, inputs, self._new_states(), outputs, said, self._record, notes)

    def _essence(self) -> list[str]:
        return _without(self._argv, (*_FOR_PREPROCESSOR, *_FOR_OUTPUTS))

    def _may_borrow(self) -> bool:
        argv, files = self._argv, self._inputs
        is_plain = len(files) == 1 and files[0].endswith(compiler.C_AND_CXX_SUFFIXES) and "nvcc" not in argv[0]
        names_outputs = compiler.option(argv, "-o") and (compiler.option(argv, "-MF") or not {"-MD", "-MMD"} & {*argv})
        if not (is_plain and names_outputs and "-c" in argv and compiler.option(argv, "-x") in ("", "c", "c++")):
            return False
        return not any(arg.startswith(_RECORD_MORE) for arg in argv)

    def borrow(self) -> "Said | None":
        """The object of a call with other macros or folders of headers, if the preprocessor makes the same of both.

        That is how Pythons share the files that do not include Python.h.
        """
        if not self._may_borrow():
            return None
        essence = self._describe(self._essence())
        lenders = (it for it in self._shelf.entries() if it.notes and it.notes[0] == essence)
        # The other Python's folder is gone. Any header that was taken from there counts for itself.
        entry = next((it for it in lenders if not it.difference(self._states, minds_folders=False)), None)
        return self._borrow_from(entry) if entry else None

    def _borrow_from(self, entry: "Entry") -> "Said | None":
        def preprocess(argv: list[str], env: dict[str, str]) -> bytes | None:
            status, _, (text, _) = compiler.run([*argv, "-E"], env, self._record, keeps_output=True)
            return None if status else text

        output, theirs = compiler.option(self._argv, "-o"), entry.notes[1]
        # This run also writes the list of dependencies, which names the object.
        is_unnamed = compiler.option(self._argv, "-MF") and not any(arg[:3] in ("-MT", "-MQ") for arg in self._argv)
        text = preprocess([*_without(self._argv, ("-o",)), *(["-MQ", output] if is_unnamed else [])], self.follow())
        try:
            inputs, outputs = self._seen()
        except _Unseen:
            return None
        # Anything else that the compile read, as the assembler may, could now be found in another place.
        their_files = {it for it, state in entry.inputs if it[0] == "r" and state not in (None, "folder")}
        if text is None or not their_files.issubset(inputs) or hides_macros(text):
            return None
        if text != preprocess(
            [arg for arg in _without(theirs, _FOR_OUTPUTS) if arg not in ("-MD", "-MMD", "-MP")], self._env
        ):
            return None
        said: Said | None = entry.restore(places={compiler.option(theirs, "-o"): output})
        if said:
            self._keep(list(dict.fromkeys([*inputs, *(it for it, _ in entry.inputs)])), [*outputs, output], said)
        return said

    def _seen(self) -> "tuple[list[Input], list[str]]":
        """What the followed run looked at, in order, and the files that it has left."""
        log = dict.fromkeys((it[0], it[1:]) for it in os.fsdecode(read(self._log)).split("\0") if len(it) > 1)
        if any(
            not it.startswith("/opt/truewheel/") for it in self._env.get("LD_PRELOAD", "").replace(":", " ").split()
        ):
            raise _Unseen("LD_PRELOAD may hide what it reads")
        started = {name for kind, name in log if kind == "s"}
        written = {os.path.abspath(name): name for kind, name in log if kind == "w"}
        if written.keys() & set(map(os.path.abspath, self._inputs)):
            raise _Unseen("it overwrites its input")
        inputs: list[Input] = []
        for kind, name in (("x", self._argv[0]), *log):
            if kind == "x":
                inputs += self._program(name, started)
            elif name.startswith(_STREAMS):
                raise _Unseen(f"it uses {name}")
            # nvcc lists that folder to remove its own files.
            elif (kind in "rd" and (kind, name.rstrip("/")) != ("d", "/tmp")) or (
                kind == "v" and name not in NO_EFFECT
            ):
                inputs.append((kind, name))
        fixed = (*self._settings["fixed"], *_OUTSIDE, self._record)
        paths = {it: "" if it[0] == "v" else os.path.abspath(it[1]) for it in inputs}
        inputs = [it for it, path in paths.items() if path not in written and not f"{path}/".startswith(fixed)]
        files = [name for kind, name in inputs if kind == "r" and os.path.isfile(name)]
        for name in (name for name in files if os.stat(name).st_ctime_ns > self._began):
            raise _Unseen(f"{name} changed meanwhile")
        own = [name for name in files if not name.startswith("/opt/truewheel/")] if self._sources else []
        if "__TIMESTAMP__" in "".join(self._argv) or any(b"__TIMESTAMP__" in read(name) for name in own):
            inputs += [*(("t", name) for name in own), ("v", "TZ")]
        # Compilers ask for it only to date their output, and use the clock without it.
        if ("v", "SOURCE_DATE_EPOCH") in paths and not self._env.get("SOURCE_DATE_EPOCH"):
            raise _Unseen("it may depend on the time")
        left = [name for path, name in written.items() if os.path.lexists(path) and not path.startswith(_OUTSIDE)]
        if not all(map(os.path.isfile, left)):
            raise _Unseen("it makes a folder")
        return inputs, left

    def _program(self, name: str, started: set[str]) -> "Iterator[Input]":
        """The places where it was looked for. It must be one of the root's own, and have been followed."""
        places = [name] if "/" in name else [f"{it}/{name}" for it in self._env.get("PATH", "/usr/bin").split(":")]
        for place in places:
            yield "r", place
            if os.path.exists(place):
                real = os.path.realpath(place)
                if not (real.startswith(("/opt/truewheel/", "/usr/lib/truewheel/")) and os.path.isfile(real)):
                    raise _Unseen(f"it runs {name}" if os.path.isfile(real) else "it cannot be followed")
                if real not in started and read(real)[:2] != b"#!":
                    raise _Unseen(f"{name} cannot be followed")
                return


class _Unseen(Exception):
    """The call did something that a restored result would not account for."""
