"""Linux with glibc."""

import re
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Self

from truewheel.guest import paths
from truewheel.platforms.architectures import Architecture
from truewheel.platforms.model import Libc, Platform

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


class Manylinux(Platform):
    os = "linux"
    family = "manylinux"
    binary_format = "elf"
    link_flags = ("-Wl,--build-id",)

    @classmethod
    def of(cls, arch: Architecture, version: str) -> Self:
        return cls(arch, Libc("glibc", version))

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

    @property
    def system_part(self) -> str:
        return self.part(f"sysroot-{self.libc.version}")

    @property
    def sysroot(self) -> str:
        return f"{paths.part(self.system_part)}/{self.triplet}/sysroot"

    @property
    def markers(self) -> Mapping[str, str]:
        system = {"os_name": "posix", "sys_platform": "linux", "platform_system": "Linux"}
        return system | {"platform_machine": self.arch.name}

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

    def repair_command(self, own: str, *, excluded: Sequence[str], settings: "Settings") -> str:
        repair = "auditwheel repair" + "".join(f" --exclude {library}" for library in excluded)
        wanted = {f"--plat {self.tag}": True, "--only-plat": not settings.older_tags, "--strip": settings.strip}
        options = " ".join(option for option, is_wanted in wanted.items() if is_wanted)
        # The wheel is packed once more afterwards, so that compressing it here would be wasted.
        return own.replace("auditwheel repair", repair) or f"{repair} {options} -z 0 -w {paths.FINAL_WHEEL} {{wheel}}"

    def excluded_libraries(self, own: str) -> Sequence[str]:
        return re.findall(r"""--exclude[= ]+["']?([^\s"']+)""", own)

    def build_variables(self, library_folders: Sequence[str], *, is_cross: bool) -> Mapping[str, str]:
        return {
            "CMAKE_LIBRARY_PATH": f"{self.sysroot}/usr/lib64",
            "AUDITWHEEL_PLAT": self.tag,
            "AUDITWHEEL_ARCH": self.arch.name,
            "AUDITWHEEL_LD_LIBRARY_PATH": ":".join(
                [paths.FOREIGN_LIBRARIES if is_cross else "/lib64", *library_folders]
            ),
        }

    def explain(self, excerpt: str) -> str:
        if "could not be located" in excerpt:
            return (
                "auditwheel must find each library to vendor it: install it into /usr/local, give the module an RPATH "
                "from $ORIGIN, or name its folder in LD_LIBRARY_PATH in 'environment'"
            )
        if "too-recent versioned symbols" in excerpt:
            return (
                "something in the wheel, perhaps one of 'system-packages', needs newer system libraries than "
                f"{self.libc} comes with. Try an older version of that package, or --config manylinux_2_28"
            )
        return ""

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


def virtual_packages(glibc: str) -> dict[str, str]:
    """How conda's solver is told of such a system."""
    return {"__unix": "0", "__linux": GLIBCS.get(glibc, "4.18"), "__glibc": glibc}
