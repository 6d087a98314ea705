"""Telling the object files that the wrapper made from others, by their bytes, before a backend deletes them.

The folder `objects` among the records has a file for each digest. It is empty for an object that the wrapper made, and
a copy of any other that a link took.
"""

import os
from _blake2 import blake2b

from . import compiler
from .entries import read

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator

_OBJECTS = (".o", ".obj", ".os")
# The toolchains, the packages and the requirements, which no build can write to.
_READ_ONLY = "/opt/truewheel/"


def digest(content: bytes) -> str:
    return blake2b(content, digest_size=16).hexdigest()


def _keep(records: str, name: str, content: bytes) -> None:
    os.makedirs(f"{records}/objects", exist_ok=True)
    with open(partial := f"{records}/objects/{os.getpid()}.partial", "wb") as file:
        file.write(content)
    os.rename(partial, f"{records}/objects/{name}")


def output_of(args: list[str], source: str) -> str:
    return compiler.option(args, "-o") or f"{os.path.splitext(os.path.basename(source))[0]}.o"


def note_made(args: list[str], records: str) -> dict[str, str]:
    """Returns the digest of each source's object."""
    outputs = {source: output_of(args, source) for source in compiler.inputs(args)}
    made = {source: digest(read(output)) for source, output in outputs.items() if os.path.isfile(output)}
    for name in made.values():
        _keep(records, name, b"")
    return made


def note_taken(args: list[str], link_map: str, records: str) -> list[str]:
    """Returns the digests of the objects that a link was given, or took from the build's archives."""
    taken = []
    for content in _taken(args, map_lines(link_map)):
        taken.append(name := digest(content))
        if not os.path.exists(f"{records}/objects/{name}"):
            _keep(records, name, content)
    return taken


def map_lines(link_map: str) -> list[str]:
    return os.fsdecode(read(link_map)).splitlines() if os.path.isfile(link_map) else []


def archive_members(lines: list[str]) -> dict[str, set[str]]:
    """Those that a linker's map names, by archive."""
    members: dict[str, set[str]] = {}
    for line in (line for line in lines if ".a(" in line):
        before, _, after = line.partition(".a(")
        members.setdefault(f"{before.rpartition(' ')[2]}.a", set()).add(after.partition(")")[0])
    return members


def _taken(args: list[str], lines: list[str]) -> "Iterator[bytes]":
    members = archive_members(lines)
    # The members of a thin archive begin their lines, under their own names.
    words = {*compiler.inputs(args), *(line.partition(" ")[0] for line in lines)}
    for path in (*(it for it in words if it.endswith(_OBJECTS)), *members):
        if os.path.isfile(path) and not os.path.realpath(path).startswith(_READ_ONLY):
            yield from _named(read(path), members[path]) if path in members else [read(path)]


def _named(archive: bytes, names: set[str]) -> "Iterator[bytes]":
    """Of several members with one name the map does not say which was taken, so all count."""
    from ..formats.archive import named_members

    return (archive[place] for name, place in named_members(archive) if name in names)
