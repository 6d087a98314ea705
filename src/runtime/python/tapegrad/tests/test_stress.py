"""Everything that threads may share, used by many at once. Free-threaded Python runs them truly side by side."""

import io
import json
import pickle
import sys
import sysconfig
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np

import tapegrad as tg
from tapegrad.tests.modes import assert_close
from tapegrad.tests.test_control_flow import nested, opaque_exp

THREADS, ROUNDS = 8, 25


def together(work):
    start = threading.Barrier(THREADS)

    def run(thread):
        start.wait(60)
        for turn in range(ROUNDS):
            work(thread, turn)

    with ThreadPoolExecutor(THREADS) as pool:
        list(pool.map(run, range(THREADS)))
    assert getattr(sys, "_is_gil_enabled", lambda: True)() != bool(sysconfig.get_config_var("Py_GIL_DISABLED"))


def test_no_update_or_count_is_lost(mode):
    a, b, counter = tg.Variable(np.zeros(300)), tg.Variable(np.zeros(300)), tg.Counter("stress", mode=mode.name)
    steps = [mode(lambda: (a.assign_add(1), b.assign_add(1))), mode(lambda: (b.assign_add(1), a.assign_add(1)))]

    def work(thread, turn):
        for _ in range(10):
            steps[thread % 2]()
            counter.add()
        assert np.ptp(a.numpy()) == 0

    before = tg.counters()
    together(work)
    total = THREADS * ROUNDS * 10
    assert {*a.tolist(), *b.tolist(), counter.value} == {total}
    assert (tg.counters() - before).total("ops_run", op="add") == 2 * total


def test_threads_trace_differentiate_register_save_and_profile(engine, tmp_path):
    def loss(w, x):
        return tg.sum(opaque_exp(nested(x, w)))

    shared, device, w = tg.function(loss, engine), tg.ParallelDevice(2), tg.tensor(0.5)
    xs = [tg.tensor(np.linspace(0, 1, n)) for n in range(2, 7)]
    expected = [tg.grad(loss)(w, x).numpy() for x in xs]

    def own_op_and_pass(x, name):
        tg.register_op(name, np.negative)
        tg.register_pass(name, lambda graph: graph.replace(graph.outputs[0], tg.apply_op(name, graph.outputs[0])))
        return tg.function(tg.negative, engine, passes=[name])(tg.grad(shared)(w, x))

    def through_a_file(x, name):
        tg.save_function(shared.trace(w, x), file := io.BytesIO())
        return tg.grad(tg.load_function(io.BytesIO(file.getvalue())))(w, x)

    ways = [
        lambda x, name: tg.grad(loss)(w, x),
        lambda x, name: tg.grad(shared)(w, x),
        lambda x, name: tg.grad(shared)(w, device.split(x)),
        lambda x, name: tg.grad(pickle.loads(pickle.dumps(shared.trace(w, x))))(w, x),
        own_op_and_pass,
        through_a_file,
    ]

    def work(thread, turn):
        result = ways[(thread + turn) % len(ways)](xs[turn % 5], f"stress_{engine}_{thread}_{turn}")
        assert_close(result, expected[turn % 5], 1e-12)

    with tg.profile(tmp_path / "trace.json"):
        together(work)
    assert len({event["tid"] for event in json.loads((tmp_path / "trace.json").read_text())["traceEvents"]}) > THREADS
