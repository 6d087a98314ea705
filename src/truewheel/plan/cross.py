"""What a build for a foreign target is given beyond a native one. All of it follows from the target's row."""

from collections.abc import Sequence
from typing import Any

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
