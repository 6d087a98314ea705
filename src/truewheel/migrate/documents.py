"""Reading YAML as CI services do, and taking from it whatever has the expected shape."""

import re
from pathlib import Path
from typing import Any

import yaml

from truewheel.limits import MOST_TOML
from truewheel.migrate.model import Unreadable

_MOST_NODES = 500_000


class Reference(list[Any]):
    """GitLab's `!reference [job, key]`."""


class _Loader(yaml.SafeLoader):
    """YAML 1.2's scalars, among which `on` and `no` are words, and `2024-01-01` and `1:30` are text."""


_Loader.yaml_implicit_resolvers = {}
for _tag, _pattern in {
    "null": r"~|null|Null|NULL|",
    "bool": r"true|True|TRUE|false|False|FALSE",
    "int": r"-?(0|[1-9]\d{0,17})",
    "float": r"-?\d+\.\d+",
    "merge": r"<<",
}.items():
    _Loader.add_implicit_resolver(f"tag:yaml.org,2002:{_tag}", re.compile(rf"(?:{_pattern})\Z"), None)


def _reference(loader: Any, node: Any) -> Reference:
    return Reference(loader.construct_sequence(node))


_Loader.add_constructor("!reference", _reference)


def read_text(path: Path, root: Path) -> str:
    if not path.is_file():
        raise Unreadable("there is no such file")
    if not path.resolve().is_relative_to(root):
        raise Unreadable("it is outside the checkout")
    if path.stat().st_size > MOST_TOML:
        raise Unreadable(f"it is larger than {MOST_TOML >> 20} MiB")
    return path.read_text(encoding="utf-8-sig", errors="replace")


def parse_yaml(text: str) -> dict[Any, Any]:
    """The last document, since GitLab's files may begin with a header."""
    try:
        documents = [it for it in yaml.load_all(text, _Loader) if it is not None]
    except (yaml.YAMLError, RecursionError, ValueError) as error:
        mark = getattr(error, "problem_mark", None)
        where = f" at line {mark.line + 1}" if mark else ""
        raise Unreadable(f"it is not valid YAML{where}: {getattr(error, 'problem', None) or error}") from None
    waiting, count = list(documents), 0
    while waiting:
        node = waiting.pop()
        waiting += node.values() if isinstance(node, dict) else node if isinstance(node, list) else ()
        if (count := count + 1) + len(waiting) > _MOST_NODES:
            raise Unreadable("its anchors make it too large")
    return table(documents[-1] if documents else None)


def table(value: object) -> dict[Any, Any]:
    return value if isinstance(value, dict) else {}


def items(value: object) -> list[Any]:
    """One value stands for a list of it."""
    return value if isinstance(value, list) else [] if value is None else [value]


def text_of(value: object) -> str:
    match value:
        case None:
            return ""
        case bool():
            return str(value).lower()
        case float() if value.is_integer():
            return str(int(value))
        case list() | dict():
            return "Array" if isinstance(value, list) else "Object"
    return str(value)
