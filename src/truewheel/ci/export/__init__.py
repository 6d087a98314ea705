"""A matrix as a pipeline for a CI service."""

import hashlib
import os
import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from truewheel.ci.export import github, gitlab, retests
from truewheel.ci.export.model import Pipeline
from truewheel.ci.export.options import Options
from truewheel.ci.export.text import as_yaml
from truewheel.ci.origin import holds_secret
from truewheel.errors import SettingsError
from truewheel.files import digest
from truewheel.plan.arguments import shown
from truewheel.settings.model import attribute

_SERVICES: dict[str, Callable[[Pipeline], dict[str, Any]]] = {"github": github.workflow, "gitlab": gitlab.pipeline}
_IN_REPOSITORY = re.compile(r"\bgit (submodule|describe|rev-parse|log|status|clean|checkout|restore|reset|fetch|lfs)\b")


def export(pipeline: Pipeline) -> bytes:
    """Its last line is a checksum of the others, by which a later export knows that nobody has edited it."""
    if holds_secret(pipeline.requirement):
        message = f"{pipeline.matrix.path}: 'install' may hold a password or a token, which a pipeline would publish"
        raise SettingsError(message, hint="leave it out of the address, and give the runner a .netrc or an SSH key")
    _refuse_unusable(pipeline)
    document = _SERVICES[pipeline.service](replace(pipeline, fingerprint=_fingerprint(pipeline)))
    return _with_checksum(f"# Written by `{pipeline.command}`. Do not edit.\n{as_yaml(document)}".encode())


def notes(pipeline: Pipeline) -> list[str]:
    """What the pipeline cannot do as the settings ask."""
    missed = [note for cell in pipeline.cells if cell.handover for note in cell.handover.notes]
    missed += [*_needing_git(pipeline), *retests.notes(pipeline.cells)] if pipeline.release else ()
    return [*dict.fromkeys(missed), *(gitlab if pipeline.service == "gitlab" else github).notes(pipeline)]


def _needing_git(pipeline: Pipeline) -> Iterator[str]:
    options = Options(pipeline.project)
    for cell in pipeline.cells:
        for key in ("before-all", "before-build"):
            hook = getattr(cell.job.settings, attribute(key)) if cell.job else options.get(cell, key)
            if ".git" not in hook.split() and (found := _IN_REPOSITORY.search(hook)) and "git clone" not in hook:
                yield (
                    f"'{key}' runs `{found[0]}`, which will fail in a release: that builds with the submodules' files "
                    f"but without .git. Write `(test ! -e .git || {found[0]} ...)`"
                )


def refuse_stale(pipeline: Pipeline, fingerprint: str) -> None:
    if fingerprint != _fingerprint(pipeline):
        raise SettingsError(
            "this pipeline is stale: the matrix, the policy, the settings or truewheel have changed since its export",
            hint=f"run `{pipeline.command} --output FILE` with the pipeline's file, and commit that",
        )


def is_unedited(path: Path) -> bool:
    content = path.read_bytes().replace(b"\r\n", b"\n")
    return content == _with_checksum(content.rpartition(b"# sha256: ")[0])


def _with_checksum(text: bytes) -> bytes:
    return text + f"# sha256: {hashlib.sha256(text).hexdigest()}\n".encode()


def _fingerprint(pipeline: Pipeline) -> str:
    """Of all that an export says, except where this copy of truewheel came from, which a runner sees differently."""
    return digest(as_yaml(_SERVICES[pipeline.service](replace(pipeline, requirement=pipeline.matrix.install))))


def _refuse_unusable(pipeline: Pipeline) -> None:
    matrix, release = pipeline.matrix, pipeline.release
    paths = (pipeline.reference, shown(matrix.source))
    for path in filter(os.path.isabs, paths):
        raise SettingsError(f"no runner will have {path}", hint="export from the top of the repository")
    names = [label for cell in pipeline.cells for label in cell.runs_on] + list(matrix.cross.runs_on)
    names += [release.tag_prefix or "", release.environment, release.trial_environment] if release else []
    for text in (*paths, matrix.path.stem, pipeline.requirement, *matrix.pipeline.branches, *names):
        # GitHub would evaluate it, and has no way to quote it everywhere.
        if (pipeline.service == "github" and "${{" in text) or "\n" in text:
            raise SettingsError(f"a pipeline cannot hold {text!r} as plain text", hint="rename it")
    for cell in pipeline.cells:
        if not re.fullmatch(r"[\w.+-]+", cell.name, re.ASCII):
            message = f"the cell {cell.name!r} cannot name a job of a pipeline"
            raise SettingsError(message, hint="name configs with letters, digits, '.', '_' and '-'")
    if release and not release.triggers:
        raise SettingsError("the policy's 'triggers' is empty, so nothing would start the pipeline")
    if not release and not (matrix.pipeline.triggers or matrix.pipeline.schedule):
        raise SettingsError(f"{matrix.path}: 'triggers' is empty, so nothing would start the pipeline")
