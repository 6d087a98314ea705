"""The compiler cache for Rust. It also holds macros, build scripts and linked binaries.

An entry is filed under the command. It lists each file, folder and variable that the compile looked at, as
`preloads/reads.c` saw them, and it counts only while all of those are as they were.
"""

import marshal
import os
import zlib
from _blake2 import blake2b

from .compiler import named_files
from .rustc_options import value, values

TYPE_CHECKING = False
if TYPE_CHECKING:
    from ..protocol import Wrapper

    # The letter of reads.c, and a name.
    Input = tuple[str, str]

# They tell how many cores there are.
_NO_EFFECT = {"CARGO_MAKEFLAGS", "MAKEFLAGS", "MFLAGS", "CARGO_BUILD_JOBS", "CMAKE_BUILD_PARALLEL_LEVEL"}
# So that the jobs for several Pythons share crates.
_ONLY_IF_READ = (*_NO_EFFECT, "PYO3_", "CIBUILDWHEEL_BUILD_IDENTIFIER")
_LEAVES_MORE = ("-Cincremental", "-Csave-temps", "-Csplit-debuginfo=p", "-Csplit-debuginfo=u", "-Z", "-o")
# There are 16 folders.
_BYTES_IN_FOLDER = 512 << 20
_LARGE = 1 << 18


def is_cacheable(args: list[str], env: dict[str, str]) -> bool:
    """Only under cargo does rustc name each file that it has made."""
    is_of_cargo = "CARGO_CRATE_NAME" in env and "artifacts" in value(args, "--json=") and value(args, "--out-dir=")
    is_plain = not any(arg.startswith(_LEAVES_MORE) for arg in args) and value(args, "-Ctarget-cpu=") != "native"
    return bool(is_of_cargo and is_plain)


