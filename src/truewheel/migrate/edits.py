"""The text of the files that init writes, and writing all of them or none."""

import difflib
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import tomlkit
from tomlkit.exceptions import TOMLKitError

from truewheel.errors import SettingsError
from truewheel.files import writing

_BOM = "\ufeff"
_WIDTH = 110


@dataclass(frozen=True)
class Edit:
    path: Path
    # It is None for a new file.
    before: str | None
    after: str

    def diff(self, name: str) -> Iterator[str]:
        before, after = ((it or "").removeprefix(_BOM).splitlines() for it in (self.before, self.after))
        return difflib.unified_diff(before, after, "/dev/null" if self.before is None else name, name, lineterm="")


def _value(value: Any) -> Any:
    if isinstance(value, dict):
        inline = tomlkit.inline_table()
        inline.update({key: _value(item) for key, item in value.items()})
        return inline
    if isinstance(value, str) and re.search(r'["\\]', value) and not re.search(r"['\x00-\x1f\x7f]", value):
        return tomlkit.string(value, literal=True)
    if isinstance(value, str) and "\n" in value and not re.search(r"'''|[\x00-\x08\x0b-\x1f\x7f]|^\n|'$", value):
        return tomlkit.string(value, literal=True, multiline=True)
    return tomlkit.item(value)


def _lines(table: Mapping[str, Any], prefix: str = "") -> Iterator[str]:
    """A table that is too long for one line is written with a dotted key on each."""
    for key, value in table.items():
        line = f"{prefix}{tomlkit.key(key).as_string()} = {_value(value).as_string()}\n"
        if isinstance(value, dict) and value and (len(line) > _WIDTH or line.count("\n") > 1):
            yield from _lines(value, f"{prefix}{key}.")
        else:
            yield line


def as_toml(keys: Mapping[str, Any]) -> str:
    top = "".join(_lines({key: value for key, value in keys.items() if key != "include"}))
    return top + "".join(f"\n[[include]]\n{''.join(_lines(entry))}" for entry in keys.get("include", ()))


def with_settings(text: str, settings: Mapping[str, Any], name: str, tool: str = "truewheel") -> str:
    """pyproject.toml with more keys in a tool's table, and all else as it was."""
    bom, body = _BOM if text.startswith(_BOM) else "", text.removeprefix(_BOM)
    newline = "\r\n" if "\r\n" in body else "\n"
    added = "".join(_lines(settings)).replace("\n", newline)
    ended = body if not body or body.endswith("\n") else body + newline
    try:
        wanted = tomlkit.parse(body).unwrap()
        wanted.setdefault("tool", {}).setdefault(tool, {}).update(tomlkit.parse(added).unwrap())
    except (TOMLKitError, AttributeError) as error:
        raise SettingsError(f"cannot add settings to {name}: {error}") from None
    for candidate in _candidates(ended, added, newline, tool):
        with suppress(TOMLKitError):
            if tomlkit.parse(candidate).unwrap() == wanted:
                return bom + candidate
    raise SettingsError(f"cannot add settings to {name}", hint=f"give [tool.{tool}] a heading of its own there")


def _candidates(body: str, added: str, newline: str, tool: str) -> Iterator[str]:
    """The caller takes the first that means what it should, so a heading within a string does no harm."""
    for heading in re.finditer(rf"""(?m)^[ \t]*\[\s*["']?tool["']?\s*\.\s*["']?{tool}["']?\s*\].*\n""", body):
        # After the table's last key, and before the comments that belong to the next table.
        for end in re.compile(r"(?m)(?:^[ \t]*(?:#.*)?\r?\n)*(?:^[ \t]*\[|\Z)").finditer(body, heading.end()):
            yield body[: end.start()] + added + body[end.start() :]
    yield f"{body}{newline if body.strip() else ''}[tool.{tool}]{newline}{added}"


def apply(edits: Sequence[Edit]) -> None:
    """Every file is written beside its place before any takes that place."""
    made = [it.path for it in edits if it.before is None]
    folders = [path.parent for path in made if not path.parent.exists()]
    try:
        with ExitStack() as stack:
            # The first to be opened is the last to be put in place, and only pyproject.toml cannot be taken back.
            for edit in sorted(edits, key=lambda it: it.before is None):
                file = stack.enter_context(writing(edit.path))
                file.write(edit.after.encode())
                file.flush()
    except BaseException:
        for path in made:
            with suppress(OSError):
                path.unlink()
        for folder in folders:
            with suppress(OSError):
                folder.rmdir()
        raise
