"""The compiler wrapper, which every build finds as gcc, cc, g++, c++ and gfortran.

It adds the config's flags, asks the cache, waits for a core, and records the call. Flags cannot go through CFLAGS:
that replaces setuptools' own, and some backends ignore it. A configure script calls this hundreds of times, so it
imports only built-in modules, and it reads a file because some build systems clear the environment.
"""

import fcntl
import marshal
import os
import sys
import time

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from resource import struct_rusage
    from typing import Any

    from ..protocol import OtherCompiler, Wrapper

SETTINGS = "/job/compiler"
# A variable with the record of the wrapped compiler that makes this call, and that holds a core for it.
CALLER = "TRUEWHEEL_CALLER"
_CXX_SOURCES = (".cc", ".cp", ".cpp", ".cxx", ".c++", ".C", ".CPP", ".cppm", ".ixx")
CXX_SUFFIXES = (*_CXX_SOURCES, ".ii", ".hpp", ".hh", ".hxx")
C_AND_CXX_SUFFIXES = (".c", *_CXX_SOURCES)
_FORTRAN = (".f", ".for", ".ftn", ".fpp", ".f90", ".f95", ".f03", ".f08")
FORTRAN_SUFFIXES = (*_FORTRAN, *map(str.upper, _FORTRAN))
SOURCE_SUFFIXES = (".c", ".i", ".s", ".S", ".cu", *CXX_SUFFIXES, *FORTRAN_SUFFIXES)
_MAKES_NO_CODE = {"-E", "-M", "-MM", "-fsyntax-only"}
STOPS_BEFORE_LINKING = {"-c", "-S", "-r", *_MAKES_NO_CODE}
_TAKES_A_VALUE = {
    *("-o", "-x", "-I", "-L", "-D", "-U", "-B", "-MF", "-MT", "-MQ", "-u", "-z", "-T", "--param", "--sysroot"),
    *("-include", "-imacros", "-isystem", "-iquote", "-idirafter", "-isysroot", "-target"),
    *("-J", "-fintrinsic-modules-path"),
    *("-ccbin", "--compiler-bindir", "-Xcompiler", "--compiler-options", "-Xptxas", "-Xnvlink", "-Xfatbin", "-Xcudafe"),
    *("-arch", "-code", "-gencode", "--generate-code", "--options-file", "-optf", "--keep-dir", "--threads"),
    *("-Xlinker", "-Xassembler", "-Xpreprocessor", "-Xclang", "-mllvm"),
}
_STRIPPING = {"-s", "--strip-all", "-S", "--strip-debug"}
# Locals go with the other symbols, and until then they tell the audit which files a binary was made from.
_STRIPPING |= {"-x", "--discard-all"}
_NAMES_AN_OUTPUT = ("-o", "-MF", "-MT", "-MQ", "-MJ", "-Wp,-M")
_GCC = ("gcc", "g++", "gfortran")
# Well within the kernel's limits, for the compiler's own subprocesses too.
LONGEST_COMMAND = 60_000


def inputs(args: list[str]) -> list[str]:
    return [
        arg
        for previous, arg in zip(["", *args], args, strict=False)
        if (arg == "-" or not arg.startswith("-")) and previous not in _TAKES_A_VALUE
    ]


def option(args: list[str], name: str) -> str:
    """The last value of an option that is written `-o FILE` or `-oFILE`."""
    value = ""
    for previous, arg in zip(["", *args], args, strict=False):
        if previous == name:
            value = arg
        elif arg.startswith(name):
            value = arg[len(name) :]
    return value


def _split(text: str) -> list[str]:
    """As GCC reads a response file: a backslash escapes within any quotes too."""
    if not any(special in text for special in "'\"\\"):
        return text.split()
    import re

    words = re.findall(r"""(?s)(?:\\.|"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'|\S)+""", text)
    piece = re.compile(r"""(?s)\\(.)|"((?:\\.|[^"\\])*)"|'((?:\\.|[^'\\])*)'""")
    return [piece.sub(lambda it: it[1] or re.sub(r"(?s)\\(.)", r"\1", it[2] or it[3] or ""), word) for word in words]


def within_limits(argv: list[str], response_file: str) -> list[str]:
    if sum(map(len, argv)) + len(argv) < LONGEST_COMMAND:
        return argv
    with open(response_file, "w", errors="surrogateescape") as file:
        file.writelines('"' + arg.replace("\\", "\\\\").replace('"', '\\"') + '"\n' for arg in argv[1:])
    return [argv[0], f"@{response_file}"]


