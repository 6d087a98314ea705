"""What a job's own commands and their scripts show before they run."""

import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from truewheel.errors import SettingsError
from truewheel.guest import paths
from truewheel.packages import managers, scripts
from truewheel.settings import cibuildwheel
from truewheel.settings.layers import Resolved
from truewheel.settings.model import attribute
from truewheel.source.project import Project

OF_BUILD = ("before-all", "before-build", "repair-wheel-command")
OF_TESTS = ("before-test", "test-command", "after-test")
IN_A_CHECKOUT = "an sdist often leaves out the files of the project's CI. A checkout has them, so build from one"

_DEEPEST_SCRIPT = 3
_MAKES_NO_FILE = re.compile(rf"(cd|echo|export|set|{'|'.join(managers.MANAGERS)}|(python3? -m |uv )?pip3? install)\b")
_PYTEST = re.compile(r"(python3? -m )?pytest\b")
_PLAIN_FLAG = re.compile(r"-[qsvx]+|--\S+=.*|[^-].*")


@dataclass(frozen=True)
class Command:
    # The setting that it comes from.
    key: str
    # A word that the shell would expand is None.
    argv: Sequence[str | None]
    # Where in the sandbox it runs, if that is known.
    folder: str

    @property
    def line(self) -> str:
        return " ".join(word or "?" for word in self.argv)


@dataclass(frozen=True)
class Hooks:
    project: Project
    resolved: Resolved
    # What `{project}` and `{package}` stand for.
    project_path: str
    package_path: str

    def certain(self, keys: Sequence[str], depth: int = _DEEPEST_SCRIPT) -> Iterator[Command]:
        """The commands that are certain to run, with those of their shell scripts down to a depth."""
        for key in keys:
            yield from self._commands(key, self._text(key), "" if key == "test-command" else self.project_path, depth)

    def check_scripts(self, keys: Sequence[str]) -> None:
        """Refuse an sdist that lacks a file which a setting runs, unless the job might survive that."""
        if not self.project.find("PKG-INFO"):
            return
        lacking: dict[str, list[str]] = {}
        is_hopeless, is_untouched = False, True
        for key in keys:
            # Only then does every command of the setting run, and count.
            is_chain = not re.search(r"[;|(`\n]|<<|(?<![&>])&(?![&>])", self._text(key).strip())
            commands = list(self.certain([key], depth=0))
            for command in commands:
                for path in filter(None, (self._on_host(command.folder, name) for name in _files_run_by(command))):
                    if not os.path.lexists(path):
                        lacking.setdefault(key, []).append(str(path.relative_to(self.project.tree)))
                        is_hopeless |= is_chain and is_untouched
                is_untouched &= bool(_MAKES_NO_FILE.match(command.line)) and ">" not in self._text(key)
            is_untouched &= not self._text(key) or (is_chain and len(commands) == self._text(key).count("&&") + 1)
        if is_hopeless:
            said = "; ".join(f"'{key}' names {', '.join(names)}" for key, names in lacking.items())
            raise SettingsError(
                f"{self.resolved.origin(next(iter(lacking)))}: {said}, which the sdist lacks",
                hint=f"{IN_A_CHECKOUT}. Or replace each setting in a file for --config, as in "
                + ", ".join(f'{key} = ""' for key in lacking),
            )

    def _text(self, key: str) -> str:
        text: str = getattr(self.resolved.settings, attribute(key))
        if "{" not in text:
            return text
        return cibuildwheel.fill_placeholders(text, project=self.project_path, package=self.package_path)

    def _commands(self, key: str, text: str, folder: str, depth: int) -> Iterator[Command]:
        for argv in scripts.certain_commands(text):
            yield Command(key, argv, folder)
            if argv[0] in ("cd", "pushd", "popd"):
                folder = _joined(folder, argv[-1] or "") if len(argv) == 2 else ""
            name = scripts.script_of(argv)
            if depth and name.endswith((".sh", ".bash")) and (path := self._on_host(folder, name)):
                yield from self._commands(key, self.project.text(path), folder, depth - 1)

    def _on_host(self, folder: str, name: str) -> Path | None:
        path = PurePosixPath(_joined(folder, name))
        return self.project.tree / path.relative_to(paths.PROJECT) if path.is_relative_to(paths.PROJECT) else None


def _joined(folder: str, name: str) -> str:
    return os.path.normpath(os.path.join(folder, name)) if name and (folder or name.startswith("/")) else ""


def _files_run_by(command: Command) -> list[str]:
    if not _PYTEST.match(command.line):
        return [scripts.script_of(command.argv)]
    pairs = zip(command.argv, command.argv[1:], strict=False)
    operands = (word or "" for before, word in pairs if _PLAIN_FLAG.fullmatch(before or "-"))
    return [word.partition("::")[0] for word in operands if word.startswith(f"{paths.PROJECT}/")]


def mentions_manager(project: Project, text: str, depth: int = _DEEPEST_SCRIPT) -> bool:
    """Whether a command, or a script that it names, may call a package manager."""
    named = (name.removeprefix("{project}/").removeprefix("{package}/") for name in re.findall(r"[\w{}./-]+\.sh", text))
    return bool(re.search(rf"\b({'|'.join(managers.MANAGERS)})\b", text)) or (
        depth > 0 and any(mentions_manager(project, project.text(name), depth - 1) for name in named)
    )
