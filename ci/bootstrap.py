"""Run nox on a machine that has only Python: `python3 ci/bootstrap.py -s tests`."""

import os
import subprocess
import sys
import venv
from pathlib import Path

_TOP = Path(__file__).resolve().parents[1]
_ENVIRONMENT = _TOP / ".nox/bootstrap"


def main() -> None:
    nox = _ENVIRONMENT / "bin/nox"
    if not nox.exists():
        venv.create(_ENVIRONMENT, clear=True, symlinks=True, with_pip=True)
        subprocess.run([nox.with_name("pip"), "install", "-q", "--disable-pip-version-check", "nox[uv]"], check=True)
    # uv does not read pip's variables.
    if index := os.environ.get("PIP_INDEX_URL"):
        os.environ.setdefault("UV_INDEX_URL", index)
    # For the sessions of the matrix's cells. uv does nothing unless pyproject.toml has changed.
    install = [nox.with_name("uv"), "pip", "install", "-q", "--python", nox.with_name("python"), "-e", _TOP]
    subprocess.run(install, check=True)
    os.execv(nox, [str(nox), "-f", str(_TOP / "noxfile.py"), *sys.argv[1:]])


if __name__ == "__main__":
    main()
