"""A GitHub workflow, evaluated for each event that may make a release."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from graphlib import CycleError, TopologicalSorter
from pathlib import Path
from typing import Any

from truewheel.migrate.documents import items, parse_yaml, read_text, table, text_of
from truewheel.migrate.expressions import Partial, condition, evaluate, truth
from truewheel.migrate.github_steps import DEEPEST, Steps, variables_of
from truewheel.migrate.model import Concern, Note, OtherStep, Pipeline, Place, Unreadable
from truewheel.migrate.runners import names_system, runner_of
from truewheel.migrate.scripts import MAY_FAIL, JobReader, Lister
from truewheel.migrate.strategy import combinations
from truewheel.migrate.tags import Tags
from truewheel.migrate.unknown import cannot_know, is_known, shown, unknown

FOLDER = ".github/workflows"
_SYSTEMS = {"linux": "Linux", "macos": "macOS", "windows": "Windows"}
_OF_RELEASES = ("push", "release", "workflow_dispatch", "workflow_call")
_BUILDS = re.compile(r"cibuildwheel|maturin|CIBW_")
# The members of `github` that a runner also sets as variables.
_VARIABLES = ("event_name", "ref", "ref_name", "ref_type", "workspace")


def read_workflow(file: str, text: str, root: Path, tags: Tags, lister: Lister) -> Iterator[Pipeline]:
    workflow = parse_yaml(text)
    events = _events(workflow)
    patterns = tuple(map(text_of, items(events.get("push", {}).get("tags"))))
    for trigger, github, inputs in _occasions(events, tags.prefix(patterns) or ""):
        others = tuple(it for it in events if it not in _OF_RELEASES or (not trigger and it == github["event_name"]))
        pipeline = Pipeline(file, trigger, patterns, bool(patterns) or "release" in events, others)
        known = {"workspace": str(root), "head_ref": "", "base_ref": "", "token": unknown("secrets.GITHUB_TOKEN")}
        contexts = {"github": Partial("github", known | github), "inputs": inputs, "secrets": Partial("secrets")}
        _Run(pipeline, root, lister).workflow(workflow, text, Place(file), contexts | {"vars": Partial("vars")})
        yield pipeline


def _events(workflow: Mapping[str, Any]) -> dict[str, dict[str, Any]]:
    on = workflow.get("on")
    return {text_of(name): table(table(on).get(text_of(name))) for name in table(on) or items(on)}


def _occasions(events: Mapping[str, dict[str, Any]], prefix: str) -> Iterator[tuple[str, dict[str, Any], Any]]:
    """For each, a policy's name for it, the context `github`, and the inputs."""

    def github(event: str, kind: str, name: str, **payload: Any) -> dict[str, Any]:
        payload = {"pull_request": None, "inputs": None, "release": None, "action": None, "schedule": None} | payload
        ref = f"refs/{'tags' if kind == 'tag' else 'heads'}/{name}" if is_known(kind) else f"refs/{name}"
        known = {"ref": ref, "ref_name": name, "ref_type": kind}
        return known | {"event_name": event, "event": Partial("github.event", payload | {"ref": ref})}

    tag, branch, push = prefix + unknown("the version"), unknown("the branch"), events.get("push")
    by_tag, by_branch = ({f"{it}-ignore", it}.intersection(push or ()) for it in ("tags", "branches"))
    has_tags = push is not None and (by_tag or not by_branch) and "**" not in items(push.get("tags-ignore"))
    if has_tags:
        yield "tag", github("push", "tag", tag), {}
    if "release" in events:
        types = items(events["release"].get("types")) or ["published"]
        release = Partial("github.event.release", {"tag_name": tag, "prerelease": False, "draft": False})
        action = "published" if "published" in types else types[0]
        yield "github-release", github("release", "tag", tag, action=action, release=release), {}
    if "workflow_dispatch" in events:
        inputs = _inputs(events["workflow_dispatch"], {})
        # Where nothing else starts it for a tag, someone may.
        ref = ("branch", branch) if has_tags or "release" in events else (unknown("the ref"), unknown("the ref"))
        yield "manual", github("workflow_dispatch", *ref, inputs={it: text_of(inputs[it]) for it in inputs}), inputs
    if push is not None and (by_branch or not by_tag):
        yield "", github("push", "branch", branch), {}
    elif others := [it for it in events if it not in _OF_RELEASES]:
        yield "", github(others[0], "branch", branch, action=unknown("the action")), {}


def _inputs(event: Mapping[str, Any], given: Mapping[str, Any]) -> dict[str, Any]:
    def default(name: str, spec: Mapping[str, Any]) -> Any:
        empty = {"boolean": False, "number": 0}.get(text_of(spec.get("type")), "")
        return spec.get("default", unknown(f"inputs.{name}") if spec.get("required") and empty == "" else empty)

    return {name: default(name, table(spec)) for name, spec in table(event.get("inputs")).items()} | dict(given)


