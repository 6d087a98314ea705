"""Windows on x86-64. Its own Python runs under Wine, and MinGW's GCC answers to the names of MSVC's programs."""

import re
import shlex
from collections.abc import Callable, Collection, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar, Self

from truewheel.guest import paths
from truewheel.guest.protocol import Flags
from truewheel.platforms.architectures import X86_64, Architecture
from truewheel.platforms.model import Libc, Platform, Runner
from truewheel.pythons import Python

if TYPE_CHECKING:
    from truewheel.sandbox.interface import Tree
    from truewheel.settings.model import Settings

_WINE = Libc("Wine", "10.0")
_AS_MSVC = (
    # Without it, the headers of Python 3.10 compile silently with sizes of 32 bits.
    "-DMS_WIN64=",
    # `long double` is `double` for Python, NumPy and the C runtime.
    "-mlong-double-64",
    # Code that only MSVC has compiled relies on these.
    *("-fno-strict-aliasing", "-fwrapv", "-fpermissive"),
    # GCC cannot align the stack of Windows for AVX.
    "-Wa,-mbig-obj,-muse-unaligned-vector-move",
)
# MSVC's code names these in `#pragma comment`, which GCC ignores. A link takes only what it uses.
_LIBRARIES = "gomp pthread ws2_32 bcrypt crypt32 ole32 oleaut32 uuid shlwapi userenv psapi iphlpapi ntdll"
# Windows has its own, or a build must find that of a wheel for Windows, which knows its paths.
_NOT_BRIDGED = re.compile(r"(python|pip|cmake|ctest|ninja|uv|ccache|yum|\w*dnf|apt|rpm|sudo|patchelf|ldd|cmd|\[).*")
_MSVC = ("cl", "link", "lib", "rc")


