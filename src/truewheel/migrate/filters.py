"""The output of the few programs with which scripts set variables, and turn a list of builds into a matrix."""

import json
import re
from collections.abc import Sequence
from typing import Any

from truewheel.migrate.unknown import is_known, unknown

# Such as {"only": inputs, "os": "ubuntu-latest"}, with or without quotes around the keys.
_FIELD = re.compile(r"""\s*"?([\w-]+)"?\s*:\s*("[^"\\]*"|inputs|\.|\$\w+)\s*(?:,|$)""")
# The ways to make one list of all lines.
_LINES = re.compile(r'\[inputs\]|split\("\\n"\)\s*\|?\s*(\.?\[:-1\]|map\(select\([^()]*\)\))')


def output_of(name: str, arguments: Sequence[str], feed: str) -> str | None:
    """None for any other program, or for a use of one that is not understood."""
    flags = "".join(it[1:] for it in arguments if re.fullmatch(r"-[A-Za-z]+", it))
    operands = [it for it in arguments if not re.fullmatch(r"-[A-Za-z]+", it)]
    match name, operands:
        case "echo", _:
            text = " ".join(arguments[1:] if arguments and arguments[0] in ("-n", "-e") else arguments)
            return (text.replace("\\n", "\n") if arguments and arguments[0] == "-e" else text) + "\n"
        case "printf", [form, *values] if form.count("%") == form.count("%s") == len(values):
            return form.replace("\\n", "\n") % tuple(values)
        case "cat", []:
            return feed
        case _ if not is_known(feed):
            return feed if name in ("grep", "jq", "sed", "sort", "uniq") else None
        case "sort" | "uniq", []:
            return feed
        case "grep", [pattern] if set(flags) <= set("vE") and (regex := _regex(pattern, flags)):
            return "".join(f"{it}\n" for it in feed.splitlines() if bool(regex.search(it)) != ("v" in flags))
        case "sed", [_, *_] if set(flags) <= set("eE") and len(operands) == max(flags.count("e"), 1):
            return _sed([it.strip() for script in operands for it in script.split(";")], flags, feed)
        case "jq", _:
            return _jq(flags, operands, feed)
    return None


def _regex(pattern: str, flags: str) -> re.Pattern[str] | None:
    """Of words, anchors, wildcards and alternatives."""
    if "E" not in flags:
        pattern = "|".join(it.replace("|", "[|]") for it in pattern.split(r"\|"))
    return re.compile(pattern) if re.fullmatch(r"""(?:[\w^$|"':, -]|\\\.|\.\*?)+""", pattern) else None


def _sed(commands: list[str], flags: str, feed: str) -> str | None:
    lines = feed.splitlines()
    for command in commands:
        match = re.fullmatch(r"(?:/([^/]+)/\s*(!?))?(?:d|s([/|@#])(.+?)\3([^\\&]*?)\3(g?))", command)
        address, old = (_regex(match[at] or "^", flags) if match else None for at in (1, 4))
        if not match or not address or not old:
            return None
        chosen = [bool(address.search(it)) != bool(match[2]) for it in lines]
        pairs = [(it, is_chosen) for it, is_chosen in zip(lines, chosen, strict=True) if match[3] or not is_chosen]
        lines = [old.sub(match[5], it, count=0 if match[6] else 1) if is_chosen else it for it, is_chosen in pairs]
    return "".join(f"{line}\n" for line in lines)


def _jq(flags: str, operands: list[str], feed: str) -> str | None:
    named = {}
    while operands[:1] == ["--arg"] and len(operands) > 2:
        named[f"${operands[1]}"], operands = operands[2], operands[3:]
    flags += "".join({"--slurp": "s", "--raw-input": "R"}.get(it, "") for it in operands)
    program = "".join(it for it in operands if not it.startswith("--")).strip() or "."
    try:
        values: list[Any] = feed.splitlines() if "R" in flags else _documents(feed)
    except ValueError:
        return None
    if "s" in flags and (added := re.fullmatch(r"map\(\s*\.\s*\+\s*\{(.*)\}\s*\)", program, re.DOTALL)):
        more = {key: unknown(f"the '{key}' that jq computes") for key in re.findall(r'"?([\w-]+)"?\s*:', added[1])}
        values = [[it | more if isinstance(it, dict) else it for it in values]]
    elif _LINES.fullmatch(program) or (program == "." and "s" in flags and "R" not in flags):
        values = [values]
    elif program != ".":
        if not (program.startswith("{") and program.endswith("}")) or _FIELD.sub("", program[1:-1]):
            return None
        fields = _FIELD.findall(program[1:-1])
        given = named | {text: text[1:-1] for _, text in fields if text.startswith('"')}
        values = [{key: given.get(text, it) for key, text in fields} for it in ([values] if "s" in flags else values)]
    return "".join(f"{json.dumps(value, ensure_ascii=False, separators=(',', ':'))}\n" for value in values)


def _documents(text: str) -> list[object]:
    found = []
    while text := text.lstrip():
        value, end = json.JSONDecoder().raw_decode(text)
        found.append(value)
        text = text[end:]
    return found
