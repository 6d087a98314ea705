"""The links that make separate prefixes look like one Linux system, and the guest's code."""

from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path

from truewheel import guest, languages, platforms
from truewheel.files import digest, sha256_of
from truewheel.guest import paths
from truewheel.packages.managers import HELPERS, MANAGERS
from truewheel.roots.layouts import Layout
from truewheel.sandbox.interface import TOP_LINKS, Root, Tree
from truewheel.store.disk import Store

_ALIASES = {"sh": "bash", "awk": "gawk", "pkg-config": "pkg-config.bin", "gmake": "make"}
# As RPM's packages call them.
_ALIASES |= {"cmake3": "cmake", "ninja-build": "ninja"}
# Programs that would reach for the network, and the guest's files that stand in for them where no part has them.
_STAND_INS = {
    **dict.fromkeys(("uv", "uvx", "pipx"), "installer.sh"),
    **dict.fromkeys(("curl", "wget"), "downloader.sh"),
    "sudo": "sudo.sh",
}
_MANAGERS = {
    **dict.fromkeys((it for it in (*MANAGERS, *HELPERS) if it != "apk"), "package_manager.py"),
    "rpm": "rpm.sh",
}


def assemble(store: Store, layout: Layout, parts: Mapping[str, Tree]) -> Root:
    roles = (layout.system.tag, layout.target.tag, layout.python, layout.has_compilers)
    name = digest([part.path.name for part in parts.values()], roles, _MANAGERS, guest_digest(), _linking_code())

    def fill(folder: Path) -> None:
        links, system = _links(layout, parts), parts[layout.target.system_part]
        programs = [link.removeprefix("/usr/bin/") for link in links if link.startswith("/usr/bin/")]
        _write(folder, links, layout.target.bridges(system, programs, for_build=layout.has_compilers))

    return Root(tuple(parts.values()), store.ensure("skeletons", name, fill))


def assemble_plain(store: Store, parts: Mapping[str, Tree], programs: Sequence[str]) -> Root:
    """The build machine's system, with the programs of these parts and nothing of a job's."""
    name = digest([part.path.name for part in parts.values()], programs, guest_digest(), _linking_code())
    folder = store.ensure(
        "skeletons", name, lambda it: _write(it, _system(platforms.BUILD_MACHINE, parts, programs), {})
    )
    return Root(tuple(parts.values()), folder)


def _system(system: platforms.Platform, parts: Mapping[str, Tree], programs: Sequence[str]) -> dict[str, str]:
    links = {f"/{name}": target for name, target in TOP_LINKS.items()} | {"/usr/sbin": "bin"}
    links |= system.system_links(parts[system.system_part])
    for name in programs:
        links |= parts[name].links("bin/*", "/usr/bin")
    return links | {f"/usr/bin/{name}": to for name, to in _ALIASES.items() if f"/usr/bin/{to}" in links}


def _links(layout: Layout, parts: Mapping[str, Tree]) -> dict[str, str]:
    job, python = layout.job, parts[layout.python]
    links = _system(layout.system, parts, layout.programs)
    links |= python.links("bin/python*", "/usr/bin")
    links |= dict.fromkeys(python.links("bin/python*-config", "/usr/bin"), f"{paths.GUEST}/wrapper/python-config.sh")
    managers = {name: "package_manager.py"} if (name := layout.target.package_manager) else _MANAGERS
    links = {f"/usr/bin/{it}": f"{paths.GUEST}/wrapper/{file}" for it, file in (_STAND_INS | managers).items()} | links
    links[paths.APK] = f"{paths.GUEST}/wrapper/package_manager.py"
    if layout.has_compilers:
        for language in job.languages:
            links |= language.programs(job, parts)
        links[paths.REAL_PATCHELF] = links["/usr/bin/patchelf"]
        if "/usr/bin/ninja" in links:
            links[f"{paths.GUEST_PARENT}/ninja"] = links["/usr/bin/ninja"]
            links |= dict.fromkeys(("/usr/bin/ninja", "/usr/bin/ninja-build"), paths.WRAPPER)
        tools = ("/usr/bin/patchelf", *(f"{paths.TOOLS}/{name}" for name in ("strip", "patchelf", "auditwheel")))
        links |= dict.fromkeys(tools, f"{paths.GUEST}/wrapper/tool.sh")
    if job.machines.is_cross:
        links |= layout.target.foreign_links(parts[layout.target.system_part], for_build=layout.has_compilers)
    if added := [parts[name] for name in (paths.SYSTEM_PACKAGES, paths.HEADER_PACKAGES) if name in parts]:
        links.pop("/usr/include", None)
        links = _where_scripts_look(added, parts[job.target.system_part]) | links
    return links


def _where_scripts_look(packages: Sequence[Tree], system: Tree) -> dict[str, str]:
    """Libraries have only the names that a linker uses, so that no program of the build loads them."""
    places = {"include/*": "/usr/include", "lib/*.so": "/usr/lib64", "lib/*.a": "/usr/lib64"}
    links = {link: to for part in packages for glob, at in places.items() for link, to in part.links(glob, at).items()}
    return links | system.links("*/sysroot/usr/include/*", "/usr/include")


@cache
def guest_files() -> dict[str, bytes]:
    """Read once, so that an upgrade during a run cannot put other bytes under their digest."""
    top = Path(guest.__file__).parent
    files = (path for path in sorted(top.rglob("*.*")) if path.suffix != ".pyc")
    return {str(path.relative_to(top)): path.read_bytes() for path in files}


@cache
def guest_digest() -> str:
    return digest(guest_files())


@cache
def _linking_code() -> str:
    """Of the modules that choose the links."""
    folders = (Path(file).parent for file in (__file__, languages.__file__, platforms.__file__))
    return digest([sha256_of(path) for folder in folders for path in sorted(folder.glob("*.py"))])


def _write(folder: Path, links: Mapping[str, str], copies: Mapping[str, Path]) -> None:
    def inside(path: str) -> Path:
        (there := folder / path.lstrip("/")).parent.mkdir(parents=True, exist_ok=True)
        return there

    for name in paths.LOCAL_FOLDERS:
        inside(name).mkdir()
    for link, target in links.items():
        inside(link).symlink_to(target)
    files = {f"{paths.GUEST}/{name}": content for name, content in guest_files().items()}
    for name, content in (files | {name: file.read_bytes() for name, file in copies.items()}).items():
        (path := inside(name)).write_bytes(content)
        path.chmod(0o755)
