"""Saving, loading and pickling."""

import collections
import contextlib
import copy
import io
import json
import os
import pickle
import random
import sys

import numpy as np
import pytest

import tapegrad as tg
from tapegrad.testing import check_gradients
from tapegrad.tests.all_records import RECORDS
from tapegrad.tests.modes import DTYPES, assert_close, assert_same, needs_posix, run_python, taped
from tapegrad.tests.record import scattered
from tapegrad.tests.test_control_flow import PROGRAMS, nested, opaque_exp

X = np.array([0.5, 0.75])
ARRAYS = {dtype: np.arange(6).reshape(2, 3).astype(dtype) for dtype in DTYPES} | {
    "scalar/é": np.array(np.nan),
    "": np.zeros((0, 3), np.float32),
}
Pair = collections.namedtuple("Pair", "left right")


def saved(save, value):
    save(value, file := io.BytesIO())
    return file.getvalue()


def reloaded(graph):
    return tg.load_function(io.BytesIO(saved(tg.save_function, graph)))


def repickled(value):
    return pickle.loads(pickle.dumps(value))


def by_hand(header, data=b""):
    text = json.dumps(header).encode()
    return io.BytesIO(len(text).to_bytes(8, "little") + text + data)


@pytest.mark.parametrize(
    "convert", [np.asarray, tg.tensor, tg.Variable, scattered, lambda a: a.astype(a.dtype.newbyteorder())]
)
def test_round_trip(convert, tmp_path):
    tg.save({name: convert(array) for name, array in ARRAYS.items()}, tmp_path / "a", metadata={"step": "7"})
    loaded = tg.load(tmp_path / "a")
    assert (list(loaded), tg.load_metadata(tmp_path / "a")) == (list(ARRAYS), {"step": "7"})
    for name, array in ARRAYS.items():
        assert_same(loaded[name], array)


def test_file_object_needs_only_read_or_write_and_may_be_slow():
    class Trickle:
        data = b""

        def write(self, chunk):
            self.data += chunk[:5]
            return len(chunk[:5])

        def read(self, size):
            chunk, self.data = self.data[: min(size, 3)], self.data[min(size, 3) :]
            return chunk

    tg.save({"x": X}, pipe := Trickle())
    assert_same(tg.load(pipe)["x"], X)


@needs_posix
def test_failed_save_leaves_the_old_file_and_nothing_else(tmp_path):
    source = f"""
        import resource, signal
        import numpy as np, tapegrad as tg

        tg.save(dict(x=1.0), {str(tmp_path / "a")!r})
        limits = resource.getrlimit(resource.RLIMIT_FSIZE)
        resource.setrlimit(resource.RLIMIT_FSIZE, (4096, limits[1]))
        try:
            tg.save(dict(x=np.ones(10_000)), {str(tmp_path / "a")!r})
        except OSError as error:
            print(error.strerror)
        # Counters of coverage are written at the exit.
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    """
    assert run_python(source) == "File too large"
    assert (os.listdir(tmp_path), tg.load(tmp_path / "a")["x"].item()) == (["a"], 1)


@needs_posix
def test_saving_keeps_links_and_permissions(tmp_path):
    (tmp_path / "real").touch(0o600)
    (tmp_path / "link").symlink_to("real")
    tg.save({"x": X}, tmp_path / "link")
    assert (tmp_path / "link").is_symlink()
    assert ((tmp_path / "real").stat().st_mode & 0o777, list(tg.load(tmp_path / "real"))) == (0o600, ["x"])


@pytest.mark.parametrize(
    ("tensors", "file", "error", "message"),
    [
        ([X], "a", TypeError, "a dict by name"),
        ({1: X}, "a", TypeError, "must be str, not 1"),
        ({"x": {"y": X}}, "a", TypeError, "cannot save 'x'"),
        ({"x": X.astype("e")}, "a", TypeError, "cannot save 'x': dtype float16"),
        ({"__metadata__": X}, "a", ValueError, "keeps for itself"),
        ({"x": X}, "absent/a", FileNotFoundError, r"absent\W+a"),
        ({"x": X}, ".", (IsADirectoryError, PermissionError), "directory|denied"),
        ({"x": X}, io.StringIO(), TypeError, "binary mode"),
        ({"x": X}, None, TypeError, "a path or an open binary file"),
    ],
)
def test_bad_save(tensors, file, error, message, tmp_path):
    with pytest.raises(error, match=message):
        tg.save(tensors, tmp_path / file if isinstance(file, str) else file)
    assert os.listdir(tmp_path) == []


