"""Looking into a run of the tests: a debugger, the stacks of its crashes, its coverage and its artifacts."""

import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path, PurePosixPath

from truewheel.cancellation import TimeLimit
from truewheel.errors import JobError
from truewheel.files import digest
from truewheel.guest import messages, paths, protocol
from truewheel.locks import toolchains
from truewheel.pipeline.attempt import JobContext
from truewheel.pipeline.options import Trial
from truewheel.plan import debugger
from truewheel.plan.arguments import into_sandbox, names_runner
from truewheel.results import Artifacts, Lines, Note, PythonResult
from truewheel.roots.layouts import build_layout
from truewheel.roots.recipes import Parts
from truewheel.sandbox.interface import Tree
from truewheel.sandbox.outputs import output_path, read_output
from truewheel.stages.artifacts import read_artifacts
from truewheel.stages.build import BuiltWheel
from truewheel.stages.test import TestRun, explain_crashes


def tools(context: JobContext, built: BuiltWheel) -> tuple[Tree, ...]:
    """What the tests' sandbox gets besides its root."""
    job, run = context.job, context.run
    # A sanitizer reports crashes itself.
    found = [] if job.settings.sanitizers else [context.installer.crash_recorder(built.environment.job)]
    if run.options.trial and run.options.cache:
        # Apart from the compiler cache, which the tests' requirements must not reach.
        found.append(Tree(run.store.folder("compiler-cache", digest(job.identity, "tests")), paths.REWRITTEN, True))
    if run.options.trial and run.options.trial.has_debugger and built.left:
        # It has no effect on a wheel, so no project's lock pins it.
        parts = Parts(run.store, context.pins, context.guest, toolchains.read_lock)
        found += [parts.get(toolchains.read_lock(debugger.part(job))), Tree(built.left.project, paths.BUILT_PROJECT)]
    return tuple(found)


def steering(context: JobContext, trial: Trial) -> protocol.Steering:
    job, project, takes_input = context.job, context.run.project, trial.stdin is not None
    assert project
    return protocol.Steering(
        arguments=into_sandbox(job, trial.arguments, project.tree, [Path.cwd(), project.folder]),
        is_unnamed=not names_runner(job),
        terminal=trial.terminal,
        takes_input=takes_input,
        debugger=debugger.command(job, takes_input=takes_input) if trial.has_debugger else (),
        is_emulated=job.machines.is_emulated,
    )


def examine(context: JobContext, built: BuiltWheel, run: TestRun, result: PythonResult) -> PythonResult:
    """It records what the tests left, and gives the result the stacks of their crashes."""
    job, timeline = context.job, context.timeline
    for event in read_artifacts(job, run.folder):
        timeline.note(event.text) if isinstance(event, Note) else timeline.record(event)
    if job.settings.artifacts and not any(it.job == job.name for it in timeline.recorded(Artifacts)):
        timeline.note(f"no file that its hooks or tests left matches 'artifacts': {', '.join(job.settings.artifacts)}")
    if job.settings.coverage and built.left:
        timeline.record(*_lines(context, built, run))
    if not run.crashes:
        return result
    cases, stack = explain_crashes(run, partial(_symbolize, context, built))
    timeline.log.say(stack)
    return replace(result, cases=tuple(cases), stack=stack)


def _call(
    context: JobContext, built: BuiltWheel, request: messages.Request[messages.Reply], *trees: Tree
) -> messages.Reply:
    """In the build's root, which has the binary tools. The job's time may be up."""
    guest = replace(context.guest, time_limit=TimeLimit(0, context.run.token))
    left = [Tree(built.left.job, paths.BUILT_JOB)] if built.left else []
    return guest.call(context.installer.root(build_layout(built.environment.job)), request, [*left, *trees])


def _symbolize(context: JobContext, built: BuiltWheel, frames: Sequence[tuple[str, int]]) -> list[list[str]]:
    os.link(built.path, (wheels := context.guest.folder()) / built.path.name)
    trees = Tree(wheels, paths.WHEELS), Tree(context.guest.folder(), paths.JOB, writable=True)
    # The crash is the failure to report.
    with suppress(JobError):
        return _call(context, built, messages.Symbolize(frames, context.job.target.binary_format), *trees)
    return []


def _lines(context: JobContext, built: BuiltWheel, run: TestRun) -> Iterator[Lines]:
    """Of the files that the project has, and not those that its build makes."""
    job, top = context.job, context.run.snapshot(context.job).folder
    counts = _call(context, built, messages.CountLines(job.compiler.gcov), Tree(run.folder, paths.JOB, writable=True))
    counts |= read_output(run.folder, PurePosixPath(paths.PYTHON_LINES).name, dict[str, dict[int, int]]) or {}
    package = os.path.relpath(job.package_path, paths.PROJECT)
    for path, lines in sorted(counts.items()):
        # Compilers are told that the package is at the top.
        names = (os.path.normpath(f"{it}/{os.path.relpath(path, paths.PROJECT)}") for it in (package, "."))
        name = next((it for it in names if os.path.realpath(top / it) == str(top / it) and (top / it).is_file()), "")
        if lines and name and not name.startswith(".."):
            yield Lines(name, output_path(top, name).read_text(errors="replace"), lines)
