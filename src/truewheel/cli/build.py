"""`truewheel build`."""

import shlex
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click

from truewheel.cli import flags
from truewheel.cli.output import say, show_run
from truewheel.cli.status import watching
from truewheel.guest.protocol import Flags
from truewheel.languages.wrapper import wrapper_settings
from truewheel.pipeline.options import Options
from truewheel.pipeline.run import build_wheels
from truewheel.pipeline.staleness import notes_on_plan
from truewheel.plan import commands
from truewheel.plan.jobs import Job
from truewheel.source.project import Project, peek_at


@click.command(epilog="Example: truewheel build example-1.0.tar.gz --python 3.12,3.13")
@flags.source
@flags.config
@flags.python
@flags.build_out
@flags.reports
@flags.building
@flags.driver
def build(out: Path, reports: Path | None, dry_run: bool, **given: Any) -> int:
    """Build, repair and test wheels.

    SOURCE is a project's folder or an sdist; the default is the current folder.
    """
    options = flags.options(**given)
    if click.get_current_context().get_parameter_source("out") is click.core.ParameterSource.ENVIRONMENT:
        say(("note: ", "yellow"), "using CIBW_OUTPUT_DIR", stderr=True)
    if dry_run:
        with peek_at(options.source) as project:
            show_plan(project, options.plan_jobs(project), options, out)
        return 0
    with watching() as observer:
        run = build_wheels(options, out, reports or out / ".reports", observer)
    show_run(run)
    return run.exit_status


def show_plan(project: Project, jobs: Sequence[Job], options: Options, out: Path) -> None:
    for note in notes_on_plan(project, jobs, locked=options.locked):
        say(("note: ", "yellow"), note, stderr=True)
    firsts = {job.configs: job for job in reversed(jobs)}
    for job in jobs:
        is_first = job is firsts[job.configs]
        shared = " (only tested, if an earlier wheel is abi3)" if job.may_share_wheel and not is_first else ""
        say((job.name, "bold"), shared)
        for heading, text in _describe(job, out):
            for number, line in enumerate(text.splitlines()):
                say((f"  {'' if number else heading:<17}", "cyan"), line)


def _describe(job: Job, out: Path) -> list[tuple[str, str]]:
    settings, link = job.settings, wrapper_settings(job)["link"]
    passed = [it.name for it in job.passed]
    backend_options = [
        f"-C{key}={item}"
        for key, value in commands.config_settings(job).items()
        for item in ([value] if isinstance(value, str) else value)
    ]

    def around(program: str, flags: Flags) -> str:
        return f"{program} {shlex.join(flags['first'])} ... {shlex.join(flags['last'])}"

    rows = [
        ("toolchains", f"{job.target.part(job.compiler.name)}, {job.target.system_part}, {job.python_part}"),
        *((name, ", ".join(spec.packages)) for name, spec in (job.chosen_toolchains | job.build_packages).items()),
        ("build-requires", ", ".join(job.build_needs.requirements)),
        ("environment-pass", ", ".join(it if it in passed else f"{it} (not set)" for it in settings.environment_pass)),
        ("environment", "\n".join(f"{name}={word}" for name, word in settings.environment)),
        *commands.hooks(job).items(),
        ("build", f"{job.backend}: build_wheel in {job.package_path} {shlex.join(backend_options)}".rstrip()),
        *((f"compile {it.title}", around(it.command(job), it.flags(job))) for it in job.languages),
        ("link", around(job.compiler.commands["cxx"], link)),
        ("drop-flags", shlex.join(settings.drop_flags)),
        ("repair", commands.repair(job)["command"]),
        ("waive", ", ".join(settings.waive)),
        ("load", f"each module and library, on {job.target.libc}{' under QEMU' if job.machines.is_emulated else ''}"),
    ]
    if job.runs_tests:
        rows += [
            *((name, ", ".join(spec.packages)) for name, spec in job.test_packages.items()),
            ("test-requires", ", ".join(job.test_needs.requirements)),
            ("test-extras", ", ".join(settings.test_extras)),
            ("test-sources", ", ".join(settings.test_sources)),
            ("test-environment", "\n".join(f"{name}={word}" for name, word in settings.test_environment)),
            ("before-test", commands.fill(job, settings.before_test)),
            ("test", commands.test_command(job, "WHEEL")),
            *commands.after_tests(job, "WHEEL").items(),
        ]
    return [*rows, ("output", f"{out / job.label}/")]
