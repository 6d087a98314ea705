"""`report.html`: one file that works offline. It is built as a tree, so that a project's text is only ever text."""

import base64
import hashlib
import json
from collections.abc import Iterable, Sequence
from pathlib import Path
from xml.etree.ElementTree import Element, SubElement, tostring

from truewheel import __version__
from truewheel.files import replacing
from truewheel.profile.model import Trace
from truewheel.profile.summary import Summary, summarise
from truewheel.results import Failure, JobResult, Run
from truewheel.text import clean

_VERSION = 1
_PAGE = Path(__file__).with_name("page")
_MOST_FILES = 15
_MOST_FAILURES = 100


def _add(parent: Element, tag: str, text: str = "", **attributes: str) -> Element:
    child = SubElement(parent, tag, {name.rstrip("_").replace("_", "-"): value for name, value in attributes.items()})
    child.text = clean(text)
    return child


def _section(page: Element, title: str) -> Element:
    section = _add(page, "section", id=title.lower().replace(" ", "-"))
    _add(section, "h2", title)
    return section


def _table(section: Element, headings: Sequence[str], rows: Iterable[Sequence[str]]) -> list[Element]:
    table = _add(section, "table")
    head = _add(table, "tr")
    for heading in headings:
        _add(head, "th", heading)
    lines = []
    for row in rows:
        lines.append(line := _add(table, "tr"))
        for cell in row:
            _add(line, "td", cell)
    return lines


def _bars(lines: Sequence[Element], values: Sequence[float]) -> None:
    longest = str(max(values, default=0) or 1)
    for line, value in zip(lines, values, strict=True):
        _add(_add(line, "td"), "progress", value=str(value), max=longest)


def _size(count: int) -> str:
    return f"{count / 1e6:.1f} MB" if count >= 1e6 else f"{count / 1e3:.1f} kB"


def write(run: Run, trace: Trace, path: Path) -> None:
    style, script = ((_PAGE / name).read_text(encoding="utf-8") for name in ("report.css", "timeline.js"))
    allowed = [base64.b64encode(hashlib.sha256(text.encode()).digest()).decode() for text in (style, script)]
    html = Element("html", lang="en")
    head, body = _add(html, "head"), _add(html, "body")
    _add(head, "meta", charset="utf-8")
    policy = "default-src 'none'; style-src 'sha256-{}'; script-src 'sha256-{}'".format(*allowed)
    _add(head, "meta", http_equiv="Content-Security-Policy", content=policy)
    _add(head, "meta", name="viewport", content="width=device-width, initial-scale=1")
    _add(head, "meta", name="version", content=str(_VERSION))
    title = run.jobs[0].job.project if run.jobs else run.source
    _add(head, "title", f"{title}: truewheel report")
    _add(head, "style", style)

    summary = summarise(trace)
    _heading(body, title, run, summary)
    _matrix(body, run.jobs)
    if run.not_run:
        _add(body, "p", f"Not run, since they need a CI service: {', '.join(run.not_run)}", class_="quiet")
    _failures(body, run)
    _timeline(body, trace)
    _rankings(body, summary)
    _wheels(body, run.jobs)
    _add(body, "script", script)
    with replacing(path) as partial:
        partial.write_text(f"<!DOCTYPE html>\n{tostring(html, encoding='unicode', method='html')}\n", encoding="utf-8")


def _heading(body: Element, title: str, run: Run, summary: Summary) -> None:
    outcome = "failed" if run.exit_status else "passed"
    _add(_add(body, "h1", f"{title} "), "span", outcome, class_=f"badge {outcome}")
    hits, compiles = summary.cache_hits
    facts = [f"{summary.seconds:.1f} s", f"{summary.busy_cores:.1f} of {summary.cores} cores in use"]
    facts += [f"{hits} of {compiles} compiles from the cache", run.sandbox or "no sandbox", f"truewheel {__version__}"]
    _add(body, "p", " · ".join(facts), class_="quiet")


def _matrix(body: Element, results: Sequence[JobResult]) -> None:
    if not results:
        return
    cells: dict[tuple[str, str], JobResult] = {}
    for result in results:
        stack = f"{result.job.target.arch.name} {'+'.join(result.job.configs)}"
        for python in (str(result.job.python), *(check.python for check in result.pythons)):
            cells[stack, python] = result
    stacks, pythons = (list(dict.fromkeys(key[axis] for key in cells)) for axis in (0, 1))
    lines = _table(_section(body, "Jobs"), ["", *(f"Python {python}" for python in pythons)], ([it] for it in stacks))
    for stack, line in zip(stacks, lines, strict=True):
        for python in pythons:
            cell = _add(line, "td")
            if found := cells.get((stack, python)):
                _add(
                    cell, "span", found.outcome, class_=f"badge {found.outcome.replace(' ', '-')}"
                ).tail = f" {found.seconds:.1f} s"
                for note in (*(check.describe() for check in found.pythons if check.python == python), found.reuse):
                    _add(cell, "div", note, class_="quiet")


