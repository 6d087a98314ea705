"""The wrapper that every build finds as rustc.

It adds the config's flags, shares the run's cores, asks the cache, and records the call. It passes on rustc's
messages as they come, since cargo starts a crate as soon as it hears that the metadata of its dependencies is ready.
"""

import fcntl
import marshal
import os
import select
import sys
import time

from . import compiler
from .rustc_cache import Cache, is_cacheable
from .rustc_options import joined, value, values

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from ..protocol import Rust, Wrapper

# Between offers of a core. While one is idle, they cost nothing, and rustc may want it at any moment.
_TICK, _IDLE_TICK = 0.01, 0.001


def is_for_host(args: list[str], settings: "Wrapper") -> bool:
    """It certainly runs only during the build. In a native build, the dependencies of such a crate do not show it."""
    if settings["for_build"] and not value(args, "--target="):
        return True
    return "--crate-type=proc-macro" in args or value(args, "--crate-name=").startswith("build_script_")


def command(given: list[str], settings: "Wrapper", rust: "Rust", *, states_level: bool = True) -> list[str]:
    """rustc's arguments: defaults, then the project's, then what must win over them."""
    args = compiler.without(given, joined(settings["drop"]))
    if is_for_host(args, settings):
        linker, *flags = rust["host_linker"]
        return [*args, f"-Clinker={linker}", *(f"-Clink-arg={flag}" for flag in flags)]
    if settings["keep_symbols"]:
        args = compiler.without(args, ["-Cstrip=*"])
    first, last = [*rust["flags"]["first"]], [*rust["flags"]["last"], "-Clinker=cc"]
    if values(args, "--crate-type=") == ["bin"]:
        # Where Rust makes a program static, it needs no library to be vendored.
        first = [flag for flag in first if flag != "-Ctarget-feature=-crt-static"]
    if values(args, "--sysroot"):
        first = [flag for flag in first if not flag.startswith("--sysroot")]
    is_optimized = value(args, "-Copt-level=") not in ("", "0")
    if "-Copt-level=0" in last:
        args = [arg for arg in args if arg != "-O"]
        # rustc would turn them on with that level.
        first += ["-Cdebug-assertions=off"] if is_optimized else []
    elif rust["level"] and not states_level and "-Copt-level=3" in args:
        args[args.index("-Copt-level=3")] = f"-Copt-level={rust['level']}"
    if "-Cdebuginfo=2" in last:
        args = [arg for arg in args if arg != "-g"]
    return [*first, *args, *last]


