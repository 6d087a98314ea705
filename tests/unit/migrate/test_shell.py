"""Following a script without running it."""

import subprocess
from pathlib import Path

import pytest

from truewheel.migrate.shell import Shell
from truewheel.migrate.unknown import is_known
from truewheel.migrate.words import from_powershell

VARIABLES = {"OS": "Linux", "EMPTY": "", "PAIR": "a b"}


def follow(script, variables=VARIABLES):
    commands = []
    shell = Shell(variables, Path("/checkout"), commands.append)
    return shell.run(script), shell, commands


@pytest.mark.parametrize(
    "script",
    [
        r"""echo "a \"$OS\" \d" 'b $OS' c\ d  # comment""",
        'X=3.12; echo cp${X/./}-${EMPTY:-none}-${UNSET-"x y"} $(echo $PAIR) "`echo q`"',
        "echo one \\\n  two",
        'if [ "$OS" = Windows ]; then echo w; elif [[ $OS == Lin* && -z "$EMPTY" ]]; then echo l; else echo o; fi',
        'if [ -n "$EMPTY" ]\nthen\n  if true; then echo a; fi\nelse\n  echo b\nfi',
        '[ "$OS" != Linux ] && echo a || echo b',
        'case "$OS" in\n Mac|Win) echo a ;;\n L*) echo b; echo c ;;\n *) echo d ;;\nesac',
        'for x in $PAIR "c d"; do for y in 1 2; do echo "$x$y"; done; done',
        "cat <<END\n\"$OS\" it's\nEND\ncat <<'END'\n$OS\nEND\necho after",
        'A=1; A+=2; export A; printf "%s=%s\\n" A "$A"',
        "{ echo cp1-x; echo pp1-x; echo cp2-y; } | grep -v pp | sed -e '/x\\|z/s|cp|CP|'",
        "echo a |\n  grep a",
    ],
)
def test_a_script_prints_what_bash_prints(script):
    real = subprocess.run(
        ["bash", "-c", script], env=VARIABLES | {"PATH": "/usr/bin:/bin"}, capture_output=True, text=True
    )
    assert real.stdout
    assert follow(script)[0] == real.stdout


def test_a_command_gets_its_own_variables_and_folder():
    _, _, [first, second] = follow("export A=1; B=2\ncd sub && C=3 tool --flag=$B 2>&1 >log\ntool")
    assert (first.words, first.folder) == (["tool", "--flag=2"], Path("/checkout/sub"))
    assert (first.variables, second.variables) == (VARIABLES | {"A": "1", "C": "3"}, VARIABLES | {"A": "1"})


def test_what_is_set_under_a_condition_that_cannot_be_evaluated_is_unknown():
    _, shell, commands = follow("if [ -f x ]; then export A=1; echo B=2 >> env; tool; fi; echo C=3 >> env")
    assert not is_known(shell.exported["A"])
    assert [(line[:2], is_known(line)) for line in shell.written["env"].splitlines()] == [("B=", False), ("C=", True)]
    assert not commands[0].is_certain


def test_powershell_sets_variables_too():
    script = '$env:A = "C:\\new"\n"B=$env:OS" | Out-File -FilePath $env:FILE -Append\nAdd-Content $env:FILE "C=3"'
    _, shell, _ = follow(from_powershell(script), VARIABLES | {"FILE": "env"})
    assert (shell.exported["A"], shell.written["env"]) == ("C:\\new", "B=Linux\nC=3\n")


@pytest.mark.parametrize(
    "script", ['echo "open', "$(", "fi; done; esac; }", "case", "for", "cat <<", "a > ", "[[ (", "\\"]
)
def test_a_broken_script_is_followed_to_its_end(script):
    assert follow(f"tool\n{script}")[2][0].words == ["tool"]
