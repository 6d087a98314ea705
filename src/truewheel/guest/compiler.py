#!/opt/truewheel/venv/bin/python -IS
"""The compiler wrapper, which every build finds as gcc, cc, g++ and c++.

It adds the config's flags, calls ccache, and records the call. Flags cannot go through CFLAGS: that replaces
setuptools' own, and some backends ignore it. A configure script calls this hundreds of times, so it imports only
built-in modules, and it reads a file because some build systems clear the environment.
"""

import marshal
import os
import sys
import time

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

SETTINGS = "/job/compiler"
CXX_SUFFIXES = (".cc", ".cp", ".cpp", ".cxx", ".c++", ".C", ".CPP", ".ii", ".hpp", ".hh", ".hxx", ".cppm", ".ixx")
SOURCE_SUFFIXES = (".c", ".i", ".s", ".S", *CXX_SUFFIXES)
_STOPS_BEFORE_LINKING = {"-c", "-S", "-E", "-M", "-MM", "-fsyntax-only", "-r"}
_TAKES_A_VALUE = {"-o", "-x", "-I", "-L", "-D", "-U", "-MF", "-MT", "-MQ", "-include", "-isystem", "-Xlinker"}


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


def command(program: str, args: list[str], settings: "dict[str, Any]") -> list[str]:
    """The real compiler's command: defaults, then the project's arguments, then what must win over them."""
    files = inputs(args)
    is_cxx_driver = program.endswith("++")
    if language := option(args, "-x"):
        is_cxx = language.startswith("c++")
    else:
        is_cxx = is_cxx_driver or any(file.endswith(CXX_SUFFIXES) for file in files)
    flags = settings["cxx" if is_cxx else "c"]
    # Linker flags would turn a question such as `gcc -v` into a link.
    links = bool(files) and not _STOPS_BEFORE_LINKING.intersection(args)
    link = settings["link"] if links else {"first": [], "last": []}
    driver = settings["drivers"]["cpp" if program == "cpp" else "cxx" if is_cxx_driver else "c"]
    kept = [arg for arg in args if arg not in settings["drop"]]
    return [driver, *flags["first"], *link["first"], *kept, *flags["last"], *link["last"]]


def main() -> int:
    with open(SETTINGS, "rb") as file:
        settings = marshal.load(file)
    args = sys.argv[1:]
    argv = command(os.path.basename(sys.argv[0]), args, settings)
    if not inputs(args):
        os.execv(argv[0], argv)

    start = time.time()
    record = f"{settings['records']}/{time.time_ns()}-{os.getpid()}"
    env = dict(os.environ)
    if settings["ccache"] and "-c" in args:
        env = {name: value for name, value in env.items() if not name.startswith("CCACHE_")}
        env |= settings["ccache"]["variables"] | {"CCACHE_STATSLOG": f"{record}.ccache"}
        argv.insert(0, settings["ccache"]["program"])
    reader, writer = os.pipe()
    # The descriptors of make's job server pass through; Python's ignored SIGPIPE (13) must not.
    pid = os.posix_spawn(argv[0], argv, env, file_actions=[(os.POSIX_SPAWN_DUP2, writer, 2)], setsigdef=[13])
    os.close(writer)
    with open(reader, "rb") as file:
        messages = file.read()
    status = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
    sys.stderr.buffer.write(messages)

    call = {"args": args, "folder": os.getcwd(), "start": start, "end": time.time(), "status": status}
    with open(f"{record}.partial", "wb") as file:
        marshal.dump(call | {"messages": messages if status else b""}, file)
    os.rename(f"{record}.partial", f"{record}.call")
    return status if status >= 0 else 128 - status


if __name__ == "__main__":
    sys.exit(main())
