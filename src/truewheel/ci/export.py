"""A matrix as a pipeline for a CI service: one job for each cell, and one that gathers the wheels."""

import hashlib
import os
import re
import shlex
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import yaml

from truewheel import __version__
from truewheel.ci.cells import Cell, with_providers
from truewheel.ci.matrix import Matrix
from truewheel.ci.origin import holds_secret
from truewheel.ci.run import shown
from truewheel.errors import SettingsError
from truewheel.store.disk import FORMAT

_HOST_PYTHON = "3.12"
_OUT = "wheelhouse"
_CIBUILDWHEEL = '"cibuildwheel>=4.4,<5"'
# The first is the same for many cells. Resolutions are left out, or a pipeline would never see a new release.
_DOWNLOADS = ("conda-packages", "downloads")
_BUILT = ("compiler-cache", "results", "history", "built", "seals")
_UPLOAD, _DOWNLOAD = "actions/upload-artifact@v7", "actions/download-artifact@v8"
_ATTEST = "actions/attest-build-provenance@v3"
_SIGNING = {"contents": "read", "id-token": "write", "attestations": "write"}
_GITHUB_RUNNERS = {"macos": "macos-latest", "windows": "windows-latest"}
_GITLAB_RUNNERS = {"macos": "saas-macos-medium-m1", "windows": "saas-windows-medium-amd64"}


@dataclass(frozen=True)
class Pipeline:
    """The current folder must be the top of the repository."""

    service: str
    matrix: Matrix
    cells: Sequence[Cell]
    # The flags of `ci run` that say where things are.
    flags: Sequence[str]
    # With one, the pipeline releases such tags.
    tag_prefix: str | None
    # What `pip install` is given.
    requirement: str
    version: str = __version__

    @cached_property
    def _needed(self) -> dict[str, list[Cell]]:
        return with_providers(self.cells)

    @property
    def python(self) -> str:
        """A matrix that names none means the running one."""
        return _HOST_PYTHON if self.matrix.cross.pythons else f"3.{sys.version_info.minor}"

    @property
    def install(self) -> str:
        return shlex.join(["python", "-m", "pip", "install", self.requirement])

    def title(self, cell: Cell) -> str:
        return cell.name if cell.job else f"{cell.name} (not hermetic)"

    def script(self, cell: Cell) -> list[str]:
        if not cell.job:
            install = f"python -m pip install {_CIBUILDWHEEL}"
            return [install, f'python -m cibuildwheel --output-dir {_OUT} "$SOURCE"']
        only = [word for it in self._needed[cell.name] for word in ("--only", it.name)]
        run = ["truewheel", "ci", "run", self.matrix.reference, *self.flags, *only]
        return [self.install, shlex.join([*run, "--reports", self.reports(cell)])]

    def variables(self, cell: Cell) -> dict[str, str]:
        if cell.job:
            return {}
        return {"SOURCE": shown(self.matrix.source), "CIBW_BUILD": " ".join(cell.wheels)}

    def reports(self, cell: Cell) -> str:
        return f"{_OUT}/.reports/{cell.name}"

    def downloads_key(self, cell: Cell) -> str:
        assert cell.job
        settings = cell.job.settings
        return f"truewheel-{self.version}-{settings.toolchain}-{settings.target}-{cell.python.abi}"


def _folders(store: str, kinds: Sequence[str]) -> list[str]:
    return [f"{store}/{FORMAT}/{kind}" for kind in kinds]


