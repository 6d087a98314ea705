"""The links that make separate prefixes look like one Linux system."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from truewheel import guest
from truewheel.files import digest, sha256_of
from truewheel.guest import paths
from truewheel.sandbox.interface import Root, Tree
from truewheel.store.disk import Store
from truewheel.targets import BUILD_MACHINE

TOP_LINKS = {"bin": "usr/bin", "sbin": "usr/bin", "lib": "usr/lib", "lib64": "usr/lib64", "var/tmp": "../tmp"}
# What manylinux wheels, NumPy's among them, expect of any system beside glibc.
_SYSTEM_LIBRARIES = ("libgcc_s.so.1", "libstdc++.so.6", "libz.so.1")
_WRAPPED = ("gcc", "cc", "g++", "c++", "cpp")
_ALIASES = {"sh": "bash", "awk": "gawk", "pkg-config": "pkg-config.bin", "gmake": "make"}


@dataclass(frozen=True)
class Roles:
    """Which of a root's parts does what."""

    glibc: Tree
    python: Tree
    # A later one wins.
    programs: tuple[Tree, ...]
    compiler: Tree | None = None
    headers: Tree | None = None
    # What a foreign target's programs run on.
    foreign_glibc: Tree | None = None


def assemble(store: Store, parts: Sequence[Tree], roles: Roles) -> Root:
    def fill(folder: Path) -> None:
        links = {f"/{name}": target for name, target in TOP_LINKS.items()} | {"/usr/sbin": "bin"}
        links |= _system_links(roles.glibc)
        links |= {f"/usr/lib64/{name}": f"{at}/native.so" for at, name in paths.PRELOADS.items()}
        for part in roles.programs:
            links |= _links(part, "bin/*", "/usr/bin")
        links |= _links(roles.python, "bin/python*", "/usr/bin")
        links |= dict.fromkeys(
            _links(roles.python, "bin/python*-config", "/usr/bin"), f"{paths.GUEST}/python-config.sh"
        )
        links |= {f"/usr/bin/{name}": to for name, to in _ALIASES.items() if f"/usr/bin/{to}" in links}
        if roles.compiler and roles.headers:
            links |= _compiler_links(roles.compiler)
            links[paths.REAL_PATCHELF] = links["/usr/bin/patchelf"]
            tools = ("/usr/bin/patchelf", *(f"{paths.TOOLS}/{name}" for name in ("strip", "patchelf", "auditwheel")))
            links |= dict.fromkeys(tools, f"{paths.GUEST}/tool.sh")
            links |= _links(roles.headers, "*/sysroot/usr/include", "/usr")
        if roles.foreign_glibc:
            links |= _foreign_links(roles.foreign_glibc, builds=roles.compiler is not None)
        _write(folder, links)

    places = [tree and tree.at for tree in (roles.glibc, roles.python, roles.headers, roles.foreign_glibc)]
    name = digest([part.path.name for part in parts], places, guest_digest(), sha256_of(Path(__file__)))
    return Root(tuple(parts), store.ensure("skeletons", name, fill))


@cache
def _guest_files() -> dict[str, bytes]:
    """Read once, so that an upgrade during a run cannot put other bytes under their digest."""
    return {path.name: path.read_bytes() for path in sorted(Path(guest.__file__).parent.iterdir()) if path.is_file()}


@cache
def guest_digest() -> str:
    return digest(_guest_files())


def _links(part: Tree, pattern: str, folder: str) -> dict[str, str]:
    return {f"{folder}/{path.name}": f"{part.at}/{path.relative_to(part.path)}" for path in part.path.glob(pattern)}