def test_restore_is_all_or_nothing(tmp_path):
    tg.save({"a": X, "b": 3, "unused": X}, path := tmp_path / "a")
    a, b = tg.Variable(X * 0), tg.Variable(0)
    for other, error, message in [
        ({"c": b}, LookupError, "no tensor named 'c'"),
        ({"b": tg.Variable([0])}, ValueError, r"has 'b' as int64\(\), but the variable is int64\(1,\)"),
        ({"b": tg.Variable(0.0)}, TypeError, "but the variable is float64"),
    ]:
        with pytest.raises(error, match=message):
            tg.restore({"a": a} | other, path)
    assert a.tolist() == [0, 0]
    tg.restore({"a": a, "b": b}, path)
    assert (a.tolist(), b.item()) == (X.tolist(), 3)


def holding(**tensors):
    header, data = {}, b""
    for name, (code, array) in tensors.items():
        offsets = [len(data), len(data := data + array.tobytes())]
        header[name] = {"dtype": code, "shape": array.shape, "data_offsets": offsets}
    return by_hand(header, data)


@pytest.mark.parametrize("stored", ["i1", "u1", "<i2", "<u2", "<u4", "<u8"])
def test_narrow_integers_are_widened(stored):
    limits = np.iinfo(stored)
    array = np.array([[limits.min, min(limits.max, 2**63 - 1)]], stored)
    loaded = tg.load(holding(x=(f"{limits.kind.upper()}{limits.bits}", array)))["x"]
    assert_same(loaded, array.astype("int32" if limits.bits < 32 else "int64"))


def test_narrow_floats_are_widened():
    bits = np.arange(2**16, dtype="<u2")
    loaded = tg.load(holding(half=("F16", bits), brain=("BF16", bits), one=("BF16", bits[0x3F80, ...])))
    assert_same(loaded["half"], bits.view("<f2").astype("float32"))
    assert_same(loaded["one"], np.float32(1))
    assert loaded["brain"].numpy().view("uint32").tolist() == [each << 16 for each in range(2**16)]


def test_restore_reads_only_what_it_is_asked_for():
    w, tensors = (
        tg.Variable([0, 0], "float32"),
        {"w": ("F16", X.astype("<f2")), "other": ("F8_E4M3", np.zeros(3, "u1"))},
    )
    tg.restore({"w": w}, holding(**tensors))
    assert w.tolist() == X.tolist()
    with pytest.raises(tg.FileFormatError, match="a value that int64 cannot hold"):
        tg.load(holding(x=("U64", np.array([2**63], "<u8"))))


@pytest.mark.parametrize("kind", ["tensors", "function"])
def test_every_truncation_and_every_changed_byte_is_noticed(kind):
    if kind == "tensors":
        data, load = saved(tg.save, {"x": X, "y": 1}), tg.load
    else:
        data, load = saved(tg.save_function, tg.function(lambda x: x * X).trace(X)), tg.load_function
    # Without its name, the checksum is just metadata, and all the rest is whole.
    harmless = range(start := data.index(b"tapegrad.crc32"), start + 14)
    for i in range(len(data)):
        with pytest.raises(tg.FileFormatError, match="the file is truncated"):
            load(io.BytesIO(data[:i]))
        if i not in harmless:
            with pytest.raises(tg.FileFormatError, match=r"^the file (is|holds) "):
                load(io.BytesIO(data[:i] + bytes([data[i] ^ 1 << i % 8]) + data[i + 1 :]))


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ({"dtype": "F8_E4M3"}, "holds tensor 'x' as 'F8_E4M3', but tapegrad reads only F64"),
        ({"shape": [2**50], "data_offsets": [0, 2**52]}, "truncated: tensor 'x' has 4 of its"),
        ({"shape": [0, 2**40, 2**40]}, "too many elements"),
        ({"shape": [-1]}, "lacks a valid"),
        ({"shape": [2]}, r"is F32\[2\], but has 4 bytes"),
        ({"data_offsets": [4, 8]}, "starts at byte 4, not 0"),
        ({"shape": [0], "data_offsets": [0, 0]}, "bytes after its last tensor"),
    ],
)
def test_bad_header(entry, message):
    with pytest.raises(tg.FileFormatError, match=message):
        tg.load(by_hand({"x": {"dtype": "F32", "shape": [1], "data_offsets": [0, 4]} | entry}, bytes(4)))


