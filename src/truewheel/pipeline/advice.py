"""The commands that take a person from a failed job to its cause."""

import shlex
from collections.abc import Sequence
from pathlib import Path

from truewheel.pipeline.options import Options
from truewheel.plan.arguments import out_of_sandbox, shown
from truewheel.results import JobResult
from truewheel.source.project import Project


def next_commands(result: JobResult, options: Options, project: Project, configs: Sequence[str]) -> dict[str, str]:
    """By what each is for: one that runs its first failed test, and one that opens its sandbox."""
    job, check = result.job, next((it for it in result.pythons if not it.ok), None)
    source = shown(Path(options.source))
    words = [*([] if source == "." else [source]), *(word for config in configs for word in ("--config", config))]
    switches = {
        f"--sandbox={options.sandbox}": options.sandbox != "auto",
        f"--gpus={options.gpus}": options.gpus,
        "--offline": options.offline,
        "--locked": options.locked,
    }
    flags, commands = [flag for flag, is_given in switches.items() if is_given], {}
    if check and check.tested_on:
        selection = next((it.selection for it in check.cases if it.outcome == "failed"), ())
        arguments = [out_of_sandbox(job, it, None if project.archive else project.tree) for it in selection]
        test = [
            "truewheel",
            "test",
            *words,
            "--python",
            check.python,
            *flags,
            *(["--", *arguments] if arguments else []),
        ]
        commands["test"] = shlex.join(test)
    if options.keeps_failures and not options.scheduler:
        commands["inspect"] = shlex.join(["truewheel", "shell", *words, "--python", str(job.python), *flags])
    return commands
