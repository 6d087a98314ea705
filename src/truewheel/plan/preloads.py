"""The commands that compile the guest's preloaded libraries, for each machine whose programs a job runs."""

from truewheel.guest import paths
from truewheel.plan import parts
from truewheel.plan.jobs import Job


def emulation_commands(job: Job) -> list[list[str]]:
    target = job.target
    emulator = f"{paths.part(parts.emulator(job))}/bin/qemu-execve-{target.name}"
    texts = {"EMULATOR": emulator, "CPU": target.emulated_cpu, "MACHINE": target.name}
    macros = [*(f'-D{name}="{text}"' for name, text in texts.items()), f"-DELF_MACHINE={target.elf_machine}"]
    return _commands(job, paths.EMULATION, [*macros, f"{paths.GUEST}/emulate.c"])


def clock_commands(job: Job) -> list[list[str]]:
    return _commands(job, paths.CLOCK, [f"{paths.GUEST}/clock.c"])


def _commands(job: Job, folder: str, arguments: list[str]) -> list[list[str]]:
    own = parts.bare_compiler(job)
    compilers = {"native": parts.for_build("c"), "foreign": own} if job.target.is_foreign else {"native": own}
    flags = ["-O2", "-Wall", "-Wextra", "-Werror", "-shared", "-fPIC", *arguments, "-ldl"]
    return [[*compiler, *flags, "-o", f"{folder}/{name}.so"] for name, compiler in compilers.items()]
