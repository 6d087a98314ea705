"""Exchanges files with the safetensors library and through fsspec, and pickles with cloudpickle."""

import pickle

import fsspec
import numpy as np
import safetensors.numpy
import tapegrad as tg

arrays = {dtype: np.arange(6).reshape(2, 3).astype(dtype) for dtype in ("bool", "int32", "int64", "float32", "float64")}
arrays |= {"scalar é": np.array(0.5), "empty": np.zeros((0, 2), np.float32)}


def check(loaded):
    assert loaded.keys() == arrays.keys()
    for name, array in arrays.items():
        np.testing.assert_array_equal(np.asarray(loaded[name]), array, strict=True)


tg.save(arrays, "ours.safetensors", metadata={"step": "7"})
check(safetensors.numpy.load_file("ours.safetensors"))
with safetensors.safe_open("ours.safetensors", "np") as opened:
    assert opened.metadata()["step"] == "7"
    # With the checksum, which must not depend on the order that a writer chooses.
    safetensors.numpy.save_file(arrays, "theirs.safetensors", opened.metadata())
check(tg.load("theirs.safetensors"))

for url, options in [("memory://a", {}), ("file://local.gz", {"compression": "gzip"})]:
    with fsspec.open(url, "wb", **options) as file:
        tg.save(arrays, file)
    with fsspec.open(url, "rb", **options) as file:
        check(tg.load(file))

total = tg.Variable(1.0)
add = tg.function(lambda x: total.assign_add(tg.sum(x)), "fused")
add(1.0)
other, its_total = pickle.loads(pickle.dumps((add, total)))
other(1.0), other(np.ones(3))
assert (total.item(), its_total.item()) == (2, 6)
print("ok")
