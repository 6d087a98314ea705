"""The systems that wheels are built for. Only this package, and the modules for their binaries, know their parts."""

from typing import TYPE_CHECKING

from truewheel.platforms.architectures import ARCHITECTURES, X86_64
from truewheel.platforms.manylinux import GLIBCS, Manylinux
from truewheel.platforms.model import Libc, Machines, Platform
from truewheel.platforms.musllinux import Musllinux
from truewheel.platforms.windows import Windows

if TYPE_CHECKING:
    from truewheel.settings.model import Settings

__all__ = [
    "ARCHITECTURES", "BUILD_MACHINE", "FAMILIES", "LIBC_VERSIONS", "NEWEST", "Libc", "Machines", "Platform",
    "machines_for",
]  # fmt: skip

# By the value of the setting that chooses one, with the default first.
FAMILIES: dict[str, type[Platform]] = {kind.family: kind for kind in (Manylinux, Musllinux, Windows)}
LIBC_VERSIONS = tuple(GLIBCS)
# Compilers and build tools run on this, whatever the code is linked against.
BUILD_MACHINE: Platform = Manylinux.of(X86_64, "2.28")
# The platforms that a lock's requirements are resolved for, by the names that they have there.
NEWEST: dict[str, Platform] = {platform.name: platform for kind in FAMILIES.values() for platform in kind.all()}


def machines_for(settings: "Settings") -> Machines:
    return Machines(BUILD_MACHINE, FAMILIES[settings.system].chosen_by(ARCHITECTURES[settings.target], settings))
