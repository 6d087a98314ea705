"""The links that make separate prefixes look like one Linux system."""

import shutil
from collections.abc import Sequence
from functools import cache
from pathlib import Path

from truewheel import guest
from truewheel.files import digest, sha256_of
from truewheel.guest import paths
from truewheel.sandbox.interface import Root, Tree
from truewheel.store.disk import Store

TOP_LINKS = {"bin": "usr/bin", "sbin": "usr/bin", "lib": "usr/lib", "lib64": "usr/lib64", "var/tmp": "../tmp"}
# What manylinux wheels, NumPy's among them, expect of any system beside glibc.
_SYSTEM_LIBRARIES = ("libgcc_s.so.1", "libstdc++.so.6", "libz.so.1")
_WRAPPED = ("gcc", "cc", "g++", "c++", "cpp")
_ALIASES = {"sh": "bash", "awk": "gawk", "pkg-config": "pkg-config.bin", "gmake": "make"}
_GUEST = f"{paths.GUEST_PARENT}/guest"


def assemble(
    store: Store,
    parts: Sequence[Tree],
    *,
    glibc: Tree,
    python: Tree,
    programs: Sequence[Tree],
    compiler: Tree | None = None,
    headers: Tree | None = None,
) -> Root:
    """The other arguments give roles to members of `parts`. Among `programs`, a later one wins."""

    def fill(folder: Path) -> None:
        links = {f"/{name}": target for name, target in TOP_LINKS.items()} | {"/usr/sbin": "bin"}
        links |= _system_links(glibc)
        for part in programs:
            links |= _links(part, "bin/*", "/usr/bin")
        links |= _links(python, "bin/python*", "/usr/bin")
        links |= {f"/usr/bin/{name}": to for name, to in _ALIASES.items() if f"/usr/bin/{to}" in links}
        if compiler and headers:
            links |= _compiler_links(compiler)
            links |= _links(headers, "*/sysroot/usr/include", "/usr")
        _write(folder, links)

    # The roles follow from the parts, and the rest from this file and the guest's.
    name = digest([part.path.name for part in parts], glibc.at, _code_digest())
    return Root(tuple(parts), store.ensure("skeletons", name, fill))


def _guest_files() -> list[Path]:
    return sorted(path for path in Path(guest.__file__).parent.iterdir() if path.suffix in (".py", ".sh"))


@cache
def _code_digest() -> str:
    return digest([(path.name, sha256_of(path)) for path in (Path(__file__), *_guest_files())])


def _links(part: Tree, pattern: str, folder: str) -> dict[str, str]:
    return {f"{folder}/{path.name}": f"{part.at}/{path.relative_to(part.path)}" for path in part.path.glob(pattern)}


def _system_links(glibc: Tree) -> dict[str, str]:
    places = {
        "*/sysroot/lib64/*.so*": "/usr/lib64",
        "*/sysroot/usr/lib64/gconv": "/usr/lib64",
        "*/sysroot/usr/lib64/locale": "/usr/lib",
        "*/sysroot/usr/bin/*": "/usr/bin",
        "*/sysroot/sbin/ldconfig": "/usr/bin",
        "share/zoneinfo": "/usr/share",
        **{f"lib/{library}": "/usr/lib64" for library in _SYSTEM_LIBRARIES},
    }
    return {link: to for pattern, folder in places.items() for link, to in _links(glibc, pattern, folder).items()}


def _compiler_links(compiler: Tree) -> dict[str, str]:
    """The compiler's programs under their plain names, with wrappers in place of its drivers and strip."""
    triplet = next(compiler.path.glob("lib/gcc/*")).name
    programs = _links(compiler, f"bin/{triplet}-*", "/usr/bin")
    links = {link.replace(f"/{triplet}-", "/"): target for link, target in programs.items()}
    links[paths.REAL_STRIP] = links["/usr/bin/strip"]
    links["/usr/bin/strip"] = f"{_GUEST}/strip.sh"
    links |= {
        f"/usr/bin/{prefix}{name}": f"{_GUEST}/compiler.py" for name in _WRAPPED for prefix in ("", f"{triplet}-")
    }
    # These scripts call the real driver, past the wrapper.
    links = {link: target for link, target in links.items() if link not in ("/usr/bin/c89", "/usr/bin/c99")}
    return links | _links(compiler, "lib/gcc/*/*/libstdc++.a", paths.STATIC_LIBRARIES)


def _write(folder: Path, links: dict[str, str]) -> None:
    for name in (paths.LOCAL, _GUEST):
        (folder / name.lstrip("/")).mkdir(parents=True)
    for link, target in links.items():
        path = folder / link.lstrip("/")
        path.parent.mkdir(parents=True, exist_ok=True)
        path.symlink_to(target)
    for file in _guest_files():
        Path(shutil.copy(file, folder / _GUEST.lstrip("/"))).chmod(0o755)
