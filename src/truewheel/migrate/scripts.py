"""What the commands of a job do: which build wheels, which upload them, and which do something else."""

import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import pairwise
from pathlib import Path

from truewheel.migrate.documents import read_text
from truewheel.migrate.model import Call, Note, OtherStep, Pipeline, Place, Runner, Unreadable, Upload
from truewheel.migrate.shell import Command, Shell
from truewheel.migrate.unknown import cannot_know, is_known, known_parts, shown, unknown

# Gives the identifiers that a call of cibuildwheel would print.
Lister = Callable[[Call], list[str]]

MAY_FAIL = "it was allowed to fail, but a release now needs its wheels"

_TOOL = re.compile(r"(cibuildwheel|maturin)(?:\.exe)?(?:\[[\w, -]*\])?\s*(@?[^\w/-].*|)", re.DOTALL)
_LAUNCHER = re.compile(r"python[\d.]*|py|pipx|uvx?|poetry|pdm|pixi|hatch|conda|micromamba|arch|nice|xvfb-run|\ue000.*")
_PINS = re.compile(r"""(?m)(?:^|["'])cibuildwheel(?:\[[\w, -]*\])? *((?:[=<>~!]=?[ ]*[\d.*a-z]+,? *)+)""")
_LOCKED = re.compile(r'name = "cibuildwheel"\nversion = "([^"]+)"')
_UPLOAD = re.compile(r"\b(twine upload|maturin (upload|publish)|(uv|poetry|hatch|flit|pdm) publish)\b")
_REPOSITORY = re.compile(r"(TWINE|MATURIN)_REPOSITORY(_URL)?|UV_PUBLISH_URL")
_PYPI = re.compile(r"|pypi|(https?://)?(upload\.)?pypi(\.python)?\.org(/.*)?", re.IGNORECASE)
_ASSETS = re.compile(r"gh release (upload|create .*(\*|\.whl))")
_PLAIN_BUILD = re.compile(
    r"( -[A-Za-z]*m ?|\b(pipx run|uvx?|poetry|hatch|flit|pdm) |pyproject-)build(?= |$)|\bpip[\d.]* wheel|bdist_wheel"
)
_SDIST = re.compile(r"(setup\.py|maturin|build) (.* )?(sdist|--sdist|-s|-sw)(?= |$)")
_WHEEL = re.compile(r"[ _-]wheel(?= |$)| -s?w(?= |$)")
# Commands that an exported pipeline has its own form of, or that only show something.
_PLUMBING = re.compile(
    r"""(set|ls|dir|tree|cat|wc|which|mkdir|exit|true|shopt|sha\d+sum|udevadm|uname|printenv)\b(?!-)
    | (mv|find)\ .*(\b(dist|artifacts?)\b|wheel|\.whl|\.tar\.gz) | find\b(?!.*\ -(delete|exec))
    | rustup\ (?!.*\b(nightly|beta|1\.\d))
    | git\ (config|fetch|log|tag$|status|describe|submodule|lfs|rev-parse)
    | .*\b(pip[\d.]*\ (install|list|freeze)|(pipx|uv\ tool)\ install|twine\ check|uv\ (sync|venv)|-m\ venv)\b
    | .*\ (--version|-VV?)$ | .*\b(binfmt|qemu-user-static)
    """,
    re.VERBOSE,
)
_DEEPEST = 4