@pytest.mark.parametrize("record", RECORDS, ids=lambda record: record.op)
def test_every_op_and_its_gradient_can_be_saved(record):
    for f, args, _ in record.cases("strided", np.float32):
        graph = tg.function(lambda *xs: [*f(*xs), *taped(f)(*xs)], passes=()).trace(*args)  # noqa: B023
        assert reloaded(graph).nodes == graph.nodes
        for got, expected in zip(reloaded(graph)(*args), graph(*args), strict=True):
            assert_close(got, None if expected is None else expected.numpy(), 0)


@pytest.mark.parametrize("travel", [reloaded, repickled])
@pytest.mark.parametrize("program", PROGRAMS)
def test_control_flow_and_its_gradients_can_be_saved(program, travel, engine):
    f, specs = PROGRAMS[program][0], [tg.TensorSpec([None], "float64")] * 2
    loaded = travel(travel(tg.function(f, engine).trace(*specs)))
    assert (loaded.engine, loaded.inputs) == (engine, tuple(specs))
    check_gradients(loaded, [X, X], order=2)
    args = tg.tensor(X), tg.tensor(X)
    assert_close(travel(tg.function(taped(f), engine).trace(*specs))(*args)[0], taped(f)(*args)[0].numpy(), 1e-12)


def test_saved_rules_reach_the_third_derivative():
    exp = tg.custom_gradient(lambda x: (tg.exp(tg.stop_gradient(x)), lambda d: d * exp(x)))
    f = reloaded(tg.function(exp).trace(1.0))
    assert tg.grad(tg.grad(tg.grad(f)))(0.0).item() == 1
    with pytest.raises(LookupError, match="only derivatives up to order 3"):
        tg.grad(tg.grad(tg.grad(tg.grad(f))))(0.0)
    untraceable = tg.custom_gradient(lambda x: (x * 2, lambda d: d.numpy() * 2))
    f = reloaded(tg.function(untraceable).trace(1.0))
    assert f(1.0).item() == 2
    with pytest.raises(LookupError, match=r"was not saved: .* is traced"):
        tg.grad(f)(1.0)


@pytest.mark.parametrize("travel", [reloaded, repickled])
def test_structures_variables_captures_and_devices_are_saved(travel):
    calls, w, device = tg.Variable(5, name="calls"), tg.tensor(X), tg.ParallelDevice(2)
    packed = device.pack([1.0, 2.0])

    def f(pair, *, mode):
        calls.assign_add(1)
        return {"y": Pair(pair.left * w, [device.sum(pair.right * packed)]), 3: (mode, None, calls)}

    loaded = travel(tg.function(f).trace(Pair(X, 1.0), mode="fast"))
    result = loaded(Pair(X, 2.0), mode="fast")
    assert (result["y"].left.tolist(), result["y"].right[0].item()) == ((X * X).tolist(), 6)
    assert (result[3][:2], result[3][2].item(), calls.item()) == (("fast", None), 6, 5)
    assert [(v.name, v.item()) for v in loaded.variables] == [("calls", 6)]


def edited(edit, graph):
    data = saved(tg.save_function, graph)
    document = json.loads(tg.load_metadata(io.BytesIO(data))["tapegrad.function"])
    edit(document)
    tg.save(tg.load(io.BytesIO(data)), file := io.BytesIO(), metadata={"tapegrad.function": json.dumps(document)})
    return io.BytesIO(file.getvalue())


