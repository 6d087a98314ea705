"""The trace, `truewheel profile` and the HTML report."""

import gzip
import json
import shutil
from itertools import pairwise

import pytest
from playwright.sync_api import sync_playwright

from support import machine
from support.command import PYTHON, abi, truewheel
from support.project import Project, module

_MARKUP = "</script><img src=x onerror=document.title='run'>"
_JOB = f"{abi(PYTHON)}-x86_64-release"


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    """A build with a slow file and a failing test, whose names are markup."""
    folder = tmp_path_factory.mktemp("profiled")
    project = Project(folder / "sample", folder / "out")
    project.write("<i>slow.c", "int slow;")
    project.write("slowly", '#!/bin/sh\ncase "$*" in *slow.c*) sleep 1 ;; esac\nexec "$@"\n').chmod(0o755)
    project.setup("extra_compile_args=['-wrapper', './slowly']", sources=["native.c", "<i>slow.c"])
    project.write(
        "test_it.py",
        f"""
        import pytest

        @pytest.mark.parametrize("text", ["plain", "also", "more", {_MARKUP!r}])
        def test_text(text):
            assert text.isalpha(), text
        """,
    )
    project.settings(test_requires=["pytest-xdist"], test_command="pytest -n 2 {project}/test_it.py")
    return project.build("--jobs", 2)


def _trace(built):
    return json.loads(gzip.decompress((built.out / ".reports/profile.json.gz").read_bytes()))


def _spans(built, category):
    return [event for event in _trace(built)["traceEvents"] if event.get("cat") == category]


def test_the_trace_holds_phases_compiles_tests_and_counters(built):
    events = _trace(built)["traceEvents"]
    assert all({"name", "ph", "pid", "tid", "ts"} <= set(event) for event in events)
    assert all(isinstance(event["dur"], int) for event in events if event["ph"] == "X")
    assert {event["name"] for event in events if event["ph"] == "C"} == {"CPU", "memory"}
    assert {"build", "repair", "audit", "load", "test"} <= {event["name"] for event in _spans(built, "phase")}

    compiles = {event["name"]: event for event in _spans(built, "compile")}
    assert set(compiles) == {"native.c", "<i>slow.c"}
    assert compiles["<i>slow.c"]["dur"] >= 1_000_000
    for event in (*compiles.values(), *_spans(built, "link")):
        assert event["args"]["cpu_seconds"] > 0
        assert event["args"]["peak_bytes"] > 1_000_000
    assert compiles["native.c"]["args"]["cache"] == "miss"
    assert _spans(built, "link")[0]["name"].startswith("_native.")

    lanes = {(event["pid"], event["tid"]): event["args"]["name"] for event in events if event["name"] == "thread_name"}
    assert sorted(lanes[event["pid"], event["tid"]] for event in _spans(built, "test")) == [
        *("tests gw0", "tests gw0", "tests gw1", "tests gw1")
    ]


def test_the_critical_path_covers_the_run_and_goes_through_the_slow_file(built):
    path = _spans(built, "critical")
    assert all(first["ts"] + first["dur"] <= second["ts"] for first, second in pairwise(path))
    assert sum(event["dur"] for event in path) / 1e6 == pytest.approx(built.run["seconds"], abs=0.05)
    assert "<i>slow.c" in {event["name"] for event in path}


def test_the_command_summarises_a_trace(built):
    shown = truewheel("profile", built.out / ".reports/profile.json.gz")
    assert shown.status == 0
    for words in ("Phase", "Critical path", "Hungriest file", "Cores in use", "Cache hits: 0 of 2 compiles"):
        assert words in shown.output
    assert "<i>slow.c" in shown.output.partition("Slowest file")[2].splitlines()[2]
    assert truewheel("profile", built.out).output == shown.output


def test_two_traces_are_compared_and_a_threshold_fails(built, tmp_path):
    trace = _trace(built)
    for event in trace["traceEvents"]:
        event |= {key: event[key] * 2 for key in ("ts", "dur") if key in event}
    (slower := tmp_path / "slower.json").write_text(json.dumps(trace))

    compared = truewheel("profile", slower, "--against", built.out)
    assert compared.status == 0
    assert any("<i>slow.c" in line and "slower (100%)" in line for line in compared.output.splitlines())
    assert truewheel("profile", slower, "--against", built.out, "--fail-above", 99).status == 1
    assert truewheel("profile", slower, "--against", built.out, "--fail-above", 101).status == 0
    assert "faster (50%)" in truewheel("profile", built.out, "--against", slower, "--fail-above", 0).output