@dataclass
class JobReader:
    """One job of a pipeline, step by step."""

    pipeline: Pipeline
    place: Place
    runner: Runner
    root: Path
    lister: Lister
    environment: str = ""
    pythons: list[str] = field(default_factory=list)
    has_built: bool = False
    # From a plain build, or from another job.
    has_wheels: bool = False
    # That of the cibuildwheel that was last installed, if any was.
    _specifier: str | None = None

    def doubt(self, text: str) -> None:
        self.pipeline.doubts.append(Note(self.place, shown(text)))

    def other_step(self, title: str) -> None:
        self.pipeline.other_steps.append(
            OtherStep(self.place, shown(title).replace(str(self.root), "."), not self.has_built)
        )

    def add(self, call: Call) -> None:
        self.pipeline.calls.append(call)
        self.has_built = True

    def call(self, tool: str, arguments: Sequence[str], variables: Mapping[str, str], folder: Path) -> Call:
        return Call(self.place, tool, tuple(arguments), variables, self.runner, folder, pythons=tuple(self.pythons))

    def upload(self, repository: str, title: str) -> None:
        """To the index that a name or an address stands for."""
        if re.search(r"test[.-]?pypi", repository, re.IGNORECASE):
            self.pipeline.uploads.append(Upload("trial", self.place, self.environment))
        elif _PYPI.fullmatch("".join(known_parts(repository.strip()))):
            self.pipeline.uploads.append(Upload("index", self.place, self.environment))
            if not is_known(repository):
                self.doubt(f"its upload was taken to go to PyPI: {cannot_know(repository)}")
        else:
            self.pipeline.uploads.append(Upload("elsewhere", self.place, self.environment))
            self.other_step(f"{title} (an upload to another index)")

    def attach(self, *, is_draft: bool) -> None:
        self.pipeline.uploads.append(Upload("assets", self.place))
        if is_draft:
            self.doubt("its GitHub release was a draft, and an exported pipeline publishes it at once")

    def build_plainly(self, what: str) -> None:
        self.pipeline.plain_builds.append((self.place, shown(what)))
        self.has_wheels = True

    def keep(self, paths: str) -> None:
        """As artifacts."""
        self.pipeline.keepers.add(self.place)
        if re.search(r"whl\b|wheelhouse", paths) and not self.has_built and not self.has_wheels:
            self.build_plainly("to judge by its artifacts, a step")

    def run(self, script: str, variables: Mapping[str, str], folder: Path, others: list[str], depth: int = 0) -> Shell:
        """`others` gets the commands that truewheel has nothing in place of."""

        def program(command: Command) -> str | None:
            if self._follow(command, shell, others, depth):
                return None
            return self._command(command, others)

        self.pipeline.own_variables.update(re.findall(r"\$\{?(\w+)", script))
        shell, is_early = Shell(variables, folder, program), not self.has_built
        try:
            shell.printed = shell.run(script)
        except (Unreadable, RecursionError):
            self.doubt("one of its scripts is too long to follow")
        if not depth and is_early:
            # What it writes into the checkout may end up in a wheel.
            files = (
                it for it in shell.written if is_known(it) and re.match(r"[\w.]", it.removeprefix(f"{self.root}/"))
            )
            others += [f">{file}" for file in files if not file.isdigit()]
        return shell

    def _follow(self, command: Command, shell: Shell, others: list[str], depth: int) -> bool:
        """Into a script, of the project or of the command, that may build wheels or set variables."""
        match command.words:
            case ["bash" | "sh" | "cmd" | "pwsh", "-c" | "/c" | "//c" | "/C", text]:
                text = text.replace("\\", "/") if command.words[0] == "cmd" else text
            case ["bash" | "sh" | "source" | ".", *rest]:
                text = self._text(command.folder / next((it for it in rest if not it.startswith("-")), ""))
            case _:
                text = self._text(command.folder / command.words[0]) if command.words[0].endswith(".sh") else ""
        if depth > _DEEPEST or not re.search(r"cibuildwheel|maturin|CIBW_|GITHUB_(ENV|OUTPUT)", text):
            return False
        inner = self.run(text, command.variables, command.folder, others, depth + 1)
        for file, written in inner.written.items():
            shell.written[file] += written
        if command.words[0] in ("source", "."):
            shell.exported |= inner.exported
        return True

    def _text(self, path: Path) -> str:
        with suppress(Unreadable, OSError, ValueError):
            return read_text(path, self.root)
        return ""

    def _command(self, command: Command, others: list[str]) -> str | None:
        words = [re.split(r"[/\\]", command.words[0])[-1].removesuffix(".exe"), *command.words[1:]]
        line = " ".join(words)
        if "install" in words:
            self._note_install(words, command.folder)
        tool, specifier, arguments = _tool_in(words)
        if _UPLOAD.search(line):
            named = re.search(r" (?:-r|--repository(?:-url)?|--publish-url|--index)[ =](\S+)", line)
            given = [it for name, it in command.variables.items() if _REPOSITORY.fullmatch(name) and it]
            self.upload(named[1] if named else given[0] if given else "", words[0])
        if tool == "cibuildwheel" and not {"--version", "--help", "--clean-cache"}.intersection(arguments):
            call = replace(self.call(tool, arguments, command.variables, command.folder), specifier=specifier)
            call = call if specifier else replace(call, specifier=self._installed(words, command.folder))
            if "--print-build-identifiers" in arguments:
                return self._listing(call)
            self._add(call, command)
        elif tool == "maturin" and arguments[:1] in (["build"], ["publish"]):
            self._add(self.call(tool, arguments[1:], command.variables, command.folder), command)
        elif _ASSETS.match(line):
            self.attach(is_draft=not {"--draft", "-d"}.isdisjoint(words))
        elif (plain := _PLAIN_BUILD.search(line.partition(" install ")[0])) or _SDIST.search(line):
            if plain and (_WHEEL.search(line) or not _SDIST.search(line)):
                self.build_plainly(f"`{line}`")
        elif not _PLUMBING.match(line) and not _UPLOAD.search(line):
            others.append(line)
        return None

    def _add(self, call: Call, command: Command) -> None:
        self.add(call)
        if not command.is_certain:
            self.doubt(f"its script runs {call.tool} under a condition that cannot be evaluated; it was taken to hold")

    def _listing(self, call: Call) -> str:
        try:
            return "".join(f"{identifier}\n" for identifier in self.lister(call))
        except Unreadable as error:
            self.doubt(f"its list of builds cannot be evaluated: {error}")
            return unknown("cibuildwheel's list of builds")

    def _note_install(self, words: Sequence[str], folder: Path) -> None:
        for before, word in pairwise(words):
            if (match := _TOOL.fullmatch(word)) and match[1] == "cibuildwheel":
                self._specifier = _as_specifier(match[2])
            elif before in ("-r", "--requirement", "-c", "--constraint") or word.startswith("-r"):
                text = self._text(folder / word.removeprefix("-r"))
                self._specifier = pinned[1] if (pinned := _PINS.search(text)) else self._specifier

    def _installed(self, words: Sequence[str], folder: Path) -> str:
        if self._specifier is not None or words[0] in ("pipx", "uvx") or "tool" in words[:2]:
            return self._specifier or ""
        for lock in ("uv.lock", "poetry.lock", "pdm.lock"):
            if locked := _LOCKED.search(self._text(folder / lock)):
                return f"=={locked[1]}"
        return pinned[1] if (pinned := _PINS.search(self._text(folder / "pyproject.toml"))) else ""


def _tool_in(words: list[str]) -> tuple[str, str, list[str]]:
    """Its name, the versions that the command asks for, and its arguments."""
    specifier = ""
    for at, word in enumerate(words if _LAUNCHER.fullmatch(words[0]) else words[:1]):
        if word in ("install", "add", "show", "-c"):
            break
        option, _, value = word.partition("=") if word.startswith("--") else ("", "", word)
        if match := _TOOL.fullmatch(value):
            specifier = _as_specifier(match[2]) or specifier
            if not option and not (at and words[at - 1] in ("--from", "--spec", "--with")):
                return match[1], specifier, words[at + 1 :]
    return "", "", []


def _as_specifier(text: str) -> str:
    return "" if text == "@latest" else re.sub(r"^@(?=\d)", "==", text.strip())
