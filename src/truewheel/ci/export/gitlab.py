"""Pipelines for GitLab CI/CD. Its stages order the jobs, since `needs` takes only fifty."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from truewheel import __version__
from truewheel.ci.export import caches, retests, steps, tags
from truewheel.ci.export.batches import batches
from truewheel.ci.export.handed import RUSTUP, change_folder
from truewheel.ci.export.model import DIST, HANDOVER, OUT, PARTS, Batch, Pipeline, Release, Row, Step, System
from truewheel.ci.export.text import OneLine
from truewheel.errors import SettingsError
from truewheel.plan.arguments import shown
from truewheel.plan.lock import FILE

# GitLab caches only what is below the checkout.
_STORE = ".truewheel"
_RUNNERS = {"macos": ["saas-macos-medium-m1"], "windows": ["saas-windows-medium-amd64"]}
_DOCKER = {"DOCKER_HOST": "tcp://docker:2375", "DOCKER_TLS_CERTDIR": ""}
_NO_CHECKOUT = {"GIT_STRATEGY": "empty", "GIT_SUBMODULE_STRATEGY": "none"}
# Each makes `python` an interpreter that pip may install into.
_PYTHONS = {
    "macos": ['python3 -m venv "$CI_PROJECT_DIR.tools"', 'export PATH="$CI_PROJECT_DIR.tools/bin:$PATH"'],
    "windows": [
        "if (-not (Get-Command py -ErrorAction Ignore)) { choco install -y --no-progress python312 }",
        'py -3 -m venv "$env:CI_PROJECT_DIR.tools"',
        '$env:PATH = "$env:CI_PROJECT_DIR.tools/Scripts;$env:PATH"',
    ],
}
_RUSTUP = ['export PATH="$PATH:$HOME/.cargo/bin"', f"command -v rustup || {RUSTUP}"]
_RUSTUP_ON_WINDOWS = [
    '$env:PATH += ";$env:USERPROFILE/.cargo/bin"',
    "if (-not (Get-Command rustup -ErrorAction Ignore)) { choco install -y --no-progress rustup.install }",
]

_Job = dict[str, Any]


def pipeline(pipeline: Pipeline) -> dict[str, Any]:
    # The runner fetches the large files of git by itself, those of submodules too.
    variables = {"GIT_DEPTH": "0", "GIT_SUBMODULE_STRATEGY": "recursive"}
    if pipeline.release:
        return _release(pipeline, pipeline.release, variables)
    gather = _plain(pipeline, "gather", [f"find {OUT} -name '*.whl'"], _NO_CHECKOUT)
    return {
        "workflow": {"rules": list(_rules(pipeline))},
        "stages": ["check", "build", "gather"],
        "variables": {"TRUEWHEEL_CACHE": f"$CI_PROJECT_DIR/{_STORE}", **variables},
        "check": _plain(pipeline, "check", _lines([steps.install(pipeline), steps.check(pipeline)]), {}),
        **_cells(pipeline),
        "gather": gather | {"when": "always", "artifacts": {"paths": [OUT]}},
    }


def notes(pipeline: Pipeline) -> Iterator[str]:
    release = pipeline.release
    if release and (release.github_release or "github-release" in release.triggers):
        yield "GitLab's pipeline leaves out what the policy says of GitHub releases"
    for line in () if release else pipeline.matrix.pipeline.schedule:
        yield f"GitLab keeps schedules in the project's settings, so add '{line}' there"
    if any(cell.platform == "android" and not cell.runs_on for cell in pipeline.cells):
        yield "GitLab's default runners lack the Android SDK, so give the Android cells a 'runs-on' that has it"


def _rules(pipeline: Pipeline) -> Iterator[OneLine]:
    keys = pipeline.matrix.pipeline
    is_push = _is_from("push")
    if "pull-request" in keys.triggers:
        yield OneLine({"if": _is_from("merge_request_event")})
        yield OneLine({"if": f"{is_push} && $CI_OPEN_MERGE_REQUESTS", "when": "never"})
    if "push" in keys.triggers:
        # As on GitHub, the last glob that matches decides.
        for glob in reversed(keys.branches):
            rule = {"if": f"{is_push} && $CI_COMMIT_BRANCH =~ {tags.branch_regex(glob.removeprefix('!'))}"}
            yield OneLine(rule | ({"when": "never"} if glob.startswith("!") else {}))
        if not keys.branches:
            yield OneLine({"if": is_push})
    if "manual" in keys.triggers:
        yield OneLine({"if": f"{_is_from('web')} || {_is_from('api')}"})
    if keys.schedule:
        yield OneLine({"if": _is_from("schedule")})


def _is_from(source: str) -> str:
    return f'$CI_PIPELINE_SOURCE == "{source}"'


def _release(pipeline: Pipeline, release: Release, variables: dict[str, Any]) -> dict[str, Any]:
    """Only the last jobs get tokens, and no job has a cache."""
    rules: list[_Job] = []
    if "tag" in release.triggers:
        rules.append({"if": f"{_is_from('push')} && $CI_COMMIT_TAG =~ {tags.regex(release)}"})
    if pipeline.may_rehearse:
        rules.append({"if": f'{_is_from("web")} && $PUBLISH == "true"'})
        rules.append({"if": _is_from("web"), "variables": {"REHEARSAL": "yes"}})
        description = "Publish the chosen tag. Otherwise this run is a rehearsal."
        variables["PUBLISH"] = {"description": description, "value": "false", "options": ["false", "true"]}
    if not rules:
        raise SettingsError("the policy's only trigger is GitHub's", hint='add "tag" or "manual" to \'triggers\'')

    making = [steps.check(pipeline), steps.check_tag(pipeline), *steps.sdist(pipeline)]
    sdist = _running(pipeline, "sdist", making, [steps.SDIST, *([HANDOVER] if pipeline.has_handover else [])])
    sdist["variables"] = _DOCKER | {"TAG": "$CI_COMMIT_TAG"}
    jobs = {
        "sdist": sdist,
        **_cells(pipeline),
        **_retests(pipeline),
        "gather": _running(pipeline, "gather", [steps.gather(pipeline)], [DIST]),
    }
    if release.trial_upload:
        jobs["trial"] = _uploading(pipeline, "trial", steps.TRIAL, "testpypi", release.trial_environment)
    jobs["publish"] = _uploading(pipeline, "publish", steps.PUBLISH, "pypi", release.environment)
    if pipeline.may_rehearse:
        jobs["publish"]["rules"] = [{"if": f'{_is_from("push")} || $PUBLISH == "true"'}]
    stages = ["sdist", "build", *(["retest"] if ".retest" in jobs else []), "gather", "trial", "publish"]
    return {"workflow": {"rules": rules}, "stages": stages, "variables": variables, **jobs}


def _uploading(pipeline: Pipeline, stage: str, step: Step, audience: str, environment: str) -> _Job:
    script = _lines([steps.install(pipeline), steps.VERIFY, step])
    return _plain(pipeline, stage, script, {} if pipeline.installs_from_checkout else _NO_CHECKOUT) | {
        "dependencies": ["gather"],
        "id_tokens": {f"{it.upper()}_ID_TOKEN": {"aud": it} for it in (audience, "sigstore")},
        **({"environment": environment} if environment else {}),
    }


def _plain(pipeline: Pipeline, stage: str, script: list[str], variables: dict[str, str]) -> _Job:
    labels = pipeline.matrix.cross.runs_on
    return {
        "stage": stage,
        "image": f"python:{pipeline.python}",
        **({"tags": list(labels)} if labels else {}),
        **({"variables": variables} if variables else {}),
        "script": script,
    }


def _running(pipeline: Pipeline, stage: str, commands: Sequence[Step], paths: list[str]) -> _Job:
    """A job in which truewheel builds. The reports of a release are kept only if it fails."""
    script = _lines([steps.install(pipeline), *commands])
    return _plain(pipeline, stage, script, _DOCKER) | {
        "services": ["docker:dind"],
        "before_script": [_apt("git-lfs")],
        "after_script": [f'test "$CI_JOB_STATUS" = failed || rm -rf {OUT}'],
        "artifacts": {"when": "always", "paths": [*paths, OUT]},
    }


def _cells(pipeline: Pipeline) -> dict[str, _Job]:
    jobs: dict[str, _Job] = {}
    for name, (batch, rows) in batches(pipeline).items():
        jobs[f".{name}"] = _hermetic(pipeline, batch) if batch.is_hermetic else _handed(pipeline, batch)
        jobs |= {row.name if batch.is_hermetic else f"{row.name} (not hermetic)": _row(name, row) for row in rows}
    return jobs


def _retests(pipeline: Pipeline) -> dict[str, _Job]:
    if not (rows := retests.rows(pipeline)):
        return {}
    template = _handed(pipeline, retests.BATCH) | {"stage": "retest"}
    del template["artifacts"]
    system = retests.BATCH.system.title()
    return {".retest": template} | {f"{it.name} on {system}": _row("retest", replace(it, runs_on=())) for it in rows}


def _row(template: str, row: Row) -> OneLine:
    job = {"tags": list(row.runs_on), "allow_failure": row.may_fail, "variables": dict(row.variables)}
    return OneLine({"extends": f".{template}"} | {key: value for key, value in job.items() if value})


def _hermetic(pipeline: Pipeline, batch: Batch) -> _Job:
    job = _running(pipeline, "build", batch.steps, [f"{PARTS}/$CELL"])
    if pipeline.release:
        return job
    del job["after_script"]
    # Unlike GitHub's, these caches are saved again after each job, so a key only has to keep them from growing.
    files = [os.path.normpath(f"{shown(pipeline.matrix.source)}/{it}") for it in (FILE, "pyproject.toml")]
    keys = {"files": files, "prefix": f"truewheel-{__version__}-$CELL"}, "truewheel-$CELL"
    return job | {
        "artifacts": {"when": "always", "paths": [OUT], "reports": {"junit": f"{steps.REPORTS}/$CELL/junit.xml"}},
        "cache": [
            {"key": key, "paths": caches.folders(_STORE, kinds), "when": "always"}
            for key, kinds in zip(keys, (caches.DOWNLOADS, caches.BUILT), strict=True)
        ],
    }


def _handed(pipeline: Pipeline, batch: Batch) -> _Job:
    is_linux, is_windows = batch.kind == "linux", batch.system == "windows"
    # cibuildwheel calls the docker program.
    packages = [*(["docker.io"] if is_linux else []), *([] if pipeline.release else ["git-lfs"])]
    before = _PYTHONS.get(batch.system, [_apt(*packages)] if packages else [])
    rustup = (_RUSTUP_ON_WINDOWS if is_windows else _RUSTUP) if "rust" in batch.tools else []
    literal = {name: OneLine(value=text, expand=False) for name, text in batch.settings.items()}
    endings = ["git config --global core.autocrlf false", "git config --global core.eol lf"]
    job = {
        "stage": "build",
        "image": f"python:{pipeline.python}" if batch.system == "linux" else "",
        "services": ["docker:dind"] if is_linux else [],
        "tags": _RUNNERS.get(batch.system),
        "timeout": batch.minutes and f"{batch.minutes} minutes",
        "variables": (_DOCKER if is_linux else {}) | (_NO_CHECKOUT if pipeline.release else {}) | literal,
        "hooks": {"pre_get_sources_script": endings} if is_windows and not pipeline.release else {},
        "before_script": [*before, *rustup],
        "script": _lines(batch.steps, batch.system),
        "artifacts": {"paths": [f"{PARTS}/$CELL"]} if pipeline.release else {"when": "always", "paths": [OUT]},
    }
    return {key: value for key, value in job.items() if value}


def _lines(commands: Sequence[Step], system: System = "linux") -> list[str]:
    return [
        line
        for step in commands
        for line in ([step.run] if step.folder == "." else [change_folder(step.folder, system), step.run, "popd"])
    ]


def _apt(*packages: str) -> str:
    return f"apt-get update -qq && apt-get install -y -qq {' '.join(packages)}"
