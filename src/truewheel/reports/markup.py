"""Pages that are one file and work offline. They are built as trees, so that a project's text is only ever text."""

import base64
import hashlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from xml.etree.ElementTree import Element, SubElement, tostring

from truewheel.files import replacing
from truewheel.text import clean

_VERSION = 1
_PAGE = Path(__file__).with_name("page")


@contextmanager
def page(path: Path, title: str, script_file: str = "") -> Iterator[Element]:
    """Its body, for the block to fill."""
    style, script = (name and (_PAGE / name).read_text(encoding="utf-8") for name in ("report.css", script_file))
    allowed = [base64.b64encode(hashlib.sha256(text.encode()).digest()).decode() for text in (style, script)]
    html = Element("html", lang="en")
    head, body = add(html, "head"), add(html, "body")
    add(head, "meta", charset="utf-8")
    policy = "default-src 'none'; style-src 'sha256-{}'; script-src 'sha256-{}'".format(*allowed)
    add(head, "meta", http_equiv="Content-Security-Policy", content=policy)
    add(head, "meta", name="viewport", content="width=device-width, initial-scale=1")
    add(head, "meta", name="version", content=str(_VERSION))
    add(head, "title", title)
    add(head, "style", style)
    yield body
    if script:
        add(body, "script", script)
    with replacing(path) as partial:
        partial.write_text(f"<!DOCTYPE html>\n{tostring(html, encoding='unicode', method='html')}\n", encoding="utf-8")


def add(parent: Element, tag: str, text: str = "", **attributes: str) -> Element:
    child = SubElement(parent, tag, {name.rstrip("_").replace("_", "-"): value for name, value in attributes.items()})
    child.text = clean(text)
    return child


def add_section(page: Element, title: str) -> Element:
    section = add(page, "section", id=title.lower().replace(" ", "-"))
    add(section, "h2", title)
    return section


def add_table(section: Element, headings: Sequence[str], rows: Iterable[Sequence[str]]) -> list[Element]:
    table = add(section, "table")
    head = add(table, "tr")
    for heading in headings:
        add(head, "th", heading)
    lines = []
    for row in rows:
        lines.append(line := add(table, "tr"))
        for cell in row:
            add(line, "td", cell)
    return lines


def add_bars(lines: Sequence[Element], values: Sequence[float]) -> None:
    longest = str(max(values, default=0) or 1)
    for line, value in zip(lines, values, strict=True):
        add(add(line, "td"), "progress", value=str(value), max=longest)
