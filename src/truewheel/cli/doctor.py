"""`truewheel doctor`."""

import click

from truewheel.cli import flags
from truewheel.cli.output import say
from truewheel.cli.status import watching
from truewheel.errors import MachineError


@click.command(epilog="Example: truewheel doctor --sandbox docker")
@flags.sandbox
@click.option("--offline", is_flag=True, help="Do not try the network.")
def doctor(sandbox: str, offline: bool) -> int:
    """Say whether this machine can build, and how to mend what it lacks.

    The exit status is 3 if no build could succeed.
    """
    from truewheel.commands.doctor import examine

    can_build = True
    with watching("nothing") as observer:
        for exam in examine(sandbox, observer, offline=offline):
            can_build &= not exam.is_fatal
            verdict = (
                ("error  ", "bold red")
                if exam.is_fatal
                else ("warning", "yellow")
                if exam.problem
                else ("ok     ", "green")
            )
            say(verdict, (f"  {exam.subject:<14} ", "bold"), exam.problem.message if exam.problem else exam.found)
            if exam.problem:
                for line in exam.problem.excerpt.splitlines()[:3]:
                    say(" " * 24, (line, "dim"))
                say(" " * 24, ("fix: ", "bold cyan"), exam.problem.hint or "see the message above")
    say("")
    say(("This machine can build." if can_build else "This machine cannot build yet.", "bold"))
    return 0 if can_build else MachineError.exit_status
