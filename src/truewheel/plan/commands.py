"""The commands and variables of a job, as the sandbox will get them."""

import re
import shlex
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from truewheel.guest import paths
from truewheel.guest.protocol import EPOCH, Repair, Step
from truewheel.languages import sanitizers, wrapper
from truewheel.locks.model import Spec
from truewheel.plan.installs import package_name
from truewheel.plan.jobs import Job
from truewheel.platforms import Platform, cross
from truewheel.settings import cibuildwheel

_PORTABLE = ("SOURCE_DATE_EPOCH", "TZ", "PYTHONHASHSEED", "CYTHON_FORCE_REGEN", "TRUEWHEEL")


def fill(job: Job, text: str, **more: str) -> str:
    if "{" not in text:
        return text
    return cibuildwheel.fill_placeholders(text, project=job.project_path, package=job.package_path, **more)


def hooks(job: Job) -> dict[Step, str]:
    commands: dict[Step, str] = {"before-all": job.settings.before_all, "before-build": job.settings.before_build}
    return {name: fill(job, command) for name, command in commands.items() if command}


def config_settings(job: Job, *, cross_files: bool = True) -> dict[str, Any]:
    filled = {
        key: fill(job, value) if isinstance(value, str) else [fill(job, item) for item in value]
        for key, value in job.settings.config_settings.items()
    }
    for key, first in cross.config_settings(job.machines, job.backend).items() if cross_files else ():
        own = filled.get(key, [])
        filled[key] = [first, *([own] if isinstance(own, str) else own)]
    return filled


def repair(job: Job, *, only_for_tests: bool = False) -> Repair:
    own = fill(job, job.settings.repair_wheel_command, dest_dir=paths.FINAL_WHEEL)
    # A sanitizer's library must be loaded before the interpreter, so a copy in the wheel would be of no use.
    excluded = [*sanitizers.libraries(job), *(name for it in job.languages for name in it.system_libraries(job))]
    command = job.target.repair_command(own, excluded=excluded, settings=job.settings)
    strip, kind = job.settings.strip, job.target.binary_format
    tag = job.target.tag if only_for_tests and not own else ""
    return Repair(folder=job.project_path, strip=strip, label=job.label, command=command, format=kind, plain_tag=tag)


def excluded_libraries(job: Job) -> list[str]:
    """Globs of those that the wheel lacks on purpose."""
    return [*sanitizers.libraries(job), *job.target.excluded_libraries(job.settings.repair_wheel_command)]


def test_command(job: Job, wheel: str) -> str:
    return _for_tests(job, job.settings.test_command, wheel)


def _for_tests(job: Job, command: str, wheel: str) -> str:
    """`| tee` must not hide a failure. Other pipes stay as they are, since `| head` and `| grep -q` cut writers off."""
    readers = set(re.findall(r"(?<!\|)\|(?!\|)&?[\s\\]*(\S*)", command))
    strict = "set -o pipefail; " if readers == {"tee"} else ""
    # Nor must a later line, unless the script looks at statuses itself.
    is_script = bool(re.search(r"(?<!\\)\n(?!\})", command)) and "$?" not in command
    return strict + ("set -e; " if is_script else "") + fill(job, command, wheel=f"{paths.WHEELS}/{wheel}")


def after_tests(job: Job, wheel: str) -> dict[Step, str]:
    sessions = job.settings.nox_sessions
    nox = ["python", f"{paths.GUEST}/hooks/run_nox.py", f"{paths.WHEELS}/{wheel}", job.package_path, *sessions]
    steps: dict[Step, str] = {
        "after-test": _for_tests(job, job.settings.after_test, wheel),
        "nox": shlex.join(nox) if sessions else "",
    }
    return {name: command for name, command in steps.items() if command}


def _common_variables(job: Job, system: Platform) -> dict[str, str]:
    return {
        "PATH": f"{paths.VENV}/bin:{paths.LOCAL}/bin:/usr/bin",
        "HOME": paths.HOME,
        "USER": "builder",
        "TZ": "UTC",
        "VIRTUAL_ENV": paths.VENV,
        "SOURCE_DATE_EPOCH": str(EPOCH),
        "PYTHONUNBUFFERED": "1",
        # The host may need long for an answer.
        **dict.fromkeys(("PIP_TIMEOUT", "UV_HTTP_TIMEOUT"), "3600"),
        "UV_PYTHON_DOWNLOADS": "never",
        "PIP_DISABLE_PIP_VERSION_CHECK": "1",
        "PIP_ROOT_USER_ACTION": "ignore",
        "TRUEWHEEL": "1",
        # Many projects then treat a failed extension as fatal.
        "CIBUILDWHEEL": "1",
        "CIBUILDWHEEL_BUILD_IDENTIFIER": job.identifier,
        **system.variables,
    }


