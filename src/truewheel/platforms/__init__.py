"""The systems that wheels are built for. Only this package, and the modules for ELF, know what one is made of."""

from typing import TYPE_CHECKING

from truewheel.platforms.architectures import ARCHITECTURES, X86_64
from truewheel.platforms.manylinux import GLIBCS, Manylinux
from truewheel.platforms.model import Libc, Machines, Platform, Runner

if TYPE_CHECKING:
    from truewheel.settings.model import Settings

__all__ = ["ARCHITECTURES", "BUILD_MACHINE", "LIBC_VERSIONS", "Libc", "Machines", "Platform", "machines_for", "newest"]

# The values of the setting that chooses one, with the default first.
LIBC_VERSIONS = tuple(GLIBCS)
# Compilers and build tools run on this, whatever the code is linked against.
BUILD_MACHINE: Platform = Manylinux.of(X86_64, "2.28")


def machines_for(settings: "Settings") -> Machines:
    target = Manylinux.of(ARCHITECTURES[settings.target], settings.glibc)
    return Machines(BUILD_MACHINE, target, Runner.NATIVE if target.arch == BUILD_MACHINE.arch else Runner.QEMU)


def newest(name: str) -> Platform:
    """The platform that a lock's requirements are resolved for, by the name that it has there."""
    return Manylinux.of(ARCHITECTURES[name], LIBC_VERSIONS[-1])