def _program_trace(path, *spans):
    events = [
        {"name": name, "cat": category, "ph": "X", "pid": 1, "tid": 1, "ts": start, "dur": length}
        for category, name, start, length in spans
    ]
    path.write_text(json.dumps({"version": 1, "cores": 1, "traceEvents": events}))
    return path


def _words(output):
    return [" ".join(line.split()) for line in output.splitlines() if line.strip("─ ")]


def test_a_programs_own_trace_is_added_up_by_category_and_name(tmp_path):
    spans = ("op", "add", 0, 0.5), ("op", "dot", 1, 3000), ("kernel", "dot", 2, 2900), ("op", "add", 3001, 1.5)
    assert _words(truewheel("profile", _program_trace(tmp_path / "a.json", *spans)).output) == [
        "3.00 ms. Spans: 4. Threads: 1.",
        "Slowest kernel Calls Time Mean",
        "dot 1 2.90 ms 2.90 ms",
        "Slowest op Calls Time Mean",
        "dot 1 3.00 ms 3.00 ms",
        "add 2 2.00 µs 1.00 µs",
    ]


def test_programs_traces_are_compared_with_each_other_and_not_with_builds(built, tmp_path):
    before = _program_trace(tmp_path / "a.json", ("op", "dot", 0, 100))
    now = _program_trace(tmp_path / "b.json", ("op", "dot", 0, 150), ("pass", "fold", 0, 5))
    compared = truewheel("profile", now, "--against", before, "--fail-above", 49)
    assert compared.status == 1
    assert {"dot 100.00 µs 150.00 µs 50.00 µs slower (50%)", "fold 0.00 µs 5.00 µs 5.00 µs slower"} <= set(
        _words(compared.output)
    )
    mixed = truewheel("profile", now, "--against", built.out)
    assert mixed.status == 2
    assert "is the trace of a build" in mixed.output


@pytest.mark.parametrize(
    ("content", "problem"),
    [
        (gzip.compress(b'{"version": 1, "traceEvents": []}')[:-6], "is damaged"),
        (gzip.compress(b'{"traceEvents": []}'), "not a trace of truewheel's"),
        (gzip.compress(b'{"version": 2}'), "upgrade truewheel"),
    ],
    ids=["cut short", "another program's", "newer"],
)
def test_what_is_no_trace_is_refused(tmp_path, content, problem):
    (tmp_path / "profile.json.gz").write_bytes(content)
    assert problem in truewheel("profile", tmp_path).refusal(2)


@pytest.mark.slow
def test_the_profile_config_ranks_headers_and_templates(project):
    prelude = '#include <regex>\nstatic long count() { return std::regex("(a)(b)").mark_count(); }'
    project.write("native.cpp", module("count()", prelude=prelude))
    project.setup(sources=["native.cpp"])
    built = project.build("--config", "profile")
    assert built.wheel.parent.name == "clang.profile"
    shown = truewheel("profile", built.out).output
    assert "regex" in shown.partition("Slowest header")[2].partition("Slowest template")[0]
    assert "regex" in shown.partition("Slowest template")[2]


def test_the_report_in_a_browser(built):
    if not (program := shutil.which("chromium") or shutil.which("google-chrome")):
        machine.lacks("chromium is not installed")
    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=program) as browser:
        page, requests, problems = browser.new_page(offline=True), [], []
        page.on("request", lambda request: requests.append(request.url))
        page.on("pageerror", lambda error: problems.append(error))
        page.on("console", lambda message: problems.append(message.text))
        page.goto(address := (built.out / ".reports/report.html").as_uri())

        assert "3 passed, 1 failed" in page.inner_text("#jobs")
        assert _JOB in page.inner_text("#failures")
        assert _MARKUP in page.inner_text("#failures summary")
        assert page.locator("#slowest-files td").first.inner_text() == "<i>slow.c"
        assert page.locator("img, i").count() == 0

        def seconds_shown():
            first, last = (float(time.removesuffix(" s")) for time in page.inner_text("#range").split(" to "))
            return last - first

        whole, picture = seconds_shown(), page.locator("canvas").screenshot()
        page.click("#zoom-in")
        assert seconds_shown() == pytest.approx(whole / 2, abs=0.002)
        assert page.locator("canvas").screenshot() != picture
        page.click("#zoom-all")
        # The first lane is truewheel's own, and nearly all of it is the jobs.
        page.locator("canvas").hover(position={"x": 700, "y": 90})
        assert page.inner_text("#pointed").startswith("jobs: ")
        assert (page.title(), requests, problems) == ("sample: truewheel report", [address], [])