class Windows(Platform):
    os = family = guest_system = table = "windows"
    binary_format = "pe"
    frontend = "frontend-windows"
    runs_backend = is_imitated = True
    prefix_folder = "/Library"
    dialect = "mingw"
    remark = "compiled by MinGW's GCC, not by MSVC, and loaded and tested under Wine, not on Windows"
    limits: ClassVar[Mapping[str, tuple[str, str]]] = {
        "toolchain": ("its libraries are built for one compiler", "choose the compiler in a config for manylinux"),
        "sanitizers": ("MinGW has no libraries for them", "build with one or the other"),
    }

    @classmethod
    def chosen_by(cls, arch: Architecture, settings: "Settings") -> Self:
        return cls(arch, _WINE)

    @classmethod
    def all(cls) -> Sequence[Self]:
        return [cls(X86_64, _WINE)]

    @property
    def name(self) -> str:
        return "win_amd64" if self.arch == X86_64 else "win_arm64"

    @property
    def tag(self) -> str:
        return self.name

    @property
    def plain_tag(self) -> str:
        return self.name

    def is_own_tag(self, tag: str) -> bool:
        return tag == self.name

    def identifier(self, python: Python) -> str:
        return f"{python.abi}-{self.name}"

    @property
    def triplet(self) -> str:
        return "x86_64-w64-mingw32"

    def multiarch(self, python: Python) -> str:
        return self.name

    def part(self, name: str) -> str:
        return {"gcc": "mingw", "rust": name}.get(name, f"{name}-windows")

    def parts(self, name: str) -> list[str]:
        return [self.part(name), *([self.part("rust-library")] if name == "rust" else [])]

    @property
    def system_part(self) -> str:
        return "mingw-sysroot"

    @property
    def sysroot(self) -> str:
        return f"{paths.part(self.system_part)}/{self.triplet}/sysroot"

    @property
    def runner(self) -> Runner:
        return Runner.WINE

    @property
    def runner_parts(self) -> list[str]:
        return ["wine"]

    @property
    def markers(self) -> Mapping[str, str]:
        return {"os_name": "nt", "sys_platform": "win32", "platform_system": "Windows", "platform_machine": "AMD64"}

    @property
    def uv_name(self) -> str:
        return "x86_64-pc-windows-msvc"

    @property
    def rust_triple(self) -> str:
        return "x86_64-pc-windows-gnu"

    @property
    def rust_flags(self) -> list[str]:
        return [f"--sysroot={paths.part(self.part('rust-library'))}"]

    @property
    def conda_system(self) -> Mapping[str, str]:
        return {"platform": "win-64"}

    @property
    def variables(self) -> Mapping[str, str]:
        # Wine reads the names of files by it.
        return {"LANG": "C.UTF-8"}

    def compile_flags(self, python: Python) -> list[str]:
        # Since 3.14, one pyconfig.h serves both kinds of Python.
        return [*_AS_MSVC, *(["-DPy_GIL_DISABLED=1"] if python.free_threaded else [])]

    def link_flags(self, python: Python) -> Flags:
        pythons = [*([] if python.free_threaded else ["python3"]), python.abi.replace("cp", "python")]
        libraries = [f"-l{name}" for name in (*pythons, *_LIBRARIES.split())]
        return {
            "first": [f"-L{self.sysroot}/usr/lib", "-static-libgcc", "-Wl,--build-id,--no-insert-timestamp"],
            "last": [f"-L{paths.part(self.part(python.part))}/libs", *libraries],
        }

    def backend_requirements(self, find: Callable[[str], object]) -> list[str]:
        return ["cmake", "ninja"] if find("CMakeLists.txt") else []

    def command(self, text: str) -> str:
        return "cmd /c " + shlex.quote(re.sub(r"\{(project|package|wheel|dest_dir)\}", r"Z:\g<0>", text))

    def repair_command(self, own: str, *, excluded: Sequence[str], settings: "Settings") -> str:
        # The project's command runs on Linux, where delvewheel is.
        words = shlex.split(own) if own.startswith("cmd /c ") else []
        own = words[2].replace("Z:", "").replace("\\", "/").replace(";", ":") if len(words) == 3 else own
        # The settings of a project apply to all its systems.
        return own if own and "auditwheel" not in own else f"delvewheel repair -w {paths.FINAL_WHEEL} {{wheel}}"

    def excluded_libraries(self, own: str) -> Sequence[str]:
        lists = re.findall(r"""--(?:exclude|no-dll)[= ]+["']?([^\s"']+)""", own)
        return [name.lower() for names in lists for name in re.split("[:;]", names)]

    def build_variables(self, library_folders: Sequence[str], python: Python, *, is_cross: bool) -> Mapping[str, str]:
        prefix = paths.part(self.part(python.part))
        return {
            # setuptools then takes the cl.exe that is on the path.
            **dict.fromkeys(("DISTUTILS_USE_SDK", "MSSdk"), "1"),
            "CMAKE_TOOLCHAIN_FILE": f"Z:{paths.GUEST}/descriptions/windows.cmake",
            "CMAKE_GENERATOR": "Ninja",
            "CMAKE_LIBRARY_PATH": f"{self.sysroot}/usr/lib",
            "PYO3_CROSS_LIB_DIR": f"{prefix}/libs",
            "PYO3_CROSS_PYTHON_VERSION": str(python),
        }

    def etc_files(self, library_folders: Sequence[str]) -> Mapping[str, str]:
        # A DLL lies in bin/, beside the folder of its import library.
        folders = (it for lib in library_folders for it in (f"{lib.rpartition('/')[0]}/bin", lib))
        return {paths.DLL_FOLDERS.removeprefix("/etc/"): ":".join(dict.fromkeys(folders))}

    def foreign_links(self, part: "Tree", *, for_build: bool) -> Mapping[str, str]:
        return {"/usr/bin/cmd": f"{paths.GUEST}/systems/cmd.sh"}

    def bridges(self, part: "Tree", programs: Collection[str], *, for_build: bool) -> Mapping[str, Path]:
        # Copies, since CMake would call a link by the name of what it leads to.
        names = [name for name in programs if not _NOT_BRIDGED.fullmatch(name) and name not in _MSVC]
        files = (f"{paths.BRIDGES}/{name}.exe" for name in (*names, *(_MSVC if for_build else ())))
        return dict.fromkeys(files, part.path / "bridge.exe")
