"""What manylinux and musllinux have in common."""

import re
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from truewheel.guest import paths
from truewheel.guest.protocol import Flags
from truewheel.platforms.model import Platform, Runner
from truewheel.pythons import Python

if TYPE_CHECKING:
    from truewheel.settings.model import Settings


class Linux(Platform, ABC):
    os = guest_system = table = "linux"
    binary_format = "elf"
    # These would give a binary a runtime of its own, which knows nothing of another binary's exceptions.
    dropped_flags = ("-static-libstdc++", "-static-libgcc")

    @property
    def plain_tag(self) -> str:
        return f"linux_{self.arch.name}"

    def is_own_tag(self, tag: str) -> bool:
        return bool(re.fullmatch(rf"{self.family}\w+_{self.arch.name}", tag))

    def identifier(self, python: Python) -> str:
        return f"{python.abi}-{self.family}_{self.arch.name}"

    @property
    def runner(self) -> Runner:
        return Runner.QEMU if self.arch.emulated_cpu else Runner.NATIVE

    @property
    def runner_parts(self) -> list[str]:
        return [f"qemu{self.arch.part_suffix}"] if self.arch.emulated_cpu else []

    @property
    def sysroot(self) -> str:
        return f"{paths.part(self.system_part)}/{self.arch.name}-conda-linux-gnu/sysroot"

    @property
    def markers(self) -> Mapping[str, str]:
        system = {"os_name": "posix", "sys_platform": "linux", "platform_system": "Linux"}
        return system | {"platform_machine": self.arch.name}

    def link_flags(self, python: Python) -> Flags:
        return {"first": ["-Wl,--gc-sections", "-Wl,--build-id"], "last": []}

    @abstractmethod
    def _tag_options(self, settings: "Settings") -> list[str]:
        """auditwheel's."""

    def repair_command(self, own: str, *, excluded: Sequence[str], settings: "Settings") -> str:
        repair = "auditwheel repair" + "".join(f" --exclude {library}" for library in excluded)
        options = " ".join(
            [f"--plat {self.tag}", *self._tag_options(settings), *(["--strip"] if settings.strip else [])]
        )
        # The wheel is packed once more afterwards, so that compressing it here would be wasted.
        return own.replace("auditwheel repair", repair) or f"{repair} {options} -z 0 -w {paths.FINAL_WHEEL} {{wheel}}"

    def excluded_libraries(self, own: str) -> Sequence[str]:
        return re.findall(r"""--exclude[= ]+["']?([^\s"']+)""", own)

    def _variables(self, library_folders: Sequence[str]) -> dict[str, str]:
        return {
            "CMAKE_LIBRARY_PATH": f"{self.sysroot}/usr/lib64",
            "AUDITWHEEL_PLAT": self.tag,
            "AUDITWHEEL_ARCH": self.arch.name,
            "AUDITWHEEL_LD_LIBRARY_PATH": ":".join(library_folders),
        }

    def explain(self, excerpt: str) -> str:
        if "could not be located" in excerpt:
            return (
                "auditwheel must find each library to vendor it: install it into /usr/local, give the module an RPATH "
                "from $ORIGIN, or name its folder in LD_LIBRARY_PATH in 'environment'"
            )
        return ""
