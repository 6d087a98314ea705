"""Carrying over the variables that reached an old build from its job, and keeping secrets out of what is written."""

import re
import shlex
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from truewheel.errors import SettingsError
from truewheel.migrate import options as cibw
from truewheel.migrate.model import UNNAMED, Call, Concern, Note
from truewheel.migrate.unknown import cannot_know, is_known, naming_secrets, secrets_in, unknown
from truewheel.plan.cibuildwheel import find_table
from truewheel.platforms.builds import Build
from truewheel.source.project import Project

# The service sets these again, or they change only what a log shows.
_NEEDLESS = re.compile(
    r"CI|(CIBW|CI|GITHUB|RUNNER|ACTIONS|DOCKER|GIT|TWINE|SCCACHE|CCACHE)_.*|.*COLORS?(_FORCE)?|.*_CACHE_DIR|TERM|PATH"
    r"|PIP_(DISABLE_PIP_VERSION_CHECK|NO_PYTHON_VERSION_WARNING|NO_WARN_SCRIPT_LOCATION|PROGRESS_BAR|NO_INPUT)"
    r"|PYTHONUNBUFFERED|RUST_BACKTRACE|CARGO_(INCREMENTAL|HOME|NET_RETRY)|RUSTC_WRAPPER|SOURCE_DATE_EPOCH|UV_PYTHON"
    r"|UV_(FROZEN|LOCKED|LINK_MODE)|CARGO_(TARGET_DIR|BUILD_TARGET)|PYO3_(CROSS.*|PYTHON)|PYTHON|COLUMNS|.*\W.*"
)
_OF_BUILD_TOOLS = re.compile(
    r".*(FLAGS|_DEPLOYMENT_TARGET)|CC|CXX|FC|SDKROOT|(CMAKE|SKBUILD|SETUPTOOLS|CARGO|RUST|PYO3|MATURIN|VCPKG|PKG_).*"
)
_BUILD_FILES = ("pyproject.toml", "setup.py", "setup.cfg", "CMakeLists.txt", "meson.build", "build.rs", "build.py")
_COMMAND = re.compile(r"before-.*|.*-command")


@dataclass
class Reading:
    """What reading any call needs."""

    project: Project
    root: Path
    # The variables that the pipeline's own steps read.
    own_variables: set[str] = field(default_factory=set)
    notes: list[Note] = field(default_factory=list)
    # The folders of the other projects that the calls build.
    others: list[str] = field(default_factory=list)

    @cached_property
    def table(self) -> cibw.Table:
        """The one that truewheel reads."""
        origin, table, _ = find_table(self.project) or ("cibuildwheel's defaults", {}, None)
        return origin, table

    @cached_property
    def build_files(self) -> str:
        return "\n".join(map(self.project.text, _BUILD_FILES))

    def note(self, call: Call, text: str, concern: Concern = Concern.CHANGED) -> None:
        self.notes.append(Note(call.place, text, concern))

    def note_other_project(self, call: Call, folder: Path) -> None:
        self.others.append(self.project.shown(folder))
        self.note(call, f"it builds another project, in {self.others[-1]}; run init there too")

    def inherited(self, call: Call, options: Mapping[str, str]) -> list[str]:
        """Which of its job's variables may matter to a build that runs on the runner itself."""
        read = set(re.findall(r"\w+", f"{self.build_files} {' '.join(options.values())}"))

        def matters(name: str) -> bool:
            if name in read or _OF_BUILD_TOOLS.fullmatch(name):
                return True
            return name not in self.own_variables and not secrets_in(call.variables[name])

        return [name for name in call.variables if not _NEEDLESS.fullmatch(name) and matters(name)]

    def settle(
        self, call: Call, build: Build, options: Mapping[str, str], passed: Iterable[str]
    ) -> tuple[dict[str, str], tuple[str, ...]]:
        """The options, with the job's variables and without unknown values; and the secrets that they name."""
        if UNNAMED in call.variables:
            self.note(call, f"it may set more variables: {cannot_know(call.variables[UNNAMED])}")
        values = {name: call.variables.get(name, "") for name in passed}
        names = [name for name, it in values.items() if secrets_in(it) or (it and not _NEEDLESS.fullmatch(name))]
        given = cibw.joined((name, _word(call.variables[name])) for name in names)
        options = {**options, "environment": f"{given} {options.get('environment', '')}"}
        settled: dict[str, str] = {}
        secrets: list[str] = []
        for key, text in options.items():
            is_command = bool(_COMMAND.fullmatch(key))
            text = text.replace(str(self.root), "{project}" if is_command else unknown("the folder of the checkout"))
            form = "%{}%" if is_command and build.platform == "windows" else "${{{}}}"
            try:
                pairs = cibw.assignments(text) if key in cibw.ENVIRONMENTS else None
                parts = [text] if pairs is None else [f"{name}={_expandable(word)}" for name, word in pairs]
            except SettingsError as error:
                self.note(call, f"'{key}' was not carried over: {error.message}", Concern.LEFT)
                continue
            if "linux" not in build.platform and (is_command or key in cibw.ENVIRONMENTS):
                parts = [it.replace(unknown("runner.temp"), form.format("RUNNER_TEMP")) for it in parts]
            kept = [it for it in parts if self._can_write(call, key, it, naming_secrets(it, form))]
            secrets += [name for part in kept for name in secrets_in(part)]
            # One that only hands a secret on under its own name says nothing.
            texts = [naming_secrets(it, form) for it in kept]
            if kept or key in cibw.ENVIRONMENTS:
                settled[key] = " ".join(it for it in texts if not re.fullmatch(r'(\w+)="?\$\{\1\}"?', it))
        if "environment-pass" in settled:
            rest = [name for name in settled["environment-pass"].split() if name not in names]
            settled["environment-pass"] = " ".join(dict.fromkeys([*rest, *secrets]))
        return settled, tuple(dict.fromkeys(secrets))

    def _can_write(self, call: Call, key: str, original: str, text: str) -> bool:
        what = f"the variable {text.partition('=')[0]}" if key in cibw.ENVIRONMENTS else f"'{key}'"
        if not is_known(text):
            self.note(call, f"{what} was not carried over: {cannot_know(text)}", Concern.LEFT)
        elif secrets_in(original) and key not in cibw.ENVIRONMENTS and not _COMMAND.fullmatch(key):
            self.note(call, f"{what} was not carried over: it holds the secret {secrets_in(original)[0]}", Concern.LEFT)
        else:
            return True
        return False


def _word(value: str) -> str:
    return shlex.quote(value) if is_known(value) else _double_quoted(value)


def _expandable(word: str) -> str:
    """A variable that takes the place of an unknown value must not stand between single quotes."""
    return re.sub(r"""\"[^"]*"|'([^']*)'""", lambda it: it[0] if is_known(it[1]) else _double_quoted(it[1]), word)


def _double_quoted(text: str) -> str:
    return '"' + re.sub(r'(["$`\\])', r"\\\1", text) + '"'
