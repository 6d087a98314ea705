"""What a build for another machine is given beyond a native one. All of it follows from the architecture's row."""

from collections.abc import Sequence

from truewheel.guest import paths, protocol
from truewheel.platforms.model import Machines, Platform
from truewheel.pythons import Python

# For backends that take a cross file only as an option.
_CONFIG_SETTINGS = {"mesonpy": {"setup-args": f"--cross-file={paths.MESON_CROSS_FILE}"}}


def config_settings(machines: Machines, backend: str) -> dict[str, str]:
    return _CONFIG_SETTINGS.get(backend, {}) if machines.poses else {}


def description(machines: Machines, python: Python) -> protocol.CrossTarget | None:
    arch = machines.target.arch
    described = protocol.CrossTarget(
        machine=arch.name,
        multiarch=machines.target.multiarch(python),
        libc=machines.target.libc.name,
        byte_order=arch.byte_order,
        elf_machine=arch.elf_machine,
        prefix=paths.part(machines.target.part(python.part)),
        target_venv=paths.TARGET_VENV,
    )
    return described if machines.poses else None


def build_variables(machines: Machines) -> dict[str, str]:
    variables = {
        "_PYTHON_HOST_PLATFORM": f"{machines.target.os}-{machines.target.arch.name}",
        # It holds the target's sysconfig data and no other. The target's prefix has two, which PyO3 refuses.
        "PYO3_CROSS_LIB_DIR": paths.STARTUP,
    }
    return variables if machines.poses else {}


def library_variables(machines: Machines, folders: Sequence[str]) -> dict[str, str]:
    """The loader's cache is the build machine's alone. Its programs pass over what they find in these folders."""
    return {"LD_LIBRARY_PATH": ":".join(folders)} if machines.is_cross and machines.target.has_glibc and folders else {}


def emulation_source(target: Platform) -> list[str]:
    """The compiler's arguments for the preloaded library that hands the target's programs to QEMU."""
    arch = target.arch
    emulator = f"{paths.part(target.runner_parts[0])}/bin/qemu-execve-{arch.name}"
    texts = {"EMULATOR": emulator, "CPU": arch.emulated_cpu, "MACHINE": arch.name}
    if not target.has_glibc:
        texts["PRELOAD"] = f"{paths.EMULATION}/foreign.so"
    macros = [*(f'-D{name}="{text}"' for name, text in texts.items()), f"-DELF_MACHINE={arch.elf_machine}"]
    return [*macros, f"{paths.GUEST}/preloads/emulate.c"]
