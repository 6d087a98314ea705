"""Finding the crates that a wheel's binaries hold, and how those were compiled."""

import marshal
import os
import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import replace
from functools import cache
from pathlib import Path
from urllib.parse import quote

from . import paths, protocol
from .components import Component, of_packages_named
from .wrapper.compiles import link_callers
from .wrapper.crates import Crate, read_crates
from .wrapper.rustc_options import value, values

_LICENCE_FILE = re.compile(r"(un)?licen[cs]e|copying|copyright|notice", re.IGNORECASE)


def linked_crates(binaries: Iterable[Path], links: Mapping[str, set[Path]]) -> dict[str, list[Crate]]:
    """By the name of each binary, its own crate first. Macros and build scripts leave no code of their own in it."""
    if not (crates := [crate for crate in read_crates() if not crate.status]):
        return {}
    by_record = {crate.record.stem: crate for crate in crates}
    by_output = {crate.library: crate for crate in crates if "proc-macro" not in crate.kinds}
    archives = {
        f"{name}.a": crate
        for crate in crates
        if "staticlib" in crate.kinds
        for name in (os.path.basename(crate.library), f"lib{crate.name}")
    }
    found: dict[str, list[Crate]] = {}
    for name, caller in link_callers(binaries):
        found.setdefault(name, []).extend(filter(None, [by_record.get(caller)]))
    for name, files in links.items():
        found.setdefault(name, []).extend(archives[it.name] for it in sorted(files) if it.name in archives)
    for held in found.values():
        for crate in held:
            externs = (os.path.splitext(it.partition("=")[2])[0] for it in values(crate.args, "--extern="))
            held.extend(it for it in map(by_output.get, externs) if it and it not in held)
    return {name: held for name, held in found.items() if held}


def bundled_archives(crates: Iterable[Crate]) -> set[Path]:
    """Static libraries of packages and hooks. rustc copies them into a crate, so that the linker never names them."""
    found = set()
    for crate in crates:
        folders = [Path(it.removeprefix("native=")) for it in values(crate.args, "-L")]
        for library in values(crate.args, "-lstatic"):
            name = library.partition("=")[2].partition(":")[0]
            files = (folder / file for folder in folders for file in (f"lib{name}.a", name))
            if (path := next(filter(Path.is_file, files), None)) and str(path).startswith((paths.PARTS, paths.LOCAL)):
                found.add(path)
    return found


def suspect_flags(member: str, crates: Collection[Crate]) -> Iterator[protocol.Observation]:
    """As the audit judges -march=native and -O0."""
    if native := sorted({it.name for it in crates if value(it.args, "-Ctarget-cpu=") == "native"}):
        flag = "-Ctarget-cpu=native"
        message = f"{_some(native)} compiled with {flag}, so it can crash on any processor but the build machine's"
        yield protocol.Observation("host-cpu", member, "", message, f'set drop-flags = ["{flag}"]')
    slow = [it.name for it in crates if value(it.args, "-Copt-level=") in ("", "0") and "-O" not in it.args]
    if slow and "-Copt-level=0" not in _settings()["flags"]["last"]:
        message, hint = f"{_some(sorted(set(slow)))} compiled without optimisation", "use cargo's release profile"
        # One crate may have a reason. All of them together make a debug build.
        yield protocol.Observation("unoptimized", member, "", message, hint, warning=len(slow) < len(crates))


def _some(names: list[str]) -> str:
    return f"the crate {names[0]} was" if len(names) == 1 else f"{len(names)} crates, such as {names[0]}, were"


def crate_components(crates: Mapping[str, list[Crate]]) -> list[Component]:
    """`crates` are those of `linked_crates`. The project's own are left out."""
    found: dict[str, Component] = {}
    for binary, held in crates.items():
        # Cargo compiles the members of a workspace in its top folder.
        tops = {crate.folder for crate in held if crate.kinds.isdisjoint(("lib", "rlib")) or crate is held[0]}
        locked = {key: it for folder in sorted(tops) for key, it in _locked_packages(folder).items()}
        entries = ((it, locked.get((it.package.get("pkg_name", ""), it.package.get("pkg_version", "")))) for it in held)
        others = [_component(crate, entry) for crate, entry in entries if entry]
        for component in [*_standard_library(), *others]:
            found.setdefault(component.purl, component).included.setdefault("static", set()).add(binary)
    return sorted(found.values(), key=lambda component: component.purl)


def _standard_library() -> Iterator[Component]:
    return (replace(it, needs_notice=True) for it in of_packages_named(f"rust-std-{_settings()['target']}"))


def _settings() -> protocol.Rust:
    rust: protocol.Rust = marshal.loads(Path(paths.COMPILER).read_bytes())["rust"]
    return rust


@cache
def _locked_packages(folder: str) -> dict[tuple[str, str], dict[str, str]]:
    """Those of a workspace that come from elsewhere. Cargo has just written its lock, or found it in order."""
    lock = next(filter(Path.is_file, (it / "Cargo.lock" for it in (Path(folder), *Path(folder).parents))), None)
    tables = lock.read_text(errors="replace").split("[[")[1:] if lock else []
    packages = (dict(re.findall(r'(?m)^(\w+) *= *"(.*)"', it)) for it in tables if it.startswith("package]]"))
    return {(it["name"], it["version"]): it for it in packages if "source" in it}


def _component(crate: Crate, locked: Mapping[str, str]) -> Component:
    name, version, top = locked["name"], locked["version"], Path(crate.package["manifest_dir"])
    purl = f"pkg:cargo/{name}@{quote(version)}"
    folders = [top]
    if locked["source"].startswith("git+"):
        address, _, commit = re.sub(r"//[^/]*@", "//", locked["source"]).partition("#")
        purl += "?vcs_url=" + quote(f"{address.partition('?')[0]}@{commit}", safe="")
        # The members of a repository share the licence at its top.
        folders += [parent for parent in top.parents if (parent / ".cargo-ok").exists()]
    files = next(filter(None, map(_licence_files, folders)), {})
    if (named := top / crate.package.get("pkg_license_file", "")).is_file():
        files[named.name] = named
    # Older crates write a slash for OR.
    licence = re.sub(r"\s*/\s*", " OR ", crate.package.get("pkg_license", ""))
    # A binary may hold two versions of one crate.
    shipped = {f"{version}/{file}": path for file, path in files.items()}
    return Component(name, "crate", version, purl, locked.get("checksum", ""), licence, shipped)


def _licence_files(folder: Path) -> dict[str, Path]:
    tops = (path for path in sorted(folder.iterdir()) if _LICENCE_FILE.match(path.name))
    files = (path for top in tops for path in (top, *sorted(top.glob("*"))) if path.is_file() and path.suffix != ".rs")
    return {str(path.relative_to(folder)): path for path in files}