class Cache:
    """For one call. `record` is what the names of its records begin with."""

    def __init__(self, args: list[str], env: dict[str, str], settings: "Wrapper", record: str) -> None:
        assert settings["ccache"]
        assert settings["rust"]
        self._args, self._env, self._settings, self._record = args, env, settings, record
        self._rust = settings["rust"]
        self._links = bool({*values(args, "--crate-type=")} - {"lib", "rlib"}) or "--test" in args
        self._states: dict[Input, object] = {}
        # A macro can also go through all variables unseen. That would be a project's doing, so only its crates pay.
        is_own = env.get("CARGO_MANIFEST_DIR", "").startswith("/project")
        variables = sorted((name, it) for name, it in env.items() if is_own and not name.startswith(_ONLY_IF_READ))
        linking = (settings["link"], settings["c"], settings["drop"], settings["keep_symbols"]) if self._links else ()
        common = settings["ccache"]["variables"]
        facts = (common["CCACHE_COMPILERCHECK"], os.getcwd(), args, variables, linking)
        self._key = blake2b(ascii(facts).encode(), digest_size=16).hexdigest()
        self._folder = f"{common['CCACHE_DIR']}/rust/{self._key[0]}"

    @property
    def arguments(self) -> list[str]:
        """For a compile that is to be kept."""
        return [f"-Clink-arg=-Wl,--dependency-file={self._record}.inputs"] if self._links else []

    @property
    def variables(self) -> dict[str, str]:
        preloads = ":".join(filter(None, (self._rust["tracer"], self._env.get("LD_PRELOAD"))))
        return {"LD_PRELOAD": preloads, "TRUEWHEEL_READS": f"{self._record}.reads"}

    def restore(self) -> bytes | None:
        """Returns what rustc said, once its files are in place."""
        for name in os.listdir(self._folder) if os.path.isdir(self._folder) else ():
            try:
                if name.startswith(self._key) and (messages := self._restore(f"{self._folder}/{name}")) is not None:
                    return messages
            # Another job has just dropped it, or it is damaged.
            except (OSError, ValueError, EOFError, TypeError, zlib.error):
                continue
        return None

    def _restore(self, entry: str) -> bytes | None:
        with open(entry, "rb") as file:
            inputs, checksum = marshal.loads(zlib.decompress(file.read(int.from_bytes(file.read(4), "little"))))
            if any(self._state(it) != state for it, state in inputs) or zlib.crc32(body := file.read()) != checksum:
                return None
        files, messages = marshal.loads(body)
        for name, mode, content in files:
            path = f"{self._record}{name}" if name.startswith("+") else name
            # Other crates' compilers look into that folder meanwhile.
            with open(partial := f"{os.path.dirname(path)}/.{os.getpid()}", "wb") as file:
                file.write(content)
            os.chmod(partial, mode)
            os.replace(partial, path)
        os.utime(entry)
        return bytes(messages)

    def keep(self, messages: bytes) -> None:
        try:
            self._keep(messages)
        # A full disk must not fail the compile.
        except OSError:
            return

    def _keep(self, messages: bytes) -> None:
        # Importing json would take longer than all the rest. A name with an escape in it is not found, and not kept.
        notices = (line.partition(b'"artifact":"')[2] for line in messages.splitlines() if b'"artifact":"' in line[:50])
        outputs = {name: name for name in (os.fsdecode(it.partition(b'"')[0]) for it in notices)}
        self._states.clear()
        if not outputs or (inputs := self._inputs(set(outputs))) is None:
            return
        # The repair learns from the link's record what a binary was made of.
        records, own = os.path.split(self._record)
        outputs |= {it[len(own) :]: f"{records}/{it}" for it in os.listdir(records) if it.startswith(f"{own}+")}
        body = marshal.dumps(([(name, os.stat(it).st_mode, _read(it)) for name, it in outputs.items()], messages))
        states = [(it, self._state(it)) for it in sorted(inputs)]
        head = zlib.compress(marshal.dumps((states, zlib.crc32(body))), 1)
        os.makedirs(self._folder, exist_ok=True)
        # Each sandbox counts its processes from 1, so that their ids would not keep two jobs apart.
        with open(partial := f"{self._folder}/.{os.urandom(8).hex()}", "wb") as file:
            file.writelines((len(head).to_bytes(4, "little"), head, body))
        os.replace(partial, f"{self._folder}/{self._key}-{blake2b(ascii(states).encode(), digest_size=8).hexdigest()}")
        self._trim()

    def _trim(self) -> None:
        entries = sorted(os.scandir(self._folder), key=lambda it: -it.stat().st_mtime)
        size = 0
        for entry in entries[1:]:
            if (size := size + entry.stat().st_size) > _BYTES_IN_FOLDER:
                os.unlink(entry)

    def _inputs(self, outputs: set[str]) -> "set[Input] | None":
        """None if a macro has done what a restored result would not do again."""
        args, out = self._args, os.path.abspath(value(self._args, "--out-dir="))
        seen = {(entry[0], entry[1:]) for entry in os.fsdecode(_read(f"{self._record}.reads")).split("\0") if entry}
        # What else lies there depends on the order in which cargo works.
        shared = {out, *map(os.path.abspath, values(args, "-Ldependency="))}
        fixed = ("/proc/", "/sys/", "/dev/", f"{self._rust['folder']}/")
        inputs: set[Input] = set()
        for kind, name in seen | self._linker_inputs():
            if kind == "v":
                inputs |= {(kind, name)} if name not in _NO_EFFECT else set()
            elif kind == "x":
                if name != value(args, "-Clinker=") and not name.startswith(fixed):
                    return None
            elif f"{(path := os.path.abspath(name))}/".startswith((*fixed, *(f"{it}/" for it in shared))):
                stem, suffix = os.path.splitext(path)
                is_crate = suffix in (".rlib", ".rmeta", ".so") and os.path.dirname(path) in shared
                if is_crate and kind == "r" and path not in outputs and os.path.isfile(path):
                    # A library needs only the metadata, and may start before the rest is there.
                    needs_less = suffix == ".rlib" and not self._links and os.path.isfile(f"{stem}.rmeta")
                    inputs.add((kind, f"{stem}.rmeta" if needs_less else path))
            elif kind == "w":
                if os.path.lexists(path):
                    return None
            elif not name.startswith(self._record) and not path.startswith("/tmp/rustc"):
                inputs.add((kind, name))
        return inputs

    def _linker_inputs(self) -> "set[Input]":
        """The files that it read, and the folders in which a new library could hide one of them."""
        if not os.path.exists(listing := f"{self._record}.inputs"):
            return set()
        lines = os.fsdecode(_read(listing)).splitlines()[1:]
        # Only some linkers escape for make. A name that is no file is one of their own temporary ones.
        names = {line[:-1] for line in lines if line.endswith(":")}
        names |= {name.replace("\\", "").replace("$$", "$") for name in names}
        flags = [*self._settings["link"]["first"], *self._settings["link"]["last"], *values(self._args, "-Clink-arg=")]
        flags += " ".join(values(self._args, "-Clink-args=")).split()
        folders = [flag[2:] or after for flag, after in zip(flags, [*flags[1:], ""], strict=True) if flag[:2] == "-L"]
        folders += self._env.get("LIBRARY_PATH", "").split(":")
        files = [*filter(os.path.isfile, names), *named_files(["", *flags])]
        variables = {("v", "LIBRARY_PATH"), ("v", "LD_RUN_PATH")}
        return {*(("r", file) for file in files), *(("d", folder) for folder in folders if folder), *variables}

    def _state(self, wanted: "Input") -> object:
        if wanted not in self._states:
            kind, name = wanted
            if kind == "v":
                # A macro may read a secret.
                self._states[wanted] = blake2b(ascii(self._env.get(name)).encode(), digest_size=20).hexdigest()
            else:
                self._states[wanted] = self._of_path(name, is_listed=kind == "d")
        return self._states[wanted]

    def _of_path(self, path: str, *, is_listed: bool) -> object:
        if os.path.isdir(path):
            return sorted((it.name, it.is_dir()) for it in os.scandir(path)) if is_listed else "folder"
        if not os.path.isfile(path):
            return os.path.exists(path)
        if (it := os.stat(path)).st_size < _LARGE:
            return blake2b(_read(path), digest_size=20).hexdigest()
        # Every crate above it would read it again.
        memo = f"{self._settings['records']}/{it.st_dev}-{it.st_ino}-{it.st_size}-{it.st_ctime_ns}.digest"
        if not os.path.islink(memo):
            # Several times faster, which pays for the import only here.
            from _hashlib import openssl_sha256

            os.symlink(openssl_sha256(_read(path)).hexdigest(), partial := f"{self._record}.digest")
            os.replace(partial, memo)
        return os.readlink(memo)


def _read(path: str) -> bytes:
    with open(path, "rb") as file:
        return file.read()
