"""Finding what a wheel holds of other people's code: vendored libraries, static ones, and headers."""

import hashlib
import json
import os
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from importlib import metadata
from pathlib import Path

from . import paths, protocol

# auditwheel puts the start of a library's SHA-256 into the name of its copy. delvewheel's hash covers more than that.
_RENAMED = re.compile(r"(.+)-(?:([0-9a-f]{8})|[0-9a-f]{32})(\..+)")
_LIBRARY = re.compile(r"lib[\w+-]+(\.\d+)*\.so(\.\w+)*|.+\.dll")
_GLOBS = ("*.so*", "*.dll")


@dataclass
class Component:
    name: str
    # "toolchain", the name of the setting that added its package, "build-requires", "hooks", "crate" or "project".
    origin: str
    version: str = ""
    purl: str = ""
    sha256: str = ""
    licence: str = ""
    # By the name that each is to have in the wheel.
    licence_files: dict[str, Path] = field(default_factory=dict)
    # The files that the wheel has of it, by how: "vendored", "static" or "headers".
    included: dict[str, set[str]] = field(default_factory=dict)
    # The licences of the C compiler's and the C library's static parts ask for none.
    needs_notice: bool = False


def originals(vendored: Collection[Path], folders: Sequence[str]) -> dict[Path, Path]:
    """Where each vendored library was copied from, as far as that can be found."""
    if not vendored:
        return {}
    searched = [Path(folder).glob(glob) for folder in filter(None, folders) for glob in _GLOBS]
    files = [path.resolve() for found in searched for path in sorted(found)]
    files += [part / name for part, package in _packages() for name in package.libraries]
    others = [Path(top).rglob(glob) for top in (paths.LOCAL, paths.VENV, paths.PROJECT) for glob in _GLOBS]
    files += [path for found in others for path in sorted(found)]
    found = {}
    for copy in vendored:
        name, start = _original_name(copy)
        namesakes = (path for path in files if path.name == name and path.is_file())
        if same := next(
            (it for it in namesakes if hashlib.sha256(it.read_bytes()).hexdigest().startswith(start)), None
        ):
            found[copy] = same
    return found


def find_components(
    tree: Path,
    binaries: Sequence[Path],
    vendored: Collection[Path],
    origins: Mapping[Path, Path],
    links: Mapping[str, set[Path]],
) -> list[Component]:
    packages = list(_packages())
    owners = {part / name: (part, package) for part, package in packages for name in package.libraries}
    found: dict[str, Component] = {}

    def add(component: Component, how: str, *files: str) -> None:
        found.setdefault(component.purl or component.name, component).included.setdefault(how, set()).update(files)

    def owner(path: Path) -> Component:
        if path in owners:
            return _of_package(*owners[path])
        origin = "hooks" if path.is_relative_to(paths.LOCAL) else "project"
        return _of_requirement(path) or Component(path.name.partition(".")[0], origin)

    for copy in vendored:
        add(owner(origins.get(copy, Path(_original_name(copy)[0]))), "vendored", str(copy.relative_to(tree)))
    for binary in binaries:
        # No link of this build made it, so the project or its backend has copied it in.
        if binary.name not in links and binary not in vendored and _LIBRARY.fullmatch(binary.name):
            namesake = next((path for path in owners if path.name == binary.name), Path(binary.name))
            add(owner(namesake), "vendored", str(binary.relative_to(tree)))
    for archive in set().union(*links.values()):
        origin = paths.STATIC_CXX if archive == Path(paths.STATELESS_CXX) else archive
        add(owner(Path(os.path.realpath(origin))), "static", archive.name)
    for part, package in packages:
        if part.name == paths.HEADER_PACKAGES and package.has_headers:
            add(_of_package(part, package), "headers")
    return sorted(found.values(), key=lambda component: (component.name, component.purl))


def of_packages_named(name: str) -> list[Component]:
    return [_of_package(part, package) for part, package in _packages() if package.name == name]


def _original_name(copy: Path) -> tuple[str, str]:
    match = _RENAMED.fullmatch(copy.name)
    return (match[1] + match[3], match[2] or "") if match else (copy.name, "")


def _packages() -> Iterator[tuple[Path, protocol.Package]]:
    for listing in sorted(Path(paths.PARTS).glob(f"*/{paths.INVENTORY}/{protocol.INVENTORY_FILE}")):
        for entry in json.loads(listing.read_bytes()):
            yield listing.parents[1], protocol.Package(**entry)


def _of_package(part: Path, package: protocol.Package) -> Component:
    folder = part / paths.INVENTORY / package.name
    files = {str(path.relative_to(folder)): path for path in sorted(folder.rglob("*")) if path.is_file()}
    origin = part.name if part.name in (paths.SYSTEM_PACKAGES, paths.HEADER_PACKAGES) else "toolchain"
    facts = (package.version, package.purl, package.sha256, package.licence)
    return Component(package.name, origin, *facts, files, needs_notice="NVIDIA" in package.licence)


def _of_requirement(path: Path) -> Component | None:
    """Such as NumPy, for its libnpymath.a."""
    site = next((parent for parent in path.parents if parent.name == "site-packages"), None)
    for it in metadata.distributions(path=[str(site)] if site else []):
        files = {Path(str(it.locate_file(file))): file for file in it.files or ()}
        if path in files:
            name = re.sub(r"[-_.]+", "-", it.metadata["Name"]).lower()
            licences = {
                "/".join(file.parts[1:]).removeprefix("licenses/"): location
                for location, file in files.items()
                if re.match(r"[^/]+\.dist-info/(licenses/|LICEN[CS]E|COPYING)", str(file), re.IGNORECASE)
            }
            stated = "".join(it.metadata.get_all("License-Expression") or [])
            return Component(name, "build-requires", it.version, f"pkg:pypi/{name}@{it.version}", "", stated, licences)
    return None
