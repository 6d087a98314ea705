"""The build's own Python, in which the backend's hooks run.

It starts as soon as the sandbox does and imports the backend. Each hook then gets a fork of it, which is as good as a
new process, since nothing of the project's has been read yet.
"""

import marshal
import os
import re
import shutil
import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from . import messages, paths, protocol
from .proxy import through_proxy
from .shell import variables

_SCRIPT = f"{paths.GUEST}/hooks/backend.py"
_PROXY = {"authority": paths.AUTHORITY, "relay": paths.RELAY_ADDRESS, "direct": paths.DIRECT_ADDRESS}
# What each backend imports, of that which reads no project and which projects do not patch beforehand.
_IMPORTS = {
    "setuptools": (
        *("setuptools.build_meta", "setuptools.config.pyprojecttoml", "setuptools.config._validate_pyproject"),
        *("packaging.licenses", "concurrent.futures.thread", "csv", "hashlib", "zipfile", "tomllib", "pkgutil"),
        *("vcs_versioning._get_version_impl", "vcs_versioning._worktree_discovery", "setuptools_scm._get_version"),
    ),
    "mesonpy": ("mesonpy",),
    "scikit_build_core": ("scikit_build_core.build", "scikit_build_core.build.wheel"),
    "hatchling": ("hatchling.builders.wheel",),
    "maturin": ("maturin",),
}


class _Server:
    def __init__(self, backend: protocol.Backend, env: Mapping[str, str]) -> None:
        self.env = dict(env)
        (orders, self._orders), (statuses, their_statuses) = os.pipe(), os.pipe()
        modules = _IMPORTS.get(backend["module"].partition(".")[0], ())
        argv = [f"{paths.VENV}/bin/python", _SCRIPT, "--serve", str(orders), str(their_statuses), *modules]
        self.process = subprocess.Popen(argv, cwd="/", env=env, pass_fds=(orders, their_statuses))
        os.close(orders)
        os.close(their_statuses)
        self._statuses = statuses

    def run(self, argv: Sequence[str], folder: str, more: Mapping[str, str]) -> int:
        with open(self._orders, "wb", closefd=False) as orders:
            marshal.dump((list(argv), folder, dict(more)), orders, 4)
        return int(os.read(self._statuses, 16) or self.process.wait())


_servers: list[_Server] = []
_is_early = False


def is_expected() -> bool:
    """Under `--watch`: the backend has asked for nothing more the last time, and its own files have not changed."""
    return _is_early


def get_ready(request: messages.BackendRequest[Any], *, is_early: bool) -> None:
    global _is_early
    backend, shell, _is_early = request.backend, request.shell, is_early
    if not os.path.exists(paths.STARTUP):
        _write_startup(backend)
    # Otherwise the environment is not final yet.
    is_settled = not backend["hooks"] and not os.path.isdir(paths.VENV_TEMPLATE)
    if is_settled and _can_fork(shell) and not any(re.search(r"\$\(|`", word) for _, word in shell["assignments"]):
        _servers.append(_Server(backend, through_proxy(variables(shell, "/"), is_sure=True)))


def run_in_python(
    request: messages.BackendRequest[Any],
    env: Mapping[str, str],
    argv: Sequence[str],
    folder: str,
    more: Mapping[str, str],
) -> None:
    """`argv` is a script of pypa/build's with its arguments, and `more` its variables."""
    env = through_proxy(env)
    if not _can_fork(request.shell):
        status = subprocess.run(
            [f"{paths.VENV}/bin/python", _SCRIPT, *argv], cwd=folder, env={**env, **more}
        ).returncode
    else:
        if not _servers or _servers[0].env != env:
            for old in _servers:
                old.process.kill()
            _servers[:] = [_Server(request.backend, env)]
        status = _servers[0].run(argv, folder, more)
    if status:
        raise subprocess.CalledProcessError(status, argv)


def _can_fork(shell: protocol.Shell) -> bool:
    """These variables could have Python read the project as it starts."""
    names = (*shell["passed"], *(name for name, _ in shell["assignments"]))
    return shell["system"] == "linux" and not any(name.startswith(("PYTHON", "LD_PRELOAD")) for name in names)


def _write_startup(backend: protocol.Backend) -> None:
    """The build's Python calls `install` of each of these hooks as it starts, with these arguments."""
    wrapper = backend["compiler"]
    wanted = {
        "cross": backend["cross"],
        "parallel": {"workers": backend["workers"]} if backend["workers"] > 1 else None,
        "proxy": _PROXY,
        "cython": {"records": wrapper["records"], "cache": wrapper["cache"] and wrapper["cache"]["folder"]},
        "tools": {"stacks": paths.STACKS, "raw": paths.RAW_WHEEL},
    }
    modules = {name: it for name, it in wanted.items() if it}
    os.makedirs(paths.STARTUP)
    copies = {f"hooks/startup_{name}": name for name in modules} | {
        "wrapper/entries": "entries",
        "hooks/patching": "patching",
    }
    for file, name in copies.items():
        shutil.copy(f"{paths.GUEST}/{file}.py", f"{paths.STARTUP}/_truewheel_{name}.py")
    calls = (f"__import__('_truewheel_{name}').install(**{arguments!r})\n" for name, arguments in modules.items())
    Path(paths.STARTUP, "sitecustomize.py").write_text("".join(calls))
