"""CUDA. nvcc has a wrapper of its own, and compiles host code and links through that of C++."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING

from truewheel.guest import paths
from truewheel.guest.protocol import Flags
from truewheel.languages.build_files import enabling_calls, top_file
from truewheel.languages.model import Language

if TYPE_CHECKING:
    from truewheel.plan.jobs import Job
    from truewheel.sandbox.interface import Tree
    from truewheel.settings.model import Settings
    from truewheel.source.project import Project

# They must match the kernel's module, so they come with the machine's driver and never with a wheel.
DRIVER_LIBRARIES = ("libcuda.so.1", "libnvidia-ml.so.1")
_BY_BACKEND = {"meson": "meson.build", "scikit_build": "CMakeLists.txt", "cmake": "CMakeLists.txt"}
_BLOCK = re.compile(r"(?im)^\s*(end)?(?:if|foreach|function|macro|while)\b")
_MAY_LACK = re.compile(r"check_language|required\s*:(?!\s*true)|\bOPTIONAL\b", re.IGNORECASE)


@dataclass(frozen=True)
class _Cuda(Language):
    def detect(self, project: "Project", settings: "Settings") -> bool:
        """Only where no build works without it: on finding nvcc, many projects add GPU code to their usual wheel."""
        backend = str(project.table("build-system", "build-backend"))
        text = next((top_file(project, name) for word, name in _BY_BACKEND.items() if word in backend), "")
        return any(
            not _MAY_LACK.search(call[0]) and not sum(-1 if end else 1 for end in _BLOCK.findall(text[: call.start()]))
            for call in enabling_calls(text, self.name)
        )

    def parts(self, job: "Job") -> list[str]:
        return [job.target.part(self.name)]

    def versions(self, job: "Job") -> dict[str, str]:
        return dict.fromkeys(self.parts(job), job.language_versions[self.name])

    def library_folders(self, job: "Job") -> list[str]:
        return [f"{self._folder(job)}/{_below(job)}/lib"]

    @property
    def preloads(self) -> dict[str, list[str]]:
        return {paths.UNDATED: [f"{paths.GUEST}/preloads/undated.c"]}

    def system_libraries(self, job: "Job") -> tuple[str, ...]:
        return DRIVER_LIBRARIES

    def program_folders(self, job: "Job") -> list[str]:
        # Builds take the folder above nvcc's for the toolkit.
        return [f"{paths.CUDA_HOME}/bin"]

    def programs(self, job: "Job", parts: Mapping[str, "Tree"]) -> dict[str, str]:
        """The layout of NVIDIA's own installer, with the wrapper in nvcc's place."""
        home, folder, below = paths.CUDA_HOME, self._folder(job), _below(job)
        folders = {"include": f"{below}/include", "lib64": f"{below}/lib", "nvvm": "nvvm", "targets": "targets"}
        return {
            **parts[job.target.part(self.name)].links("bin/*", f"{home}/bin"),
            **{f"{home}/{name}": f"{folder}/{to}" for name, to in folders.items()},
            f"{home}/bin/nvcc": f"{paths.GUEST}/wrapper/nvcc.sh",
            paths.USUAL_CUDA_HOME: home,
        }

    def variables(self, job: "Job") -> dict[str, str]:
        return dict.fromkeys(("CUDA_HOME", "CUDA_PATH"), paths.CUDA_HOME)

    def command(self, job: "Job") -> str:
        return "nvcc"

    def driver(self, job: "Job") -> str:
        return f"{self._folder(job)}/bin/nvcc"

    def flags(self, job: "Job") -> Flags:
        """For device code. Host code gets those of C++."""
        settings = job.settings
        debugging = ["-G" if settings.optimization in "0g" else "-lineinfo"] if settings.debug_info else []
        # Where conda-forge's CUDA libraries keep their headers.
        folders = [f"-I{prefix}/{_below(job)}/include" for prefix in job.prefixes[1:]]
        return {"first": debugging, "last": [*folders, *settings.cudaflags]}

    def stub_folder(self, job: "Job") -> str:
        """For links alone: a program that loaded the stub would take it for a driver."""
        return f"{self.library_folders(job)[0]}/stubs"

    def _folder(self, job: "Job") -> str:
        return paths.part(job.target.part(self.name))


def _below(job: "Job") -> str:
    return f"targets/{job.target.arch.name}-{job.target.os}"


CUDA = _Cuda("CUDA", (".cu", ".cuh"))