@dataclass(frozen=True)
class _Run:
    pipeline: Pipeline
    root: Path
    lister: Lister
    depth: int = 0

    def workflow(self, workflow: dict[str, Any], text: str, caller: Place, contexts: dict[str, Any]) -> dict[str, Any]:
        """Gives each job's result and outputs."""
        self.pipeline.own_variables.update(re.findall(r"(?:\$\{?|\benv[.:])(\w+)", text))
        jobs = {text_of(name): table(job) for name, job in table(workflow.get("jobs")).items()}
        needs = {name: [it for it in items(job.get("needs")) if text_of(it) in jobs] for name, job in jobs.items()}
        try:
            TopologicalSorter(needs).prepare()
        except CycleError:
            raise Unreadable("its jobs wait for each other") from None
        contexts = contexts | {"env": variables_of(workflow.get("env"), contexts)}
        done: dict[str, Any] = {}
        while len(done) < len(jobs):
            name = next(name for name in jobs if name not in done and set(needs[name]) <= set(done))
            place, *waited = (Place(caller.file, f"{caller.job}/{it}".lstrip("/")) for it in (name, *needs[name]))
            self.pipeline.needs.setdefault(place, set()).update(waited)
            self.pipeline.needs.setdefault(caller, set()).add(place)
            inner = contexts | {"needs": {it: done[it] for it in needs[name]}}
            done[name] = self._job(jobs[name], workflow, text, place, inner)
        return done

    def _job(
        self, job: dict[str, Any], workflow: dict[str, Any], text: str, place: Place, contexts: dict[str, Any]
    ) -> dict[str, Any]:
        runs = condition(job.get("if"), contexts)
        is_left_out = any(it["result"] == "skipped" for it in contexts["needs"].values())
        if truth(runs) is False or (is_left_out and not re.search(r"(always|cancelled)\(", text_of(job.get("if")))):
            self.pipeline.skipped.append(place)
            return {"result": "skipped", "outputs": {}}
        outputs, calls = Partial(f"needs.{place.job}.outputs"), len(self.pipeline.calls)
        try:
            matrices = combinations(evaluate(table(job.get("strategy")).get("matrix"), contexts))
            for number, matrix in enumerate(matrices):
                inner = contexts | {"matrix": matrix, "strategy": {"job-index": number, "job-total": len(matrices)}}
                if "uses" in job:
                    outputs |= self._called(job, place, inner)
                else:
                    outputs |= self._steps(job, workflow, text, place, inner)
        except Unreadable as error:
            if _BUILDS.search(str(job)) or re.search("wheel|publish", f"{place.job} {job.get('uses')}"):
                self.pipeline.doubts.append(Note(place, shown(str(error)), Concern.WHEELS))
            else:
                self.pipeline.other_steps.append(OtherStep(place, "all of them"))
        if truth(runs) is None and len(self.pipeline.calls) > calls:
            self.pipeline.doubts.append(Note(place, f"it was taken to run: {cannot_know(runs)}"))
        return {"result": "success", "outputs": outputs}

    def _called(self, job: dict[str, Any], place: Place, contexts: dict[str, Any]) -> dict[str, str]:
        uses = text_of(job["uses"])
        if not uses.startswith("./") or self.depth >= DEEPEST:
            raise Unreadable(f"it calls {uses.partition('@')[0]}, which is not in this checkout")
        try:
            workflow = parse_yaml(text := read_text(self.root / uses, self.root))
        except Unreadable as error:
            raise Unreadable(f"{uses} cannot be read: {error}") from None
        event = _events(workflow).get("workflow_call", {})
        inputs = evaluate(_inputs(event, {}), contexts) | table(evaluate(job.get("with"), contexts))
        secrets = contexts["secrets"] if job.get("secrets") == "inherit" else evaluate(job.get("secrets"), contexts)
        inner = {"github": contexts["github"], "vars": contexts["vars"], "inputs": inputs, "secrets": table(secrets)}
        jobs = _Run(self.pipeline, self.root, self.lister, self.depth + 1).workflow(workflow, text, place, inner)
        values = {name: table(it).get("value") for name, it in table(event.get("outputs")).items()}
        return variables_of(values, inner | {"jobs": jobs})

    def _steps(
        self, job: dict[str, Any], workflow: dict[str, Any], text: str, place: Place, contexts: dict[str, Any]
    ) -> dict[str, str]:
        runs_on = evaluate(job.get("runs-on"), contexts)
        labels = list(map(text_of, items(runs_on.get("labels") if isinstance(runs_on, dict) else runs_on)))
        runner = runner_of([shown(it) for it in labels])
        if not all(map(is_known, labels)):
            runner = replace(runner, labels=())
        environment = evaluate(job.get("environment"), contexts)
        name = text_of(environment.get("name") if isinstance(environment, dict) else environment)
        reader = JobReader(self.pipeline, place, runner, self.root, self.lister, name if is_known(name) else "")
        machine = {"os": _SYSTEMS[runner.system], "arch": "ARM64" if runner.is_arm else "X64"}
        contexts = contexts | {"runner": Partial("runner", machine), "job": Partial("job")}
        given = {f"GITHUB_{key.upper()}": contexts["github"][key] for key in _VARIABLES}
        given |= {f"RUNNER_{key.upper()}": value for key, value in machine.items()}
        outer, own = (table(table(it.get("defaults")).get("run")) for it in (workflow, job))
        steps = Steps(reader, given, contexts["env"] | variables_of(job.get("env"), contexts), outer | own)
        calls = len(self.pipeline.calls)
        contexts["steps"] = steps.run(job.get("steps"), contexts, text, {})
        if len(self.pipeline.calls) > calls:
            if not all(map(is_known, labels)):
                reader.doubt(f"its runner was taken for one with {machine['os']}: {cannot_know(' '.join(labels))}")
            elif not names_system(labels):
                reader.doubt(f"its runner, {' '.join(labels) or 'which has no label'}, was taken for one with Linux")
            if truth(evaluate(job.get("continue-on-error"), contexts)):
                reader.doubt(MAY_FAIL)
            if job.get("container") or job.get("services"):
                reader.other_step("its container and services")
        return variables_of(job.get("outputs"), contexts | {"env": steps.variables})
