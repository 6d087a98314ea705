"""Fortran, which gfortran compiles behind the compiler wrapper, whichever compiler C has."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from truewheel.guest import paths
from truewheel.guest.protocol import Flags
from truewheel.languages import sanitizers
from truewheel.languages.build_files import build_files, enabling_calls, without_comments
from truewheel.languages.c import config_flags
from truewheel.languages.compilers import DEFAULT_COMPILER, Compiler
from truewheel.languages.model import Language

if TYPE_CHECKING:
    from truewheel.plan.jobs import Job
    from truewheel.sandbox.interface import Tree
    from truewheel.settings.model import Settings
    from truewheel.source.project import Project

_COMMAND = "gfortran"
_IN_SCRIPTS = re.compile(r"\b(gfortran|f2py)\b|[\w*]\.(f|for|f77|f90|f95|f03|f08)[\"']", re.IGNORECASE)


@dataclass(frozen=True)
class _Fortran(Language):
    def detect(self, project: "Project", settings: "Settings") -> bool:
        # Even where it is optional: the manylinux images have gfortran, so published wheels were built with it.
        scripts = (without_comments(project.text("setup.py")), settings.before_all, settings.before_build)
        calls = (call for text in build_files(project) for call in enabling_calls(text, self.name))
        return any(map(_IN_SCRIPTS.search, scripts)) or any(calls)

    def parts(self, job: "Job") -> list[str]:
        return [job.target.part(_COMMAND)]

    def versions(self, job: "Job") -> dict[str, str]:
        return dict.fromkeys(self.parts(job), self._gcc(job).version)

    def library_folders(self, job: "Job") -> list[str]:
        below = f"{job.target.triplet}/lib" if job.machines.is_cross else "lib"
        return [f"{self._folder(job)}/{below}"]

    def programs(self, job: "Job", parts: Mapping[str, "Tree"]) -> dict[str, str]:
        return {f"/usr/bin/{name}": paths.WRAPPER for name in (_COMMAND, "f95", f"{job.target.triplet}-{_COMMAND}")}

    def variables(self, job: "Job") -> dict[str, str]:
        return dict.fromkeys(("FC", "F77", "F90"), _COMMAND)

    def command(self, job: "Job") -> str:
        return _COMMAND

    def driver(self, job: "Job") -> str:
        return f"{self._folder(job)}/bin/{job.target.triplet}-{_COMMAND}"

    def flags(self, job: "Job") -> Flags:
        common = config_flags(job, self._gcc(job))
        # The sanitizers' libraries are those of the C compiler, and serve no other.
        checks = sanitizers.compiler_flags(job) if job.compiler == self._gcc(job) else []
        # Unlike -idirafter, -I also finds modules and the files of INCLUDE lines.
        folders = [*(f"-I{prefix}/include" for prefix in job.prefixes), "-Wno-missing-include-dirs"]
        return {
            "first": [f"--sysroot={job.target.sysroot}", *common["first"]],
            "last": [*common["last"], *checks, *folders, *job.settings.fflags],
        }

    def _gcc(self, job: "Job") -> Compiler:
        """The one that it belongs to. Link-time optimisation needs it to be that of C, unless it has a version."""
        of_c = job.compiler.version if job.compiler.name == DEFAULT_COMPILER.name else ""
        return replace(DEFAULT_COMPILER, version=job.language_versions[self.name] or of_c)

    def _folder(self, job: "Job") -> str:
        return paths.part(job.target.part(_COMMAND))


FORTRAN = _Fortran("Fortran", (".f", ".for", ".f90", ".f95", ".f03", ".f08", ".F", ".F90"))
