#!/opt/truewheel/venv/bin/python -IS
"""The compiler wrapper, which every build finds as gcc, cc, g++ and c++.

It adds the config's flags, waits for a core, calls ccache, and records the call. Flags cannot go through CFLAGS:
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
    from typing import Any

SETTINGS = "/job/compiler"
_CXX_SOURCES = (".cc", ".cp", ".cpp", ".cxx", ".c++", ".C", ".CPP", ".cppm", ".ixx")
CXX_SUFFIXES = (*_CXX_SOURCES, ".ii", ".hpp", ".hh", ".hxx")
SOURCE_SUFFIXES = (".c", ".i", ".s", ".S", *CXX_SUFFIXES)
_MAKES_NO_CODE = {"-E", "-M", "-MM", "-fsyntax-only"}
_STOPS_BEFORE_LINKING = {"-c", "-S", "-r", *_MAKES_NO_CODE}
_TAKES_A_VALUE = {
    *("-o", "-x", "-I", "-L", "-D", "-U", "-B", "-MF", "-MT", "-MQ", "-u", "-z", "-T", "--param", "--sysroot"),
    *("-include", "-imacros", "-isystem", "-iquote", "-idirafter", "-isysroot", "-target"),
    *("-Xlinker", "-Xassembler", "-Xpreprocessor", "-Xclang", "-mllvm"),
}
_STRIPPING = {"-s", "--strip-all", "-S", "--strip-debug"}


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


def expanded(args: list[str]) -> list[str]:
    """With the words of each response file in its place."""
    words = []
    for arg in args:
        if arg.startswith("@") and os.path.isfile(arg[1:]):
            import shlex

            with open(arg[1:], errors="surrogateescape") as file:
                words += expanded(shlex.split(file.read()))
        else:
            words.append(arg)
    return words


def _kept(args: list[str], drop: list[str], keep_symbols: bool) -> list[str]:
    kept: list[str] = []
    stripping = _STRIPPING if keep_symbols else set()
    for arg in args:
        is_for_linker = kept[-1:] == ["-Xlinker"]
        is_dropped = any(arg.startswith(flag[:-1]) if flag.endswith("*") else arg == flag for flag in drop)
        if is_dropped or (arg in stripping and (is_for_linker or arg == "-s")):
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


def command(program: str, args: list[str], settings: "dict[str, Any]", link_map: str = "") -> list[str]:
    """The real compiler's command: defaults, then the project's arguments, then what must win over them."""
    is_cxx_driver = program.endswith("++")
    if (native := settings["for-build"]) and program.startswith(native["prefix"]):
        return [*native["cxx" if is_cxx_driver else "c"], *args]
    files = inputs(args)
    if language := option(args, "-x"):
        is_cxx = language.startswith("c++")
    else:
        is_cxx = is_cxx_driver or any(file.endswith(CXX_SUFFIXES) for file in files)
    flags = settings["cxx" if is_cxx else "c"]
    # Linker flags would turn a question such as `gcc -v` into a link.
    is_header = "header" in language or all(file.endswith((".h", ".hh", ".hpp", ".hxx")) for file in files)
    links = not is_header and not _STOPS_BEFORE_LINKING.intersection(args)
    link = settings["link"] if links else {"first": [], "last": []}
    driver = settings["drivers"]["cpp" if program == "cpp" else "cxx" if is_cxx_driver else "c"]
    kept = _kept(args, settings["drop"], settings["keep-symbols"])
    mapping = [f"-Wl,-Map={link_map}"] if links and link_map else []
    argv = [
        driver,
        *flags["first"],
        *["-g1"] * settings["line-tables"],
        *link["first"],
        *mapping,
        *kept,
        *flags["last"],
        *link["last"],
    ]

    sources = [] if is_header else [file for file in files if file.endswith((".c", *_CXX_SOURCES))]
    suspects = [flag for flag in _suspect_flags(argv) if flag not in flags["last"]]
    if suspects and sources and program != "cpp" and not _MAKES_NO_CODE.intersection(args):
        names = "".join(letter if letter.isalnum() or letter in "/.+- " else "_" for letter in " ".join(sources))
        argv += [
            f'-DTRUEWHEEL_FLAGS="{",".join(suspects)}"',
            f'-DTRUEWHEEL_SOURCES="{names}"',
            "-include",
            settings["mark"],
        ]
    return argv


def _is_assembly(args: list[str]) -> bool:
    """ccache does not see what the assembler includes."""
    return option(args, "-x").startswith("assembler") or any(
        file.endswith((".s", ".S", ".sx")) for file in inputs(args)
    )


def _take_core(locks: list[str]) -> int:
    """Returns the descriptor that holds one: the job's own, or one that no job of the run is using."""
    descriptors = [os.open(lock, os.O_RDONLY) for lock in locks]
    while True:
        for descriptor in descriptors:
            try:
                fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                continue
            return descriptor
        time.sleep(0.01)


def main() -> int:
    with open(SETTINGS, "rb") as file:
        settings = marshal.load(file)
    args = expanded(sys.argv[1:])
    record = f"{settings['records']}/{time.time_ns()}-{os.getpid()}"
    argv = command(os.path.basename(sys.argv[0]), args, settings, f"{record}.map")
    if not inputs(args):
        os.execv(argv[0], argv)

    # A call that reads a pipe may be waiting for another that needs the core.
    if settings["cores"] and "-" not in args:
        _take_core(settings["cores"])
    start = time.time()
    env = dict(os.environ)
    if settings["time-trace"] and "-c" in args:
        argv.append(f"-ftime-trace={record}.json")
    elif settings["ccache"] and "-c" in args and not _is_assembly(args):
        env = {name: value for name, value in env.items() if not name.startswith("CCACHE_")}
        env |= settings["ccache"]["variables"] | {"CCACHE_STATSLOG": f"{record}.ccache"}
        # The preprocessor's output has lost the columns, which sanitizers and source_location record.
        env["CCACHE_EXTRAFILES"] = ":".join(name for name in inputs(args) if ":" not in name and os.path.isfile(name))
        # ccache sees that such a flag is there, but not its value.
        env["CCACHE_COMPILERCHECK"] += "".join(arg for arg in argv if arg.startswith("-f") and "-prefix-map=" in arg)
        argv.insert(0, settings["ccache"]["program"])
    reader, writer = os.pipe()
    # The descriptors of make's job server pass through; Python's ignored SIGPIPE (13) must not.
    pid = os.posix_spawn(argv[0], argv, env, file_actions=[(os.POSIX_SPAWN_DUP2, writer, 2)], setsigdef=[13])
    os.close(writer)
    with open(reader, "rb") as file:
        messages = file.read()
    _, wait_status, usage = os.wait4(pid, 0)
    status = os.waitstatus_to_exitcode(wait_status)
    sys.stderr.buffer.write(messages)

    call = {"args": args, "folder": os.getcwd(), "start": start, "end": time.time(), "status": status}
    call |= {"cpu": usage.ru_utime + usage.ru_stime, "memory": usage.ru_maxrss * 1024}
    if not status and f"-Wl,-Map={record}.map" in argv and os.path.isfile(output := option(args, "-o") or "a.out"):
        # It holds the build id, by which this link is known again after its output was moved, renamed or patched.
        with open(output, "rb") as file:
            call["head"] = file.read(4096)
    with open(f"{record}.partial", "wb") as written:
        marshal.dump(call | {"messages": messages if status else b""}, written)
    os.rename(f"{record}.partial", f"{record}.call")
    return status if status >= 0 else 128 - status


if __name__ == "__main__":
    sys.exit(main())
