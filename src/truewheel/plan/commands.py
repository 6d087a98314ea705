"""The commands and variables of a job, as the sandbox will get them."""

from typing import Any

from truewheel.guest import paths
from truewheel.guest.protocol import EPOCH
from truewheel.plan import flags, parts
from truewheel.plan.jobs import Job
from truewheel.settings import cibuildwheel
from truewheel.targets import BUILD_GLIBC


def fill(job: Job, text: str, **more: str) -> str:
    if "{" not in text:
        return text
    return cibuildwheel.fill_placeholders(text, project=job.project_path, package=job.package_path, **more)


def hooks(job: Job) -> dict[str, str]:
    commands = {"before-all": job.settings.before_all, "before-build": job.settings.before_build}
    return {name: fill(job, command) for name, command in commands.items() if command}


def config_settings(job: Job) -> dict[str, Any]:
    return {
        key: fill(job, value) if isinstance(value, str) else [fill(job, item) for item in value]
        for key, value in job.settings.config_settings.items()
    }


def repair_command(job: Job) -> str:
    """The sandbox fills in `{wheel}`."""
    if job.settings.repair_wheel_command:
        return fill(job, job.settings.repair_wheel_command, dest_dir=paths.FINAL_WHEEL)
    # --only-plat, because an older tag would promise a glibc that the wheel is never loaded on.
    options = f"--plat {job.target.platform_tag(job.settings.glibc)} --only-plat{' --strip' * job.settings.strip}"
    # The wheel is packed once more afterwards, so that compressing it here would be wasted.
    return f"auditwheel repair {options} -z 0 -w {paths.FINAL_WHEEL} {{wheel}}"


def test_command(job: Job, wheel: str) -> str:
    return fill(job, job.settings.test_command, wheel=f"{paths.WHEELS}/{wheel}")


def _common_variables(job: Job, glibc: str) -> dict[str, str]:
    return {
        "PATH": f"{paths.VENV}/bin:{paths.LOCAL}/bin:/usr/bin",
        "HOME": paths.HOME,
        "USER": "builder",
        "TZ": "UTC",
        "VIRTUAL_ENV": paths.VENV,
        "SOURCE_DATE_EPOCH": str(EPOCH),
        "PYTHONUNBUFFERED": "1",
        "PIP_NO_INDEX": "1",
        "PIP_DISABLE_PIP_VERSION_CHECK": "1",
        "PIP_ROOT_USER_ACTION": "ignore",
        "TRUEWHEEL": "1",
        # Many projects then treat a failed extension as fatal.
        "CIBUILDWHEEL": "1",
        "CIBUILDWHEEL_BUILD_IDENTIFIER": job.identifier,
        # Older glibcs lack this locale, and Python then chooses UTF-8 itself.
        **({"LANG": "C.UTF-8"} if glibc == BUILD_GLIBC else {}),
    }


def test_variables(job: Job, glibc: str) -> dict[str, str]:
    return _common_variables(job, glibc)


def runtime_library_folders(job: Job) -> list[str]:
    """Where a build finds libraries to run its probes, and auditwheel those to vendor: libgomp is the compiler's."""
    return [*flags.library_folders(job), f"{paths.part(parts.compiler(job))}/lib"]


def build_variables(job: Job, cores: int) -> dict[str, str]:
    common = _common_variables(job, BUILD_GLIBC)
    prefixes, sysroot = flags.prefixes(job), parts.sysroot_path(job)
    return common | {
        # For scripts such as xml2-config.
        "PATH": ":".join([common["PATH"], *(f"{prefix}/bin" for prefix in prefixes[1:])]),
        "CC": "gcc",
        "CXX": "g++",
        # Around the wrapper, a project's own ccache would not see the config's flags.
        "CCACHE_DISABLE": "1",
        "PYTHONHASHSEED": "0",
        # All sources have one age, so Cython could not tell that a generated file is out of date.
        "CYTHON_FORCE_REGEN": "1",
        "PKG_CONFIG_LIBDIR": ":".join(f"{p}/{sub}/pkgconfig" for p in prefixes for sub in ("lib", "lib64", "share")),
        "CMAKE_PREFIX_PATH": ":".join(prefixes),
        "CMAKE_LIBRARY_PATH": f"{sysroot}/usr/lib64",
        # CMake 4 refuses projects that ask for an older one.
        "CMAKE_POLICY_VERSION_MINIMUM": "3.5",
        "CMAKE_BUILD_PARALLEL_LEVEL": str(cores),
        "AUDITWHEEL_PLAT": job.target.platform_tag(job.settings.glibc),
        "AUDITWHEEL_ARCH": job.target.name,
        "AUDITWHEEL_LD_LIBRARY_PATH": ":".join(["/lib64", *runtime_library_folders(job)]),
        **({} if job.settings.strip else {"TRUEWHEEL_KEEP_SYMBOLS": "1"}),
    }
