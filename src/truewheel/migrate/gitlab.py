"""A GitLab pipeline, evaluated for a tag and for the default branch."""

import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import product
from pathlib import Path
from typing import Any

from truewheel.migrate.documents import Reference, items, parse_yaml, read_text, table, text_of
from truewheel.migrate.expressions import condition, truth
from truewheel.migrate.model import Concern, Note, Pipeline, Place, Unreadable
from truewheel.migrate.runners import runner_of
from truewheel.migrate.scripts import MAY_FAIL, JobReader, Lister
from truewheel.migrate.tags import Tags
from truewheel.migrate.unknown import SECRETS, both, is_known, known_parts, shown, unknown
from truewheel.migrate.words import from_powershell

FILE = ".gitlab-ci.yml"
# Keys of a job that do something besides its script.
_OTHER_KEYS = {"trigger": "the pipeline that it triggers", "release": "its release", "after_script": "its after_script"}
_NO_JOBS = ("default", "include", "stages", "variables", "workflow", "spec")
# These may stand at the top, as they may in `default`.
_DEFAULTS = ("image", "services", "cache", "before_script", "after_script")
_VARIABLE = re.compile(r"\$\$|\$(\w+)|\$\{(\w+)\}")
_DEEPEST = 11


def read_pipeline(file: str, text: str, root: Path, tags: Tags, lister: Lister) -> Iterator[Pipeline]:
    doubts: list[Note] = []
    document = _with_includes(parse_yaml(text), file, root, doubts)
    defaults = {key: document[key] for key in _DEFAULTS if key in document} | table(document.get("default"))
    names = [it for it in document if it not in (*_NO_JOBS, *_DEFAULTS) and not text_of(it).startswith(".")]
    tag, branch = (tags.prefix(()) or "") + unknown("the version"), "main"
    for trigger, ref in (("tag", {"CI_COMMIT_TAG": tag}), ("", {"CI_COMMIT_BRANCH": branch})):
        given = {"CI_PIPELINE_SOURCE": "push", "CI_DEFAULT_BRANCH": branch, "CI_PROJECT_DIR": str(root), **ref}
        given["CI_COMMIT_REF_NAME"] = tag if trigger else branch
        pipeline = Pipeline(file, trigger, doubts=list(doubts))
        runs, more = _decide(table(document.get("workflow")), _variables(document.get("variables"), given))
        for name in names if runs is not False else ():
            place = Place(file, text_of(name))
            try:
                job = _referenced(defaults | _extended(document, name), document)
                for row in _rows(job):
                    tables = (document.get("variables"), more, job.get("variables"), row)
                    _read_job(job, tables, given, JobReader(pipeline, place, runner_of(()), root, lister))
            except Unreadable as error:
                pipeline.doubts.append(Note(place, str(error), Concern.WHEELS))
        # Each job waits for the stages before it.
        pipeline.needs = {upload.place: set(pipeline.keepers) for upload in pipeline.uploads}
        pipeline.other_events = ("push",) if pipeline.calls and not trigger else ()
        yield pipeline


def _with_includes(document: dict[str, Any], file: str, root: Path, doubts: list[Note], depth: int = 0) -> Any:
    merged: dict[str, Any] = {}
    for entry in items(document.get("include")):
        local = text_of(entry.get("local") if isinstance(entry, dict) else entry).lstrip("/")
        is_local = local and "://" not in local and ".." not in local and depth < _DEEPEST
        paths = sorted(root.glob(re.sub(r"\*\*(?!/)", "**/*", local))) if is_local else []
        if not paths:
            named = " ".join(map(text_of, entry.values())) if isinstance(entry, dict) else local
            doubts.append(Note(Place(file), f"it includes {named}, which is not in this checkout"))
        for path in paths:
            name = str(path.relative_to(root))
            try:
                merged = _merged(
                    merged, _with_includes(parse_yaml(read_text(path, root)), name, root, doubts, depth + 1)
                )
            except Unreadable as error:
                doubts.append(Note(Place(name), str(error), Concern.WHEELS))
    return _merged(merged, document)


def _merged(below: Any, above: Any) -> Any:
    if not isinstance(below, dict) or not isinstance(above, dict):
        return above
    return below | {key: _merged(below.get(key), value) for key, value in above.items()}


def _extended(document: Mapping[str, Any], name: str, depth: int = 0) -> dict[str, Any]:
    if name not in document or depth > _DEEPEST:
        raise Unreadable(
            f"it extends {name}, which {'extends itself' if name in document else 'is not in this checkout'}"
        )
    job: dict[str, Any] = {}
    for parent in items(table(document[name]).get("extends")):
        job = _merged(job, _extended(document, text_of(parent), depth + 1))
    return table(_merged(job, table(document[name])))


def _referenced(value: Any, document: Mapping[str, Any], depth: int = 0) -> Any:
    """With each `!reference` replaced, and lists within lists flattened."""
    if isinstance(value, Reference):
        if not value or value[0] not in document or depth > _DEEPEST:
            raise Unreadable(f"it refers to {value}, which is not in this checkout")
        found: Any = _extended(document, value[0]) if isinstance(document[value[0]], dict) else document[value[0]]
        for key in value[1:]:
            found = table(found).get(key)
        return _referenced(found, document, depth + 1)
    if isinstance(value, list):
        return [it for item in value for it in items(_referenced(item, document, depth))]
    return {key: _referenced(it, document, depth) for key, it in value.items()} if isinstance(value, dict) else value


