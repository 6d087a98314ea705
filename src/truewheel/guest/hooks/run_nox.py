"""Runs nox sessions in the tests' environment: `run_nox.py WHEEL PACKAGE SESSION...`.

That environment has the right Python, the wheel, and the hooks that record tests. nox would refuse to install into it,
so that part of nox is replaced. A session that installs the project gets the wheel, and the next session gets the
environment as it was.
"""

from __future__ import annotations

import os
import re
import subprocess
import sys
import sysconfig
import tempfile
import types
from collections.abc import Iterator, Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import Any

_PIP = re.compile(r"(\S*/)?(pip[\d.]*|uv pip|python[\d.]*( -\w+)* -m ?(pip|uv pip)) (-\S+ )*(install|uninstall|sync)\b")
_PROJECT = re.compile(r"(?:[\w.-]+(?P<own>\[.*\])? *@ *)?(?:file://|file:)?(?P<path>[^\[\]]+?)(?P<extras>\[.*\])?")
# What follows one of these is not a requirement, although it may be the project's folder.
_WITH_FOLDER = ("-f", "--find-links", "-t", "--target", "--prefix", "--root", "--src", "--project", "--directory")


def with_wheel(words: Sequence[str], wheel: str, package: str) -> list[str]:
    """An installer's arguments, with the wheel wherever they name the project's folder."""
    result: list[str] = []
    for word in (part for it in words for part in _split(it)):
        before = result[-1] if result else ""
        if before in ("-r", "--requirement") and os.path.isfile(word):
            result.append(_file_with_wheel(Path(word), wheel, package))
        elif before not in _WITH_FOLDER and (found := _as_wheel(word, wheel, package)):
            result[len(result) - (before in ("-e", "--editable")) :] = [found]
        else:
            result.append(word)
    return result


def _split(word: str) -> Iterator[str]:
    match = re.fullmatch(r"(-[er])\s*(.+)|(--editable|--requirement)[=\s]\s*(.+)", word)
    return filter(None, match.groups()) if match else iter([word])


def _as_wheel(requirement: str, wheel: str, package: str) -> str:
    match = _PROJECT.fullmatch(requirement)
    is_path = match and (match["path"].startswith(".") or "/" in match["path"])
    if match and is_path and os.path.realpath(match["path"]) == os.path.realpath(package):
        return wheel + (match["own"] or match["extras"] or "")
    return ""


def _file_with_wheel(path: Path, wheel: str, package: str) -> str:
    """A copy, if it must differ. That lies beside the file, whose references are relative."""
    lines = path.read_text(encoding="utf-8-sig", errors="replace").splitlines()
    changed = []
    for line in lines:
        words = list(_split(re.sub(r"(^|\s)#.*", "", line).strip()))
        if words[0] in ("-r", "--requirement"):
            words[-1] = str(path.absolute().parent / words[-1])
        new = with_wheel(words, wheel, package)
        changed.append(line if new == words else " ".join(new))
    if changed == lines:
        return str(path)
    with tempfile.NamedTemporaryFile("w", encoding="utf-8", dir=path.parent, prefix=".", delete=False) as copy:
        copy.write("\n".join(changed))
    return copy.name


class Environment:
    def __init__(self, wheel: str) -> None:
        self._wheel = wheel
        self._saved = ""
        self._is_changed = False
        self._packages = Path(sysconfig.get_path("purelib"))
        name = _normalized(Path(wheel).name)
        (self._record,) = (it for it in self._packages.glob("*.dist-info") if _normalized(it.name) == name)

    def will_change(self) -> None:
        if not self._saved:
            self._saved = tempfile.mkdtemp(dir=os.environ["HOME"])
            _copy(sys.prefix, self._saved)
        self._is_changed = True

    def reset(self) -> None:
        if self._is_changed:
            subprocess.run(["rm", "-rf", *Path(sys.prefix).iterdir()], check=True)
            _copy(self._saved, sys.prefix)
        self._is_changed = False

    def keep_wheel(self) -> None:
        """Another package may ask for another version of the project, and a tool may build it from the source."""
        name, files = _normalized(self._record.name), (self._record / it for it in ("INSTALLER", "direct_url.json"))
        origin = "".join(file.read_text() for file in files if file.exists())
        is_ours = origin.startswith("truewheel") or f"file://{os.path.dirname(self._wheel)}/" in origin
        is_installed = any(_normalized(it.name) == name for it in self._packages.glob("*-info"))
        if is_installed and not is_ours:
            print(f"truewheel: {name} was replaced, so the wheel under test is installed again", flush=True)
            pip = [sys.executable, "-m", "pip", "install", "-q", "--no-index", "--no-deps", "--force-reinstall"]
            subprocess.run([*pip, self._wheel], check=True, env={"PATH": os.environ["PATH"]})


