"""`run.json` and `junit.xml`."""

import json
import os
from dataclasses import replace
from pathlib import Path
from xml.etree import ElementTree

import pytest

from truewheel import results
from truewheel.errors import Interrupted, JobError, SettingsError
from truewheel.platforms import Libc
from truewheel.reports import junit, summary
from truewheel.results import Failure, JobResult, PythonResult, Run, Span, Wheel

AWKWARD = '<&>"\x1b[31m red\x1b[0m \x00\x0c]]> \u00e9 ' + os.fsdecode(b"\xff")
READABLE = '<&>" red ]]> \u00e9 ?'


@pytest.fixture
def run(plan):
    """An abi3 wheel that passed on two Pythons, and a job that did not compile."""
    cases = [
        results.TestCase("tests.a", "test_one", "passed", 0.25, "", ""),
        results.TestCase("tests.a", f"test_two[{AWKWARD}]", "skipped", 0.0, "no GPU", ""),
    ]
    old, new = Libc("glibc", "2.17"), Libc("glibc", "2.28")
    checks = [
        PythonResult("", python, old, True, ("a._b",), tested_on=new, counts={"passed": 1}, cases=cases)
        for python in ("3.11", "3.12")
    ]
    wheel = Wheel(Path("out/a.whl"), "cp311-abi3-manylinux_2_17_x86_64", 1234, "ab" * 32)
    steps = [Span("build", 10.0, 12.0), Span("test", 12.0, 13.5)]
    failure = Failure.of(JobError("it failed", excerpt=AWKWARD, hint="try this"), "build")
    jobs = [
        JobResult(plan(python="3.11"), Path("logs/a.log"), (*steps, *checks), wheel),
        JobResult(plan(python="3.14t", configs=["debug"]), Path("logs/b.log"), (failure,)),
    ]
    return Run("demo", Path("reports"), sandbox="bwrap", jobs=jobs, steps=[Span("jobs", 0.0, 4.0)])


def as_json(run):
    summary.write(run, Path("reports/run.json"))
    return json.loads(Path("reports/run.json").read_bytes())


def as_xml(run):
    junit.write(run, Path("reports/junit.xml"))
    return ElementTree.parse("reports/junit.xml").getroot()


def test_run_json(run):
    document = as_json(run)
    good, bad = document["jobs"]
    assert (document["version"], document["exit-status"], document["sandbox"]) == (1, 1, "bwrap")
    assert (good["name"], good["outcome"], good["seconds"]) == ("cp311-x86_64-release", "passed", 3.5)
    assert (good["wheel"]["path"], good["wheel"]["size"], good["wheel"]["sha256"]) == ("out/a.whl", 1234, "ab" * 32)
    assert good["steps"] == [{"name": "build", "seconds": 2.0}, {"name": "test", "seconds": 1.5}]
    assert good["checks"][1]["tests"] == {"glibc": "2.28", "passed": 1}
    assert (bad["outcome"], bad["wheel"], bad["settings"]["strip"]) == ("failed", None, False)
    assert bad["failure"] == {"step": "build", "message": "it failed", "excerpt": READABLE, "hint": "try this"}


def test_junit_counts_each_job_and_each_test_once_for_each_python(run):
    root = as_xml(run)
    assert [root.get(count) for count in ("tests", "failures", "errors", "skipped")] == ["6", "1", "0", "2"]
    assert [(case.get("classname"), case.get("name")) for case in root.iter("testcase")] == [
        ("cp311-x86_64-release", "wheel"),
        ("cp311-x86_64-release.tests.a", "test_one"),
        ("cp311-x86_64-release.tests.a", f"test_two[{READABLE}]"),
        ("cp311-x86_64-release.on-cp312.tests.a", "test_one"),
        ("cp311-x86_64-release.on-cp312.tests.a", f"test_two[{READABLE}]"),
        ("cp314t-x86_64-debug", "wheel"),
    ]
    [failure] = root.iter("failure")
    assert (failure.get("message"), failure.text) == ("build: it failed", f"{READABLE}\ntry this")
    assert root.find(".//property[@name='version']").get("value") == "1"


def test_junit_is_well_formed_whatever_a_config_file_is_called(plan, write):
    write({"a\x07b.toml": ""}, ".")
    run = Run("demo", Path(), jobs=[JobResult(plan(configs=["a\x07b.toml"]), Path("a.log"))])
    assert as_xml(run)[0].get("name") == "cp312-x86_64-ab"


def test_a_run_that_never_started_is_no_success_in_either_file():
    run = Run(AWKWARD, Path(), failure=Failure.of(SettingsError("bad key"), "start"))
    assert (as_json(run)["exit-status"], as_json(run)["failure"]["message"]) == (2, "bad key")
    assert as_xml(run).find(".//failure").get("message") == "start: bad key"


def test_an_interruption_outranks_a_failure(run):
    run.jobs[0] = replace(run.jobs[0], events=(Failure.of(Interrupted(), "test"),))
    document = as_json(run)
    assert (document["exit-status"], [job["outcome"] for job in document["jobs"]]) == (130, ["interrupted", "failed"])
