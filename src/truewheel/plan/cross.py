"""What a build for a foreign target is given beyond a native one. All of it follows from the target's row."""

from collections.abc import Sequence
from typing import Any

from truewheel.compilers import COMPILERS
from truewheel.guest import paths
from truewheel.plan import parts
from truewheel.plan.jobs import Job
from truewheel.targets import BUILD_MACHINE

# For backends that take a cross file only as an option.
_CONFIG_SETTINGS = {"mesonpy": {"setup-args": f"--cross-file={paths.MESON_CROSS_FILE}"}}


def config_settings(job: Job) -> dict[str, str]:
    return _CONFIG_SETTINGS.get(job.backend, {}) if job.target.is_foreign else {}


def startup(job: Job) -> dict[str, Any]:
    return {
        "machine": job.target.name,
        "elf_machine": job.target.elf_machine,
        "prefix": paths.part(parts.python(job)),
        "target_venv": paths.TARGET_VENV,
    }


def build_variables(job: Job) -> dict[str, str]:
    if not job.target.is_foreign:
        return {}
    return {
        "_PYTHON_HOST_PLATFORM": f"linux-{job.target.name}",
        "CC_FOR_BUILD": f"{BUILD_MACHINE.triplet}-gcc",
        "CXX_FOR_BUILD": f"{BUILD_MACHINE.triplet}-g++",
    }


def library_variables(job: Job, folders: Sequence[str]) -> dict[str, str]:
    """The loader's cache is the build machine's alone. Its programs pass over what they find in these folders."""
    return {"LD_LIBRARY_PATH": ":".join(folders)} if job.target.is_foreign and folders else {}


def emulation_commands(job: Job) -> list[list[str]]:
    """These compile the guest's emulate.c for both machines."""
    target = job.target
    emulator = f"{paths.part(parts.emulator(job))}/bin/qemu-execve-{target.name}"
    texts = {"EMULATOR": emulator, "CPU": target.emulated_cpu, "MACHINE": target.name}
    macros = [*(f'-D{name}="{text}"' for name, text in texts.items()), f"-DELF_MACHINE={target.elf_machine}"]
    driver = COMPILERS[job.settings.toolchain].drivers["c"].format(triplet=target.triplet)
    compilers = {
        "native": parts.for_build("c"),
        "foreign": [f"{paths.part(parts.compiler(job))}/bin/{driver}", f"--sysroot={parts.sysroot_path(job)}"],
    }
    flags = ["-O2", "-Wall", "-Wextra", "-Werror", "-shared", "-fPIC", *macros, f"{paths.GUEST}/emulate.c", "-ldl"]
    return [[*compiler, *flags, "-o", f"{paths.EMULATION}/{name}.so"] for name, compiler in compilers.items()]
