"""The arguments of `truewheel test`, whose paths are the checkout's for a person and the sandbox's for the runner."""

import os
import re
import shlex
from collections.abc import Sequence
from pathlib import Path, PurePosixPath

from truewheel.guest import paths
from truewheel.plan.jobs import Job

# What follows these is no path, even where a file has that name.
_TAKE_TEXT = ("-k", "-m", "-p", "-W", "-o", "-r", "-n", "--deselect", "--cov")


def names_runner(job: Job) -> bool:
    it = job.settings
    return bool(re.search(r"\b(py\.?test|unittest)\b", it.test_command) or not it.test_command)


def with_arguments(command: str, arguments: Sequence[str]) -> str:
    """For a command that names no runner. After the end of a block, a runner can take them only from within."""
    is_open = not re.search(r"([});&]|\b(fi|done|esac))\s*\Z|#[^\n]*\s*\Z", command)
    return f"{command.rstrip()} {shlex.join(arguments)}" if arguments and is_open else command


def into_sandbox(job: Job, arguments: Sequence[str], tree: Path, folders: Sequence[Path]) -> list[str]:
    """A relative path starts from the first of the `folders` that has it."""

    def translated(argument: str) -> str:
        option, name, rest = re.findall(r"(?s)\A(--[\w-]+=)?(.*?)(::.*)?\Z", argument)[0]
        is_path = name and name[0] != "-" and (not option or re.search(r"[/.]", name) or "ignore" in option)
        for path in (Path(os.path.abspath(folder / name)) for folder in folders if is_path):
            path = path.parent.resolve() / path.name
            if os.path.exists(path) and path.is_relative_to(tree):
                return f"{option}{_place(job, PurePosixPath(paths.PROJECT, path.relative_to(tree)))}{rest}"
        return argument

    pairs = zip(["", *arguments], arguments, strict=False)
    return [
        it if previous in _TAKE_TEXT or it.partition("=")[0] in _TAKE_TEXT else translated(it) for previous, it in pairs
    ]


def _place(job: Job, path: PurePosixPath) -> PurePosixPath:
    is_copied = any(path.is_relative_to(PurePosixPath(job.project_path, it)) for it in job.settings.test_sources)
    return PurePosixPath(paths.TEST_FOLDER, path.relative_to(job.project_path)) if is_copied else path


def out_of_sandbox(job: Job, argument: str, tree: Path | None) -> str:
    """From the current folder. A file that the checkout lacks keeps the sandbox's path, which works as well."""
    name, colons, rest = argument.partition("::")
    inside = PurePosixPath(re.sub(rf"\A{paths.TEST_FOLDER}(?=/)", lambda _match: job.project_path, name))
    if tree and inside.is_relative_to(paths.PROJECT) and (path := tree / inside.relative_to(paths.PROJECT)).exists():
        return f"{shown(path)}{colons}{rest}"
    return argument


def shown(path: Path) -> str:
    """From the current folder, where it lies below that."""
    whole = Path(os.path.abspath(path))
    text = str(whole.relative_to(Path.cwd()) if whole.is_relative_to(Path.cwd()) else whole)
    return f"./{text}" if text.startswith("-") else text
