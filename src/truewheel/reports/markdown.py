"""`summary.md`, for the page of a CI service."""

import re
from pathlib import Path

from truewheel.files import replacing
from truewheel.results import Failure, Run
from truewheel.text import clean

_VERSION = 1


def _text(text: str) -> str:
    return re.sub(r"[\\`*\[\]<>&|#!~$@:]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", " ".join(clean(text).split()))


def _block(text: str) -> str:
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall(r"`+", text))])
    return f"{fence}text\n{clean(text)}\n{fence}"


def _failure(name: str, failure: Failure, commands: list[str]) -> list[str]:
    return [
        f"### {_text(name)}",
        _text(f"In step {failure.step}, {failure.message}"),
        *([_block(failure.excerpt)] if failure.excerpt else []),
        *([_text(failure.hint)] if failure.hint else []),
        *([_block("\n".join(commands))] if commands else []),
    ]


def write(run: Run, title: str, path: Path) -> None:
    rows = [["Cell", "Outcome", "Tests", "Wheel", "Time"], ["---"] * 5]
    for result in run.jobs:
        tests = "; ".join(check.describe() for check in result.pythons)
        wheel = f"{result.wheel.size / 1000:.0f} kB" if result.wheel else ""
        time = "cached" if result.cached else f"{result.seconds:.0f} s"
        rows.append([_text(", ".join([result.job.name, *result.serves])), result.outcome, tests, wheel, time])
    rows += [[name, "not run", "", "", ""] for name in run.not_run]
    pieces = [
        f"<!-- version {_VERSION} -->\n## {_text(title)} {'failed' if run.exit_status else 'passed'}",
        "\n".join(f"| {' | '.join(row)} |" for row in rows),
        *(_failure("truewheel", run.failure, []) if run.failure else []),
        *(
            piece
            for it in run.jobs
            if it.failure
            for piece in _failure(it.job.name, it.failure, [*run.advice.get(it.job.name, {}).values()])
        ),
    ]
    with replacing(path) as partial:
        partial.write_text("\n\n".join(pieces) + "\n", encoding="utf-8")