def _rows(job: Mapping[str, Any]) -> Iterator[dict[str, Any]]:
    for entry in map(table, items(table(job.get("parallel")).get("matrix")) or [{}]):
        yield from (dict(zip(entry, values, strict=True)) for values in product(*map(items, entry.values())))


def _variables(*tables: Any) -> dict[str, str]:
    given = {text_of(name): value for it in tables for name, value in table(it).items()}
    texts = {name: text_of(it.get("value") if isinstance(it, dict) else it) for name, it in given.items()}
    return {
        name: it if table(given[name]).get("expand") is False else _expanded(it, texts, name)
        for name, it in texts.items()
    }


def _expanded(text: str, variables: Mapping[str, str], *within: str) -> str:
    def value(match: re.Match[str]) -> str:
        if not (name := match[1] or match[2]):
            return "$"
        if name in variables and name not in within:
            return _expanded(variables[name], variables, *within, name)
        # Any other is GitLab's own, the runner's, or one of the project's settings, which may be secret.
        is_secret = re.search(r"TOKEN|SECRET|PASS|KEY", name) and not name.startswith("CI_")
        return unknown(f"{SECRETS}{name}" if is_secret else f"${name}")

    return _VARIABLE.sub(value, text)


def _read_job(job: dict[str, Any], tables: Sequence[Any], given: Mapping[str, str], reader: JobReader) -> None:
    runs, more = _decide(job, _variables(*tables, given))
    if runs is False:
        reader.pipeline.skipped.append(reader.place)
        return
    variables = _variables(*tables, more, given)
    labels = [_expanded(text_of(it), variables) for it in items(job.get("tags"))]
    reader.runner = runner_of([it for it in labels if is_known(it)])
    environment = job.get("environment")
    reader.environment = shown(text_of(environment.get("name") if isinstance(environment, dict) else environment))
    image = job.get("image")
    image = _expanded(text_of(image.get("name") if isinstance(image, dict) else image), variables)
    reader.pythons += re.findall(r"python:(3\.\d+)", image)
    script = "\n".join(text_of(line) for key in ("before_script", "script") for line in items(job.get(key)))
    reader.pipeline.own_variables.update(re.findall(r"\$\{?(\w+)", f"{job.get('image')} {job.get('tags')} {tables}"))
    others: list[str] = []
    calls = len(reader.pipeline.calls)
    reader.run(from_powershell(script) if reader.runner.system == "windows" else script, variables, reader.root, others)
    for line in [*others, *(title for key, title in _OTHER_KEYS.items() if job.get(key))]:
        reader.other_step(line)
    if "artifacts" in job:
        # A job gets the artifacts of earlier ones, which it may only hand on.
        reader.has_wheels |= not others
        reader.keep(str(table(job["artifacts"]).get("paths")))
    if len(reader.pipeline.calls) > calls:
        if runs is None:
            reader.doubt("it was taken to run, although its rules cannot be evaluated")
        if job.get("allow_failure"):
            reader.doubt(MAY_FAIL)
        if not all(map(is_known, labels)):
            reader.doubt(f"its tags cannot be evaluated: {' '.join(labels)}")


def _decide(job: Mapping[str, Any], variables: Mapping[str, str]) -> tuple[bool | None, dict[str, Any]]:
    """Whether the job runs, and the variables of the rule that says so."""
    is_tag, runs = "CI_COMMIT_TAG" in variables, True
    for key, wanted in (("only", True), ("except", False)):
        if refs := items(table(job[key]).get("refs") if isinstance(job.get(key), dict) else job.get(key)):
            names = {"tags", "pushes"} if is_tag else {"branches", "pushes", "main", "master"}
            has_pattern = any(text_of(it).startswith("/") for it in refs)
            matches = not names.isdisjoint(text_of(it).partition("@")[0] for it in refs)
            runs = runs and (matches or (has_pattern and wanted)) == wanted
    is_sure: bool | None = True
    for rule in map(table, items(job.get("rules"))):
        holds, is_never = _holds(text_of(rule.get("if")), variables), rule.get("when") == "never"
        if holds or (holds is None and not is_never):
            return both(runs and not is_never, both(is_sure, holds)), table(rule.get("variables"))
        is_sure = is_sure if holds is False else None
    return runs and "rules" not in job, {}


def _holds(rule: str, variables: Mapping[str, str]) -> bool | None:
    """A rule's `if`, turned into one of GitHub's expressions."""

    def matches(match: re.Match[str]) -> str:
        value = variables.get(match[1], "")
        # A tag is matched as one of the project's own.
        sample = "1.2.3".join(known_parts(value))
        try:
            found = bool(value and re.search(match[3], sample, re.IGNORECASE if match[4] else 0))
        except re.error:
            return "doubt"
        return str(found == (match[2] == "=")).lower()

    text = re.sub(r"\$\{?(\w+)\}?\s*([=!])~\s*/((?:\\.|[^/\\])*)/(i?)", matches, rule)
    text = re.sub(r"""\$\{?(\w+)\}?""", r"variables.\1", text.replace('"', "'"))
    own = {name: unknown("github.repository") for name in ("CI_PROJECT_PATH", "CI_PROJECT_NAMESPACE")}
    return truth(condition(text, {"variables": own | dict(variables)}))
