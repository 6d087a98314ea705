import os
import shlex
import subprocess
import sys

import click
import pytest

from truewheel.cli import truewheel


def _commands(command=truewheel, words=()):
    yield words, command
    for name, below in getattr(command, "commands", {}).items():
        if not below.hidden:
            yield from _commands(below, (*words, name))


@pytest.mark.parametrize("words", [words for words, _ in _commands()], ids=" ".join)
def test_each_command_shows_an_example_whose_flags_exist(cli, words):
    example = " ".join(cli(*words, "--help").out.partition("Example: ")[2].split())
    assert " ".join(["truewheel", *words]) in example
    for line in example.removeprefix('eval "$(').removesuffix(')"').split(" && "):
        command, arguments = truewheel, shlex.split(line)[1:]
        while isinstance(command, click.Group):
            command = command.commands[arguments.pop(0)]
        command.make_context("truewheel", arguments)


def test_bash_completes(project):
    offered = {
        "rel": "release",
        "build --off": "--offline",
        "build --config release,m": "release,manylinux release,manylinux_2_28 release,mine release,musllinux",
        "build --python 3.14": "3.14 3.14t",
        "ci run n": "nightly",
    }
    folder = project(files={"build_configs/mine.toml": "", "ci/nightly.toml": ""}).folder
    script = 'eval "$(truewheel completion bash)"'
    for typed in offered:
        script += f"""
            COMP_WORDS=(truewheel {typed}); COMP_CWORD={len(typed.split())}; COMPREPLY=()
            _truewheel_completion truewheel; echo "${{COMPREPLY[@]}}"
        """
    env = os.environ | {"PATH": f"{os.path.dirname(sys.executable)}:{os.environ['PATH']}"}
    said = subprocess.check_output(["bash", "-c", script], cwd=folder, env=env, text=True)
    assert said.splitlines() == list(offered.values())
