"""What a command line of yum, dnf, apt or apk asks for."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

from truewheel.packages import table
from truewheel.packages.table import Field, Row

_RPM_OPTIONS = "-c -d -e -x -R --config --color --disableexcludes --disableplugin --disablerepo --downloaddir"
_RPM_OPTIONS += " --enableplugin --enablerepo --exclude --installroot --releasever --repo --repofrompath --setopt"
# Each program, with its options whose value may be the next word.
MANAGERS = {
    **dict.fromkeys(("yum", "dnf", "microdnf"), _RPM_OPTIONS),
    **dict.fromkeys(("apt", "apt-get"), "-c -o -t --config-file --option --target-release"),
    "apk": "-p -t -X --arch --cache-dir --keys-dir --repositories-file --repository --root --virtual --wait",
}
# These only choose repositories.
HELPERS = ("yum-config-manager", "add-apt-repository", "crb")

Action = Literal["install", "nothing", "ask if installed", "unknown"]
_ACTIONS: dict[Action, str] = {
    "install": "install in add reinstall localinstall downgrade groupinstall swap",
    "nothing": "update upgrade dist-upgrade full-upgrade distro-sync check-update makecache clean autoclean cache fix"
    " config-manager copr versionlock enable disable reset mark repolist list grouplist info show search provides"
    " whatprovides policy version help remove erase del purge autoremove groupremove",
    "ask if installed": "repoquery deplist depends rdepends history",
}
_PROVIDES: dict[str, Field] = {
    r"pkgconfig\((.+)\)|pc:(.+)": "pc",
    r"cmake\((.+)\)": "cmake",
    r"(?:/usr)?/s?bin/(.+)|cmd:(.+)": "bin",
    r"/usr/include/(.+)": "headers",
    r"(?:so:|/usr/lib(?:64)?/)?lib(.+)\.so\b.*": "libs",
}
# An architecture, one of Alpine's repositories, or one of Debian's releases.
_QUALIFIER = re.compile(r"(\.(x86_64|aarch64|noarch)|:(amd64|arm64|native|any)|(?<=\w)[@/][a-z-]+)$")
_VERSIONED = re.compile(r"(.+?)(?:\s*(>=|<=|==?|>|<|=?~)\s*|-)(?:\d+:)?(\d+(?:\.\d+)*)(?![a-z]|[\d.]*-dev)[\w.+~*-]*")


@dataclass(frozen=True)
class Command:
    action: Action
    # Of an installation: the packages as they were typed. A group starts with `@`.
    operands: tuple[str, ...] = ()


def parse(argv: Sequence[str]) -> Command:
    program, *rest = argv
    if program in HELPERS:
        return Command("nothing")
    if program not in MANAGERS:
        return Command("unknown")
    words = list(_without_options(rest, MANAGERS[program].split()))
    is_group = words[:1] in (["group"], ["groups"], ["groupinstall"])
    if words[:1] in (["group"], ["groups"], ["module"]):
        words = [word.partition(":")[0] for word in words[1:]]
    verb, *operands = words or ["help"]
    if {"installed", "--installed"}.intersection(rest) or (program, verb) == ("apk", "info"):
        return Command("ask if installed")
    action: Action = next((it for it, verbs in _ACTIONS.items() if verb in verbs.split()), "unknown")
    if action != "install":
        return Command(action)
    operands = operands[1:] if verb == "swap" else operands
    return Command(action, tuple(f"@{it.removeprefix('@')}" if is_group else it for it in operands))


def _without_options(words: Sequence[str], with_value: Sequence[str]) -> Iterator[str]:
    for word in (rest := iter(words)):
        if word in with_value:
            next(rest, None)
        elif word and not word.startswith("-"):
            yield word


def look_up(operand: str) -> tuple[list[Row], str]:
    """The rows that an operand stands for, if any; and its version as conda writes one, if it has one."""
    for pattern, field in _PROVIDES.items():
        if match := re.fullmatch(pattern, operand):
            return list(filter(None, [table.find(field, match[match.lastindex or 0])])), ""
    if module := re.fullmatch(r"perl\((.+)\)", operand):
        return table.named(f"perl-{module[1].replace('::', '-')}"), ""
    if operand.endswith((".rpm", ".deb", ".apk")):
        # No other file can be taken for one of conda-forge's packages.
        return [row for row in table.named(operand.rpartition("/")[2]) if row.kind == "present"], ""
    name = re.sub(r"\s+", "-", operand) if operand.startswith("@") else _QUALIFIER.sub("", operand)
    if (rows := table.named(name)) or not (match := _VERSIONED.fullmatch(name)):
        return rows, ""
    return table.named(match[1]), f"{match[2] if match[2] in ('>=', '<=', '>', '<') else '='}{match[3]}"
