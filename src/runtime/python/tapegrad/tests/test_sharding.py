"""A program gives the same for a split batch as for the whole."""

import contextlib
import pickle

import numpy as np
import pytest

import tapegrad as tg
from tapegrad.testing import check_gradients
from tapegrad.tests.all_records import RECORDS
from tapegrad.tests.modes import assert_close
from tapegrad.tests.test_control_flow import opaque_exp, repeat

DEVICE = tg.ParallelDevice(2)
W = np.array([0.5, -1.0, 0.25])


def batch(rows, dtype="float64"):
    return tg.tensor(np.random.default_rng(0).uniform(0.2, 1, (rows, 3)), dtype)


def fit(w, x):
    return tg.sum(tg.tanh(x @ w))


def penalty(w):
    return tg.sum(w * w)


LOSSES = {
    "penalty": lambda w, x: penalty(w) - fit(w, x) / 3 + 1,
    "only_shared": lambda w, x: penalty(w),
    "mean": lambda w, x: tg.mean((x @ w) ** 2) + penalty(w),
    "two_means": lambda w, x: tg.sum(tg.mean(x * w, 0) ** 2) + tg.mean(tg.mean(tg.exp(x * w), 1)),
    "nonlinear": lambda w, x: tg.sqrt(tg.sum((x @ w) ** 2)) * fit(w, x),
    "normalized": lambda w, x: tg.sum(((x * w - tg.mean(x * w, 0)) / tg.sum(x, 0)) ** 2),
    "max": lambda w, x: tg.max(x @ w) + tg.sum(tg.max(x * w, 1)),
    "softmax": lambda w, x: tg.sum(tg.softmax(x @ w, 0) * x[:, 0]) + tg.sum(tg.softmax(x * w)[:, 1]),
    "contracted": lambda w, x: tg.sum(((x * w).T @ x + w) ** 2),
    "pairs": lambda w, x: tg.sum(tg.tanh((x * w) @ x.T)),
    "neighbours": lambda w, x: tg.sum((x[1:] - x[:-1]) @ w * (x[::-1] @ w)[1:]) + x[0] @ w,
    "reshaped": lambda w, x: tg.sum(tg.reshape(x * w, (3, -1))[0]) + tg.mean(tg.reshape(x * w, -1) ** 2),
    "branch": lambda w, x: tg.cond(w[0] > 0, lambda: fit(w, x) + penalty(w), lambda: penalty(w)),
    "other_branch": lambda w, x: tg.cond(fit(w, x) > 99, lambda: fit(w, x), lambda: penalty(w)),
    "shared_result": lambda w, x: tg.add(*tg.cond(w[0] > 0, *[lambda: (fit(w, x), penalty(w))] * 2)),
    "loop": lambda w, x: repeat(2, lambda total, _: total + fit(w, x) + penalty(w), 1.0),
    "custom": lambda w, x: opaque_exp(tg.sum(opaque_exp(x @ w)) / 8),
}


@pytest.mark.parametrize(("size", "rows"), [(2, 4), (3, 4)])
@pytest.mark.parametrize("name", LOSSES)
def test_splitting_the_batch_keeps_the_value_and_the_gradient(name, size, rows, mode):
    loss, device, x, w = LOSSES[name], tg.ParallelDevice(size), batch(rows), tg.tensor(W)
    value, gradient = (each.numpy() for each in tg.value_and_grad(loss)(w, x))
    for f in (mode(tg.value_and_grad(loss)), tg.value_and_grad(mode(loss))):
        got = f(w, device.split(x))
        assert_close(got[0] if got[0].device == "cpu" else device.sum(got[0]), value, 1e-12)
        assert_close(got[1], gradient, 1e-12)
        assert_close(device.sum(f(device.replicate(w), device.split(x))[1]), gradient, 1e-12)


@pytest.mark.parametrize("name", LOSSES)
def test_cell(name, mode, dtype):
    def f(w, x):
        return tg.grad(LOSSES[name])(w, DEVICE.split(x))

    check_gradients(f, [W.astype(dtype), batch(3, dtype)], order=1, engine=mode.engine)


@pytest.mark.parametrize("name", LOSSES)
def test_graph_that_knows_of_no_devices_and_one_that_has_travelled(name, engine):
    loss, x, w = LOSSES[name], batch(4), tg.tensor(W)
    f, expected = tg.function(loss, engine), tg.grad(loss)(w, x).numpy()
    spec, parts = tg.TensorSpec([None, 3], "float64"), pickle.loads(pickle.dumps(DEVICE.split(x)))
    with pytest.raises(ValueError, match="not traced for split") if name == "custom" else contextlib.nullcontext():
        assert_close(tg.grad(f.trace(w, spec))(w, parts), expected, 1e-12)
    assert_close(tg.grad(pickle.loads(pickle.dumps(f.trace(w, parts))))(w, parts), expected, 1e-12)
    assert_close(DEVICE.sum(tg.function(tg.grad(loss), engine).trace(w, spec)(w, parts)), expected, 1e-12)


