"""Reading the examples in a page of the manual."""

import re
from dataclasses import dataclass

from support.command import TOP

README = TOP / "README.md"
TUTORIAL = TOP / "docs/tutorial.md"
_BLOCK = re.compile(r"(?ms)(?:`(?P<file>[\w./]+)`:\n\n)?^```(?P<language>\w+)\n(?P<text>.*?)^```")
# Sizes, times, hashes and the sandbox, which depend on the machine and on the day's requirements.
_VARYING = re.compile(r"[\d.]+ (kB|s)\b|\b[0-9a-f]{12}\b|\((bwrap|docker)\)|─+")


@dataclass(frozen=True)
class Block:
    language: str
    text: str
    # The file that the sentence before it ends with, as in "Write this in `setup.py`:".
    file: str | None


def blocks(page):
    return [Block(**match.groupdict()) for match in _BLOCK.finditer(page.read_text(encoding="utf-8"))]


def lines_not_printed(blocks, output):
    """Of those that the page shows as a command's output."""
    printed = {_steady(line) for line in output.splitlines()}
    shown = [line for block in blocks if block.language == "text" for line in block.text.splitlines()]
    assert shown
    return [line for line in shown if _steady(line) not in printed]


def _steady(line):
    return " ".join(_VARYING.sub("", line).split())
