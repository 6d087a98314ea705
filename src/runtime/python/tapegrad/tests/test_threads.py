"""The GIL, and use from several threads."""

import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import tapegrad as tg
from tapegrad.tests.modes import assert_same, run_python

HAS_GIL = getattr(sys, "_is_gil_enabled", lambda: True)()


def lets_another_thread_run(work, attempts):
    """With forced switches turned off, a waiting thread runs only if `work` gives up the GIL."""
    ran, gate, interval = [], threading.Lock(), sys.getswitchinterval()
    gate.acquire()
    thread = threading.Thread(target=lambda: ran.append(gate.acquire()))
    work()
    sys.setswitchinterval(1000)
    try:
        thread.start()
        gate.release()
        for _ in range(attempts):
            work()
            if ran:
                return True
        return False
    finally:
        sys.setswitchinterval(interval)
        thread.join()


@pytest.mark.parametrize("f", [tg.exp, tg.sum, lambda x: x @ x], ids=["exp", "sum", "matmul"])
def test_long_op_releases_the_gil(f, mode):
    x, f = tg.tensor(np.ones((256, 256))), mode(f)
    assert lets_another_thread_run(lambda: f(x), 100_000)


def test_long_backward_pass_of_small_ops_releases_the_gil():
    x = y = tg.tensor(1.0)
    with tg.Tape(persistent=True) as tape:
        tape.watch(x)
        for _ in range(1000):
            y = -y
    assert lets_another_thread_run(lambda: tape.gradient(y, x), 100_000)


def test_short_op_keeps_the_gil():
    x = tg.tensor(1.0)
    assert lets_another_thread_run(lambda: x + x, 1000 if HAS_GIL else 10**8) != HAS_GIL


def test_threads_share_a_function_and_its_gradient(mode):
    w = tg.tensor(np.arange(300.0) / 256)
    f = mode(lambda x: tg.sum(x * x * w))

    def work(n):
        x = np.full((n % 3 * 150 + 1, 300), float(n))
        assert_same(tg.grad(f)(x), 2 * x * w.numpy())

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, range(60)))


def test_tape_follows_its_tensors_but_it_and_a_trace_belong_to_their_thread():
    x = tg.tensor(2.0)
    with ThreadPoolExecutor(1) as pool:
        with tg.Tape(persistent=True) as tape:
            tape.watch(x)
            here, there = x * x, pool.submit(tg.exp, x).result()
            with pytest.raises(RuntimeError, match="recording another thread"):
                pool.submit(tape.gradient, here, x).result()
        assert tape.gradient(there, x).item() == there.item()
        assert pool.submit(tape.gradient, here, x).result().item() == 4
        with pytest.raises(RuntimeError, match="outside the function, or the thread"):
            tg.function(lambda y: pool.submit(tg.exp, y).result())(x)


def test_exit_while_daemon_threads_compute():
    source = """
        import threading
        import numpy as np, tapegrad as tg

        @tg.custom_gradient
        def double(x):
            return x + x, lambda cotangent: cotangent + cotangent

        def chain(x):
            for _ in range(200):
                x = double(x)
            return tg.sum(x)

        def forever(f, x, started):
            while True:
                f(x)
                started.set()

        for f, x in [(tg.exp, np.ones(100_000)), (tg.grad(chain), np.ones(1)), (tg.function(chain), np.ones(9))]:
            started = threading.Event()
            threading.Thread(target=forever, args=(f, tg.from_dlpack(x), started), daemon=True).start()
            started.wait()
        print("done")
    """
    assert run_python(source) == "done"
