"""Linux with musl.

Builds run on glibc, as those for another processor do. A Python for musl is compiled here, and only tests run on it.
"""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, ClassVar, Self

from truewheel.guest import paths
from truewheel.platforms.architectures import ARCHITECTURES, X86_64, Architecture
from truewheel.platforms.linux import Linux
from truewheel.platforms.model import Libc
from truewheel.pythons import Python

if TYPE_CHECKING:
    from truewheel.sandbox.interface import Tree
    from truewheel.settings.model import Settings

_MUSL = Libc("musl", "1.2.5")
_DISTRIBUTION = {
    "os-release": 'ID=alpine\nVERSION_ID=3.22.0\nNAME="Alpine Linux"\nPRETTY_NAME="truewheel, in place of Alpine"\n',
    "alpine-release": "3.22.0\n",
    "apk/repositories": "",
}


class Musllinux(Linux):
    family = "musllinux"
    package_manager = "apk"
    built_in = ("zlib", "libzlib", "libgomp", "libgcc", "libstdcxx")
    limits: ClassVar[Mapping[str, tuple[str, str]]] = {
        "system-packages": (
            "conda-forge's libraries are built for glibc",
            "compile the library into /usr/local in 'before-all', from a source that 'download-hosts' allows. Name "
            "conda-forge's package in a config that only manylinux builds use",
        ),
        "toolchain": ("its libraries are built for one compiler", "choose the compiler in a config for manylinux"),
        "sanitizers": ("their libraries are built for glibc", "build with one or the other"),
    }

    @classmethod
    def chosen_by(cls, arch: Architecture, settings: "Settings") -> Self:
        return cls(arch, _MUSL)

    @classmethod
    def all(cls) -> Sequence[Self]:
        return [cls(arch, _MUSL) for arch in ARCHITECTURES.values()]

    @property
    def name(self) -> str:
        return f"musllinux_{self.arch.name}"

    @property
    def tag(self) -> str:
        return self.accepted_tags[0]

    @property
    def accepted_tags(self) -> Sequence[str]:
        return [f"musllinux_1_{minor}_{self.arch.name}" for minor in (2, 1, 0)]

    @property
    def triplet(self) -> str:
        return f"{self.arch.name}-linux-musl"

    def multiarch(self, python: Python) -> str:
        return self.triplet if python.minor >= 11 else self.arch.multiarch

    def part(self, name: str) -> str:
        return {"gcc": self.system_part, "rust": name}.get(name, f"{name}-musl{self.arch.part_suffix}")

    def parts(self, name: str) -> list[str]:
        others = {"gcc": [f"gcc-14{self.arch.part_suffix}"], "rust": [self.part("rust-library")]}
        return [self.part(name), *others.get(name, [])]

    @property
    def system_part(self) -> str:
        return f"musl{self.arch.part_suffix}"

    @property
    def uv_name(self) -> str:
        return f"{self.arch.name}-unknown-linux-musl"

    @property
    def rust_flags(self) -> list[str]:
        sysroot = paths.part(self.part("rust-library"))
        return [f"--sysroot={sysroot}", "-Ctarget-feature=-crt-static", "-Clink-self-contained=no"]

    @property
    def conda_system(self) -> Mapping[str, str]:
        return {"platform": X86_64.conda_platform}

    @property
    def variables(self) -> Mapping[str, str]:
        return {"LANG": "C.UTF-8"}

    def _tag_options(self, settings: "Settings") -> list[str]:
        return ["--only-plat"]

    def build_variables(self, library_folders: Sequence[str], python: Python, *, is_cross: bool) -> Mapping[str, str]:
        return self._variables([*library_folders, f"{self.sysroot}/usr/lib"]) | {
            "PKG_CONFIG_PATH": f"{self.sysroot}/usr/lib/pkgconfig"
        }

    def etc_files(self, library_folders: Sequence[str]) -> Mapping[str, str]:
        folders = (f"{paths.LOCAL}/lib64", f"{paths.LOCAL}/lib", f"{self.sysroot}/usr/lib")
        return _DISTRIBUTION | {f"ld-musl-{self.arch.name}.path": "\n".join(folders)}

    def foreign_links(self, part: "Tree", *, for_build: bool) -> Mapping[str, str]:
        # By the second, auditwheel knows that it is on musl. The loader is also its own ldd.
        names = (f"/usr/lib/ld-musl-{self.arch.name}.so.1", f"/usr/lib/libc.musl-{self.arch.name}.so.1", "/usr/bin/ldd")
        return dict.fromkeys(names, f"{self.sysroot}/usr/lib/libc.so")