def _normalized(file: str) -> str:
    return re.sub(r"[_.]+", "_", file.partition("-")[0]).lower()


def _copy(source: str, destination: str) -> None:
    subprocess.run(["cp", "-R", "-T", "--preserve=mode,timestamps,links", source, destination], check=True)


def _is_pip(words: Sequence[object]) -> bool:
    return bool(_PIP.match(" ".join(map(str, words))))


def _adapt(nox: Any, wheel: str, package: str) -> None:
    environment = Environment(wheel)
    run, execute = nox.command.run, nox.sessions.SessionRunner.execute

    def run_command(args: Sequence[Any], **options: Any) -> Any:
        if _is_pip(args):
            environment.will_change()
            args = with_wheel(list(map(os.fspath, args)), wheel, package)
        result = run(args, **options)
        environment.keep_wheel()
        return result

    def install(session: Any, *args: Any, **options: Any) -> None:
        # Its options may be those of the one installer that it expects.
        runner = session._runner
        backend = runner.func.venv_backend or nox.options.force_venv_backend or nox.options.default_venv_backend or ""
        pip = ["uv", "pip"] if backend.startswith("uv") else ["python", "-m", "pip"]
        session.run(*pip, "install", *args, **options)

    def run_install(session: Any, *args: Any, **options: Any) -> Any:
        # Any other, such as `maturin develop` or `uv sync`, would build the project again.
        if _is_pip(args):
            return session.run(*args, **options)
        return session.log(f"not run, since the wheel is installed: {' '.join(map(str, args))}")

    def execute_afresh(runner: Any) -> Any:
        environment.reset()
        return execute(runner)

    nox.command.run, nox.sessions.SessionRunner.execute = run_command, execute_afresh
    nox.Session.install, nox.Session.run_install, nox.Session.run_always = install, run_install, run_install


def _stand_in_for_truewheel() -> None:
    """The same noxfile may have a session for each cell. Those cannot run in a sandbox."""
    package: Any = types.ModuleType("truewheel")
    package.nox = types.ModuleType("truewheel.nox")
    package.nox.sessions = lambda *_args, **_options: []
    sys.modules.update({"truewheel": package, "truewheel.nox": package.nox})


def _install_script_dependencies(nox: Any) -> None:
    """nox would start again in an environment of its own, which lacks the wheel."""
    os.environ["NOX_SCRIPT_MODE"] = "none"
    if re.search(rb"(?m)^# /// script\s*$", Path("noxfile.py").read_bytes()):
        listed = nox.project.load_toml("noxfile.py").get("dependencies", [])
        if needs := [it for it in listed if not re.match(r"(?i)(nox|truewheel)(?![\w.-])", it)]:
            subprocess.run([sys.executable, "-m", "pip", "install", "-q", *needs], check=True)


def main(wheel: str, package: str, *sessions: str) -> None:
    import nox.command
    import nox.sessions
    from nox.__main__ import main as run_nox

    if os.path.exists("noxfile.py"):
        _install_script_dependencies(nox)
    if not find_spec("truewheel"):
        _stand_in_for_truewheel()
    _adapt(nox, wheel, package)
    # With --no-install, nox passes over `conda_install`.
    sys.argv = ["nox", "--no-venv", "--no-install", "--sessions", *sessions]
    run_nox()


if __name__ == "__main__":
    # This folder must not hide a module from the noxfile. Pythons before 3.11 have no -P.
    if not getattr(sys.flags, "safe_path", False):
        del sys.path[0]
    main(*sys.argv[1:])