def expanded(args: list[str]) -> list[str]:
    """With the words of each response file in its place."""
    words = []
    for arg in args:
        if arg.startswith("@") and os.path.isfile(arg[1:]):
            with open(arg[1:], errors="surrogateescape") as file:
                words += expanded(_split(file.read()))
        else:
            words.append(arg)
    return words


def without(args: list[str], drop: list[str]) -> list[str]:
    return [arg for arg in args if not any(arg.startswith(it[:-1]) if it.endswith("*") else arg == it for it in drop)]


def _kept(args: list[str], drop: list[str], keep_symbols: bool) -> list[str]:
    kept: list[str] = []
    stripping = _STRIPPING if keep_symbols else set()
    for arg in args:
        is_for_linker = kept[-1:] == ["-Xlinker"]
        if not without([arg], drop) or (arg in stripping and (is_for_linker or arg == "-s")):
            del kept[len(kept) - is_for_linker :]
        elif not arg.startswith("-Wl,"):
            kept.append(arg)
        elif len(words := [word for word in arg.split(",") if word not in stripping]) > 1:
            kept.append(",".join(words))
    return kept


def _suspect_flags(argv: list[str]) -> list[str]:
    """Those in effect that tie the code to this processor, or leave it unoptimised."""
    last = {prefix: arg for arg in argv for prefix in ("-O", "-march=", "-mcpu=", "-mtune=") if arg.startswith(prefix)}
    return [flag for flag in last.values() if flag in ("-O0", "-Og") or flag.partition("=")[2].startswith("native")]


def _note(flags: str, names: str) -> str:
    """Returns a file of assembly that says what mark.h says."""
    from _blake2 import blake2b

    text = f'.ident "truewheel: {flags} compiled {names}"\n'.encode()
    path = f"/tmp/truewheel-{blake2b(text, digest_size=8).hexdigest()}.s"
    with open(partial := f"{path}.{os.getpid()}", "wb") as file:
        file.write(text)
    os.rename(partial, path)
    return path


def _fortran(program: str, args: list[str], settings: "Wrapper") -> "OtherCompiler | None":
    """Where GCC is installed whole, either driver compiles both languages."""
    files = inputs(args)
    if program.endswith(("gfortran", "f95")):
        is_fortran = not ("-c" in args and files and all(file.endswith(C_AND_CXX_SUFFIXES) for file in files))
    else:
        is_fortran = program != "cpp" and any(file.endswith(FORTRAN_SUFFIXES) for file in files)
    return settings["others"].get("fortran") if is_fortran else None


def command(
    program: str, args: list[str], settings: "Wrapper", link_map: str = "", *, in_hooks: bool = False
) -> list[str]:
    """The real compiler's command: defaults, then the project's arguments, then what must win over them."""
    is_cxx_driver = program.endswith("++")
    if (native := settings["for_build"]) and program.startswith(native["prefix"]):
        return [*(native["cxx"] if is_cxx_driver else native["c"]), *args]
    files = inputs(args)
    if language := option(args, "-x"):
        is_cxx = language.startswith("c++")
    else:
        is_cxx = is_cxx_driver or any(file.endswith(CXX_SUFFIXES) for file in files)
    flags, link = settings["cxx"] if is_cxx else settings["c"], settings["link"]
    driver = settings["drivers"]["cpp" if program == "cpp" else "cxx" if is_cxx_driver else "c"]
    if fortran := _fortran(program, args, settings):
        driver, flags, link = fortran["driver"], fortran["flags"], fortran["link"]
    # Linker flags would turn a question such as `gcc -v` into a link.
    is_header = "header" in language or all(file.endswith((".h", ".hh", ".hpp", ".hxx")) for file in files)
    links = not is_header and not STOPS_BEFORE_LINKING.intersection(args)
    link = link if links else {"first": [], "last": []}
    kept = _kept(args, settings["drop"], settings["keep_symbols"])
    mapping = [f"-Wl,-Map={link_map}"] if links and link_map else []
    # What hooks build may be vendored under a name that hashes all of it, with the folder that it was built in.
    line_tables = ["-g1"] if settings["line_tables"] and not in_hooks else []
    argv = [driver, *flags["first"], *line_tables, *link["first"], *kept, *flags["last"], *link["last"], *mapping]

    sources = [file for file in files if file.endswith(FORTRAN_SUFFIXES if fortran else C_AND_CXX_SUFFIXES)]
    suspects = [flag for flag in _suspect_flags(argv) if flag not in flags["last"]]
    if suspects and sources and not is_header and program != "cpp" and not _MAKES_NO_CODE.intersection(args):
        names = "".join(letter if letter.isalnum() or letter in "/.+- " else "_" for letter in " ".join(sources))
        if fortran:
            # Fortran has no inline assembly, so the assembler gets the note. With -pipe it would read only that.
            return [*(arg for arg in argv if arg != "-pipe"), f"-Wa,{_note(','.join(suspects), names)}"]
        argv += [
            f'-DTRUEWHEEL_FLAGS="{",".join(suspects)}"',
            f'-DTRUEWHEEL_SOURCES="{names}"',
            "-include",
            settings["mark"],
        ]
    return argv


