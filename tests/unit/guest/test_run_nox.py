"""A nox session that installs the project gets the wheel."""

import shlex
from pathlib import Path

import pytest

from truewheel.guest.hooks.run_nox import with_wheel


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        (". six", "W six"),
        ("-e .[test,docs] --no-deps", "W[test,docs] --no-deps"),
        ("-e.", "W"),
        ("'-e .[a]'", "W[a]"),
        ("--editable=./", "W"),
        ("{here}[a]", "W[a]"),
        ("'demo[a] @ file://{here}'", "W[a]"),
        ("-e ./plugin -f . demo", "-e ./plugin -f . demo"),
    ],
)
def test_the_wheel_takes_the_place_of_the_projects_folder(tmp_path, given, expected):
    assert with_wheel(shlex.split(given.format(here=tmp_path)), "W", str(tmp_path)) == expected.split()


def test_and_in_requirements_files_too(write, tmp_path):
    write(
        {"plain.txt": "six\n\n", "outer.txt": "-r inner.txt\n-r plain.txt", "inner.txt": "-e .[a]  # Us.\r\nsix"}, "r"
    )
    assert with_wheel(["-rr/plain.txt"], "W", str(tmp_path)) == ["-r", "r/plain.txt"]
    first, second = Path(with_wheel(["-r", "r/outer.txt"], "W", str(tmp_path))[1]).read_text().splitlines()
    assert (Path(first.split()[1]).read_text(), second) == ("W[a]\nsix", "-r plain.txt")
