"""A Python for Linux, of any processor and C library."""

import subprocess
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from .. import messages
from . import site_packages

PARENTS = "parents_linux"


def create_environment(request: messages.Install) -> None:
    script = f"import venv; venv.create({request.venv!r}, symlinks=True)"
    subprocess.run([f"{request.native_python}/bin/python", "-I", "-X", "utf8", "-c", script], check=True)
    Path(request.venv, "bin/python").unlink()
    Path(request.venv, "bin/python").symlink_to(f"{request.python}/bin/python")
    settings = Path(request.venv, "pyvenv.cfg")
    settings.write_text(settings.read_text().replace(request.native_python, request.python))


def destination(environment: str, distribution: str) -> Mapping[str, Any]:
    packages = site_packages(environment)
    scheme = dict.fromkeys(("purelib", "platlib"), str(packages)) | {
        "scripts": f"{environment}/bin",
        "data": environment,
        "headers": f"{environment}/include/site/{packages.parent.name.rstrip('t')}/{distribution}",
    }
    return {"scheme_dict": scheme, "interpreter": f"{environment}/bin/python", "script_kind": "posix"}


def link_programs(environment: str) -> None:
    pass


def path(path: str | Path) -> str:
    return str(path)


def prepare(env: Mapping[str, str]) -> dict[str, str]:
    return dict(env)
