"""Traced functions: signatures, names, dumps and engines."""

import dataclasses
import types

import numpy as np
import pytest

import tapegrad as tg
from tapegrad.tests.modes import assert_close, assert_same

X = np.array([1.0, 2.0])


def counting(f, **options):
    traces = []

    def counted(*args, **kwargs):
        traces.append(None)
        return f(*args, **kwargs)

    return tg.function(counted, **options), traces


def test_unknown_engine_lists_the_valid_ones():
    with pytest.raises(ValueError, match="no engine named 'xla'; the engines are 'graph', 'fused'"):
        tg.function(tg.exp, engine="xla")
    with pytest.raises(TypeError, match="by its name"):
        tg.function(tg.exp, engine=1)


def test_traced_once_for_each_signature(engine):
    f, traces = counting(lambda x, scale, power=1: scale * x**power, engine=engine)
    for args, kwargs, count in [
        ((X, 2.0), {}, 1),
        ((tg.tensor(X + 1), 3.0), {}, 1),
        ((X[:1], 2.0), {}, 2),
        ((X.astype(np.float32), 2.0), {}, 3),
        ((X, 2.0), {"power": 2}, 4),
        ((X, 2.0), {"power": 3}, 5),
        ((X, 5.0), {"power": 2}, 5),
        ((X, 2), {}, 6),
        ((X, True), {}, 7),
    ]:
        assert_same(f(*args, **kwargs), args[1] * np.asarray(args[0]) ** kwargs.get("power", 1))
        assert len(traces) == count


def test_old_graphs_are_dropped():
    f, traces = counting(lambda n: n)
    assert [f(n) for n in range(300)] == list(range(300))
    assert (f(299), len(traces)) == (299, 300)
    assert (f(0), len(traces)) == (0, 301)


def test_nested_arguments_and_results(engine):
    f = tg.function(lambda p, *, k: {"y": [p["a"] + p["b"][0], None], "k": (k, p["a"])}, engine=engine)
    result = f({"a": X, "b": [X]}, k="label")
    assert_same(result["y"][0], 2 * X)
    assert (result["y"][1], result["k"][0], result["k"][1].tolist()) == (None, "label", [1, 2])
    with pytest.raises(TypeError, match="not an array must be hashable"):
        f({"a": X, "b": [X]}, k={1})


def test_result_cannot_hide_tensors_in_an_object():
    with pytest.raises(TypeError, match="cannot return a SimpleNamespace when traced"):
        tg.function(lambda x: [x, types.SimpleNamespace(y=x)])(X)


def test_running_out_of_memory_is_an_error(mode):
    with pytest.raises(MemoryError, match=r"cannot allocate \d+ bytes for (float64|intermediate values)"):
        mode(lambda x: tg.sum(tg.broadcast_to(x, (2**50, 2))))(X)


def test_input_signature_gives_one_graph_for_all_calls(engine):
    f, traces = counting(lambda x: tg.mean(x, 0), engine=engine, input_signature=[tg.TensorSpec([None, 2], "float64")])
    for rows in range(1, 40):
        assert_close(f(np.tile(X, (rows, 1))), X)
    assert len(traces) == 1


@pytest.mark.parametrize(
    ("args", "error", "message"),
    [
        ((np.ones((2, 3)), 0), ValueError, r"sum: input 0 is float64\(2, 3\), but the signature says float64\(None, 2"),
        ((X, 0), ValueError, r"input 0 is float64\(2,\)"),
        ((np.ones((2, 2), np.float32), 0), TypeError, r"input 0 is float32\(2, 2\)"),
        ((np.ones((2, 2)), 1), TypeError, r"args\[1\] must be 0, as when it was traced, not 1"),
        ((np.ones((2, 2)),), TypeError, "args must be a sequence of 2, not one of 1"),
    ],
)
def test_graph_checks_its_signature(args, error, message, engine):
    graph = tg.function(tg.sum, engine=engine).trace(tg.TensorSpec([None, 2], "float64"), 0)
    with pytest.raises(error, match=message):
        graph(*args)


def test_bad_specs():
    with pytest.raises(ValueError, match="None stands for an unknown one"):
        tg.TensorSpec([-1], "float32")
    for shape in (3, iter(int, 1)):
        with pytest.raises(TypeError, match="a shape must be a sequence"):
            tg.TensorSpec(shape, "float32")
    with pytest.raises(TypeError, match="a TensorSpec, or a nest of them"):
        tg.function(tg.exp, input_signature=[X])


def layer(x, w):
    return tg.sum(tg.relu(tg.matmul(x, w, name="hidden")) * 2, axis=1, name="total")


def test_dump_and_nodes_carry_names_and_attributes(engine):
    graph = tg.function(layer, engine=engine).trace(tg.TensorSpec([None, 3], "float32"), np.ones((3, 4), np.float32))
    assert str(graph).splitlines() == [
        f"{engine} function layer(%0: float32(None, 3), %1: float32(3, 4)) {{",
        "  %4: float32() = 2.0",
        "  %2: float32(None, 4) = matmul(%0, %1, transpose_a=False, transpose_b=False)  # hidden",
        "  %3: float32(None, 4) = relu(%2)",
        "  %5: float32(None, 4) = multiply(%3, %4)",
        "  %6: float32(None,) = sum(%5, axis=(1,), keepdims=False)  # total",
        "  return %6",
        "}",
    ]
    assert [node.name for node in graph.nodes] == ["hidden", None, None, "total"]
    assert (graph.nodes[-1].op, graph.nodes[-1].attrs) == ("sum", {"axis": (1,), "keepdims": False})
    assert (graph.name, graph.engine, graph.outputs) == ("layer", engine, (tg.TensorSpec([None], "float32"),))


