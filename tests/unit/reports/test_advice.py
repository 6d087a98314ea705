"""What a profile advises, and whose figures it gives."""

from pathlib import Path

from truewheel.profile.advice import advise
from truewheel.profile.model import Event, Trace
from truewheel.profile.record import record
from truewheel.profile.summary import summarise
from truewheel.results import Run, Span, Usage


def _span(category, name, start, end, job=2, **args):
    return Event(name, "X", job, 1, start * 10**6, (end - start) * 10**6, category, args)


def _trace(*spans, cores=2, load=((0, 1.0),)):
    counters = [Event("CPU", "C", 1, 0, moment * 10**6, args={"cores": busy}) for moment, busy in load]
    return Trace(1, [*spans, *counters], cores)


def _advised(trace):
    return [(round(it.seconds, 1), it.change) for it in advise(trace)]


_TAIL = (
    _span("phase", "build", 0, 30),
    _span("compile", "a.c", 0, 10, cache="hit"),
    _span("compile", "long.c", 1, 30, cache="hit"),
)


def test_a_file_that_runs_alone_at_the_end():
    assert _advised(_trace(*_TAIL, load=[(0, 2.0), (10, 1.0)])) == [(10, "split long.c, or have it start earlier")]


def test_cores_that_other_work_fills_or_that_the_run_lacks_promise_nothing():
    assert _advised(_trace(*_TAIL, load=[(0, 2.0)])) == _advised(_trace(*_TAIL, cores=1)) == []


def test_a_serial_stretch():
    calls = [_span("compile", f"{number}.c", number * 2, number * 2 + 2, cache="hit") for number in range(5)]
    assert _advised(_trace(_span("phase", "build", 0, 10), *calls))[0] == (5, "build in parallel from 0.c to 4.c")


def test_misses_are_told_by_their_cause_unless_that_is_the_edit_itself():
    calls = [_span("compile", name, 0, 8, cache="miss", cause="version.h changed") for name in ("a.c", "b.c")]
    edited = _span("compile", "c.c", 7, 20, cache="miss", cause="c.c changed")
    (advice,) = advise(_trace(_span("phase", "build", 0, 20), *calls, edited, cores=1))
    assert str(advice) == (
        "About 7.0 s: keep version.h the same, or have fewer files depend on it. "
        "2 calls missed the cache, as version.h changed."
    )


def test_the_flags_of_another_python_in_a_cold_run_are_not_blamed():
    first = _span("compile", "a.c", 0, 4, cache="miss", cause="it was never built here")
    second = _span("compile", "a.c", 4, 10, job=3, cache="miss", cause="its flags changed")
    assert _advised(_trace(first, second, cores=1)) == [(10, "keep the store between runs, in CI too")]


def test_a_test_has_the_time_of_its_longest_run_and_only_three_changes_are_named():
    quick = [_span("test", f"test_{number}", number, number + 1, job) for job in (2, 3) for number in range(9)]
    slow = [_span("test", f"test_slow{more}", 9, 19 + job - more, job) for job in (2, 3) for more in range(4)]
    summary, advice = summarise(trace := _trace(*quick, *slow, cores=1)), advise(trace)
    assert (summary.tests["test_slow0"], summary.test_runs["test_slow0"]) == (13, 2)
    assert str(advice[0]) == "About 12.0 s: speed up the test test_slow0. It took 13.0 s in the slowest of its 2 runs."
    assert len(advice) <= 3


def test_the_load_is_what_the_run_itself_used():
    run = Run("demo", Path(), start=100, cores=1, steps=[Span("jobs", 100, 110)])
    run.usage = Usage(((100, 0.0, 10**6), (105, 1.0, 10**6), (106, 0.5, 10**6), (110, 5.0, 10**6)))
    assert round(summarise(record(run)).busy_cores, 2) == 0.5
