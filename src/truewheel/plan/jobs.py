"""From a project and its settings to jobs."""

import os
import re
import sys
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path, PurePosixPath

from packaging.specifiers import InvalidSpecifier, SpecifierSet

from truewheel.errors import SettingsError
from truewheel.guest import paths
from truewheel.indexes import Index
from truewheel.languages import LANGUAGES, Language, choose_languages
from truewheel.languages.compilers import Compiler
from truewheel.locks import toolchains
from truewheel.locks.model import Requirements, Spec
from truewheel.plan.compiler import check_compiler, find_compiler, read_own_spec
from truewheel.plan.hooks import OF_BUILD, OF_TESTS, Hooks
from truewheel.plan.installs import A_LANGUAGE, Install, read_ahead
from truewheel.plan.requirements import PIP_VARIABLES, plan_needs, stated_metadata
from truewheel.plan.stack import Stack, check_combination
from truewheel.platforms import Machines, Platform, machines_for
from truewheel.pythons import PYTHONS, UNLOCKED, Python, parse_python
from truewheel.settings import cibuildwheel
from truewheel.settings.configs import config_name
from truewheel.settings.layers import Layer, Resolved
from truewheel.settings.model import Settings
from truewheel.settings.passed import Passed, take_variables, values_of
from truewheel.source.project import Project

_STABLE_ABI = re.compile(r"abi3|limited.api|stable.abi|py.api", re.IGNORECASE)


@dataclass(frozen=True)
class Job:
    name: str
    project: str
    python: Python
    configs: tuple[str, ...]
    settings: Settings
    # What `{project}` and `{package}` stand for in the sandbox.
    project_path: str
    package_path: str
    backend: str
    build_needs: Requirements
    test_needs: Requirements
    runs_tests: bool
    # Its wheel may turn out to serve later Pythons too. Only the backend knows.
    may_share_wheel: bool
    notes: tuple[str, ...]
    # The names of the variables that no committed file of the project gives.
    private_variables: tuple[str, ...] = ()
    # The variables of `environment-pass` that are set.
    passed: tuple[Passed, ...] = ()
    # Its project's. A job without one has no compiler cache.
    identity: str = ""
    # Those that its project names.
    indexes: tuple[Index, ...] = ()
    # Its commands may run pip or uv: a build then needs an environment to write to, and tests a system for any wheel.
    runs_installers: bool = False
    # Its commands may run curl or wget.
    runs_downloaders: bool = False
    is_of_sdist: bool = False
    # The backend is among the project's own files.
    has_own_backend: bool = False
    # The optional languages that it uses, by name. A version is empty for the locked one.
    language_versions: dict[str, str] = field(default_factory=dict)
    # The spec that `toolchain` names, if that is one of the project's own.
    own_toolchain: Spec | None = None
    # What stands in for the packages that its commands install, as far as those are known yet.
    installs: tuple[Install, ...] = ()
    # The wheel's name and requirements, as METADATA would give them. Empty where only the backend knows them.
    stated_metadata: str = ""

    def installing(self, more: Iterable[Install]) -> "Job":
        found = sorted({*self.installs, *more})
        languages = {name: "" for part, name in found if part == A_LANGUAGE}
        return replace(self, installs=tuple(found), language_versions=languages | self.language_versions)

    @property
    def machines(self) -> Machines:
        return machines_for(self.settings)

    @property
    def target(self) -> Platform:
        return self.machines.target

    @property
    def compiler(self) -> Compiler:
        return find_compiler(self.settings.toolchain, self.own_toolchain)

    @property
    def languages(self) -> list[Language]:
        return [it for it in LANGUAGES if not it.is_optional or it.name in self.language_versions]

    @property
    def chosen_toolchains(self) -> dict[str, Spec]:
        """The specs that take the place of locked toolchains, by the name of the part."""
        versions = {part: version for language in self.languages for part, version in language.versions(self).items()}
        own = {self.target.part(self.compiler.name): self.own_toolchain} if self.own_toolchain else {}
        wanted = {part: it.removeprefix(">=") for part, it in versions.items() if not toolchains.suffices(part, it)}
        return {part: toolchains.with_version(part, version) for part, version in wanted.items()} | own

    @property
    def uses_rust(self) -> bool:
        return any(language.name == "rust" for language in self.languages)

    @property
    def python_part(self) -> str:
        """The Python that the wheel is for. Builds run on `python.part`, which is the build machine's."""
        return self.target.part(self.python.part)

    @property
    def build_packages(self) -> dict[str, Spec]:
        """What the settings and the hooks add from conda-forge for the build, by the name of its part."""
        return self._specs(
            (paths.SYSTEM_PACKAGES, self.settings.system_packages, self.target),
            (paths.HEADER_PACKAGES, self.settings.header_packages, self.machines.build),
            (paths.BUILD_TOOLS, self.settings.build_tools, self.machines.build),
        )

    @property
    def test_packages(self) -> dict[str, Spec]:
        return self._specs(
            (paths.TEST_PROGRAMS, (), self.machines.build),
            (paths.TEST_TOOLS, self.settings.test_tools, self.target.newest),
        )

    def _specs(self, *rows: tuple[str, Sequence[str], Platform]) -> dict[str, Spec]:
        wanted = ((name, {*own, *(it for part, it in self.installs if part == name)}, on) for name, own, on in rows)
        return {
            name: Spec(tuple(packages), **on.conda_system)
            for name, named, on in wanted
            if (packages := sorted(named.difference(on.built_in)))
        }

    @property
    def prefixes(self) -> list[str]:
        """Where hooks and packages put headers and libraries."""
        return [paths.LOCAL, *(self.prefix_of(name) for name in self.build_packages if name != paths.BUILD_TOOLS)]

    def prefix_of(self, part: str) -> str:
        is_targets = part in (paths.SYSTEM_PACKAGES, paths.TEST_TOOLS)
        return paths.part(part) + (self.target.prefix_folder if is_targets else "")

    @property
    def library_folders(self) -> list[str]:
        system = [f"{self.prefix_of(name)}/lib" for name in self.build_packages if name == paths.SYSTEM_PACKAGES]
        return [f"{paths.LOCAL}/lib64", f"{paths.LOCAL}/lib", *system]

    @property
    def runtime_library_folders(self) -> list[str]:
        """Where a build finds libraries to run its probes, and the repair those to vendor, such as OpenMP's."""
        holder = paths.part(self.target.system_part) if self.machines.is_cross else self.compiler.folder(self.target)
        runtimes = [folder for language in self.languages for folder in language.library_folders(self)]
        runtimes += [self.compiler.sanitizer_folder(self.target)] if self.settings.sanitizers else []
        return list(dict.fromkeys([*self.library_folders, f"{holder}/lib", *runtimes]))

    @property
    def has_secrets(self) -> bool:
        """It is passed values that nothing may keep."""
        return any(it.secrecy != "common" for it in self.passed)

    @property
    def label(self) -> str:
        return ".".join(self.settings.label)

    @property
    def identifier(self) -> str:
        return self.target.identifier(self.python)


