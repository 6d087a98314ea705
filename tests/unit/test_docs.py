"""The docs agree with the code."""

import re
from pathlib import Path

import pytest

from truewheel.checks import CHECKS
from truewheel.settings.configs import Configs
from truewheel.settings.reference import markdown_table

_TOP = Path(__file__).parents[2]
_PAGES = [_TOP / "README.md", *sorted((_TOP / "docs").glob("*.md"))]


def _page(name):
    return (_TOP / "docs" / name).read_text(encoding="utf-8")


def test_the_reference_of_the_settings_is_the_generated_one():
    assert markdown_table() in _page("settings.md")


def test_every_config_and_every_check_is_described():
    assert [name for name in Configs({}).available() if f"`{name}`" not in _page("settings.md")] == []
    assert [name for name in CHECKS if f"| `{name}` |" not in _page("audit.md")] == []


@pytest.mark.parametrize("page", _PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\(([\w./-]+)(?:#([\w-]+))?\)", page.read_text(encoding="utf-8")):
        assert (page.parent / file).exists()
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", (page.parent / file).read_text(encoding="utf-8"))
            assert anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]