def _github(pipeline: Pipeline) -> dict[str, Any]:
    store = "~/.cache/truewheel"

    def cache(kinds: Sequence[str], key: str, version: str) -> dict[str, Any]:
        keys = {"key": f"{key}:{version}", "restore-keys": f"{key}:"}
        return {"uses": "actions/cache@v5", "with": {"path": "\n".join(_folders(store, kinds)), **keys}}

    def upload(name: str) -> dict[str, Any]:
        files = {"name": name, "path": _OUT, "include-hidden-files": True, "if-no-files-found": "ignore"}
        return {"if": "${{ !cancelled() }}", "uses": _UPLOAD, "with": files}

    def job(cell: Cell) -> dict[str, Any]:
        steps = _github_start(pipeline.python)
        if cell.job:
            steps.append(cache(_DOWNLOADS, pipeline.downloads_key(cell), "${{ hashFiles('**/truewheel.lock') }}"))
            steps.append(cache(_BUILT, f"truewheel-{cell.name}", "${{ github.sha }}"))
        steps += [{"run": line} for line in pipeline.script(cell)]
        if cell.job:
            summary = shlex.quote(f"{pipeline.reports(cell)}/summary.md")
            steps.append({"if": "${{ !cancelled() }}", "run": f'cat {summary} >> "$GITHUB_STEP_SUMMARY"'})
        return {
            "name": pipeline.title(cell),
            "runs-on": _GITHUB_RUNNERS.get(cell.platform, "ubuntu-latest"),
            **({"continue-on-error": True} if cell.may_fail else {}),
            **({"env": variables} if (variables := pipeline.variables(cell)) else {}),
            "steps": [*steps, upload(f"cell-{cell.name}")],
        }

    jobs = {_github_id(cell.name): job(cell) for cell in pipeline.cells}
    download = {"uses": _DOWNLOAD, "with": {"pattern": "cell-*", "merge-multiple": True, "path": _OUT}}
    attest = {
        "if": "${{ github.ref_type == 'tag' && !github.event.repository.private "
        "&& !contains(needs.*.result, 'failure') }}",
        "uses": _ATTEST,
        "with": {"subject-path": f"{_OUT}/**/*.whl"},
    }
    gather = {
        "needs": list(jobs),
        "if": "${{ !cancelled() }}",
        "runs-on": "ubuntu-latest",
        "permissions": dict(_SIGNING),
        "steps": [download, upload(_OUT), attest],
    }
    return {
        "name": pipeline.matrix.path.stem,
        "on": ["push", "pull_request", "workflow_dispatch"],
        "permissions": {"contents": "read"},
        "defaults": {"run": {"shell": "bash"}},
        "jobs": jobs | {"gather": gather},
    }


def _github_start(python: str) -> list[dict[str, Any]]:
    # All of the history, for versions that come from git.
    everything = {"fetch-depth": 0, "submodules": "recursive", "persist-credentials": False}
    return [
        {"uses": "actions/checkout@v6", "with": everything},
        {"uses": "actions/setup-python@v6", "with": {"python-version": python}},
    ]


def _github_release(pipeline: Pipeline, tag_prefix: str) -> dict[str, Any]:
    """Only the second job, which runs nothing of the project's build, may sign and publish."""
    start = [*_github_start(pipeline.python), {"run": pipeline.install}]
    source = [pipeline.flags[pipeline.flags.index("--source") + 1]] if "--source" in pipeline.flags else []
    words = ["truewheel", "release", *source, "--matrix", pipeline.matrix.reference, "--out", "dist", "--reports", _OUT]
    build = [
        {"run": shlex.join([*words, *(flag for flag in pipeline.flags if flag == "--locked")])},
        {"uses": _UPLOAD, "with": {"name": "release", "path": "dist", "include-hidden-files": True}},
        {"if": "${{ failure() }}", "uses": _UPLOAD, "with": {"name": "reports", "path": _OUT}},
    ]
    publish = [
        {"uses": _DOWNLOAD, "with": {"name": "release", "path": "dist"}},
        {"run": "truewheel verify dist"},
        {
            "if": "${{ !github.event.repository.private }}",
            "uses": _ATTEST,
            "with": {"subject-checksums": "dist/SHA256SUMS"},
        },
        {"run": "truewheel publish dist"},
    ]
    pattern = re.sub(r"[*?+\[\]!\\]", r"\\\g<0>", tag_prefix)
    return {
        "name": "release",
        "on": {"push": {"tags": [f"{pattern}[0-9]*", f"{pattern}v[0-9]*"][: 1 if tag_prefix else 2]}},
        "permissions": {"contents": "read"},
        "jobs": {
            "build": {"runs-on": "ubuntu-latest", "steps": [*start, *build]},
            "publish": {
                "needs": "build",
                "runs-on": "ubuntu-latest",
                "environment": "pypi",
                "permissions": dict(_SIGNING),
                "steps": [*start, *publish],
            },
        },
    }


def _github_id(name: str) -> str:
    """Ids allow few characters, and different names must keep different ones."""
    return re.sub(r"[^A-Za-z0-9_-]", lambda match: "--" if match[0] == "+" else f"_{ord(match[0]):x}_", name)