@pytest.mark.parametrize("record", RECORDS, ids=lambda record: record.op)
def test_every_op_gives_for_split_operands_what_it_gives_for_whole_ones(record):
    for kind in ("broadcast", "strided"):
        for f, args, _ in record.cases(kind, np.float64):
            expected = f(*args)
            for chosen in [range(len(args)), *([i] for i in range(len(args)))]:
                for axis in range(max(x.ndim for x in args) * (record.op != "shape")):
                    split = [DEVICE.split(x, axis) if i in chosen and axis < x.ndim else x for i, x in enumerate(args)]
                    for got, wanted in zip(f(*split), expected, strict=True):
                        whole = tg._core.gathered(got)
                        assert_close(whole if whole.device == "cpu" else DEVICE.unpack(whole)[0], wanted.numpy())


def test_work_on_examples_stays_on_the_devices(engine):
    def loss(w, x, labels):
        hidden = tg.relu(tg.bias_add(tg.reshape(x, (-1, 3)), w))[:, None]
        logits = tg.concat([tg.softmax(hidden[:, 0]), tg.gather(np.eye(3), labels)], 1)
        return tg.sum(tg.sparse_softmax_cross_entropy(logits, labels)) / 4 + penalty(w)

    graph = tg.function(loss, engine).trace(W, *DEVICE.split((batch(4), np.zeros(4, int))))
    assert not {"pack", "unpack"} & {node.op for node in graph.nodes}


def test_batches_of_images_and_matrices_stay_on_the_devices():
    images = DEVICE.split(np.ones((2, 4, 4, 4)) + np.eye(4))
    for result in (tg.max_pool2d(tg.conv2d(images, np.ones((4, 4, 4, 4))), 1), tg.linalg.cholesky(images)):
        assert result.device == DEVICE.name


def test_images_and_matrices_of_a_split_batch_stay_on_the_devices(engine):
    def loss(filters, x):
        matrices = tg.max_pool2d(tg.conv2d(x, filters), 2)[..., 0]
        return tg.sum(tg.linalg.solve(matrices.mT, tg.linalg.pinv(matrices)))

    rng = np.random.default_rng(0)
    filters, x = rng.normal(size=(2, 2, 1, 1)), tg.tensor(rng.normal(size=(3, 5, 5, 1)))
    assert_close(tg.grad(tg.function(loss, engine))(filters, DEVICE.split(x)), tg.grad(loss)(filters, x).numpy())
    graph = tg.function(lambda x: tg.linalg.inv(tg.conv2d(x, filters)[..., 0]), engine).trace(DEVICE.split(x))
    assert not {"pack", "unpack"} & {node.op for node in graph.nodes}


def test_length_of_a_part_cannot_pass_for_that_of_the_batch(mode):
    assert (DEVICE.split(batch(4)).shape, DEVICE.split(batch(4)).size) == ((None, 3), None)
    with pytest.raises(TypeError, match="no known length"):
        mode(lambda x: tg.sum(x) / len(x))(DEVICE.split(batch(4)))


@pytest.mark.parametrize("loss", [lambda w, x: fit(w, x) + penalty(w), lambda w, x: 2 * tg.mean(x @ w)])
def test_loss_of_components_that_were_packed_one_by_one_is_refused_where_it_is_ambiguous(loss, mode):
    x, w = batch(4), tg.tensor(W)
    parts = DEVICE.pack([x[:2], x[2:]])
    for gradient in (mode(tg.grad(loss)), tg.grad(mode(loss))):
        with pytest.raises(ValueError, match="would count once for each"):
            gradient(w, parts)
    expected = tg.grad(lambda w: loss(w, x[:2]) + loss(w, x[2:]))(w).numpy()
    assert_close(mode(tg.grad(lambda w: DEVICE.sum(loss(w, parts))))(w), expected)


def test_what_cannot_follow_the_sharding_is_refused(mode):
    centred = tg.custom_gradient(lambda x: (x - tg.mean(x, 0), lambda d: d - tg.mean(d, 0)))
    with pytest.raises(ValueError, match="will run on each device alone"):
        mode(centred)(DEVICE.split(batch(4)))
    for other in (DEVICE.replicate(batch(2)), batch(2), tg.ParallelDevice(3).split(batch(6))):
        with pytest.raises(ValueError, match="not spread over the devices in the way"):
            tg.function(tg.sum).trace(DEVICE.split(batch(4)))(other)