def named_files(argv: list[str]) -> list[str]:
    """The source, and whatever else a flag hands to the compiler, as `-fsanitize-ignorelist=FILE` does."""
    words = [
        word.removeprefix("@")
        for previous, arg in zip(argv, argv[1:], strict=False)  # noqa: RUF007
        if previous not in _NAMES_AN_OUTPUT and not arg.startswith((*_NAMES_AN_OUTPUT, "-D"))
        for word in {arg: None, **dict.fromkeys(arg.replace("=", ",").split(","))}
    ]
    return [word for word in words if not word.startswith("-") and os.path.isfile(word)]


def _own_map(args: list[str]) -> str:
    """The file in which the project wants the linker's map. The linker writes only one."""
    words = [word for arg in args if arg != "-Xlinker" for word in (arg.split(",") if arg[:4] == "-Wl," else [arg])]
    return option([f"-{word.lstrip('-')}" if word[:5] == "--Map" else word for word in words], "-Map").lstrip("=")


def take_core(locks: list[str]) -> int:
    """Returns the descriptor that holds one: the job's own, or one that no job of the run is using."""
    descriptors, pause = [os.open(lock, os.O_RDONLY) for lock in locks], 0.01
    while True:
        for descriptor in descriptors:
            try:
                fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                continue
            return descriptor
        _wait_for(descriptors[0], pause)
        # Each look takes a core from a compiler.
        pause = min(pause * 1.5, 0.1)


def _wait_for(descriptor: int, seconds: float) -> None:
    """Until it is locked, or the time is up."""

    def give_up(*_: object) -> None:
        raise TimeoutError

    signal = __import__("_signal")
    signal.signal(signal.SIGALRM, give_up)
    try:
        signal.setitimer(signal.ITIMER_REAL, seconds)
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        signal.setitimer(signal.ITIMER_REAL, 0)
    except TimeoutError:
        return


def main() -> int:
    with open(SETTINGS, "rb") as file:
        settings: Wrapper = marshal.load(file)
    args, program = expanded(sys.argv[1:]), os.path.basename(sys.argv[0])
    if not ((native := settings["for_build"]) and program.startswith(native["prefix"])):
        if args == ["-dumpmachine"] and native:
            print(settings["triplet"])
            return 0
        if dialect := settings["dialect"]:
            args = __import__(f"guest.wrapper.{dialect}", fromlist=["adapt"]).adapt(args, settings)
    caller = os.environ.get(CALLER)
    record = f"{caller}+{os.getpid()}" if caller else f"{settings['records']}/{time.time_ns()}-{os.getpid()}"
    in_hooks = os.path.exists(settings["in_hooks"])
    argv = command(program, args, settings, f"{record}.map", in_hooks=in_hooks)
    is_link = f"-Wl,-Map={record}.map" in argv
    if not inputs(args):
        os.execv(argv[0], argv)

    if settings["time_trace"] and "-c" in args and all(it["driver"] != argv[0] for it in settings["others"].values()):
        argv.append(f"-ftime-trace={record}.json")
        settings["cache"] = None
    return run_recorded(argv, dict(os.environ), args, record, settings, is_link=is_link)


def run(
    argv: list[str], env: dict[str, str], record: str, *, keeps_output: bool
) -> "tuple[int, struct_rusage, tuple[bytes, bytes]]":
    """Returns its status, what it used, and what it wrote to its output, if that is kept, and to its errors."""
    argv = within_limits(argv, f"{record}.arguments")
    reader, writer = os.pipe()
    with open(f"{record}.output" if keeps_output else os.devnull, "w+b") as output, open(reader, "rb") as errors:
        streams = {2: writer} | ({1: output.fileno()} if keeps_output else {})
        actions = [(os.POSIX_SPAWN_DUP2, source, number) for number, source in streams.items()]
        # The descriptors of make's job server pass through; Python's ignored SIGPIPE (13) must not.
        pid = os.posix_spawn(argv[0], argv, env, file_actions=actions, setsigdef=[13])
        os.close(writer)
        messages = errors.read()
        _, status, usage = os.wait4(pid, 0)
        output.seek(0)
        said = output.read(), messages
    if keeps_output:
        os.unlink(f"{record}.output")
    return os.waitstatus_to_exitcode(status), usage, said


