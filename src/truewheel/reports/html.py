"""`report.html`."""

import json
from collections.abc import Sequence
from pathlib import Path
from xml.etree.ElementTree import Element

from truewheel import __version__
from truewheel.profile.advice import advise
from truewheel.profile.model import Trace
from truewheel.profile.summary import Summary, summarise
from truewheel.reports.markup import add, add_bars, add_section, add_table, page
from truewheel.results import Failure, JobResult, Run

_MOST_FILES = 15
_MOST_FAILURES = 100


def _size(count: int) -> str:
    return f"{count / 1e6:.1f} MB" if count >= 1e6 else f"{count / 1e3:.1f} kB"


def write(run: Run, trace: Trace, path: Path) -> None:
    title, summary = run.jobs[0].job.project if run.jobs else run.source, summarise(trace)
    with page(path, f"{title}: truewheel report", "timeline.js") as body:
        _heading(body, title, run, summary)
        _matrix(body, run.jobs)
        if run.not_run:
            add(body, "p", f"Not run, since they need a CI service: {', '.join(run.not_run)}", class_="quiet")
        _failures(body, run)
        _timeline(body, trace)
        _rankings(body, summary)
        _wheels(body, run.jobs)
        if advice := advise(trace):
            changes = add(add_section(body, "What would save the most time"), "ol")
            for it in advice:
                add(changes, "li", str(it))


def _heading(body: Element, title: str, run: Run, summary: Summary) -> None:
    outcome = "failed" if run.exit_status else "passed"
    add(add(body, "h1", f"{title} "), "span", outcome, class_=f"badge {outcome}")
    hits, compiles = summary.cache_hits
    facts = [f"{summary.seconds:.1f} s", f"{summary.busy_cores:.1f} of {summary.cores} cores in use"]
    facts += [f"{hits} of {compiles} compiles from the cache", run.sandbox or "no sandbox", f"truewheel {__version__}"]
    add(body, "p", " · ".join(facts), class_="quiet")


def _matrix(body: Element, results: Sequence[JobResult]) -> None:
    if not results:
        return
    cells: dict[tuple[str, str], JobResult] = {}
    for result in results:
        stack = f"{result.job.target.arch.name} {'+'.join(result.job.configs)}"
        for python in (str(result.job.python), *(check.python for check in result.pythons)):
            cells[stack, python] = result
    stacks, pythons = (list(dict.fromkeys(key[axis] for key in cells)) for axis in (0, 1))
    lines = add_table(
        add_section(body, "Jobs"), ["", *(f"Python {python}" for python in pythons)], ([it] for it in stacks)
    )
    for stack, line in zip(stacks, lines, strict=True):
        for python in pythons:
            cell = add(line, "td")
            if found := cells.get((stack, python)):
                add(
                    cell, "span", found.outcome, class_=f"badge {found.outcome.replace(' ', '-')}"
                ).tail = f" {found.seconds:.1f} s"
                for note in (*(check.describe() for check in found.pythons if check.python == python), found.reuse):
                    add(cell, "div", note, class_="quiet")


def _failures(body: Element, run: Run) -> None:
    failures: list[tuple[str, Failure]] = [("truewheel", run.failure)] if run.failure else []
    failures += [(result.job.name, result.failure) for result in run.jobs if result.failure]
    if not failures:
        return
    section = add_section(body, "Failures")
    for name, failure in failures:
        add(section, "h3", f"{name}, step {failure.step}: {failure.message}")
        for tag, text in (("pre", failure.excerpt), ("p", failure.hint)):
            if text:
                add(section, tag, text)
        if advice := run.advice.get(name):
            add(section, "pre", "\n".join(advice.values()))
    cases = [(it.job.name, case) for it in run.jobs for check in it.pythons for case in check.cases]
    failed = [(name, case) for name, case in cases if case.outcome == "failed"]
    for name, case in failed[:_MOST_FAILURES]:
        details = add(section, "details")
        add(details, "summary", f"{name}: {case.group}.{case.name}: {case.message[:200]}")
        add(details, "pre", case.details)
    if len(failed) > _MOST_FAILURES:
        add(section, "p", f"junit.xml has {len(failed) - _MOST_FAILURES} more.")


def _timeline(body: Element, trace: Trace) -> None:
    section = add_section(body, "Timeline")
    controls = add(section, "p")
    for name, text in (("in", "Zoom in"), ("out", "Zoom out"), ("all", "Show all")):
        add(controls, "button", text, id=f"zoom-{name}", type="button")
    add(controls, "output", id="range", class_="quiet")
    add(controls, "span", "Drag to move; Ctrl and the wheel to zoom.", class_="quiet")
    add(section, "canvas", role="img", aria_label="What ran when")
    add(section, "p", id="pointed", class_="quiet")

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
    add(section, "script", data.replace("<", "\\u003c"), id="data", type="application/json")


def _rankings(body: Element, summary: Summary) -> None:
    if files := summary.files[:_MOST_FILES]:
        rows = ([it.name, it.job, it.cache or it.kind, _size(it.peak_bytes), f"{it.seconds:.2f} s"] for it in files)
        lines = add_table(add_section(body, "Slowest files"), ["File", "Job", "Cache", "Memory", "Time", ""], rows)
        add_bars(lines, [file.seconds for file in files])
    for kind, totals in (("Header", summary.headers), ("Template", summary.templates)):
        if slowest := list(totals.items())[:_MOST_FILES]:
            rows = ([name, f"{seconds:.2f} s"] for name, seconds in slowest)
            lines = add_table(add_section(body, f"Slowest {kind.lower()}s"), [kind, "Time", ""], rows)
            add_bars(lines, [seconds for _, seconds in slowest])


def _wheels(body: Element, results: Sequence[JobResult]) -> None:
    if wheels := [result.wheel for result in results if result.wheel]:
        rows = ([wheel.path.name, wheel.sha256[:12], _size(wheel.size)] for wheel in wheels)
        add_bars(
            add_table(add_section(body, "Wheels"), ["Wheel", "SHA-256", "Size", ""], rows), [it.size for it in wheels]
        )
    findings = [(result.job.name, finding) for result in results for finding in result.findings]
    if findings:
        rows = ([it.severity, it.check, name, str(it)] for name, it in findings)
        lines = add_table(add_section(body, "Audit"), ["Severity", "Check", "Job", "Finding"], rows)
        for line, (_, finding) in zip(lines, findings, strict=True):
            if finding.details:
                details = add(line[-1], "details")
                add(details, "summary", "Where")
                add(details, "pre", "\n".join(finding.details))
    elif wheels:
        add(add_section(body, "Audit"), "p", "No findings.")
