"""The format of a release: its manifest, and the names of its other files."""

from collections.abc import Mapping
from typing import Annotated, Any

import msgspec

from truewheel.locks.model import Requirements, Spec
from truewheel.plan import lock as project_lock
from truewheel.plan.installs import Install
from truewheel.plan.jobs import Job
from truewheel.pythons import parse_python
from truewheel.settings.model import Settings, attribute
from truewheel.settings.private import Withheld, recorded, restored

VERSION = 2
# One with a single lock, no gathered wheel and no lent file is still written as this, so that any truewheel reads it.
FIRST_VERSION = 1
MANIFEST = "manifest.json"
# A part has its manifest under this name, so that nothing takes it for a release.
PART = "part.json"
SUMS = "SHA256SUMS"
PROVENANCE = "provenance.intoto.json"
REPORTS = ".reports"
# What signing a file adds beside it.
SIGNATURES = (".asc", ".sig", ".attestation", ".sigstore", ".sigstore.json")

# A release may be a stranger's, and these become paths.
_Path = Annotated[str, msgspec.Meta(pattern=r"\A(?!/)(?!(.*/)?\.\.(/|\Z))[^\0\n]+\Z")]
_Name = Annotated[str, msgspec.Meta(pattern=r"\A[^/\0\n.][^/\0\n]*\Z")]
_InProject = Annotated[str, msgspec.Meta(pattern=r"\A/project(/(?!\.\.(/|\Z))[^/\0]+)*\Z")]


class _Record(msgspec.Struct, frozen=True, rename="kebab"):
    pass


class File(_Record, frozen=True):
    sha256: str
    size: int


class Build(_Record, frozen=True):
    """A hermetic wheel, with all that it takes to build it again from the sdist."""

    job: _Name
    wheel: _Path
    label: Annotated[str, msgspec.Meta(pattern=r"\A([a-z0-9]+(\.[a-z0-9]+)*)?\Z")]
    symbols: list[_Path]
    # How it fared on each Python.
    tests: dict[str, str]
    python: str
    configs: tuple[str, ...]
    backend: str
    project_path: _InProject
    package_path: _InProject
    build_needs: Requirements
    settings: dict[str, Any]
    withheld: list[Withheld] = []
    # The variables of `environment-pass` that were set. Even a hash would give a short value away.
    passed: list[str] = []
    # The optional ones, with the version that each was asked for.
    languages: dict[str, str] = {}
    installs: tuple[Install, ...] = ()
    own_toolchain: Spec | None = None
    lock: _Path = project_lock.FILE
    hermetic: bool = True
    # In what its compiler, or the system of its tests, is not the platform's own.
    remark: str = ""
    # The archive of the files that the build saw beside the sdist's, if there were any.
    checkout: Annotated[str, msgspec.Meta(pattern=r"\A(checkout/\w+\.tar)?\Z")] = ""
    # The generated files that the build saw dated before their inputs.
    outdated: tuple[_Path, ...] = ()


class Gathered(_Record, frozen=True):
    """A wheel that something else built. It cannot be rebuilt, and how its tests went is not known."""

    wheel: _Name
    cells: list[str]
    # The settings of those cells have cibuildwheel run tests.
    has_tests: bool
    hermetic: bool = False


class Manifest(_Record, frozen=True):
    version: int
    truewheel: str
    project: Annotated[str, msgspec.Meta(pattern=r"\A[a-z0-9][a-z0-9-]*\Z")]
    project_version: str
    # Both are empty for the release of a given sdist.
    commit: str
    tag: str
    driver: str
    sdist: _Name
    builds: list[Build]
    # Warnings, and errors that the policy waives.
    findings: list[dict[str, Any]]
    # Every file but this one and SHA256SUMS.
    files: dict[_Path, File] = {}
    gathered: list[Gathered] = []

    @property
    def wheels(self) -> list[str]:
        return [*(build.wheel for build in self.builds), *(it.wheel for it in self.gathered)]

    @property
    def loans(self) -> list[str]:
        return sorted({build.checkout for build in self.builds if build.checkout})

    @property
    def distributions(self) -> list[str]:
        return [*self.wheels, self.sdist]


def describe_job(job: Job, wheel: str, symbols: list[str], tests: dict[str, str]) -> Build:
    settings, withheld = recorded(job.settings, job.private_variables)
    return Build(
        job=job.name,
        wheel=wheel,
        label=job.label,
        symbols=symbols,
        tests=tests,
        python=str(job.python),
        configs=job.configs,
        backend=job.backend,
        project_path=job.project_path,
        package_path=job.package_path,
        build_needs=job.build_needs,
        settings=settings,
        withheld=withheld,
        passed=[it.name for it in job.passed],
        languages=job.language_versions,
        installs=job.installs,
        own_toolchain=job.own_toolchain,
        remark=job.target.remark,
    )


def job_of(build: Build, project: str, given: Mapping[Withheld, str] | None = None) -> Job:
    """Without its tests. `given` has the values that the manifest withholds."""
    own = {it: text for it, text in (given or {}).items() if it in build.withheld}
    values = {attribute(key): value for key, value in restored(build.settings, own).items()}
    # The same bytes load as they did. Loading them may take the tests' requirements, which a rebuild does not know.
    values["waive"] = [*values.get("waive", ()), "load"]
    return Job(
        name=build.job,
        project=project,
        python=parse_python(build.python),
        configs=build.configs,
        settings=msgspec.convert(values | {"label": build.label.split(".") if build.label else []}, Settings),
        project_path=build.project_path,
        package_path=build.package_path,
        backend=build.backend,
        build_needs=build.build_needs,
        test_needs=msgspec.structs.replace(build.build_needs, requirements=()),
        runs_tests=False,
        may_share_wheel=False,
        notes=(),
        private_variables=tuple(it.name for it in own),
        own_toolchain=build.own_toolchain,
        language_versions=build.languages,
    ).installing(build.installs)


def sums(hashes: Mapping[str, str]) -> bytes:
    """As `sha256sum` writes them."""
    return "".join(f"{sha256}  {name}\n" for name, sha256 in sorted(hashes.items())).encode()
