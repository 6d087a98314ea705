"""The compiler cache for Rust. It also holds macros, build scripts and linked binaries."""

import os

from .compiler import named_files
from .entries import NO_EFFECT, Shelf, States, digest, read
from .rustc_options import value, values

TYPE_CHECKING = False
if TYPE_CHECKING:
    from ..protocol import Wrapper
    from .entries import Input

# So that the jobs for several Pythons share crates.
_ONLY_IF_READ = (*NO_EFFECT, "PYO3_", "CIBUILDWHEEL_BUILD_IDENTIFIER")
_LEAVES_MORE = ("-Cincremental", "-Csave-temps", "-Csplit-debuginfo=p", "-Csplit-debuginfo=u", "-Z", "-o")


def is_cacheable(args: list[str], env: dict[str, str]) -> bool:
    """Only under cargo does rustc name each file that it has made."""
    is_of_cargo = "CARGO_CRATE_NAME" in env and "artifacts" in value(args, "--json=") and value(args, "--out-dir=")
    is_plain = not any(arg.startswith(_LEAVES_MORE) for arg in args) and value(args, "-Ctarget-cpu=") != "native"
    return bool(is_of_cargo and is_plain)


class Cache:
    """For one call. `record` is what the names of its records begin with."""

    def __init__(self, args: list[str], env: dict[str, str], settings: "Wrapper", record: str) -> None:
        assert settings["cache"]
        assert settings["rust"]
        self._args, self._env, self._settings, self._record = args, env, settings, record
        self._rust = settings["rust"]
        self._links = bool({*values(args, "--crate-type=")} - {"lib", "rlib"}) or "--test" in args
        self._states, self._tracer = States(env, settings["records"]), settings["cache"]["tracer"]
        # A macro can also go through all variables unseen. That would be a project's doing, so only its crates pay.
        is_own = env.get("CARGO_MANIFEST_DIR", "").startswith("/project")
        variables = sorted((name, it) for name, it in env.items() if is_own and not name.startswith(_ONLY_IF_READ))
        linking = (settings["link"], settings["c"], settings["drop"], settings["keep_symbols"]) if self._links else ()
        self._command = digest(settings["cache"]["key"], os.getcwd(), args, variables, linking)
        self._shelf = Shelf(settings["cache"]["folder"], os.getcwd(), [arg for arg in args if arg[:1] != "-"])

    @property
    def arguments(self) -> list[str]:
        """For a compile that is to be kept."""
        return [f"-Clink-arg=-Wl,--dependency-file={self._record}.inputs"] if self._links else []

    @property
    def variables(self) -> dict[str, str]:
        preloads = ":".join(filter(None, (self._tracer, self._env.get("LD_PRELOAD"))))
        return {"LD_PRELOAD": preloads, "TRUEWHEEL_READS": f"{self._record}.reads"}

    def restore(self) -> bytes | None:
        """Returns what rustc said, once its files are in place."""
        messages: bytes | None = self._shelf.restore(self._command, self._states, self._record)
        return messages

    def why_missed(self) -> str:
        return self._shelf.why_missed(self._command, self._states)

    def keep(self, messages: bytes) -> None:
        # Importing json would take longer than all the rest. A name with an escape in it is not found, and not kept.
        notices = (line.partition(b'"artifact":"')[2] for line in messages.splitlines() if b'"artifact":"' in line[:50])
        outputs = [os.fsdecode(it.partition(b'"')[0]) for it in notices]
        if not outputs or (inputs := self._inputs(set(outputs))) is None:
            return
        # The repair learns from the link's record what a binary was made of.
        records, own = os.path.split(self._record)
        outputs += [f"{records}/{it}" for it in os.listdir(records) if it.startswith(f"{own}+")]
        self._shelf.keep(self._command, sorted(inputs), States(self._env, records), outputs, messages, self._record)

    def _inputs(self, outputs: set[str]) -> "set[Input] | None":
        """None if a macro has done what a restored result would not do again."""
        args, out = self._args, os.path.abspath(value(self._args, "--out-dir="))
        seen = {(entry[0], entry[1:]) for entry in os.fsdecode(read(f"{self._record}.reads")).split("\0") if entry}
        # What else lies there depends on the order in which cargo works.
        shared = {out, *map(os.path.abspath, values(args, "-Ldependency="))}
        fixed = ("/proc/", "/sys/", "/dev/", f"{self._rust['folder']}/")
        inputs: set[Input] = set()
        for kind, name in seen | self._linker_inputs():
            if kind == "v":
                inputs |= {(kind, name)} if name not in NO_EFFECT else set()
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
        lines = os.fsdecode(read(listing)).splitlines()[1:]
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