def _system_links(glibc: Tree) -> dict[str, str]:
    places = {
        "*/sysroot/lib64/*.so*": "/usr/lib64",
        "*/sysroot/usr/lib64/gconv": "/usr/lib64",
        "*/sysroot/usr/lib64/locale/*": "/usr/lib/locale",
        "*/sysroot/usr/bin/*": "/usr/bin",
        "*/sysroot/sbin/ldconfig": "/usr/bin",
        "share/zoneinfo": "/usr/share",
        **{f"lib/{library}": "/usr/lib64" for library in _SYSTEM_LIBRARIES},
    }
    return {link: to for pattern, folder in places.items() for link, to in _links(glibc, pattern, folder).items()}


def _foreign_links(glibc: Tree, *, builds: bool) -> dict[str, str]:
    links = {f"{paths.FOREIGN_LIBRARIES}/{name}": f"{at}/foreign.so" for at, name in paths.PRELOADS.items()}
    for pattern in ("*/sysroot/lib64/*.so.*", *(f"lib/{library}" for library in _SYSTEM_LIBRARIES)):
        links |= _links(glibc, pattern, paths.FOREIGN_LIBRARIES)
    for folder in ("/usr/lib", "/usr/lib64"):
        links |= _links(glibc, "*/sysroot/lib64/ld*.so.*", folder)
    # An older glibc passes over the build machine's files for en_US, which it cannot read, and then tries this name.
    for locale in _links(glibc, "*/sysroot/usr/lib64/locale/en_US.utf8", "").values():
        links["/usr/lib/locale/en.utf8"] = locale
    if builds:
        wrapped = (f"/usr/bin/{BUILD_MACHINE.triplet}-{name}" for name in ("gcc", "g++"))
        return links | dict.fromkeys(wrapped, f"{paths.GUEST}/compiler.py")
    return links | _links(glibc, "*/sysroot/usr/lib64/gconv", "/usr/lib64")


def _compiler_links(compiler: Tree) -> dict[str, str]:
    """The compiler's programs under their full and plain names, with wrappers in place of its drivers and strip."""
    triplet = next(compiler.path.glob("lib/gcc/*")).name
    programs = _links(compiler, f"bin/{triplet}-*", "/usr/bin")
    links = {link.replace(f"/{triplet}-", "/"): target for link, target in programs.items()}
    real = {path: links[f"/usr/bin/{Path(path).name}"] for path in (paths.REAL_STRIP, paths.REAL_AR, paths.REAL_NM)}
    real |= _links(compiler, "lib/gcc/*/*/libstdc++.a", str(Path(paths.STATIC_CXX).parent))
    llvm = _links(compiler, "bin/llvm-*", "/usr/bin") | _links(compiler, "bin/*lld", "/usr/bin")
    # The plain ones cannot read objects that were compiled with -flto, and would leave an archive's index empty.
    for name in ("ar", "nm", "ranlib"):
        links[f"/usr/bin/{name}"] = llvm.get(f"/usr/bin/llvm-{name}") or links[f"/usr/bin/gcc-{name}"]
    links |= dict.fromkeys(("/usr/bin/strip", "/usr/bin/llvm-strip"), f"{paths.GUEST}/tool.sh")
    wrapped = (*_WRAPPED, *(name for name in ("clang", "clang++") if f"/usr/bin/{name}" in links))
    links |= {f"/usr/bin/{name}": f"{paths.GUEST}/compiler.py" for name in wrapped}
    # These scripts call the real driver, past the wrapper.
    links = {link: target for link, target in links.items() if link not in ("/usr/bin/c89", "/usr/bin/c99")}
    links |= {link.replace("/bin/", f"/bin/{triplet}-"): target for link, target in links.items()}
    return llvm | links | real


def _write(folder: Path, links: dict[str, str]) -> None:
    for name in (*paths.LOCAL_FOLDERS, paths.GUEST):
        (folder / name.lstrip("/")).mkdir(parents=True)
    for link, target in links.items():
        path = folder / link.lstrip("/")
        path.parent.mkdir(parents=True, exist_ok=True)
        path.symlink_to(target)
    for name, content in _guest_files().items():
        (path := folder / paths.GUEST.lstrip("/") / name).write_bytes(content)
        path.chmod(0o755)
