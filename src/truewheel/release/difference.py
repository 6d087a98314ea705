"""Saying where two builds of one file differ."""

import re
from pathlib import Path

from truewheel.audit.formats import FORMATS
from truewheel.release import archives

_MOST_NAMED = 5
_CONTEXT = 40
# These follow from the rest, and are news only on their own.
_DERIVED_MEMBER = re.compile(r".*\.dist-info/(RECORD|sboms/.*)")
_DERIVED_SECTION = ".note.gnu.build-id"


def differences(first: Path, second: Path) -> list[str]:
    """Of two archives that are not the same bytes."""
    if first.name != second.name:
        return [f"the second is called {second.name}"]
    old, new = (
        {member.name: (member, digest) for member, digest in archives.digests(it).items()} for it in (first, second)
    )
    lines = [
        f"{name} is only in the {'first' if name in old else 'second'}" for name in sorted(old.keys() ^ new.keys())
    ]
    changed = [name for name in old if name in new and old[name] != new[name]]
    changed = [name for name in changed if not _DERIVED_MEMBER.fullmatch(name)] or ([] if lines else changed)
    for name in changed[:_MOST_NAMED]:
        (before, digest), (after, other_digest) = old[name], new[name]
        if digest != other_digest:
            lines.append(f"{name}: {_within(archives.read(first, name), archives.read(second, name))}")
        else:
            keys = [key for key in ("mode", "time", "link") if getattr(before, key) != getattr(after, key)]
            lines += [f"{name}: its {key} is {getattr(before, key)}, then {getattr(after, key)}" for key in keys]
    if len(changed) > _MOST_NAMED:
        lines.append(f"... and {len(changed) - _MOST_NAMED} more members")
    return lines or ["the members are the same, but their order or their compression is not"]


def _within(first: bytes, second: bytes) -> str:
    old, new = _sections(first), _sections(second)
    changed = [name for name in old | new if old.get(name) != new.get(name)]
    if changed == [_DERIVED_SECTION]:
        return f"only the section {changed[0]}, so the code is the same and its debug symbols are not"
    if changed := [name for name in changed if name != _DERIVED_SECTION]:
        # Text that has grown moves all that follows it, so the cause is most often among the constants.
        name = next((it for it in (".rodata", ".data", ".dynstr", ".comment") if it in changed), changed[0])
        others = f" (and {', '.join(it for it in changed if it != name)})" if len(changed) > 1 else ""
        return f"the section {name}{others}, {_first_difference(old.get(name, b''), new.get(name, b''))}"
    return _first_difference(first, second)


def _sections(content: bytes) -> dict[str, bytes]:
    return {name: data for kind in FORMATS.values() for name, data in kind.sections(content).items()}


def _first_difference(first: bytes, second: bytes) -> str:
    at = next(
        (at for at, (old, new) in enumerate(zip(first, second, strict=False)) if old != new),
        min(len(first), len(second)),
    )

    def text_around(content: bytes) -> str:
        before = re.split(rb"[\0-\x1f]", content[max(at - _CONTEXT, 0) : at])[-1]
        return (before + re.split(rb"[\0-\x1f]", content[at : at + _CONTEXT])[0]).decode(errors="replace")

    is_text = b"\0" not in first
    place = f"line {first.count(10, 0, at) + 1}" if is_text else f"byte {at}"
    old, new = text_around(first), text_around(second)
    if old != new and (is_text or (len(old) > 3 and (old + new).isascii())):
        return f"{place}: {old!r}, then {new!r}"
    return f"{place}: {first[at : at + 8].hex(' ')}, then {second[at : at + 8].hex(' ')}"
