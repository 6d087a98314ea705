"""Which parts a job's roots are made of, and what each does there. `lock` pins these, and `build` assembles them."""

from collections.abc import Mapping
from dataclasses import dataclass

from truewheel.guest import paths
from truewheel.locks.model import Spec
from truewheel.plan.jobs import Job
from truewheel.platforms import Platform


@dataclass(frozen=True)
class Layout:
    job: Job
    # In the order of their layers, so that roots share as many as they can.
    toolchains: tuple[str, ...]
    packages: Mapping[str, Spec]
    # What the target's programs run on.
    target: Platform
    # The parts whose programs are on the path. A later one wins.
    programs: tuple[str, ...]
    python: str
    has_compilers: bool

    @property
    def system(self) -> Platform:
        """What the shell and the guest run on."""
        return self.job.machines.build if self.has_compilers or self.job.machines.is_cross else self.target

    @property
    def etc_files(self) -> Mapping[str, str]:
        job = self.job
        of_tests = [f"{job.prefix_of(name)}/lib" for name in self.packages if name == paths.TEST_TOOLS]
        return self.target.etc_files(
            job.library_folders if paths.SYSTEM_PACKAGES in self.packages else [f"{paths.LOCAL}/lib", *of_tests]
        )


def build_layout(job: Job) -> Layout:
    compilers = [part for language in job.languages for part in language.parts(job)]
    own = (*job.target.parts(job.compiler.name), job.target.system_part)
    # A cross build's root is a native one and more.
    foreign = (*own, *job.target.runner_parts, job.python_part) if job.machines.is_cross else ()
    native = ("base", job.machines.build.system_part, "tools", *(it for it in compilers if it not in foreign))
    names = tuple(dict.fromkeys([*native, job.python.part, job.python.guest.part, *foreign, *_downloaders(job)]))
    programs = ("base", "tools", *job.build_packages.keys() & {paths.BUILD_TOOLS})
    return Layout(job, names, job.build_packages, job.target, programs, job.python.part, has_compilers=True)


def _downloaders(job: Job) -> tuple[str, ...]:
    """Only their stand-ins are on the path."""
    return ("downloaders",) if job.runs_downloaders else ()


def runtime_layout(job: Job, target: Platform, *, for_tests: bool = False) -> Layout:
    """A root without a compiler, as a user of the wheel might have, unless the tests need one."""
    machines, packages = job.machines, job.test_packages if for_tests else {}
    # The shell, the guest and QEMU itself stay native.
    native = (machines.build.system_part, job.python.part, *target.runner_parts) if machines.is_cross else ()
    sanitizers = (target.part(job.compiler.name),) if job.settings.sanitizers else ()
    guest = () if job.python.guest == job.python else (job.python.guest.part,)
    names = ("base", *native, target.system_part, job.python_part, *guest, *sanitizers, *_downloaders(job))
    if for_tests and job.settings.test_with_compilers:
        # Without the build's packages, whose libraries would hide any that the wheel lacks.
        names, programs = tuple(dict.fromkeys([*build_layout(job).toolchains, *names])), ("base", "tools", *packages)
        return Layout(job, names, packages, target, programs, job.python_part, has_compilers=True)
    return Layout(job, names, packages, target, ("base", *packages), job.python_part, has_compilers=False)
