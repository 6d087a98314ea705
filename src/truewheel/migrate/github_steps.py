"""The steps of one job of a GitHub workflow."""

import json
import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import takewhile
from typing import Any

from truewheel.migrate.documents import items, parse_yaml, read_text, table, text_of
from truewheel.migrate.expressions import Partial, condition, evaluate, truth
from truewheel.migrate.model import UNNAMED, Unreadable
from truewheel.migrate.scripts import JobReader
from truewheel.migrate.unknown import cannot_know, is_known, unknown
from truewheel.migrate.words import from_powershell

# Actions that an exported pipeline has its own form of, or needs none of.
_PLUMBING = re.compile(
    r"actions/(checkout|cache|download-artifact|upload-artifact|attest)|docker/setup-qemu|re-actors/|"
    r".*/(setup-(python|uv|rust.*)|rust-toolchain|toolchain|rust-cache|s?ccache-action|harden-runner)$"
)
_ASSETS = re.compile(r".*/(action-gh-release|release-action|upload-release-(action|assets?))$")
_CIBUILDWHEEL_INPUTS = ("config-file", "only")
# The files in which steps leave variables, outputs and folders of programs.
_FILES = {"GITHUB_ENV": "/github/env", "GITHUB_OUTPUT": "/github/output", "GITHUB_PATH": "/github/path"}
DEEPEST = 10


def variables_of(env: Any, contexts: Mapping[str, Any]) -> dict[str, str]:
    return {text_of(name): text_of(value) for name, value in table(evaluate(env, contexts)).items()}


@dataclass
class Steps:
    reader: JobReader
    # The variables that the runner sets.
    given: Mapping[str, str]
    # Those of the workflow and the job, and those that steps have added.
    variables: dict[str, str]
    # The job's `defaults.run`.
    defaults: Mapping[str, Any] = field(default_factory=dict)

    def run(
        self, steps: Any, contexts: Mapping[str, Any], text: str, outer: Mapping[str, str], depth: int = 0
    ) -> dict[str, Any]:
        """Gives the context `steps`. `text` is their file's, and `outer` the variables of a step that holds them."""
        done = Partial("steps")
        for step in map(table, items(steps)):
            inner = {**contexts, "steps": done, "env": self.variables | dict(outer)}
            own = {**outer, **variables_of(step.get("env"), inner)}
            inner["env"] = self.variables | own
            runs = condition(step.get("if"), inner)
            if truth(runs) is False:
                done[text_of(step.get("id"))] = {"outputs": {}, "outcome": "skipped", "conclusion": "skipped"}
                continue
            calls, before = len(self.reader.pipeline.calls), dict(self.variables)
            outputs = self._step(step, inner, text, own, depth)
            done[text_of(step.get("id"))] = {"outputs": outputs, "outcome": "success", "conclusion": "success"}
            if truth(runs) is None:
                changed = (name for name, value in self.variables.items() if before.get(name) != value)
                self.variables |= dict.fromkeys(changed, runs)
                if len(self.reader.pipeline.calls) > calls:
                    self.reader.doubt(f"the step that builds was taken to run: {cannot_know(runs)}")
        return done

    def _step(
        self, step: dict[str, Any], contexts: dict[str, Any], text: str, own: dict[str, str], depth: int
    ) -> dict[str, Any]:
        uses = text_of(step.get("uses"))
        title = text_of(evaluate(step.get("name"), contexts)).strip()
        if "run" in step:
            return self._script(step, contexts, title)
        inputs = variables_of(step.get("with"), contexts)
        if uses.startswith("./") and depth < DEEPEST:
            return self._local_action(uses, inputs, contexts, own, depth)
        return self._action(uses, inputs, contexts["env"], text, title or uses.partition("@")[0])

    def _script(self, step: dict[str, Any], contexts: dict[str, Any], title: str) -> dict[str, Any]:
        reader, outputs = self.reader, Partial(f"steps.{step.get('id')}.outputs")
        script = text_of(evaluate(text_of(step["run"]), contexts))
        folder, shell = (
            text_of(evaluate(step.get(key, self.defaults.get(key)), contexts)) for key in ("working-directory", "shell")
        )
        title = title or next((it.strip() for it in script.splitlines() if it.strip()[:1] not in ("", "#")), "")
        shell = shell or ("pwsh" if reader.runner.system == "windows" else "bash")
        if shell.startswith("python"):
            reader.other_step(title)
            names = re.findall(r"CIBW_\w+", script) if "GITHUB_ENV" in script else []
            self.variables |= dict.fromkeys(names, unknown(f"what the step '{title}' sets"))
            return outputs
        script = from_powershell(script) if shell.startswith(("pwsh", "powershell", "cmd")) else script
        others: list[str] = []
        calls, variables = len(reader.pipeline.calls), {**self.given, **_FILES, **contexts["env"]}
        done = reader.run(script, variables, reader.root / folder, others)
        self.variables |= _assignments(done.written[_FILES["GITHUB_ENV"]])
        outputs |= _assignments(done.written[_FILES["GITHUB_OUTPUT"]])
        for output in done.printed.splitlines():
            if match := re.fullmatch(r"::set-output name=([\w-]+)::(.*)", output):
                outputs[match[1]] = match[2]
        others += ["GITHUB_PATH"] if done.written[_FILES["GITHUB_PATH"]] else []
        builds = len(reader.pipeline.calls) > calls
        if others and not builds and any(str(name).startswith("CIBW_") for name in table(step.get("env"))):
            reader.doubt(f"the step '{title}' sets CIBW_* variables, and was taken to run plain cibuildwheel")
            reader.add(reader.call("cibuildwheel", [], contexts["env"], reader.root / folder))
        if others:
            programs = ", ".join(dict.fromkeys(line.split()[0] for line in others if line.strip()))
            reader.other_step(f"{title} (its other commands: {programs})" if builds else title)
        return outputs

    def _local_action(
        self, uses: str, inputs: dict[str, str], contexts: dict[str, Any], own: dict[str, str], depth: int
    ) -> dict[str, Any]:
        folder = self.reader.root / uses
        try:
            path = next((it for it in [folder / "action.yaml"] if it.is_file()), folder / "action.yml")
            action = parse_yaml(text := read_text(path, self.reader.root))
        except Unreadable as error:
            self.reader.doubt(f"the action {uses} cannot be read: {error}")
            return Partial(f"the output of {uses}")
        if "steps" not in table(action.get("runs")):
            self.reader.other_step(uses)
            return Partial(f"the output of {uses}")
        defaults = {name: table(it).get("default") for name, it in table(action.get("inputs")).items()}
        github = Partial("github", contexts["github"] | {"action_path": str(folder)})
        inner = contexts | {"inputs": variables_of(defaults, contexts) | inputs, "github": github}
        inner["steps"] = self.run(action["runs"]["steps"], inner, text, own, depth + 1)
        outputs = variables_of(
            {name: table(it).get("value") for name, it in table(action.get("outputs")).items()}, inner
        )
        if len(outputs) == 1 and not is_known(*outputs.values()) and (matrix := _matrix_among(inputs)):
            self.reader.doubt(f"the action {uses} was taken to give the whole matrix that it is given")
            return dict.fromkeys(outputs, matrix)
        return outputs

    def _action(
        self, uses: str, inputs: dict[str, str], variables: dict[str, str], text: str, title: str
    ) -> dict[str, Any]:
        reader, name = self.reader, uses.partition("@")[0].lower()
        outputs = Partial(f"the output of {name}")
        if name.endswith("/cibuildwheel"):
            arguments = [f"--{key}={inputs[key]}" for key in _CIBUILDWHEEL_INPUTS if inputs.get(key)]
            call = reader.call("cibuildwheel", [*arguments, inputs.get("package-dir") or "."], variables, reader.root)
            reader.add(replace(call, specifier=_version_of(uses, text)))
        elif name.endswith("/maturin-action"):
            command = inputs.get("command") or "build"
            if command in ("build", "publish"):
                call = reader.call("maturin", [], variables, reader.root / inputs.get("working-directory", ""))
                reader.add(replace(call, inputs={"args": "", **inputs}))
            if command in ("upload", "publish"):
                reader.upload(variables.get("MATURIN_REPOSITORY_URL", variables.get("MATURIN_REPOSITORY", "")), title)
        elif name.endswith("/gh-action-pypi-publish"):
            reader.upload(inputs.get("repository-url", inputs.get("repository_url", "")), title)
        elif _ASSETS.match(name) and any(map(inputs.get, ("files", "file", "artifacts", "asset_path"))):
            reader.attach(is_draft=inputs.get("draft") == "true")
        elif name.endswith("/build-and-inspect-python-package"):
            if inputs.get("skip-wheel") != "true":
                reader.build_plainly(name)
                reader.keep("")
        elif not _PLUMBING.match(name):
            reader.other_step(title)
        elif choice := _choice_of(uses, inputs):
            reader.other_step(f"{title} (for {choice})")
        if name == "actions/upload-artifact" and not re.fullmatch(r"\S*\.tar\.gz\s*", inputs.get("path", "")):
            reader.keep(inputs.get("path", ""))
        reader.has_wheels |= name.endswith("download-artifact")
        if name.endswith(("/setup-python", "/setup-uv")) and (pythons := inputs.get("python-version", "").split()):
            reader.pythons += pythons
            outputs["python-path"] = outputs["python-version"] = pythons[-1]
        return outputs