def test_names_appear_in_errors_at_trace_time_and_at_run_time(mode):
    unknown = [tg.TensorSpec(None, "float64")] * 2
    for f in (mode(layer), mode(tg.function(layer, engine=mode.engine or "graph", input_signature=unknown))):
        with pytest.raises(ValueError, match=r"matmul 'hidden': .* \[inputs: float64\(2, 3\), float64\(2, 3\)\]"):
            f(np.ones((2, 3)), np.ones((2, 3)))
    with pytest.raises(ValueError, match="pow 'within a fusion': an integer"):
        mode(lambda x: tg.pow(x, -tg.abs(x), name="within a fusion") + 1)(np.array([1]))


def test_graph_is_immutable(engine):
    weights = np.ones(2)
    graph = tg.function(lambda x: tg.sum(x * weights), engine=engine).trace(X)
    dump = str(graph)
    weights[0] = 100
    with pytest.raises(dataclasses.FrozenInstanceError):
        graph.name = "other"
    with pytest.raises(dataclasses.FrozenInstanceError):
        graph.nodes[0].op = "add"
    with pytest.raises(TypeError):
        graph.nodes[1].attrs["keepdims"] = True
    assert tg.grad(graph)(X).tolist() == [1, 1]
    assert (graph(X).item(), str(graph)) == (3, dump)


def test_closed_over_tensor_gets_its_gradient(engine):
    w = tg.tensor(X)
    f = tg.function(lambda x: tg.sum(w * w * x), engine=engine)
    with tg.Tape() as tape:
        tape.watch(w)
        y = f(3.0)
    assert_same(tape.gradient(y, w), 6 * X)


def test_methods_can_be_traced(engine):
    class Model:
        def __init__(self, scale):
            self.scale = scale

        @tg.function(engine=engine)
        def predict(self, x):
            return x * self.scale

    assert [Model(scale).predict(X).tolist() for scale in (2, 3)] == [[2, 4], [3, 6]]


@pytest.mark.parametrize("use", [bool, float, np.asarray, np.from_dlpack, memoryview, tg.Tensor.numpy])
def test_traced_tensor_has_no_values(use):
    with pytest.raises(TypeError, match="is traced and has no values"):
        tg.function(use)(1.0)
    assert tg.add(1, 1).item() == 2


def test_leaked_tensor_is_an_error():
    leaked = []
    tg.function(leaked.append)(X)
    for use in (tg.exp, tg.function(tg.exp), tg.function(lambda _: leaked[0]), tg.Tape().watch):
        with pytest.raises(RuntimeError, match="is used outside the function"):
            use(leaked[0])


def test_shape_op_serves_where_dimensions_are_unknown(engine):
    def f(x, like):
        return tg.reshape(x, tg.shape(like)) + tg.broadcast_to(1.0, tg.shape(like)), tg.shape(like)[0]

    graph = tg.function(f, engine=engine).trace(*[tg.TensorSpec(None, "float64")] * 2)
    y, rows = graph(np.arange(6.0), np.ones((3, 2)))
    assert (y.tolist(), rows.item()) == ([[1, 2], [3, 4], [5, 6]], 3)


def test_check_runs_even_if_nothing_reads_it(mode):
    with pytest.raises(FloatingPointError):
        mode(lambda x: [tg.check_numerics(x), x][1])(np.nan)


def ops_by_step(f, engine, *args):
    return [[node.op for node in step] for step in tg.function(f, engine=engine).trace(*args).schedule().steps]


def test_fused_runs_a_chain_in_one_pass_and_graph_does_not():
    def f(x):
        return tg.sum(tg.tanh(x * 2 + 1))

    assert ops_by_step(f, "fused", X) == [["multiply", "add", "tanh"], ["sum"]]
    assert ops_by_step(f, "graph", X) == [["multiply"], ["add"], ["tanh"], ["sum"]]


def test_fused_reuses_buffers_and_graph_does_not():
    def f(x):
        for _ in range(10):
            x = tg.relu(x @ x)
        return x

    schedules = {engine: tg.function(f, engine=engine).trace(np.eye(3)).schedule() for engine in ("graph", "fused")}
    assert (schedules["graph"].buffers, schedules["fused"].buffers) == (19, 2)


def test_fused_never_stores_the_values_within_a_chain():
    # Each value would take four pebibytes, so only an engine that allocates none of them can plan this.
    def f(x):
        return tg.exp(x * 2 + 1) - x

    schedule = tg.function(f, engine="fused").trace(tg.TensorSpec([2**50], "float32")).schedule()
    assert (len(schedule.steps), schedule.buffers) == (1, 0)


def test_results_survive_later_calls(engine):
    f = tg.function(lambda x: (tg.reshape(x @ x + 1, -1), tg.sum(x @ x)), engine=engine)
    results = [f(np.full((2, 2), float(n))) for n in range(3)]
    assert [(y.tolist()[0], total.item()) for y, total in results] == [(1, 0), (3, 8), (9, 32)]


def test_schedule_needs_known_shapes(engine):
    with pytest.raises(ValueError, match="a schedule needs known shapes"):
        tg.function(tg.exp, engine=engine).trace(tg.TensorSpec([None], "float32")).schedule()
