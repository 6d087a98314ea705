"""DLPack in both directions, and the buffer protocol."""

import gc
import hashlib
import io
import weakref

import numpy as np
import pytest

import tapegrad as tg
from tapegrad.tests import foreign
from tapegrad.tests.foreign import Producer, int64s
from tapegrad.tests.modes import DTYPES, assert_same, run_python

VIEWS = {
    "dense": lambda array: array,
    "transposed": lambda array: array.T,
    "reversed": lambda array: array[:, ::-1],
    "with_gaps": lambda array: array[1:, ::2],
    "stretched": lambda array: np.broadcast_to(array[0], (2, 4)),
    "scalar": lambda array: array[1, 2, ...],
}
each_layout = pytest.mark.parametrize("major", [0, 1], ids=["legacy", "versioned"])


@pytest.mark.parametrize("view", VIEWS)
@pytest.mark.parametrize("name", DTYPES)
def test_round_trip_copies_nothing(name, view):
    array = VIEWS[view](np.arange(12).reshape(3, 4).astype(name))
    x = tg.from_dlpack(array)
    for back in (np.from_dlpack(x), x.numpy(), np.asarray(x), np.asarray(memoryview(x))):
        np.testing.assert_array_equal(back, array, strict=True)
        assert (back.ctypes.data, back.strides) == (array.ctypes.data, array.strides)
        assert not back.flags.writeable


def test_empty_round_trip():
    assert np.from_dlpack(tg.from_dlpack(np.zeros((2, 0)))).shape == (2, 0)


def test_negative_strides(mode):
    array = np.arange(12.0).reshape(3, 4)[:, ::-1]
    x = tg.from_dlpack(array)
    assert mode(lambda x: x[0])(x).tolist() == [3, 2, 1, 0]
    assert_same(mode(tg.identity)(x), array)
    for gradient in (mode(tg.grad(lambda x: tg.sum(x * x))), tg.grad(mode(lambda x: tg.sum(x * x)))):
        assert_same(gradient(x), 2 * array)


@each_layout
def test_byte_offset(major, mode):
    producer = Producer(major, byte_offset=4, shape=int64s(2))
    assert mode(lambda x: x + 0)(tg.from_dlpack(producer)).tolist() == [1, 2]


def test_misaligned_memory(mode):
    memory = np.frombuffer(b"\0" + np.arange(3, dtype=np.float32).tobytes(), np.uint8)
    producer = Producer(data=memory.ctypes.data, byte_offset=1)
    assert mode(lambda x: x * 2)(tg.from_dlpack(producer)).tolist() == [0, 2, 4]


def test_any_nonzero_byte_is_true(mode):
    x = tg.from_dlpack(np.array([0, 1, 2, 255], np.uint8).view(bool))
    assert mode(tg.sum)(x).item() == 3
    assert mode(tg.equal)(x, np.True_).tolist() == [False, True, True, True]


def test_read_only_array_imports_and_stays_unwritten(mode):
    array = np.frombuffer(np.arange(600.0).tobytes())
    x = tg.from_dlpack(array)
    assert np.shares_memory(x.numpy(), array)
    assert_same(mode(tg.grad(lambda x: tg.sum(-x * x + 1)))(x), -2 * array)
    np.testing.assert_array_equal(array, np.arange(600.0))


def test_read_only_memory_is_copied_for_a_consumer_that_cannot_be_told():
    array = np.frombuffer(bytes(16))
    x = tg.reshape(tg.from_dlpack(array), (2, 1))
    assert not np.shares_memory(tg.from_dlpack(x.__dlpack__()).numpy(), array)
    with pytest.raises(BufferError, match="read-only memory"):
        x.__dlpack__(copy=False)


def test_export_options():
    x = tg.tensor([1.0, 2.0])
    address = x.numpy().ctypes.data
    shared, copied = x.__dlpack__(max_version=(1, 0)), x.__dlpack__(max_version=(1, 3), dl_device=(1, 0), copy=True)
    assert (foreign.peek(shared).flags, foreign.peek(shared).tensor.data) == (foreign.READ_ONLY, address)
    assert foreign.peek(copied).flags == foreign.COPIED
    assert foreign.peek(copied).tensor.data != address
    assert tg.from_dlpack(x.__dlpack__()).numpy().ctypes.data == address
    assert x.__dlpack_device__() == (1, 0)
    with pytest.raises(BufferError, match="only to the CPU"):
        x.__dlpack__(dl_device=(2, 0))
    with pytest.raises(BufferError, match="no stream"):
        x.__dlpack__(stream=1)