def _choice_of(uses: str, inputs: Mapping[str, str]) -> str:
    """What an action of plumbing provides that an exported pipeline does not: another repository, or another Rust."""
    name, _, reference = uses.lower().partition("@")
    if name == "actions/checkout":
        return inputs["repository"] if inputs.get("repository") and is_known(inputs["repository"]) else ""
    chosen = inputs.get("toolchain") or reference
    return chosen if re.search("rust|toolchain", name) and re.match(r"nightly|beta|1\.\d", chosen) else ""


def _matrix_among(inputs: Mapping[str, str]) -> str:
    """As JSON. Such an action leaves jobs out of runs that are no release."""
    for text in inputs.values():
        with suppress(Unreadable):
            if isinstance((document := parse_yaml(text)).get("include"), list):
                return json.dumps(document, ensure_ascii=False, default=str)
    return ""


def _version_of(uses: str, text: str) -> str:
    """An action that is pinned by commit has its version in a comment."""
    reference = uses.partition("@")[2]
    comment = re.search(rf"""{re.escape(uses)}["']?[ \t]*#.*?(\d+(?:\.\d+)+\w*)""", text)
    if re.fullmatch(r"v?\d{1,2}(\.\d\w*)*", reference):
        version = reference.removeprefix("v")
    elif comment:
        version = comment[1]
    else:
        return "" if reference == "main" else f"@{reference}"
    return f"=={version}" if version.count(".") > 1 else f"=={version}.*"


def _assignments(text: str) -> dict[str, str]:
    """Lines of `NAME=value`, and blocks from `NAME<<END` to `END`."""
    found, lines = {}, iter(text.splitlines())
    for line in lines:
        if match := re.match(r"([\w-]+)(=|<<)(.*)", line):
            found[match[1]] = match[3] if match[2] == "=" else "\n".join(takewhile(match[3].__ne__, lines))
        elif not is_known(line):
            found[UNNAMED] = line
    return found
