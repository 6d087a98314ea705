"""`junit.xml`: a suite for each job, which holds the job itself as one case and then the project's own tests."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from xml.etree import ElementTree

from truewheel.files import replacing
from truewheel.results import Failure, Run, TestCase
from truewheel.text import clean

_VERSION = 1
_ELEMENTS = {"failed": "failure", "skipped": "skipped"}


def write(run: Run, path: Path) -> None:
    suites = ElementTree.Element("testsuites", name="truewheel", time=f"{run.seconds:.3f}")
    if run.failure:
        _add_suite(suites, "truewheel", [_as_case("truewheel", "start", 0.0, run.failure)], 0.0)
    for result in run.jobs:
        name = result.job.name
        cases = [_as_case(name, "wheel", result.seconds, result.failure)]
        if result.outcome == "cancelled":
            cases = [replace(cases[0], outcome="skipped", message="cancelled, because another job failed")]
        for check in result.pythons:
            group = name if check.python == str(result.job.python) else f"{name}.on-cp{check.python.replace('.', '')}"
            cases += [replace(case, group=f"{group}.{case.group}") for case in check.cases]
        if result.outcome == "allowed failure" or (result.excused and result.outcome == "passed"):
            cases = [replace(case, outcome="skipped") if case.outcome == "failed" else case for case in cases]
        _add_suite(suites, name, cases, result.seconds)
    for name in run.not_run:
        _add_suite(suites, name, [TestCase(name, "wheel", "skipped", 0.0, "not run: it needs a CI service", "")], 0.0)
    for count in ("tests", "failures", "errors", "skipped"):
        suites.set(count, str(sum(int(suite.attrib[count]) for suite in suites)))
    ElementTree.indent(suites)
    with replacing(path) as partial:
        ElementTree.ElementTree(suites).write(partial, encoding="utf-8", xml_declaration=True)


def _as_case(group: str, name: str, seconds: float, failure: Failure | None) -> TestCase:
    if failure is None:
        return TestCase(group, name, "passed", seconds, "", "")
    details = "\n".join(filter(None, [failure.excerpt, failure.hint]))
    return TestCase(group, name, "failed", seconds, f"{failure.step}: {failure.message}", details)


def _add_suite(suites: ElementTree.Element, name: str, cases: Sequence[TestCase], seconds: float) -> None:
    outcomes = [case.outcome for case in cases]
    counts = {
        "tests": len(cases),
        "failures": outcomes.count("failed"),
        "errors": 0,
        "skipped": outcomes.count("skipped"),
    }
    attributes = {"name": clean(name), "time": f"{seconds:.3f}"} | {key: str(count) for key, count in counts.items()}
    suite = ElementTree.SubElement(suites, "testsuite", attributes)
    # JUnit's schemas allow no other place for the format's version.
    ElementTree.SubElement(ElementTree.SubElement(suite, "properties"), "property", name="version", value=str(_VERSION))
    for case in cases:
        element = ElementTree.SubElement(
            suite, "testcase", classname=clean(case.group), name=clean(case.name), time=f"{case.seconds:.3f}"
        )
        if case.outcome in _ELEMENTS:
            verdict = ElementTree.SubElement(element, _ELEMENTS[case.outcome], message=clean(case.message))
            verdict.text = clean(case.details)
