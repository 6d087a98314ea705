"""Tests a wheel that truewheel has built, on the real Windows that it is for. It needs only the standard library.

Arguments: the name of a cell in the plan beside this file, the unpacked sources, and the folder that holds the wheel.
"""

import json
import marshal
import os
import re
import shlex
import shutil
import string
import subprocess
import sys
import tarfile
import tempfile
import zipfile
from pathlib import Path
from typing import Any

_LOAD = """
import ctypes, importlib.metadata, os, sys
files = [str(it.locate()) for it in importlib.metadata.files(sys.argv[1]) if it.suffix in (".pyd", ".dll")]
for file in files:
    os.add_dll_directory(os.path.dirname(file))
for file in files:
    ctypes.WinDLL(file)
    print("loaded", file)
"""


class Tests:
    def __init__(self, plan: "dict[str, Any]", sources: Path, scratch: Path) -> None:
        self._plan, self._scratch = plan, scratch
        self._places = {name: (sources / plan[name]).resolve() for name in ("project", "package")}
        self._python = str(scratch / "venv/Scripts/python.exe")
        search_path = os.pathsep.join([str(scratch / "venv/Scripts"), os.environ["PATH"]])
        self._env = {**os.environ, "PATH": search_path, "VIRTUAL_ENV": str(scratch / "venv"), **plan["variables"]}

    def run(self, part: Path) -> None:
        plan, project, folder = self._plan, self._places["project"], self._scratch / "test"
        with tarfile.open(project / plan["for-tests"]) as rest:
            rest.extractall(project, filter="tar")
        subprocess.run([sys.executable, "-m", "venv", self._scratch / "venv"], check=True)
        links = {f"--find-links={wheel.parent}" for wheel in part.resolve().rglob("*.whl")}
        chosen = self._scratch / "wheel"
        self._pip(
            "download", "--no-index", "--no-deps", "--pre", "--only-binary=:all:", *links, f"-d{chosen}", plan["name"]
        )
        (self._places["wheel"],) = chosen.iterdir()
        for name, word in plan["environment"]:
            self._env[name] = self._value(word)
        self._command(plan["before-test"], project)
        (constraints := self._scratch / "constraints.txt").write_text("\n".join(plan["constraints"]))
        wheel = f"{self._places['wheel']}[{plan['extras']}]".removesuffix("[]")
        self._pip("install", f"-c{constraints}", wheel, *plan["requirements"])
        folder.mkdir()
        for source in plan["sources"]:
            (folder / source).parent.mkdir(parents=True, exist_ok=True)
            copy: Any = shutil.copytree if (project / source).is_dir() else shutil.copy
            copy(project / source, folder / source)
        self._hide_source(project, folder)
        if plan["only-loads"]:
            subprocess.run([self._python, "-c", _LOAD, plan["name"]], cwd=folder, env=self._env, check=True)
        self._command(plan["test-command"], folder)
        self._command(plan["after-test"], project)

    def _hide_source(self, *folders: Path) -> None:
        shadows, here = __import__("_truewheel_shadows"), Path(__file__).resolve().parent
        with zipfile.ZipFile(self._places["wheel"]) as wheel:
            shadows.remove_metadata(folders[0], wheel)
            hidden = frozenset(str(it) for top in folders for it in shadows.find_shadows(top.resolve(), wheel))
        (reports := self._scratch / "reports").mkdir()
        (settings := self._scratch / "settings").write_bytes(
            marshal.dumps((str(reports), self._env["VIRTUAL_ENV"], hidden, {}))
        )
        lines = f"{here}\nimport _truewheel_tests; _truewheel_tests.install({str(settings)!a})\n"
        (self._scratch / "venv/Lib/site-packages/truewheel.pth").write_text(lines)

    def _pip(self, *arguments: str) -> None:
        subprocess.run([self._python, "-m", "pip", *arguments], env=self._env, check=True)

    def _value(self, word: str) -> str:
        if "$(" in word or "`" in word:
            argv = [_bash(), "-c", f'value={word} && printf %s "$value"']
            return subprocess.check_output(argv, cwd=self._places["project"], env=self._env, text=True)
        # Git's bash would rewrite the folders of PATH.
        text = "".join(shlex.split(word))
        return text if word.startswith("'") else string.Template(text).safe_substitute(self._env)

    def _command(self, text: str, folder: Path) -> None:
        """Those of cibuildwheel's table are for cmd, and truewheel's own for bash."""
        if not text:
            return
        is_for_cmd = text.startswith("cmd /c ") and len(shlex.split(text)) == 3
        text = re.sub(
            r"(?:Z:)?\{(project|package|wheel)\}",
            lambda match: str(self._places[match[1]]) if is_for_cmd else self._places[match[1]].as_posix(),
            shlex.split(text)[2] if is_for_cmd else text,
        )
        os.write(1, f"$ {text}\n".encode())
        argv = text if is_for_cmd else [_bash(), "-eo", "pipefail", "-c", text]
        subprocess.run(argv, shell=is_for_cmd, cwd=folder, env=self._env, check=True)


def _bash() -> str:
    """Git's. The one in System32 would start Linux."""
    of_git = [folder / "bin/bash.exe" for folder in list(Path(shutil.which("git") or "").parents)[:3]]
    return next((str(it) for it in of_git if it.is_file()), shutil.which("bash") or "bash")


def main(cell: str, sources: str, part: str) -> None:
    plan = json.loads(Path(__file__).with_suffix(".json").read_bytes())[cell]
    try:
        Tests(plan, Path(sources), Path(tempfile.mkdtemp())).run(Path(part))
    except subprocess.CalledProcessError as error:
        sys.exit(f"error: the wheel of {cell} fails on this runner: a command exited with status {error.returncode}")


if __name__ == "__main__":
    main(*sys.argv[1:])
