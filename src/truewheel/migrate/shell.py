"""Following a step's script without running it: its variables, conditions and loops, and what it writes to files."""

import re
from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from pathlib import Path

from truewheel.migrate import filters
from truewheel.migrate.model import Unreadable
from truewheel.migrate.unknown import both, either, equal, is_known, known_parts, negated, unknown
from truewheel.migrate.words import Simple, expand, split

_ASSIGNMENT = re.compile(r"([A-Za-z_]\w*)(\+?)=(.*)", re.DOTALL)
_MOST_COMMANDS = 20_000
_UNDECIDED = unknown("whether a condition of the script holds")


@dataclass(frozen=True)
class Command:
    words: list[str]
    variables: Mapping[str, str]
    folder: Path
    # It is false under a condition that cannot be evaluated.
    is_certain: bool


@dataclass
class _Block:
    """An `if`, a `case`, a loop or a group."""

    keyword: str
    runs: bool | None = True
    # Whether an earlier branch ran.
    was_taken: bool | None = False
    # What a `case` matches, or the variable of a `for`.
    subject: str = ""
    # The patterns of a branch, or the values that are left.
    values: list[str] = field(default_factory=list)
    wants_pattern: bool = False
    start: int = 0
    output: str = ""


class Shell:
    """`program` is told of each command that the shell does not answer itself, and may give its output."""

    def __init__(self, variables: Mapping[str, str], folder: Path, program: Callable[[Command], str | None]) -> None:
        self.exported = dict(variables)
        self.written: dict[str, str] = defaultdict(str)
        self.printed = ""
        self._local: dict[str, str] = {}
        self._folder = folder
        self._program = program
        self._blocks: list[_Block] = []
        self._count = 0

    def run(self, script: str) -> str:
        """Gives its output."""
        commands, depth = list(split(script)), len(self._blocks)
        self._blocks.append(top := _Block(""))
        at, piped, before = 0, "", "\n"
        status: bool | None = True
        while at < len(commands):
            command, at = commands[at], at + 1
            if (count := self._count + 1) > _MOST_COMMANDS:
                raise Unreadable("its script is too long to follow")
            self._count = count
            words, output = list(command.words), None
            while words and (jump := self._keyword(words, status, at, top)) is not None:
                at, output = jump
            block = self._blocks[-1]
            if block.wants_pattern:
                self._pattern(block, words, command.end)
                continue
            if words:
                chained = {"&&": status, "||": negated(status)}.get(before, True)
                result, output = self._simple(words, command, piped if before == "|" else "", chained)
                status = {"&&": both(status, result), "||": either(status, result)}.get(before, result)
            if output is not None:
                piped = output
                if command.target:
                    self.written[self._text(command.target)] += output
                elif command.end != "|":
                    block.output += output
            if command.end == ";;" and block.keyword == "case":
                block.wants_pattern = True
            # An operator at the end of a line joins it to the next.
            before = command.end if command.words or command.end != "\n" else before
        del self._blocks[depth:]
        return top.output

    def _keyword(self, words: list[str], status: bool | None, at: int, top: _Block) -> tuple[int, str | None] | None:
        """Takes a leading keyword away. Gives the next command's number, and the output of a block that ends."""
        block, word = self._blocks[-1], words[0]
        match word:
            case "if" | "{" | "while" | "until":
                self._blocks.append(_Block(word, runs=True if word in ("if", "{") else None))
            case "then" if block.keyword == "if":
                block.runs = both(negated(block.was_taken), status)
                block.was_taken = either(block.was_taken, status)
            case "elif" | "else" if block.keyword == "if":
                block.runs = negated(block.was_taken)
            case "for" if len(words) > 1:
                values = [value for it in words[3:] for value in self._fields(it)] or [unknown(f"${words[1]}")]
                self._blocks.append(_Block(word, subject=words[1], values=values[1:], start=at))
                self._local[words[1]] = values[0]
                del words[1:]
            case "case" if len(words) > 2:
                self._blocks.append(_Block(word, subject=self._text(words[1]), wants_pattern=True))
                del words[1:3]
            case "done" if block.keyword == "for" and block.values:
                self._local[block.subject] = block.values.pop(0)
                at = block.start
            case "fi" | "done" | "esac" | "}" if block is not top:
                words.clear()
                return at, self._blocks.pop().output
            case "do" | "time" | "exec" | "sudo":
                pass
            case _:
                return None
        del words[0]
        return at, None

    def _pattern(self, block: _Block, words: list[str], end: str) -> None:
        block.values += map(self._text, words)
        if end == ")":
            matches = any(fnmatchcase(block.subject, it) for it in block.values) if is_known(block.subject) else None
            block.runs, block.was_taken = both(negated(block.was_taken), matches), either(block.was_taken, matches)
            block.values, block.wants_pattern = [], False

    def _simple(self, words: list[str], command: Simple, feed: str, runs: bool | None) -> tuple[bool | None, str]:
        """Its status and its output."""
        for block in self._blocks:
            runs = both(runs, block.runs)
        if runs is False:
            return False, ""
        if words[0] == "!" and len(words) > 1:
            return negated(self._simple(words[1:], command, feed, runs)[0]), ""
        exports = words[0] in ("export", "declare", "local", "readonly")
        words = words[1:] if exports or words[0] == "env" else words
        assigned = {}
        while words and (match := _ASSIGNMENT.fullmatch(words[0])):
            value = (self._variable(match[1]) or "" if match[2] else "") + self._text(match[3])
            assigned[match[1]] = value if runs or (words[1:] and not exports) else _UNDECIDED
            words = words[1:]
        if exports or not words:
            assigned |= {name: self._local[name] for name in words if name in self._local}
            self._local |= assigned
            self.exported |= {name: it for name, it in assigned.items() if exports or name in self.exported}
            return True, ""
        if words[0] in ("[", "[[", "test"):
            return _test([self._text(it) for it in words[1:] if it not in ("]", "]]")], globs=words[0] == "[["), ""
        fields = [it for word in words for it in self._fields(word)]
        feed = f"{self._text(command.feed)}\n" if command.feed else feed
        status, output = self._command(Command(fields, self.exported | assigned, self._folder, bool(runs)), feed)
        return status, output if runs else _in_doubt(output)

    def _command(self, command: Command, feed: str) -> tuple[bool | None, str]:
        match command.words:
            case ["cd" | "pushd", folder]:
                self._folder /= folder
            case ["pwd"]:
                return True, f"{self._folder}\n"
            case ["unset", *names]:
                for name in names:
                    self._local.pop(name, None)
                    self.exported.pop(name, None)
            case ["tee", *files]:
                for file in files:
                    self.written[file] += feed if command.is_certain else _in_doubt(feed)
                return True, feed
            case [name, *arguments]:
                output = filters.output_of(name, arguments, feed)
                output = self._program(command) if output is None else output
                # A command that is only chained to others is taken to succeed. One that an `if` asks about is not.
                is_asked = self._blocks[-1].keyword == "if" and self._blocks[-1].was_taken is False
                status = {"true": True, "false": False}.get(name, None if is_asked or name == "grep" else True)
                return status, unknown(f"the output of {name}") if output is None else output
        return True, ""

    def _variable(self, name: str) -> str | None:
        return self._local.get(name, self.exported.get(name, str(self._folder) if name == "PWD" else None))

    def _fields(self, word: str) -> list[str]:
        return expand(word, self._variable, self.run)

    def _text(self, word: str) -> str:
        """A word that is not split."""
        return " ".join(self._fields(word))


def _in_doubt(output: str) -> str:
    """The names in lines such as `NAME=value` stay, so that it is known which variables are in doubt."""
    return "".join(f"{''.join(line.partition('=')[:2])}{_UNDECIDED}\n" for line in output.splitlines())


def _test(words: list[str], *, globs: bool) -> bool | None:
    for signs, combine in ((("||", "-o"), either), (("&&", "-a"), both)):
        if "(" not in words and (at := next((at for at, word in enumerate(words) if word in signs), 0)):
            return combine(_test(words[:at], globs=globs), _test(words[at + 1 :], globs=globs))
    match words:
        case ["!", *rest]:
            return negated(_test(rest, globs=globs))
        case ["-z", word]:
            return negated(_test([word], globs=globs))
        case ["-n", word] | [word]:
            return any(known_parts(word)) or (False if is_known(word) else None)
        case [left, "=" | "==" | "!=" as sign, right]:
            if globs and "*" in right:
                same = fnmatchcase(left, right) or (False if is_known(left) else None)
            else:
                same = equal(left, right)
            return negated(same) if sign == "!=" else same
    return None