def job_name(python: Python, target: str, configs: Sequence[str]) -> str:
    return f"{python.abi}-{target}-{'+'.join(configs)}"


def plan_jobs(
    project: Project,
    configs: Sequence[str],
    pythons: Sequence[str],
    *,
    tests: bool = True,
    default_all: bool = False,
    above: Sequence[Layer] = (),
) -> list[Job]:
    """One job for each Python, the oldest first. `above` wins over the configs."""
    stack = Stack(project, configs, pythons, above)
    names = tuple(map(config_name, configs)) or ("release",)
    chosen, left_out = _choose_pythons(project, stack.resolve().settings, default_all)
    jobs = (plan_job(project, names, python, stack.resolve(python), tests=tests) for python in chosen)
    return [replace(job, notes=(*left_out, *job.notes)) for job in jobs]


def plan_job(project: Project, configs: tuple[str, ...], python: Python, resolved: Resolved, *, tests: bool) -> Job:
    settings = resolved.settings
    check_combination(resolved)
    own_toolchain = read_own_spec(project, resolved)
    check_compiler(resolved, find_compiler(settings.toolchain, own_toolchain))
    runs_tests = tests and bool(settings.test_command or settings.after_test or settings.nox_sessions)
    if runs_tests and settings.test_skip:
        runs_tests = not cibuildwheel.selects(settings.test_skip, machines_for(settings).target.identifier(python))
    root, name = _project_root(project, settings), job_name(python, settings.target, configs)
    known = f"{project.name} {name} {machines_for(settings).target.identifier(python)}"
    passed = take_variables(settings.environment_pass, os.environ, known)
    try:
        needs = plan_needs(project, root, settings, python, values_of(passed), tests=runs_tests)
    except SettingsError as error:
        if origins := [origin for origin, _ in resolved.history.get(error.message.partition(":")[0], [])]:
            error.message = f"{' or '.join(origins)}: {error.message}"
        raise
    places = [str(PurePosixPath(paths.PROJECT, it.relative_to(project.tree))) for it in (root, project.folder)]
    hooks, keys = Hooks(project, resolved, *places), (*OF_BUILD, *(OF_TESTS if runs_tests else ()))
    hooks.check_scripts(keys)
    job = Job(
        name=name,
        project=project.name,
        python=python,
        configs=configs,
        settings=settings,
        project_path=hooks.project_path,
        package_path=hooks.package_path,
        backend=str(project.table("build-system", "build-backend") or "setuptools.build_meta:__legacy__"),
        build_needs=needs.build,
        test_needs=needs.test,
        runs_tests=runs_tests,
        may_share_wheel=python.has_stable_abi and mentions_stable_abi(project, settings, values_of(passed)),
        notes=(*needs.notes, *resolved.notes, *_pip_notes(settings), *_label_notes(resolved)),
        private_variables=resolved.private_variables,
        passed=passed,
        identity=project.identity,
        own_toolchain=own_toolchain,
        indexes=needs.indexes,
        is_of_sdist=project.archive is not None,
        has_own_backend=bool(project.table("build-system", "backend-path")),
        language_versions=choose_languages(project, settings),
        stated_metadata=stated_metadata(project),
    ).installing(read_ahead(hooks, keys))
    for language in job.languages:
        if language.is_optional and not set(language.parts(job)) <= set(toolchains.names()):
            raise SettingsError(
                f"{project.name} is built with {language.title}, and no locked {language.command(job)} compiles for "
                f"{job.target.name}",
                hint="build for another target or, if the project can do without it, leave it out of 'languages'",
            )
    return job


