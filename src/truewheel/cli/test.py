"""`truewheel test`."""

import os
import stat
from functools import partial
from pathlib import Path
from typing import Any

import click

from truewheel.cli import flags
from truewheel.cli.output import say, show_coverage, show_failure, show_failures
from truewheel.cli.status import watching
from truewheel.cli.terminal import keyboard, terminal_size, with_words
from truewheel.pipeline.options import Trial
from truewheel.results import Run
from truewheel.source.outputs import OF_TESTS, REPORTS


@click.command(cls=with_words("ARGS"), epilog="Example: truewheel test --watch -- -k hash -x")
@flags.source
@flags.config
@flags.python
@click.option("--watch", is_flag=True, help="Do so again at each save, until Ctrl-C.")
@click.option("--debugger", is_flag=True, help="Run the tests under gdb, with debug information.")
@click.option(
    "--reports",
    metavar="DIR",
    type=flags.FOLDER,
    default=f"wheelhouse/{REPORTS}/{OF_TESTS}",
    callback=flags.only_reports,
    help=f"For reports and logs. Default: wheelhouse/{REPORTS}/{OF_TESTS}",
)
@flags.sandbox
@flags.jobs
@flags.no_cache
@flags.offline
@flags.locked
@flags.refresh
@flags.timeout
@flags.gpus
def test(words: tuple[str, ...], watch: bool, debugger: bool, reports: Path, **given: Any) -> int:
    """Build what has changed, and run the tests. It delivers no wheel.

    ARGS go to pytest or unittest. Tests that they name, as in tests/test_a.py::test_b, replace those of the project's
    command.
    """
    from truewheel.commands.test import run_tests, watch_tests

    trial = Trial(words, debugger, terminal_size())
    trial = trial._replace(lending=partial(keyboard, trial.terminal, passes_signals=trial.is_interactive))
    # A test may call breakpoint(). A script's input is taken only for a debugger, and /dev/null is none.
    if trial.terminal or (trial.is_interactive and (os.isatty(0) or not stat.S_ISCHR(os.fstat(0).st_mode))):
        trial = trial._replace(stdin=0)
    options = flags.options(trial=trial, keeps_failures=False, **given)
    with watching("tests") as observer:
        if watch:
            watch_tests(options, reports, observer, lambda run: _show(run, " Waiting for a change; Ctrl-C ends this."))
        run = run_tests(options, reports, observer)
    _show(run)
    return run.exit_status


def _show(run: Run, more: str = "") -> None:
    if any(result.outcome == "cancelled" for result in run.jobs):
        return say("", stderr=True)
    if run.failure:
        show_failure(run.failure)
    show_failures(run.jobs, run.advice)
    show_coverage(run)
    say("")
    for result in run.jobs:
        for check in result.pythons:
            say(f"{result.job.name}: {check.describe()}")
    outcome = ("Failed", "bold red") if run.exit_status else ("Passed", "bold green")
    return say(outcome, f" in {run.seconds:.1f} s. Reports: {run.reports}{more and '.'}{more}")