class Cores:
    """A job server for one rustc, whose tokens are the run's free cores. Cargo's own knows only of its job."""

    def __init__(self, locks: list[str]) -> None:
        self._free = [os.open(lock, os.O_RDONLY) for lock in locks]
        self._lent: list[int] = []
        taken, self._offer = os.pipe()
        self.returns, returned = os.pipe()
        # A description of its own, since rustc's must go on blocking.
        self._take_back = os.open(f"/proc/self/fd/{taken}", os.O_RDONLY | os.O_NONBLOCK)
        for descriptor in (taken, returned):
            os.set_inheritable(descriptor, True)
        self.variables = {
            "CARGO_MAKEFLAGS": f"-j --jobserver-fds={taken},{returned} --jobserver-auth={taken},{returned}"
        }

    def offer(self) -> bool:
        """Nothing shows that rustc waits for a token, except that it takes one. Returns whether a core is idle."""
        for core in list(self._free):
            try:
                fcntl.flock(core, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                continue
            os.write(self._offer, b"|")
            time.sleep(_IDLE_TICK)
            try:
                os.read(self._take_back, 1)
            except BlockingIOError:
                self._free.remove(core)
                self._lent.append(core)
            else:
                fcntl.flock(core, fcntl.LOCK_UN)
                return True
        return False

    def collect(self) -> None:
        for _ in os.read(self.returns, 4096)[: len(self._lent)]:
            self._free.append(core := self._lent.pop())
            fcntl.flock(core, fcntl.LOCK_UN)


def run(argv: list[str], env: dict[str, str], locks: list[str]) -> tuple[int, bytes, float, int]:
    """Returns its status, its messages, and the time and memory that it took."""
    cores = Cores(locks)
    reader, writer = os.pipe()
    env = env | (cores.variables if locks else {})
    pid = os.posix_spawn(argv[0], argv, env, file_actions=[(os.POSIX_SPAWN_DUP2, writer, 2)], setsigdef=[13])
    os.close(writer)
    messages, tick = b"", _TICK
    while True:
        ready = select.select([reader, cores.returns], [], [], tick)[0]
        if cores.returns in ready:
            cores.collect()
            tick = _IDLE_TICK
        if reader in ready:
            if not (more := os.read(reader, 1 << 16)):
                break
            messages += more
            sys.stderr.buffer.write(more)
            sys.stderr.flush()
        if not ready:
            tick = _IDLE_TICK if cores.offer() else _TICK
    _, status, usage = os.wait4(pid, 0)
    return os.waitstatus_to_exitcode(status), messages, usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024


def main() -> int:
    with open(compiler.SETTINGS, "rb") as file:
        settings: Wrapper = marshal.load(file)
    rust, given, env = settings["rust"], joined(sys.argv[1:]), dict(os.environ)
    assert rust
    if given and given[0].startswith("+"):
        os.execv("/usr/bin/rustup", ["rustup", "run", given[0][1:], "rustc", *sys.argv[2:]])
    args = command(given, settings, rust, states_level=not rust["level"] or _states_level())
    program = f"{rust['folder']}/bin/rustc"
    is_probe = "CARGO_MANIFEST_DIR" in env and "CARGO_CRATE_NAME" not in env
    if is_probe or values(args, "--print") or not any(arg[:1] != "-" for arg in args):
        os.execv(program, [program, *args])

    record = f"{settings['records']}/{time.time_ns()}-{os.getpid()}"
    if settings["cores"]:
        compiler.take_core(settings["cores"])
    start = time.time()
    outcome = _compile(program, args, env, settings, record)

    package = {name[6:].lower(): it for name, it in env.items() if name.startswith(("CARGO_PKG_", "CARGO_MANIFEST_"))}
    call = {"args": args, "folder": os.getcwd(), "start": start, "end": time.time(), "package": package}
    with open(f"{record}.partial", "wb") as written:
        marshal.dump(call | outcome, written)
    os.rename(f"{record}.partial", f"{record}.crate")
    status: int = outcome["status"]
    return status if status >= 0 else 128 - status


def _compile(program: str, args: list[str], env: dict[str, str], settings: "Wrapper", record: str) -> "dict[str, Any]":
    cache = Cache(args, env, settings, record) if settings["cache"] and is_cacheable(args, env) else None
    if cache and (messages := cache.restore()) is not None:
        sys.stderr.buffer.write(messages)
        return {"status": 0, "messages": b"", "cpu": time.process_time(), "memory": 0, "cached": True}
    miss = cache.why_missed() if cache else "its flags rule the cache out" if settings["cache"] else ""
    if cache:
        args, env = [*args, *cache.arguments], env | cache.variables
    if sum(map(len, args)) > compiler.LONGEST_COMMAND:
        with open(f"{record}.arguments", "w", errors="surrogateescape") as listing:
            listing.write("\n".join(args))
        args = [f"@{record}.arguments"]
    status, messages, cpu, memory = run([program, *args], env | {compiler.CALLER: record}, settings["cores"])
    if cache and not status:
        cache.keep(messages)
    used = {"cpu": cpu, "memory": memory}
    return {"status": status, "messages": messages if status else b"", "cached": False, "miss": miss, **used}


def _states_level() -> bool:
    """Cargo passes 3 both as its default and as a project's wish, and only a wish wins over the config."""
    import re

    if any(name.endswith("_OPT_LEVEL") and name.startswith("CARGO_PROFILE_") for name in os.environ):
        return True
    if not os.path.exists(answer := f"{compiler.SETTINGS}-rust-level"):
        texts = []
        for folder, folders, files in os.walk("/project"):
            # A vendored crate's profile has no effect, and `target` has nothing to read.
            if {".cargo-checksum.json", "CACHEDIR.TAG"}.intersection(files):
                folders.clear()
                continue
            for name in {"config.toml", "config"} if folder.endswith("/.cargo") else {"Cargo.toml"}:
                if name in files:
                    with open(f"{folder}/{name}", errors="replace") as file:
                        texts += re.findall(r"(?ms)^\[profile\.(?!dev|test|bench)[\w-]+\].*?(?=^\[|\Z)", file.read())
        with open(partial := f"{answer}-{os.getpid()}", "w") as file:
            file.write("".join(re.findall(r"(?m)^\s*opt-level\s*=\s*3", "".join(texts))))
        os.rename(partial, answer)
    return os.path.getsize(answer) > 0
