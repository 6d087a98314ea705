"""The steps in which a pipeline runs truewheel. They are the same on every service."""

import shlex
from collections.abc import Sequence

from truewheel.ci.cells import Cell
from truewheel.ci.export.model import DIST, HANDOVER, OUT, PARTS, Pipeline, Step
from truewheel.plan.arguments import shown

REPORTS = f"{OUT}/.reports"
SDIST = f"{PARTS}/sdist"


def install(pipeline: Pipeline) -> Step:
    return Step("Install truewheel", shlex.join(["python", "-m", "pip", "install", pipeline.requirement]))


def check(pipeline: Pipeline) -> Step:
    return Step("Refuse a stale pipeline", f"{pipeline.command} --check {pipeline.fingerprint}")


def check_tag(pipeline: Pipeline) -> Step:
    command = f'truewheel ci check-tag {shlex.join(pipeline.where)} --tag "$TAG"'
    return Step("Refuse to publish without a version's tag", _unless_rehearsal(pipeline) + command)


def sdist(pipeline: Pipeline) -> list[Step]:
    stage = f"truewheel ci stage {shlex.join(pipeline.where)} --sdist {SDIST} --out {HANDOVER}"
    staging = [Step("Pack the sources for other runners", stage)] if pipeline.has_handover else []
    return [Step("Make the sdist", _release(pipeline, f"--sdist-only --out {SDIST}"), builds=True), *staging]


def hermetic(pipeline: Pipeline, unit: Sequence[Cell]) -> Step:
    if pipeline.release:
        command = _release(pipeline, f'--sdist {SDIST} {_only(unit)} --out "{PARTS}/$CELL"')
    else:
        words = shlex.join([*pipeline.where, *pipeline.locking])
        command = f'truewheel ci run {words} {_only(unit)} --reports "{REPORTS}/$CELL"'
    return Step("Build and test", command, builds=True)


def cache_key(pipeline: Pipeline) -> str:
    return f'truewheel ci cache-key {shlex.join(pipeline.where)} --only "$CELL"'


def gather(pipeline: Pipeline) -> Step:
    return Step("Gather the release", _release(pipeline, f"--gather {PARTS} --out {DIST}"), builds=True)


VERIFY = Step("Verify", f"truewheel verify {DIST}")
TRIAL = Step("Upload to TestPyPI", f"truewheel publish {DIST} --repository testpypi")
PUBLISH = Step("Publish", f"truewheel publish {DIST}")


def _only(unit: Sequence[Cell]) -> str:
    return " ".join(['--only "$CELL"', *(f"--only {cell.name}" for cell in unit[1:])])


def _release(pipeline: Pipeline, arguments: str) -> str:
    source = [shown(pipeline.source)] if pipeline.source else []
    words = shlex.join(["truewheel", "release", *source, "--matrix", pipeline.reference, *pipeline.locking])
    # A rehearsal needs no tag, and must not use up the release's version on TestPyPI.
    nightly = " ${REHEARSAL:+--nightly}" if pipeline.may_rehearse else ""
    return f"{words} {arguments} --reports {OUT}{nightly}"


def _unless_rehearsal(pipeline: Pipeline) -> str:
    return 'test -n "$REHEARSAL" || ' if pipeline.may_rehearse else ""
