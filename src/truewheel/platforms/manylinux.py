"""Linux with glibc."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Self

from truewheel.guest import paths
from truewheel.guest.protocol import Flags
from truewheel.platforms.architectures import ARCHITECTURES, Architecture
from truewheel.platforms.linux import Linux
from truewheel.platforms.model import Libc
from truewheel.pythons import Python

if TYPE_CHECKING:
    from truewheel.sandbox.interface import Tree
    from truewheel.settings.model import Settings

# Each locked version, with the kernel of the distribution that had it.
GLIBCS = {"2.17": "3.10", "2.28": "4.18"}
ALIASES = {"manylinux2014": 17, "manylinux2010": 12, "manylinux1": 5}
# What manylinux wheels, NumPy's among them, expect of any system beside glibc.
_SYSTEM_LIBRARIES = ("lib/libgcc_s.so.1", "lib/libstdc++.so.6", "lib/libz.so.1")
_SYSTEM_FILES = {
    "*/sysroot/lib64/*.so*": "/usr/lib64",
    "*/sysroot/usr/lib64/gconv": "/usr/lib64",
    "*/sysroot/usr/lib64/locale/*": "/usr/lib/locale",
    "*/sysroot/usr/bin/*": "/usr/bin",
    "*/sysroot/sbin/ldconfig": "/usr/bin",
    "share/zoneinfo": "/usr/share",
    **dict.fromkeys(_SYSTEM_LIBRARIES, "/usr/lib64"),
}
# Hooks were written for cibuildwheel's default image. They choose a package manager by these, or edit its settings.
_DISTRIBUTION = {
    "os-release": 'ID="almalinux"\nID_LIKE="rhel centos fedora"\nVERSION_ID="8"\nNAME="AlmaLinux"\n'
    'PRETTY_NAME="truewheel, in place of AlmaLinux 8"\n',
    "redhat-release": "AlmaLinux release 8 (truewheel)\n",
    **dict.fromkeys(("yum.conf", "dnf/dnf.conf", "yum.repos.d/CentOS-Base.repo", "apt/sources.list"), ""),
}


class Manylinux(Linux):
    family = "manylinux"
    has_glibc = True

    @classmethod
    def of(cls, arch: Architecture, version: str) -> Self:
        return cls(arch, Libc("glibc", version))

    @classmethod
    def chosen_by(cls, arch: Architecture, settings: "Settings") -> Self:
        return cls.of(arch, settings.glibc)

    @classmethod
    def all(cls) -> Sequence[Self]:
        return [cls.of(arch, max(GLIBCS)) for arch in ARCHITECTURES.values()]

    @property
    def name(self) -> str:
        return self.arch.name

    @property
    def releases(self) -> Sequence[Self]:
        return [self.of(self.arch, version) for version in GLIBCS]

    @property
    def tag(self) -> str:
        return f"manylinux_{self.libc.version.replace('.', '_')}_{self.arch.name}"

    @property
    def accepted_tags(self) -> Sequence[str]:
        aliases = {minor: alias for alias, minor in ALIASES.items()}
        names: list[str] = []
        for minor in range(int(self.libc.version.removeprefix("2.")), 4, -1):
            names += filter(None, [f"manylinux_2_{minor}", aliases.get(minor)])
        return [f"{name}_{self.arch.name}" for name in names]

    @property
    def triplet(self) -> str:
        return f"{self.arch.name}-conda-linux-gnu"

    def multiarch(self, python: Python) -> str:
        return self.arch.multiarch

    def part(self, name: str) -> str:
        return name + self.arch.part_suffix

    @property
    def system_part(self) -> str:
        return self.part(f"sysroot-{self.libc.version}")

    @property
    def uv_name(self) -> str:
        return f"{self.arch.name}-unknown-linux-gnu"

    @property
    def conda_system(self) -> Mapping[str, str]:
        return {"platform": self.arch.conda_platform, "glibc": self.libc.version}

    @property
    def variables(self) -> Mapping[str, str]:
        # Older glibcs lack this locale, and Python then chooses UTF-8 itself.
        return {"LANG": "C.UTF-8"} if self == self.newest else {}

    def link_flags(self, python: Python) -> Flags:
        # What is static of the C++ runtime must be hidden, or one binary's copy would replace another's. Hiding every
        # archive (ALL) would also hide a PyInit function that lives in one.
        runtimes = [f"-L{paths.LINKAGE}", "-Wl,--exclude-libs,libstdc++.a:libsupc++.a"]
        return {"first": [*runtimes, *super().link_flags(python)["first"]], "last": []}

    def _tag_options(self, settings: "Settings") -> list[str]:
        return [] if settings.older_tags else ["--only-plat"]

    def build_variables(self, library_folders: Sequence[str], python: Python, *, is_cross: bool) -> Mapping[str, str]:
        return self._variables([paths.FOREIGN_LIBRARIES if is_cross else "/lib64", *library_folders])

    def etc_files(self, library_folders: Sequence[str]) -> Mapping[str, str]:
        return _DISTRIBUTION

    def explain(self, excerpt: str) -> str:
        if "too-recent versioned symbols" in excerpt:
            return (
                "something in the wheel, perhaps one of 'system-packages', needs newer system libraries than "
                f"{self.libc} comes with. Try an older version of that package, or --config manylinux_2_28"
            )
        return super().explain(excerpt)

    def system_links(self, part: "Tree") -> Mapping[str, str]:
        links = {f"/usr/lib64/{name}": f"{at}/native.so" for at, name in paths.PRELOADS.items()}
        return links | {link: to for glob, at in _SYSTEM_FILES.items() for link, to in part.links(glob, at).items()}

    def foreign_links(self, part: "Tree", *, for_build: bool) -> Mapping[str, str]:
        links = {f"{paths.FOREIGN_LIBRARIES}/{name}": f"{at}/foreign.so" for at, name in paths.PRELOADS.items()}
        for pattern in ("*/sysroot/lib64/*.so.*", *_SYSTEM_LIBRARIES):
            links |= part.links(pattern, paths.FOREIGN_LIBRARIES)
        for folder in ("/usr/lib", "/usr/lib64"):
            links |= part.links("*/sysroot/lib64/ld*.so.*", folder)
        # An older glibc passes over the build machine's files for en_US, which it cannot read, and then tries this.
        for locale in part.links("*/sysroot/usr/lib64/locale/en_US.utf8", "").values():
            links["/usr/lib/locale/en.utf8"] = locale
        return links if for_build else links | part.links("*/sysroot/usr/lib64/gconv", "/usr/lib64")