def test_library_folders(job: Job) -> list[str]:
    return [f"{job.prefix_of(name)}/lib" for name in job.test_packages if name == paths.TEST_TOOLS]


def test_variables(job: Job, system: Platform, cores: int) -> dict[str, str]:
    languages = job.languages if job.settings.test_with_compilers else ()
    return {
        **_common_variables(job, system),
        **{name: value for language in languages for name, value in language.variables(job).items()},
        **sanitizers.test_variables(job),
        **cross.library_variables(job.machines, test_library_folders(job)),
        **({"GCOV_PREFIX": paths.COUNTERS} if job.settings.coverage else {}),
        "PYTEST_XDIST_AUTO_NUM_WORKERS": str(cores),
    }


@dataclass(frozen=True)
class Evaluated:
    """The variables that a job's `environment` gave its backend."""

    job: Job
    values: Mapping[str, str]


def settled_environment(job: Job, built: Evaluated, variables: Mapping[str, str]) -> list[tuple[str, str]]:
    """`environment` with the values that the build had. A later Python of an abi3 wheel may assign others."""
    own, settled = build_variables(built.job, 1), []
    for name, word in job.settings.environment:
        if name in built.values and (name, word) in built.job.settings.environment:
            value = built.values[name]
            if own.get(name) and name in variables and re.search(rf"\$\{{?{name}\b", word):
                # It adds to one of truewheel's own values, and the tests have another.
                value = value.replace(own[name], variables[name])
            word = shlex.quote(value)
        settled.append((name, word))
    return settled


def toolchain_variables(job: Job) -> dict[str, str]:
    """How builds find the compilers and the packages."""
    prefixes, machines = job.prefixes, job.machines
    tools = [package_name(it) for it in job.build_packages.get(paths.BUILD_TOOLS, Spec()).packages]
    of_languages = [folder for language in job.languages for folder in language.program_folders(job)]
    return {
        # The prefixes are for scripts such as xml2-config.
        "PATH": ":".join(
            [f"{paths.LOCAL}/bin", *of_languages, "/usr/bin", *(f"{prefix}/bin" for prefix in prefixes[1:])]
        ),
        **{name: value for language in job.languages for name, value in language.variables(job).items()},
        "PKG_CONFIG_LIBDIR": ":".join(f"{p}/{sub}/pkgconfig" for p in prefixes for sub in ("lib", "lib64", "share")),
        "CMAKE_TOOLCHAIN_FILE": f"{paths.GUEST}/descriptions/toolchain.cmake",
        "CMAKE_PREFIX_PATH": ":".join(prefixes),
        # CMake 4 refuses projects that ask for an older one.
        "CMAKE_POLICY_VERSION_MINIMUM": "3.5",
        # bindgen loads this library, and would not look among the build's tools.
        **({"LIBCLANG_PATH": f"{paths.part(paths.BUILD_TOOLS)}/lib"} if "libclang" in tools else {}),
        **job.target.build_variables(job.runtime_library_folders, job.python, is_cross=machines.is_cross),
        **cross.library_variables(machines, job.runtime_library_folders),
    }


def build_variables(job: Job, cores: int) -> dict[str, str]:
    toolchain = toolchain_variables(job)
    return {
        **_common_variables(job, job.machines.build),
        **toolchain,
        "PATH": f"{paths.VENV}/bin:{toolchain['PATH']}",
        **wrapper.VARIABLES,
        "PYTHONHASHSEED": "0",
        # Committed sources have one age, so Cython could not tell that a generated file is out of date.
        "CYTHON_FORCE_REGEN": "1",
        **dict.fromkeys(("CMAKE_BUILD_PARALLEL_LEVEL", "CARGO_BUILD_JOBS"), str(cores)),
        # Without cargo, maturin would try to download it.
        "MATURIN_NO_INSTALL_RUST": "1",
        **sanitizers.build_variables(job),
        **cross.build_variables(job.machines),
    }


def portable_variables(job: Job) -> dict[str, str]:
    """Those of a build's variables that hold outside truewheel's own sandboxes too, where no host answers."""
    return {name: value for name, value in build_variables(job, 1).items() if name in _PORTABLE} | {"PIP_NO_INDEX": "1"}
