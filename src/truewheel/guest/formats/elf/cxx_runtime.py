"""One C++ runtime for all of a wheel's binaries: the system's if the tag promises enough, or else the wheel's own.

The wheel's own shares nothing with a system's copy in the same process. It has another name, other names for its
symbol versions, and no unique symbols.
"""

import base64
import hashlib
import marshal
import os
import subprocess
import tempfile
from collections.abc import Callable, Collection, Mapping, Sequence
from pathlib import Path

from ... import paths, protocol
from ...shell import StepFailed
from .policy import CHANGED_IN, SYSTEM_LIBRARY, allowed_versions
from .reader import Elf
from .symbols import strip

_Rename = Callable[[str], str]


def read_settings() -> protocol.CxxRuntime | None:
    settings: protocol.Wrapper = marshal.loads(Path(paths.COMPILER).read_bytes())
    return settings["cxx_runtime"]


def runtime_origins(tree: Path) -> dict[Path, Path]:
    """The runtimes that this build has given an unpacked wheel, each with the file that it was made from."""
    notes = {path: Path(paths.CXX_RUNTIMES, path.name) for path in sorted(tree.rglob("libstdc++-*"))}
    return {path: note.resolve() for path, note in notes.items() if note.exists()}


def provide_runtime(
    tree: Path, binaries: Sequence[Path], settings: protocol.CxxRuntime, *, strip_symbols: bool
) -> bool:
    """Returns whether the unpacked wheel needed one of its own."""
    users = {path: elf for path in binaries if (elf := Elf.read(path)) and SYSTEM_LIBRARY in elf.dynamic("needed")}
    if not users or any(path.name == SYSTEM_LIBRARY for path in binaries):
        return False
    linked = Elf(Path(paths.LINKAGE, SYSTEM_LIBRARY).read_bytes())
    users = {path: elf for path, elf in users.items() if elf.machine == linked.machine}
    needs = {
        (symbol.name, symbol.version.name, symbol.is_weak)
        for elf in users.values()
        for symbol in elf.symbols
        if symbol.version and symbol.version.library == SYSTEM_LIBRARY
    }
    versions = {it.name for elf in users.values() for it in elf.versions.values() if it.library == SYSTEM_LIBRARY}
    changed = {CHANGED_IN[name] for name, _, _ in needs if name in CHANGED_IN}
    if versions | changed <= allowed_versions(settings["platform"]):
        return False

    exports = {symbol.name for symbol in linked.symbols if symbol.is_defined}
    # What a binary defines itself, such as operator new, must be able to replace the library's.
    named = exports & {symbol.name for elf in users.values() for symbol in elf.symbols}
    wanted = {name: version for name, version, _ in sorted(needs)}
    is_ambiguous = any(wanted[name] != version for name, version, _ in needs)
    wanted = dict.fromkeys(sorted(named), min(versions, default="GLIBCXX_3.4")) | wanted
    required = {name for name, _, is_weak in needs if not is_weak}

    with tempfile.TemporaryDirectory() as scratch:
        made, origin = Path(scratch, "library"), Path(paths.STATIC_CXX)
        name, rename = _names(origin, repr([wanted, sorted(versions), settings]))
        if is_ambiguous or not required <= _link(made, name, wanted, versions, rename, settings["link"]):
            # A prebuilt library comes from another compiler, and its package has brought that one's runtime.
            origin = _find_whole(settings["folders"], versions, linked.machine)
            name, rename = _names(origin, "")
            _copy_whole(origin, made, name, rename)
        elif strip_symbols:
            strip(made)
        library = Elf(bytearray(made.read_bytes()))
    for elf in (library, *users.values()):
        for symbol in elf.symbols:
            if elf is library or symbol.name in exports:
                elf.make_ordinary(symbol)

    for path, elf in users.items():
        (copy := _folder_for(path, tree) / name).parent.mkdir(parents=True, exist_ok=True)
        copy.write_bytes(library.data)
        copy.chmod(0o755)
        _redirect(path, elf, copy, rename)
    print(f"The tag's libstdc++ is too old for this code, so the wheel gets its own: {name}", flush=True)
    os.makedirs(paths.CXX_RUNTIMES, exist_ok=True)
    if not (note := Path(paths.CXX_RUNTIMES, name)).exists():
        note.symlink_to(origin)
    return True


