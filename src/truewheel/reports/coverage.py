"""`coverage.html` and `coverage.lcov`: the lines that the tests of any job reached."""

from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from truewheel.files import replacing
from truewheel.languages import LANGUAGES
from truewheel.reports.markup import add, add_section, add_table, page
from truewheel.reports.ownership import is_report
from truewheel.results import Lines, Run
from truewheel.text import clean

PAGE, LCOV = "coverage.html", "coverage.lcov"
_TITLES = {".py": "Python"} | {suffix: it.title for it in reversed(LANGUAGES) for suffix in it.suffixes}


class Total(NamedTuple):
    lines: int
    reached: int

    def cells(self) -> list[str]:
        # Rounded down, so that only all of them make 100%.
        return [f"{self.lines:,}", f"{self.reached:,}", f"{1000 * self.reached // self.lines / 10:.1f}%"]


def merged(run: Run) -> list[Lines]:
    texts, counts = {}, dict[str, Counter[int]]()
    for file in (it for result in run.jobs for it in result.all(Lines)):
        texts[file.path] = file.text
        counts.setdefault(file.path, Counter()).update(file.counts)
    return [Lines(path, texts[path], dict(sorted(counts[path].items()))) for path in sorted(texts)]


def totals(files: Sequence[Lines]) -> dict[str, Total]:
    """By language, and then of all. A .h file is C++ in a project that has no C."""
    suffixes = {it.path: PurePosixPath(it.path).suffix for it in files}
    titles = _TITLES | ({} if ".c" in suffixes.values() else {".h": "C++"})
    groups: dict[str, list[Lines]] = {}
    for file in files:
        groups.setdefault(titles.get(suffixes[file.path], "Other"), []).append(file)
    return {name: _total(group) for name, group in (*sorted(groups.items()), ("All", files)) if group}


def _total(files: Iterable[Lines]) -> Total:
    counts = [count for file in files for count in file.counts.values()]
    return Total(len(counts), sum(map(bool, counts)))


def write(run: Run, folder: Path) -> None:
    """Those of an earlier run must not pass for this one's."""
    if not (files := merged(run)):
        for path in filter(is_report, (folder / PAGE, folder / LCOV)):
            path.unlink()
        return
    with replacing(folder / LCOV) as partial:
        partial.write_text("".join(map(_record, files)), encoding="utf-8")
    with page(folder / PAGE, f"{run.jobs[0].job.project}: truewheel coverage") as body:
        add(body, "h1", f"{run.jobs[0].job.project}: the lines that the tests reached")
        headings = ["Lines", "Reached", "Share"]
        add_table(
            add_section(body, "Languages"),
            ["Language", *headings],
            ([name, *it.cells()] for name, it in totals(files).items()),
        )
        rows = add_table(add_section(body, "Files"), ["File", *headings], (["", *_total([it]).cells()] for it in files))
        for number, (row, file) in enumerate(zip(rows, files, strict=True)):
            add(row[0], "a", file.path, href=f"#file-{number}")
            add(body, "h3", file.path, id=f"file-{number}")
            source = add(body, "pre", class_="source")
            for line, text in enumerate(file.text.removesuffix("\n").split("\n"), 1):
                kind = "reached" if file.counts.get(line) else "missed" if line in file.counts else ""
                add(source, "span", f"{text}\n", **({"class_": kind} if kind else {}))


def _record(file: Lines) -> str:
    lines, total = (f"DA:{line},{count}" for line, count in file.counts.items()), _total([file])
    name = clean(file.path).replace("\n", " ")
    return "\n".join(
        ["TN:truewheel", f"SF:{name}", *lines, f"LF:{total.lines}", f"LH:{total.reached}", "end_of_record\n"]
    )
