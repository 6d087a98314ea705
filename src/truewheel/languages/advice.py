"""The setting that mends a build's complaint about a compiler, where that names no missing program."""

import json
import re
from typing import TYPE_CHECKING

from truewheel.languages.cuda import CUDA
from truewheel.languages.fortran import FORTRAN

if TYPE_CHECKING:
    from truewheel.plan.jobs import Job

_MISSED = {
    FORTRAN: r"No CMAKE_Fortran_COMPILER|Fortran compiler (not|could not|cannot)|(no|[Rr]equires an?) Fortran compiler",
    CUDA: r"No CMAKE_CUDA_COMPILER|\bCUDA_(HOME|PATH|TOOLKIT_ROOT_DIR)\b|\bCUDAToolkit\b|cuda(_runtime\w*)?\.h\b",
}
_TOO_NEW = re.compile(r"gcc versions later than (\d+) are not|clang version must be less than (\d+)")


def compiler_advice(excerpt: str, job: "Job") -> str:
    for language, pattern in _MISSED.items():
        if language not in job.languages and re.search(pattern, excerpt):
            line = f"languages = {json.dumps([*job.settings.languages, language.name])}"
            return f"the sandbox has no {language.command(job)}. To get it, set {line} in [tool.truewheel]"
    if limit := _TOO_NEW.search(excerpt):
        newest = f"gcc={limit[1]}" if limit[1] else f"clang={int(limit[2]) - 1}"
        return f'this version of nvcc needs an older compiler for host code; set toolchain = "{newest}"'
    return ""