def _names(origin: Path, variant: str) -> tuple[str, _Rename]:
    """The library's, and those of its versions. Only wheels with the very same library share them."""
    digest = hashlib.sha256(origin.read_bytes() + variant.encode()).digest()
    prefix = f"T{base64.b32encode(digest).decode()[:5]}"
    return f"libstdc++-{digest.hex()[:8]}.so.6", lambda version: prefix + version[len(prefix) :]


def _link(
    output: Path, name: str, wanted: Mapping[str, str], versions: Collection[str], rename: _Rename, link: Sequence[str]
) -> set[str]:
    """A library with those symbols alone, which is a fraction of the whole. Returns the ones that it has."""
    nodes = dict.fromkeys(sorted({*versions, *wanted.values()}), "")
    for symbol, version in wanted.items():
        nodes[version] += f"{symbol}; "
    script, options = output.with_name("versions"), output.with_name("options")
    script.write_text(
        "".join(
            f"{rename(version)} {{ {names and f'global: {names}'} local: *; }};\n" for version, names in nodes.items()
        )
    )
    options.write_text("".join(f"-u {symbol}\n" for symbol in wanted))
    flags = f"-Wl,-soname,{name},--version-script={script},--undefined-version,--gc-sections,--build-id,@{options}"
    libraries = [paths.STATIC_CXX, "-pthread", "-lm", "-lgcc_s"]
    if subprocess.run([*link, "-shared", flags, *libraries, "-o", output]).returncode:
        raise StepFailed("cannot link the wheel's C++ runtime")
    return {symbol.name for symbol in Elf(output.read_bytes()).symbols if symbol.is_defined}


def _find_whole(folders: Sequence[str], versions: set[str], machine: int) -> Path:
    for path in filter(Path.is_file, (Path(folder, SYSTEM_LIBRARY) for folder in folders)):
        elf = Elf(path.read_bytes())
        if elf.machine == machine and versions <= {version.name for version in elf.versions.values()}:
            return path
    hint = "add a newer libstdcxx to 'system-packages'"
    raise StepFailed(f"no {SYSTEM_LIBRARY} of this build has all of {', '.join(sorted(versions))}", hint)


def _copy_whole(origin: Path, output: Path, name: str, rename: _Rename) -> None:
    subprocess.run([paths.REAL_STRIP, "-o", output, origin], check=True)
    library = Elf(bytearray(output.read_bytes()))
    library.rename_versions("", rename)
    output.write_bytes(library.data)
    subprocess.run([paths.REAL_PATCHELF, "--set-soname", name, "--remove-rpath", output], check=True)


def _folder_for(binary: Path, tree: Path) -> Path:
    """Scripts and data are installed at no fixed distance from the packages, so each has a copy."""
    top, *below = binary.relative_to(tree).parts
    libraries = f"{next(tree.glob('*.dist-info')).name.partition('-')[0]}.libs"
    if not top.endswith(".data"):
        return tree / libraries
    return tree / top / below[0] / {"scripts": "", "data": "lib"}.get(below[0], libraries)


def _redirect(binary: Path, elf: Elf, library: Path, rename: _Rename) -> None:
    elf.rename_versions(SYSTEM_LIBRARY, rename)
    binary.write_bytes(elf.data)
    folder = f"$ORIGIN/{os.path.relpath(library.parent, binary.parent)}".removesuffix("/.")
    searched = [entry for path in elf.dynamic("runpath") or elf.dynamic("rpath") for entry in path.split(":") if entry]
    kind = [] if elf.dynamic("runpath") else ["--force-rpath"]
    change = [*kind, "--set-rpath", ":".join(dict.fromkeys([*searched, folder]))]
    argv = [f"{paths.TOOLS}/patchelf", "--replace-needed", SYSTEM_LIBRARY, library.name, *change, str(binary)]
    subprocess.run(argv, check=True)
