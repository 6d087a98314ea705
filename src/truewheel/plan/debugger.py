"""How gdb is started around the tests."""

from truewheel.errors import SettingsError
from truewheel.guest import paths
from truewheel.plan.jobs import Job

_SETTINGS = (
    "confirm off",
    "pagination off",
    "breakpoint pending on",
    "debuginfod enabled off",
    "print thread-events off",
    "print inferior-events off",
    # A sandbox forbids it.
    "disable-randomization off",
    "sysroot /",
    "auto-load off",
)


def check_debugger(job: Job) -> None:
    if job.target.binary_format != "elf":
        hint = "debug the same code with a config for Linux; a crash under Wine shows its stack in any case"
        raise SettingsError(f"--debugger cannot follow a program for {job.target.name}", hint=hint)


def part(job: Job) -> str:
    return "gdb-multiarch" if job.machines.is_emulated else "gdb"


def command(job: Job, *, takes_input: bool) -> list[str]:
    """Without a person to ask, it runs the tests and shows the stack where they stop."""
    # Compilers are told that the package is at the top.
    sources = job.package_path.replace(paths.PROJECT, paths.BUILT_PROJECT, 1)
    first = [*(f"set {it}" for it in _SETTINGS), f'set substitute-path {paths.PROJECT} "{sources}"']
    # QEMU has started the program already.
    then = [f"source {paths.GUEST}/descriptions/emulated.gdb"] if job.machines.is_emulated else []
    hello = r"echo Set any breakpoints, and type `run` to start the tests.\n"
    then += [hello] if takes_input else ["run", f"source {paths.GUEST}/descriptions/unattended.gdb"]
    words = [word for flag, lines in (("-iex", first), ("-ex", then)) for line in lines for word in (flag, line)]
    return [
        f"{paths.part(part(job))}/bin/gdb",
        "-q",
        "-nx",
        "-return-child-result",
        *([] if takes_input else ["-batch"]),
        *words,
    ]