def _choose_pythons(project: Project, settings: Settings, default_all: bool) -> tuple[list[Python], list[str]]:
    """Also returns notes on those that `all` leaves out."""
    requires = cibuildwheel.requires_python(project.folder, project.pyproject)
    allowed = [python for python in PYTHONS if supports(requires, python)]
    names = settings.python or ("all" if default_all else f"3.{sys.version_info.minor}",)
    chosen = {parse_python(name) for name in names if name != "all"}
    if refused := sorted(chosen.difference(allowed)):
        raise SettingsError(
            f"{project.name} requires Python {requires}, which excludes {', '.join(map(str, refused))}",
            hint=f"choose with --python from: {', '.join(map(str, allowed))}" if allowed else "",
        )
    target = machines_for(settings).target
    locked = [python for python in PYTHONS if target.part(python.part) in toolchains.names()]
    if refused := sorted(chosen.difference(locked)):
        raise SettingsError(
            f"there is no locked Python {', '.join(map(str, refused))} for {target.name}",
            hint=f"choose with --python from: {', '.join(map(str, locked))}",
        )
    notes = []
    if "all" in names:
        others = [
            python for python in sorted((*PYTHONS, *UNLOCKED)) if supports(requires, python) and python not in chosen
        ]
        selected = [python for python in others if _is_selected(python, settings)]
        chosen |= set(selected).intersection(locked)
        left_out = {
            f"truewheel has no such interpreter for {target.name}": [it for it in selected if it not in locked],
            "'build' and 'skip' say so": [it for it in others if it not in selected and it in locked],
        }
        notes = [f"'all' leaves out Python {', '.join(map(str, it))}: {why}" for why, it in left_out.items() if it]
    if not chosen:
        raise SettingsError(
            "Requires-Python, 'build' and 'skip' together leave no Python to build for",
            hint="a version that --python names overrides 'build' and 'skip'",
        )
    return sorted(chosen), notes


def _is_selected(python: Python, settings: Settings) -> bool:
    build = machines_for(settings).target.identifier(python)
    return cibuildwheel.selects(settings.build, build) and not cibuildwheel.selects(settings.skip, build)


def supports(requires_python: str, python: Python) -> bool:
    try:
        # A wheel is for a minor version, so it is enough that some release of it is allowed.
        return any(SpecifierSet(requires_python).filter(f"3.{python.minor}.{patch}" for patch in (99, *range(30))))
    except InvalidSpecifier:
        raise SettingsError(f"the project's Requires-Python, '{requires_python}', is not valid") from None


def _project_root(project: Project, settings: Settings) -> Path:
    """The folder that `{project}` means.

    cibuildwheel means the folder that it was started in, which for a package in a subfolder may be either that
    subfolder or the top of the checkout. The paths that the settings name tell which.
    """
    commands = " ".join([settings.before_all, settings.before_build, settings.before_test, settings.test_command])
    scripts = re.findall(r"(?<![\w}/.$-])[\w.][\w./-]*\.(?:sh|py)\b", f"{settings.before_all} {settings.before_build}")
    named = [*re.findall(r"\{project\}/([\w./-]+)", commands), *scripts, *settings.test_sources]
    only_at_top = any((project.tree / path).exists() and not (project.folder / path).exists() for path in named)
    return project.tree if only_at_top else project.folder


def mentions_stable_abi(project: Project, settings: Settings, more: object = "") -> bool:
    files = filter(None, map(project.find, ("setup.py", "setup.cfg", "Cargo.toml")))
    tools = project.table("tool")
    backend_tables = (
        [table for name, table in tools.items() if name != "cibuildwheel"] if isinstance(tools, dict) else []
    )
    texts = [path.read_text(encoding="utf-8", errors="replace") for path in files]
    return bool(_STABLE_ABI.search(str([texts, backend_tables, settings.config_settings, settings.environment, more])))


def _label_notes(resolved: Resolved) -> list[str]:
    if resolved.settings.cpu == "baseline" or resolved.settings.label:
        return []
    return [f"{resolved.origin('cpu')} sets 'cpu' but no 'label', so the wheel will look like a portable one"]


def _pip_notes(settings: Settings) -> list[str]:
    return [
        f"'environment' sets {name}, which does not change how requirements are resolved"
        for name, _ in settings.environment
        if name.startswith(("PIP_", "UV_")) and name not in PIP_VARIABLES
    ]
