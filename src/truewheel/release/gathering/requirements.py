"""The gate `requirements`: a gathered wheel must require what the source says.

Resolvers such as uv read one file of a release, and take its requirements for those of all the others.
"""

import ast
import re
import tomllib
import warnings
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from email.message import Message
from email.parser import BytesHeaderParser
from functools import cache
from pathlib import Path

from packaging.markers import UndefinedComparison, UndefinedEnvironmentName
from packaging.requirements import InvalidRequirement, Requirement
from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.utils import canonicalize_name

from truewheel.audit.findings import Finding
from truewheel.release import archives

# Two markers count as the same if they agree on every one of these, with every one of those Pythons.
_SYSTEMS = (
    *(("posix", "linux", "Linux", it) for it in ("x86_64", "i686", "aarch64", "armv7l", "ppc64le", "s390x", "riscv64")),
    *(("posix", "darwin", "Darwin", it) for it in ("x86_64", "arm64")),
    *(("nt", "win32", "Windows", it) for it in ("AMD64", "x86", "ARM64")),
    ("posix", "ios", "iOS", "arm64"),
    ("posix", "android", "Android", "aarch64"),
    ("posix", "emscripten", "Emscripten", "wasm32"),
)
_IMPLEMENTATIONS = (("cpython", "CPython"), ("pypy", "PyPy"), ("graalpy", "GraalVM"))
_MINORS = range(8, 18)
_KEYS = ("os_name", "sys_platform", "platform_system", "platform_machine")
_KEYS_OF_PYTHON = ("implementation_name", "platform_python_implementation", "python_version", "python_full_version")


@dataclass(frozen=True)
class Stated:
    """What the metadata of one file says."""

    file: str
    fields: Message

    @classmethod
    def of(cls, archive: Path) -> "Stated":
        return cls(archive.name, BytesHeaderParser().parsebytes(archives.metadata(archive)))

    def all(self, field: str) -> list[str]:
        return [" ".join(str(value).split()) for value in self.fields.get_all(field, [])]

    @property
    def requires_python(self) -> str:
        return ",".join(self.all("Requires-Python"))

    @property
    def extras(self) -> set[str]:
        return set(map(canonicalize_name, self.all("Provides-Extra")))

    @property
    def texts(self) -> frozenset[str]:
        return frozenset((self.requires_python, *self.extras, *self.all("Requires-Dist")))

    @property
    def is_reliable(self) -> bool:
        """An sdist may leave its requirements to the build, and before version 2.2 it did not have to say so."""
        dynamic = {field.lower() for field in self.all("Dynamic")}
        if self.all("Metadata-Version") in (["1.0"], ["1.1"], ["1.2"], ["2.0"], ["2.1"]):
            dynamic.add("requires-dist")
        return all(self.all(field) for field in dynamic & {"requires-dist", "requires-python", "provides-extra"})


def computed_names(sdist: Path) -> set[str]:
    """The names that a script such as setup.py writes under a condition, or into a formatted text.

    Those are the requirements that may differ from one machine to the next, unless `[project]` fixes them all.
    """
    found: set[str] = set()
    for member, content in archives.members(sdist):
        if content and re.fullmatch(r"(\./)?[^/]+/pyproject\.toml", member.name):
            table = tomllib.loads(content.read().decode("utf-8-sig")).get("project")
            if table and {"dependencies", "optional-dependencies"}.isdisjoint(table.get("dynamic", ())):
                return set()
        if content and re.fullmatch(r"(\./)?[^/]+/\w*(setup|build)\w*\.py", member.name):
            with suppress(SyntaxError, ValueError), warnings.catch_warnings(action="ignore"):
                found.update(_names_below(ast.parse(content.read()), is_computed=False))
    return found


def _names_below(node: ast.AST, *, is_computed: bool) -> Iterator[str]:
    if isinstance(node, ast.Constant) and isinstance(node.value, str) and is_computed:
        yield from map(canonicalize_name, re.findall(r"\A\w[\w.-]*(?=\s*(?:[\[(<>=!~;@]|\Z))", node.value))
    is_choice = isinstance(node, ast.If | ast.IfExp) and "__name__" not in ast.unparse(node.test)
    is_formatted = isinstance(node, ast.JoinedStr) or (
        isinstance(node, ast.BinOp | ast.Attribute)
        and any(isinstance(it, ast.Constant) for it in ast.iter_child_nodes(node))
    )
    is_computed |= is_choice or is_formatted or isinstance(node, ast.Match | ast.Try)
    for child in ast.iter_child_nodes(node):
        yield from _names_below(child, is_computed=is_computed)


def check_requirements(wheel: Stated, references: Sequence[Stated], computed: set[str]) -> Iterator[Finding]:
    """It must agree with one of the `references`."""
    try:
        differences, reference = min(
            ((list(_differences(wheel, it)), it) for it in references), key=lambda it: len(it[0])
        )
    except (InvalidRequirement, InvalidSpecifier, UndefinedComparison, UndefinedEnvironmentName) as error:
        yield Finding("requirements", wheel.file, f"its requirements cannot be compared: {error}".splitlines()[0])
        return
    for name, own, expected in differences:
        message = f"it has {own}, where {reference.file} has {expected}"
        hint = "state a platform's requirement with a marker, so that every wheel has the same"
        if name not in computed:
            hint = f"""build it from this commit; if it is right, set waive = ["requirements:{name}"] in the policy"""
        yield Finding("requirements", wheel.file, message, hint, name, warning=name in computed)


def _differences(wheel: Stated, reference: Stated) -> Iterator[tuple[str, str, str]]:
    """What each is about, and what either side says of it."""
    both = (wheel, reference)
    if SpecifierSet(wheel.requires_python) != SpecifierSet(reference.requires_python):
        own, expected = (f"Requires-Python: {it.requires_python or 'none'}" for it in both)
        yield "requires-python", own, expected
    for extra in sorted(wheel.extras ^ reference.extras):
        own, expected = (f"{'the' if extra in it.extras else 'no'} extra '{extra}'" for it in both)
        yield extra, own, expected
    ours, theirs = map(_by_name, both)
    extras = ("", *sorted(wheel.extras | reference.extras))
    for name in sorted({*ours, *theirs}):
        left, right = ours.get(name, frozenset()), theirs.get(name, frozenset())
        if left != right and _meaning(left, extras) != _meaning(right, extras):
            own, expected = (" and ".join(sorted(it)) or f"no requirement on {name}" for it in (left, right))
            yield name, own, expected


def _by_name(stated: Stated) -> dict[str, frozenset[str]]:
    found: dict[str, frozenset[str]] = {}
    for text in stated.all("Requires-Dist"):
        name = canonicalize_name(Requirement(text).name)
        found[name] = found.get(name, frozenset()) | {text}
    return found


@cache
def _meaning(texts: frozenset[str], extras: tuple[str, ...]) -> set[object]:
    """Which versions and extras are asked for where. Backends spell and order markers in their own ways."""
    places = [
        dict(zip((*_KEYS, *_KEYS_OF_PYTHON), (*system, *names, f"3.{minor}", f"3.{minor}.0"), strict=True))
        for system in _SYSTEMS
        for names in _IMPLEMENTATIONS
        for minor in _MINORS
    ]
    return {
        (number, extra, it.specifier, it.url, frozenset(map(canonicalize_name, it.extras)))
        for it in map(Requirement, texts)
        for number, place in enumerate(places)
        for extra in extras
        if not it.marker or it.marker.evaluate(place | {"extra": extra})
    }