@each_layout
def test_deleter_runs_once_after_the_last_view(major):
    producer = Producer(major)
    view = tg.reshape(tg.from_dlpack(producer), (3, 1)).numpy()
    assert not producer.deletions
    del view
    assert len(producer.deletions) == 1


def test_deleter_may_be_null():
    producer = Producer(deleter=foreign.Deleter())
    assert tg.from_dlpack(producer).tolist() == [0, 1, 2]


@pytest.mark.parametrize("export", [np.from_dlpack, memoryview, lambda x: x.__dlpack__(max_version=(1, 0))])
def test_export_keeps_the_memory_alive_and_then_lets_go(export):
    array = np.ones(3)
    alive = weakref.ref(array)
    exported = export(tg.from_dlpack(array))
    del array
    gc.collect()
    assert alive() is not None
    del exported
    assert alive() is None


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"major": 2}, "version 2 is not supported"),
        ({"device_type": 2}, "device type 2, not the CPU"),
        ({"bits": 16}, "dtype float16 is not supported"),
        ({"code": 1, "bits": 8}, "dtype uint8 is not supported"),
        ({"lanes": 4}, "dtype float32x4 is not supported"),
        ({"ndim": -1}, "rank -1"),
        ({"ndim": 33}, "rank 33"),
        ({"shape": None}, "rank 1"),
        ({"shape": int64s(-1)}, "a dimension is negative"),
        ({"shape": int64s(-7)}, "a dimension is negative"),
        ({"strides": int64s(2**62)}, "stride"),
        ({"data": None}, "pointer is null"),
    ],
)
def test_unusable_tensor_stays_with_its_producer(fields, message):
    producer = Producer(**fields)
    with pytest.raises(BufferError, match=message):
        tg.from_dlpack(producer)
    assert not producer.deletions


def test_capsule_serves_once():
    capsule = np.ones(2).__dlpack__()
    assert tg.from_dlpack(capsule).tolist() == [1, 1]
    with pytest.raises(BufferError, match="used already"):
        tg.from_dlpack(capsule)
    with pytest.raises(TypeError, match="list has no __dlpack__"):
        tg.from_dlpack([1.0])


def test_last_reference_dropped_on_another_thread_without_the_gil(mode):
    source = f"""
        import ctypes, threading
        import tapegrad as tg
        from tapegrad.tests import foreign
        from tapegrad.tests.modes import Mode

        # As a deleter, this aborts the process unless its thread holds the GIL.
        producer = foreign.Producer(deleter=ctypes.cast(ctypes.pythonapi.PyThreadState_Get, foreign.Deleter))
        view = Mode({mode.name!r})(tg.identity)(tg.from_dlpack(producer))
        assert view.numpy().ctypes.data == producer.memory.ctypes.data
        thread = threading.Thread(target=foreign.take_over(view.__dlpack__(max_version=(1, 0))))
        del view
        thread.start()
        thread.join()
        print("done")
    """
    assert run_python(source) == "done"


def test_long_chain_of_loans_is_freed_without_recursion():
    source = """
        import numpy as np, tapegrad as tg
        x = tg.tensor([1.0])
        for _ in range(100_000):
            x = tg.from_dlpack(np.from_dlpack(x))
        print(x.item())
        del x
    """
    assert run_python(source) == "1.0"


def test_buffer_protocol():
    array = np.arange(6, dtype=np.int32).reshape(2, 3)
    view = memoryview(tg.tensor(array))
    assert (view.format, view.shape, view.strides, view.readonly) == ("i", (2, 3), (12, 4), True)
    assert view.tolist() == array.tolist()
    assert hashlib.sha256(tg.tensor(array)).digest() == hashlib.sha256(array).digest()
    assert memoryview(tg.from_dlpack(array.T)).tobytes() == array.T.tobytes()
    with pytest.raises(BufferError, match="not contiguous"):
        hashlib.sha256(tg.from_dlpack(array.T))
    with pytest.raises(TypeError, match="read-write"):
        io.BytesIO(bytes(24)).readinto(tg.tensor(array))


def test_numpy_can_ask_for_a_copy():
    x = tg.tensor([1.0, 2.0])
    for copied in (np.array(x), x.__array__(copy=True), np.from_dlpack(x, copy=True)):
        copied[0] = 7
    assert x.tolist() == [1, 2]
    assert x.__array__("float32").dtype == np.float32
