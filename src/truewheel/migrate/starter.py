"""A start for a project that has no pipeline."""

import re
from typing import Any

from truewheel.migrate.documents import items, table
from truewheel.migrate.layout import supported_pythons
from truewheel.plan.stack import Stack
from truewheel.platforms import BUILD_MACHINE
from truewheel.source.project import Project

OTHER_PLATFORMS = """
# cibuildwheel builds the wheels of other platforms. Uncomment those that the project supports.
#
# [[include]]
# platform = "macos"
# archs = ["x86_64", "arm64"]
#
# [[include]]
# platform = "windows"
# archs = ["AMD64"]
#
# [[include]]
# platform = "musllinux"
"""
_FOLDERS = ("tests", "test")
_NAMES = ("test", "tests", "testing")
_FILES = (
    "requirements-{}.txt",
    "requirements_{}.txt",
    "{}-requirements.txt",
    "requirements/{}.txt",
    "{}/requirements.txt",
)


def matrix(project: Project) -> dict[str, Any]:
    archs = [it.arch.name for it in BUILD_MACHINE.all() if supported_pythons(project, it)]
    return {"python": "all", "archs": archs}


def settings(project: Project) -> dict[str, Any]:
    """A test command, if the project plainly has tests and no such command."""
    current = Stack(project, ()).resolve().settings
    has_tests = (it for it in _FOLDERS if any((project.folder / it).glob("**/*test*.py")))
    if current.test_command or not (folder := next(has_tests, "")):
        return {}
    found: dict[str, Any] = {"test-command": f"python -m pytest {{package}}/{folder}"}
    listed, requires = "", []
    for key, holder in (
        ("test-groups", table(project.table("dependency-groups"))),
        ("test-extras", table(project.table("project", "optional-dependencies"))),
    ):
        if not listed and (name := next((it for it in _NAMES if it in holder), "")):
            found[key], listed = [name], f"{items(holder[name])}"
    files = [file for name in _NAMES for form in _FILES if project.find(file := form.format(name))]
    if files and not listed:
        requires, listed = ["-r", files[0]], project.text(files[0])
    requires += [] if re.search(r"\bpytest\b", listed) else ["pytest"]
    return found | ({"test-requires": requires} if requires else {})