def with_allocator(argv: list[str], env: dict[str, str], allocator: str) -> dict[str, str]:
    """A linker or a project's preload may bring an allocator of its own, and a plugin may start threads."""
    preloads = env.get("LD_PRELOAD", "").replace(":", " ").split()
    is_plain = "-c" in argv and all(it.startswith("/opt/truewheel/") for it in preloads)
    if not (allocator and is_plain and argv[0].endswith(_GCC)) or any(it.startswith("-fplugin") for it in argv):
        return env
    return env | {"LD_PRELOAD": ":".join([*preloads, allocator])}


def _result(
    argv: list[str], env: dict[str, str], record: str, settings: "Wrapper", tidy: "Callable[[], object]"
) -> "tuple[dict[str, Any], tuple[bytes, bytes]]":
    """The fields of the call's record, and what it said."""
    from .cache import Cache, is_cacheable

    start, cache, miss = time.time(), None, ""
    # Its caller holds a core for it, and is cached with it.
    is_inner = CALLER in os.environ
    if settings["cache"] and not is_inner:
        cache = Cache(argv, env, settings["cache"], record) if is_cacheable(argv) else None
        miss = "its flags rule the cache out"
    # A call that reads a pipe may be waiting for another that needs the core.
    if not (said := cache and cache.restore()) and settings["cores"] and "-" not in argv and not is_inner:
        take_core(settings["cores"])
        start = time.time()
    if said := said or (cache and cache.borrow()):
        return {"start": start, "status": 0, "cpu": time.process_time(), "memory": 0, "cached": True, "miss": ""}, said
    miss = cache.why_missed() if cache else miss
    env = with_allocator(argv, cache.follow() if cache else env, settings["allocator"])
    status, usage, said = run(argv, env, record, keeps_output=bool(cache))
    tidy()
    if cache and not status:
        miss = cache.keep(said) or miss
    used = {"cpu": usage.ru_utime + usage.ru_stime, "memory": usage.ru_maxrss * 1024}
    return {"start": start, "status": status, "cached": False, "miss": miss, **used}, said


def _save_notes(args: list[str], counters: str) -> None:
    """Backends delete their folders of objects, in which the compiler leaves what tells lines from counters."""
    stems = [os.path.splitext(os.path.basename(it))[0] for it in inputs(args) if it.endswith(SOURCE_SUFFIXES)]
    output = option(args, "-o")
    for stem in {os.path.splitext(output)[0], *stems, *(f"{output}-{it}" for it in stems)}:
        if os.path.isfile(notes := f"{stem}.gcno"):
            os.makedirs(os.path.dirname(copy := counters + os.path.abspath(notes)), exist_ok=True)
            with open(notes, "rb") as file, open(copy, "wb") as kept, open(f"{copy}.folder", "wb") as folder:
                kept.write(file.read())
                folder.write(os.getcwdb())


def run_recorded(
    argv: list[str],
    env: dict[str, str],
    args: list[str],
    record: str,
    settings: "Wrapper",
    *,
    is_link: bool = False,
    tidy: "Callable[[], object]" = tuple,
) -> int:
    """`args` are the project's own. `tidy` removes what the compiler leaves, and nobody needs."""
    call, (output_text, messages) = _result(argv, env, record, settings, tidy)
    if output_text:
        sys.stdout.buffer.write(output_text)
    sys.stderr.buffer.write(messages)

    status: int = call["status"]
    call |= {"args": args, "folder": os.getcwd(), "end": time.time()}
    if not status and settings["counters"]:
        _save_notes(args, settings["counters"])
    if not status and CALLER not in os.environ:
        from . import objects

        is_compile = STOPS_BEFORE_LINKING.intersection(args) == {"-c"}
        call["made"] = objects.note_made(args, settings["records"]) if is_compile else {}
        call["taken"] = objects.note_taken(args, f"{record}.map", settings["records"]) if is_link else []
    if not status and is_link and os.path.isfile(output := option(args, "-o") or "a.out"):
        if (own_map := _own_map(args)) and os.path.isfile(f"{record}.map"):
            own_map = f"{own_map}/{os.path.basename(output)}.map" if os.path.isdir(own_map) else own_map
            with open(f"{record}.map", "rb") as file, open(own_map, "wb") as copy:
                copy.write(file.read())
        # It holds the build id, by which this link is known again after its output was moved, renamed or patched.
        with open(output, "rb") as file:
            call["head"] = file.read(4096)
    with open(f"{record}.partial", "wb") as written:
        marshal.dump(call | {"messages": messages if status else b""}, written)
    os.rename(f"{record}.partial", f"{record}.call")
    return status if status >= 0 else 128 - status
