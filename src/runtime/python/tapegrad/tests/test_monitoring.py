"""Counters and profiles."""

import gzip
import json
import os

import numpy as np
import pytest

import tapegrad as tg

X = tg.tensor(np.ones((4, 4)))


def layer(x):
    return tg.tanh(tg.matmul(x, x, name='say "é"') * 2)


def test_ops_and_bytes_are_counted(mode):
    f = mode(layer)
    f(X)
    before = tg.counters()
    f(X), f(X)
    change = tg.counters() - before
    assert (change.total("ops_run"), change["ops_run", (("op", "matmul"),)]) == (6, 2)
    assert 2 * 2 * 128 <= change.total("bytes_allocated") < 100_000


def test_retraces_are_counted_by_function():
    before, f = tg.counters(), tg.function(layer)
    for n in (1, 1, 2, 3, 2):
        f(np.eye(n))
    change = tg.counters() - before
    assert [change.total(name, function="layer") for name in ("traces", "retraces")] == [3, 2]


def test_users_counters():
    before = tg.counters()
    tg.Counter("requests", route="a", status=200).add()
    tg.Counter("requests", status="200", route="a").add(2)
    tg.Counter("requests", route="b", status=200).add(np.int64(4))
    after = tg.counters()
    tg.Counter("requests", route="b", status=200).add()
    assert dict(after - before) == {
        ("requests", (("route", "a"), ("status", "200"))): 3,
        ("requests", (("route", "b"), ("status", "200"))): 4,
    }
    assert [after.total("requests", status=200), after.total("requests", route="b"), after.total("none")] == [7, 4, 0]
    with pytest.raises(ValueError, match="not by -1"):
        tg.Counter("requests").add(-1)
    with pytest.raises(ValueError, match="the runtime's own"):
        tg.Counter("ops_run")
    with pytest.raises(TypeError, match="label 'route' must be a str or an int"):
        tg.Counter("requests", route=None)


def spans(path, category):
    data = path.read_bytes()
    trace = json.loads(gzip.decompress(data) if path.suffix == ".gz" else data)
    assert trace["version"] == 1
    return [event for event in trace["traceEvents"] if event.get("cat") == category or event["name"] == category]


@pytest.mark.parametrize("name", ["trace.json", "trace.json.gz"])
def test_profile_holds_what_ran_inside_it(name, mode, tmp_path):
    f = mode(layer)
    f(X)
    with tg.profile(path := tmp_path / name):
        f(X)
    f(X)
    kernels = spans(path, "kernel")
    fused = mode.name == "fused"
    assert [k["name"] for k in kernels] == ["matmul", *(["multiply+tanh"] if fused else ["multiply", "tanh"])]
    assert kernels[0]["args"] == {"name": 'say "é"'}
    outer = spans(path, "function" if fused else "op")[0]
    assert outer["ts"] <= kernels[0]["ts"] <= kernels[0]["ts"] + kernels[0]["dur"] <= outer["ts"] + outer["dur"] + 1e-6


def test_profile_shows_tracing_passes_and_devices(tmp_path):
    with tg.profile(path := tmp_path / "trace.json"):
        tg.function(layer)(tg.ParallelDevice(2).replicate(X))
    lanes = {event["tid"]: event["args"]["name"] for event in spans(path, "thread_name")}
    assert {lanes[event["tid"]] for event in spans(path, "kernel")} == {"cpu:0", "cpu:1"}
    assert [event["name"] for event in spans(path, "trace") + spans(path, "pass")] == ["layer", *tg.DEFAULT_PASSES]


def test_profile_after_errors(tmp_path):
    with pytest.raises(FileNotFoundError), tg.profile(tmp_path / "absent/trace.json"):
        pytest.fail("a bad path must be noticed first")
    with pytest.raises(RuntimeError, match="already being recorded"), tg.profile(path := tmp_path / "outer.json"):
        tg.exp(X), tg.profile(tmp_path / "inner.json").__enter__()
    assert (os.listdir(tmp_path), [event["name"] for event in spans(path, "op")]) == (["outer.json"], ["exp"])
    with tg.profile(path):
        pass
    assert spans(path, "op") == []