def test_function_that_cannot_be_saved_or_loaded():
    f = tg.function(tg.exp)
    with pytest.raises(ValueError, match="exp has 0 graphs"):
        saved(tg.save_function, f)
    f(X)
    assert_close(reloaded(f)(X), np.exp(X))
    with pytest.raises(tg.FileFormatError, match="format version 2, and this tapegrad reads version 1"):
        tg.load_function(edited(lambda d: d.update(version=2), f))
    with pytest.raises(LookupError, match="needs the op 'absent'"):
        tg.load_function(edited(lambda d: d["graph"]["nodes"][0].update(op="absent"), f))
    with pytest.raises(tg.FileFormatError, match="no function"):
        tg.load_function(io.BytesIO(saved(tg.save, {})))
    with pytest.raises(TypeError, match=r"a range .* cannot be saved"):
        saved(tg.save_function, tg.function(lambda x, r: x).trace(X, range(2)))


def test_edited_function_loads_or_is_refused_and_never_crashes():
    def places(node):
        for key in node if isinstance(node, dict) else range(len(node)):
            yield node, key
            if isinstance(node[key], (dict, list)):
                yield from places(node[key])

    def edit(document):
        node, key = rng.choice(list(places(document)))
        node[key] = rng.choice([0, 1, 2, 7, -1, 2**70, None, True, [], {}, "float32", "int64", "cond", "add", [0, 0]])

    def f(x):
        return tg.cond(x[0] > 0, lambda: opaque_exp(x)[::-1], lambda: x * X)

    rng, refused = random.Random(0), 0
    graph = tg.function(lambda x: [f(x), taped(f)(x)], "fused").trace(X)
    for _ in range(200):
        try:
            loaded = tg.load_function(edited(edit, graph))
        except (tg.FileFormatError, LookupError):
            refused += 1
            continue
        with contextlib.suppress(LookupError, TypeError, ValueError):
            loaded(X), taped(loaded)(tg.tensor(X))
    assert 100 < refused < 200


def test_first_format_still_loads():
    graph = {
        "inputs": [[0, [None], "float64", 0]],
        "constants": [],
        "nodes": [{"op": "slice", "inputs": [0], "outputs": [1], "attrs": {"index": [{"slice": [1, None, None]}]}}],
        "outputs": [1],
    }
    structures = [{"type": "tuple", "items": [None]}, {"type": "dict", "keys": [], "items": []}, None]
    document = {"version": 1, "name": "f", "engine": "fused", "passes": [], "reads": [], "assigns": [], "variables": []}
    document |= {"graph": graph, "structures": structures}
    assert_same(tg.load_function(by_hand({"__metadata__": {"tapegrad.function": json.dumps(document)}}))(X), X[1:])


@pytest.mark.parametrize("protocol", range(2, pickle.HIGHEST_PROTOCOL + 1))
def test_tensors_pickle(protocol):
    for array in ARRAYS.values():
        assert_same(pickle.loads(pickle.dumps(scattered(array), protocol)), array)
    with pytest.raises(TypeError, match="is traced"):
        tg.function(pickle.dumps)(X)


@tg.function
def decorated(x):
    return x * 2


def test_functions_pickle_with_their_source_where_it_pickles():
    assert repickled(decorated) is decorated
    f = repickled(repickled(tg.function(nested, "fused")))
    assert_close(f(X, X), nested(tg.tensor(X), tg.tensor(X)).numpy(), 0)
    assert repr(f) == "<tapegrad.Function nested, engine 'fused'>"


def test_functions_pickle_as_their_graphs_where_it_does_not(monkeypatch):
    monkeypatch.setitem(sys.modules, "cloudpickle", None)
    total = tg.Variable(X)
    f = tg.function(lambda x: total.assign_add(x))
    with pytest.raises(pickle.PicklingError, match="has no graph yet"):
        pickle.dumps(f)
    f(X)
    for other, its_total in (repickled((f, total)), copy.deepcopy((f, total))):
        other(X)
        assert (its_total.tolist(), total.tolist()) == ((3 * X).tolist(), (2 * X).tolist())
        with pytest.raises(TypeError, match="has no graph for these arguments"):
            other(1.0)
    assert repickled(tg.function(lambda x: -x, "graph", [tg.TensorSpec(None, "float64")]))(2.0).item() == -2
