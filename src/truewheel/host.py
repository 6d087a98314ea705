"""The machine that truewheel runs on."""

import os
import platform

from truewheel.errors import MachineError


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def require_host(machine: str = "") -> None:
    """Linux, and on that `machine` if one is named."""
    if platform.system() != "Linux" or machine not in ("", platform.machine()):
        raise MachineError(
            f"truewheel builds on x86-64 Linux, and this is {platform.machine()} {platform.system()}",
            hint="run it in a virtual machine of that kind, or on a CI service with `truewheel ci export`",
        )