def _failures(body: Element, run: Run) -> None:
    failures: list[tuple[str, Failure]] = [("truewheel", run.failure)] if run.failure else []
    failures += [(result.job.name, result.failure) for result in run.jobs if result.failure]
    if not failures:
        return
    section = _section(body, "Failures")
    for name, failure in failures:
        _add(section, "h3", f"{name}, step {failure.step}: {failure.message}")
        for tag, text in (("pre", failure.excerpt), ("p", failure.hint)):
            if text:
                _add(section, tag, text)
        if advice := run.advice.get(name):
            _add(section, "pre", "\n".join(advice))
    cases = [(it.job.name, case) for it in run.jobs for check in it.pythons for case in check.cases]
    failed = [(name, case) for name, case in cases if case.outcome == "failed"]
    for name, case in failed[:_MOST_FAILURES]:
        details = _add(section, "details")
        _add(details, "summary", f"{name}: {case.group}.{case.name}: {case.message[:200]}")
        _add(details, "pre", case.details)
    if len(failed) > _MOST_FAILURES:
        _add(section, "p", f"junit.xml has {len(failed) - _MOST_FAILURES} more.")


def _timeline(body: Element, trace: Trace) -> None:
    section = _section(body, "Timeline")
    controls = _add(section, "p")
    for name, text in (("in", "Zoom in"), ("out", "Zoom out"), ("all", "Show all")):
        _add(controls, "button", text, id=f"zoom-{name}", type="button")
    _add(controls, "output", id="range", class_="quiet")
    _add(controls, "span", "Drag to move; Ctrl and the wheel to zoom.", class_="quiet")
    _add(section, "canvas", role="img", aria_label="What ran when")
    _add(section, "p", id="pointed", class_="quiet")

    jobs, lanes = trace.process_names(), {}
    for event in trace.trace_events:
        if event.name == "thread_name" and event.ph == "M":
            lanes[event.pid, event.tid] = {"job": jobs[event.pid], "name": event.args["name"], "spans": []}
        elif event.ph == "X" and event.cat not in ("header", "template"):
            kind = "failed" if event.args.get("failed") else "hit" if event.args.get("cache") == "hit" else event.cat
            lanes[event.pid, event.tid]["spans"].append([event.ts / 1e6, event.seconds, event.name, kind])
    load = [
        [event.ts / 1e6, event.args["cores"]] for event in trace.trace_events if (event.ph, event.name) == ("C", "CPU")
    ]
    data = json.dumps({"lanes": list(lanes.values()), "load": load, "cores": trace.cores}, separators=(",", ":"))
    # Nothing is escaped within a script, so the data must not be able to close it.
    _add(section, "script", data.replace("<", "\\u003c"), id="data", type="application/json")


def _rankings(body: Element, summary: Summary) -> None:
    if files := summary.files[:_MOST_FILES]:
        rows = ([it.name, it.job, it.cache or it.kind, _size(it.peak_bytes), f"{it.seconds:.2f} s"] for it in files)
        lines = _table(_section(body, "Slowest files"), ["File", "Job", "Cache", "Memory", "Time", ""], rows)
        _bars(lines, [file.seconds for file in files])
    for kind, totals in (("Header", summary.headers), ("Template", summary.templates)):
        if slowest := list(totals.items())[:_MOST_FILES]:
            rows = ([name, f"{seconds:.2f} s"] for name, seconds in slowest)
            lines = _table(_section(body, f"Slowest {kind.lower()}s"), [kind, "Time", ""], rows)
            _bars(lines, [seconds for _, seconds in slowest])


def _wheels(body: Element, results: Sequence[JobResult]) -> None:
    if wheels := [result.wheel for result in results if result.wheel]:
        rows = ([wheel.path.name, wheel.sha256[:12], _size(wheel.size)] for wheel in wheels)
        _bars(_table(_section(body, "Wheels"), ["Wheel", "SHA-256", "Size", ""], rows), [it.size for it in wheels])
    findings = [(result.job.name, finding) for result in results for finding in result.findings]
    if findings:
        rows = ([it.severity, it.check, name, str(it)] for name, it in findings)
        lines = _table(_section(body, "Audit"), ["Severity", "Check", "Job", "Finding"], rows)
        for line, (_, finding) in zip(lines, findings, strict=True):
            if finding.details:
                details = _add(line[-1], "details")
                _add(details, "summary", "Where")
                _add(details, "pre", "\n".join(finding.details))
    elif wheels:
        _add(_section(body, "Audit"), "p", "No findings.")
