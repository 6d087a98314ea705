"""The manual agrees with the code, and with itself."""

import re
import shlex

import click
import pytest

from support import manual
from support.command import TOP
from truewheel.checks import CHECKS
from truewheel.cli import truewheel
from truewheel.settings.configs import Configs
from truewheel.settings.reference import markdown_table

_DOCS = TOP / "docs"
_EXAMPLE = TOP / "examples/primes"
_PAGES = [*sorted(TOP.glob("*.md")), *sorted(_DOCS.rglob("*.md"))]
each_page = pytest.mark.parametrize("page", _PAGES, ids=lambda page: str(page.relative_to(TOP)))


def _text(page):
    return (_DOCS / page).read_text(encoding="utf-8")


def test_the_reference_of_the_settings_is_the_generated_one():
    assert markdown_table() in _text("reference/settings.md")


def test_every_config_and_every_check_is_described():
    assert [name for name in Configs({}).available() if f"| `{name}` |" not in _text("reference/configs.md")] == []
    assert [name for name in CHECKS if f"| `{name}` |" not in _text("reference/audit.md")] == []


def test_every_command_and_every_flag_of_build_is_described():
    page = _text("reference/commands.md")
    flags = [name for option in truewheel.commands["build"].params for name in option.opts if name.startswith("--")]
    assert [name for name in (*truewheel.commands, *flags) if not re.search(rf"`{name}[ `]", page)] == []


def test_the_index_lists_every_page():
    pages = [page for kind in ("how-to", "reference", "explanation") for page in _DOCS.glob(f"{kind}/*.md")]
    assert [page for page in pages if f"]({page.relative_to(_DOCS)})" not in _text("README.md")] == []


def test_the_example_is_the_project_of_the_tutorial_and_of_the_readme():
    files = {block.file: block.text for block in manual.blocks(manual.TUTORIAL) if block.file}
    del files["ci/presubmit.toml"]
    assert "pyproject.toml" in files
    assert files == {name: (_EXAMPLE / name).read_text(encoding="utf-8") for name in files}
    (table,) = (block.text for block in manual.blocks(manual.README) if block.language == "toml")
    assert files["pyproject.toml"].endswith(table)


@each_page
def test_the_commands_that_a_page_shows_exist_and_have_those_flags(page):
    scripts = "".join(block.text for block in manual.blocks(page) if block.language == "sh")
    for line in re.findall(r"(?m)^truewheel (.*)", scripts):
        command, words = truewheel, shlex.split(line, comments=True)
        while isinstance(command, click.Group):
            command = command.commands[words.pop(0)]
        words = words[: words.index("--")] if "--" in words else words
        flags = {"--help", *(name for option in command.params for name in option.opts)}
        assert {word for word in words if word.startswith("-")} <= flags, line


@each_page
def test_links_lead_somewhere(page):
    prose = re.sub(r"(?ms)^```.*?^```", "", _text(page))
    for file, anchor in re.findall(r"\]\(([\w./-]*)(?:#([\w-]+))?\)", prose):
        target = page.parent / file if file else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", _text(target))
            assert anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]