def _gitlab(pipeline: Pipeline) -> dict[str, Any]:
    # GitLab caches only what is below the checkout.
    store = ".truewheel"
    docker_in_docker = {
        "image": f"python:{pipeline.python}",
        "services": ["docker:dind"],
    }
    docker_variables = {"DOCKER_HOST": "tcp://docker:2375", "DOCKER_TLS_CERTDIR": ""}

    def job(cell: Cell) -> dict[str, Any]:
        runner = _GITLAB_RUNNERS.get(cell.platform)
        literal = {name: {"value": value, "expand": False} for name, value in pipeline.variables(cell).items()}
        described: dict[str, Any] = {
            "stage": "build",
            **({"tags": [runner]} if runner else docker_in_docker),
            **({"allow_failure": True} if cell.may_fail else {}),
            "variables": literal if runner else docker_variables | literal,
            # cibuildwheel calls the docker program.
            "script": [
                *(["apt-get update && apt-get install -y docker.io"] if cell.platform == "musllinux" else []),
                *pipeline.script(cell),
            ],
            "artifacts": {"when": "always", "paths": [_OUT]},
        }
        if cell.job:
            described["artifacts"]["reports"] = {"junit": f"{pipeline.reports(cell)}/junit.xml"}
            described["cache"] = [
                {"key": key, "paths": _folders(store, kinds), "when": "always"}
                for key, kinds in ((pipeline.downloads_key(cell), _DOWNLOADS), (f"truewheel-{cell.name}", _BUILT))
            ]
        return described

    gather = {
        "stage": "gather",
        "image": f"python:{pipeline.python}",
        "when": "always",
        "variables": {"GIT_STRATEGY": "none"},
        "script": [f"find {_OUT} -name '*.whl'"],
        "artifacts": {"paths": [_OUT]},
    }
    return {
        "stages": ["build", "gather"],
        "variables": {
            "TRUEWHEEL_CACHE": f"$CI_PROJECT_DIR/{store}",
            "GIT_DEPTH": "0",
            "GIT_SUBMODULE_STRATEGY": "recursive",
        },
        **{pipeline.title(cell): job(cell) for cell in pipeline.cells},
        "gather": gather,
    }


SERVICES: dict[str, Callable[[Pipeline], dict[str, Any]]] = {"github": _github, "gitlab": _gitlab}


class _Dumper(yaml.SafeDumper):
    def ignore_aliases(self, data: object) -> bool:
        return True

    def represent_str(self, data: str) -> yaml.ScalarNode:
        return self.represent_scalar("tag:yaml.org,2002:str", data, style="|" if "\n" in data else None)


_Dumper.add_representer(str, _Dumper.represent_str)


def export(pipeline: Pipeline) -> bytes:
    """Its last line is a checksum of the others, by which a later export knows that nobody has edited it."""
    if holds_secret(pipeline.requirement):
        message = f"{pipeline.matrix.path}: 'install' may hold a password or a token, which a pipeline would publish"
        raise SettingsError(message, hint="leave it out of the address, and give the runner a .netrc or an SSH key")
    return _with_checksum(_text(pipeline))


def _with_checksum(text: bytes) -> bytes:
    return text + f"# sha256: {hashlib.sha256(text).hexdigest()}\n".encode()


def is_unedited(path: Path, pipeline: Pipeline) -> bool:
    """An export of version 0.1.0 has no checksum, so it counts only if it is that version's for this very matrix."""
    content = path.read_bytes().replace(b"\r\n", b"\n")
    if content == _with_checksum(content.rpartition(b"# sha256: ")[0]):
        return True
    requirements = (pipeline.requirement, "truewheel==0.1.0")
    return any(content == _text(replace(pipeline, version="0.1.0", requirement=it)) for it in requirements)


def _text(pipeline: Pipeline) -> bytes:
    service, matrix, flags, tag_prefix = pipeline.service, pipeline.matrix, pipeline.flags, pipeline.tag_prefix
    if matrix.reference != matrix.path.stem:
        matrix = replace(matrix, reference=shown(matrix.path))
    for path in filter(os.path.isabs, (matrix.reference, *flags)):
        raise SettingsError(f"no runner will have {path}", hint="export from the top of the repository")
    for text in (
        matrix.reference,
        matrix.path.stem,
        pipeline.requirement,
        shown(matrix.source),
        tag_prefix or "",
        *flags,
    ):
        # GitHub would evaluate it, and has no way to quote it everywhere.
        if (service == "github" and "${{" in text) or "\n" in text:
            raise SettingsError(f"a pipeline cannot hold {text!r} as plain text", hint="rename it")
    for cell in pipeline.cells:
        if not re.fullmatch(r"[\w.+-]+", cell.name, re.ASCII):
            message = f"the cell {cell.name!r} cannot name a job of a pipeline"
            raise SettingsError(message, hint="name configs with letters, digits, '.', '_' and '-'")
    pipeline, release = replace(pipeline, matrix=matrix), [] if tag_prefix is None else ["--release"]
    command = shlex.join(["truewheel", "ci", "export", service, matrix.reference, *flags, *release])
    document = SERVICES[service](pipeline) if tag_prefix is None else _github_release(pipeline, tag_prefix)
    body = yaml.dump(document, Dumper=_Dumper, sort_keys=False, width=1000, allow_unicode=True)
    return f"# Written by `{command}`. Do not edit.\n{body}".encode()
